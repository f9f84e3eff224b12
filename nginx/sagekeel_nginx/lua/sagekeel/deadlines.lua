-- How long a caller who declared a time-out can usefully wait, from recent times to first byte.
local SAMPLES = 64
local REFRESH_EVERY = 8
local TIME_TO_REFUSE = 0.01 -- So that a refusal reaches a caller who is still there.

local Deadlines = {}
Deadlines.__index = Deadlines

function Deadlines.new()
    return setmetatable({ first_bytes = {}, seen = 0, quick = 0 }, Deadlines)
end

function Deadlines:record_first_byte(seconds)
    local index = self.seen % SAMPLES
    self.first_bytes[index + 1] = seconds
    self.seen = self.seen + 1
    if self.seen < SAMPLES or index % REFRESH_EVERY == 0 then self.quick = nil end
end

--- The wait after which even a quick answer (the 10th percentile) would be late.
--- It is at least half of `patience`, in case the model has become faster.
function Deadlines:useful_wait(patience)
    if not self.quick then
        local sorted = { unpack(self.first_bytes) }
        table.sort(sorted)
        self.quick = sorted[math.ceil(#sorted / 10)]
    end
    return patience - math.min(patience / 2, math.max(self.quick, TIME_TO_REFUSE))
end

return Deadlines
