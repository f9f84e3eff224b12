-- Finds the end of an answer that follows an interim one, such as 103 Early Hints.
-- nginx takes the interim answer for the real one. It passes all that follows on as it is, which
-- is right for the caller, but it would wait for the model to close the connection.
local LONGEST_LINE = 200 -- No more of a line is needed to understand it.

local FinalAnswer = {}
FinalAnswer.__index = FinalAnswer

--- `expected` is the kind of line that comes next, after `skip` bytes. It is nil at the end.
function FinalAnswer.new()
    return setmetatable({ expected = "status", skip = 0, line = "" }, FinalAnswer)
end

-- Each of these reads one line, and gives the kind of the next.
local READERS = {}

function READERS.status(self, line)
    self.status = tonumber(line:match("^http/1%.%d (%d%d%d)")) or 502
    return "header"
end

function READERS.header(self, line)
    if line ~= "" then
        self.length = tonumber(line:match("^content%-length:%s*(%d+)")) or self.length
        self.is_chunked = self.is_chunked or line:match("^transfer%-encoding:.*chunked")
        return "header"
    end
    if self.status < 200 and self.status ~= 101 then return "status" end
    if self.status == 204 or self.status == 304 then return nil end
    if self.is_chunked then return "chunk_size" end
    self.skip = self.length or math.huge
    return nil
end

function READERS.chunk_size(self, line)
    local size = tonumber(line:match("^%x+") or "0", 16)
    if size == 0 then return "trailer" end
    self.skip = size + #"\r\n"
    return "chunk_size"
end

function READERS.trailer(_, line)
    if line ~= "" then return "trailer" end
end

function FinalAnswer:feed(bytes)
    local position = 1
    while position <= #bytes do
        if self.skip > 0 then
            local count = math.min(self.skip, #bytes - position + 1)
            self.skip = self.skip - count
            position = position + count
        elseif self.expected then
            local line_end = bytes:find("\n", position, true)
            self.line = (self.line .. bytes:sub(position, line_end)):sub(1, LONGEST_LINE)
            if not line_end then return end
            self.expected = READERS[self.expected](self, (self.line:lower():gsub("\r?\n", "")))
            self.line = ""
            position = line_end + 1
        else
            return
        end
    end
end

function FinalAnswer:has_ended()
    return not self.expected and self.skip == 0
end

--- Whether the answer has no length, and so is whole when the connection closes.
function FinalAnswer:ends_at_close()
    return self.skip == math.huge
end

return FinalAnswer
