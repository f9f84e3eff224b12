-- One connection between two pods, which carries short lines of words both ways.
-- Any request may send on it: the lines wait for the coroutine that owns the socket.
--
-- From the pod that has a waiter:            From the pod that has the slots:
--   claim ID RANK TENANT WAITED SHEDDING       reply ID room|displace|full
--   place ID room|displace                     reply ID placed|full
--   drop ID                                    slot ID TOKEN
--                                              displaced ID
--                                              revoked ID
local log = require("sagekeel.log")
local metrics = require("sagekeel.metrics")
local sleeper = require("sagekeel.sleeper")

local READ_SIZE = 16384
local LONGEST_LINE = 200
local SEND_SECONDS = 5
local IDLE_SECONDS = 300

local Link = { PROTOCOL = "sagekeel-peers-1" }
Link.__index = Link

--- `on_message(verb, id, rest)` is called for each line, and `on_close()` once.
function Link.new(on_message, on_close)
    return setmetatable({ outbox = {}, on_message = on_message, on_close = on_close }, Link)
end

function Link:send(verb, id, rest)
    if self.is_closed then return end
    metrics.peer_messages = metrics.peer_messages + 1
    table.insert(self.outbox, ("%s %s %s\n"):format(verb, id, rest or ""))
    if #self.outbox == 1 then sleeper.wake(self) end
end

--- What was sent before still goes out.
function Link:close()
    if self.is_closed then return end
    self.is_closed = true
    self.on_close()
    sleeper.wake(self)
end

local function read(self, socket)
    local unfinished = ""
    while #unfinished <= LONGEST_LINE do
        local bytes = socket:receiveany(READ_SIZE)
        if not bytes then return end
        local text = unfinished .. bytes
        local position = 1
        while true do
            local verb, id, rest, following = text:match("^(%l+) (%d+) ([^\n]*)\n()", position)
            if not verb then break end
            if self.is_closed then return end
            self.on_message(verb, id, rest)
            position = following
        end
        unfinished = text:sub(position)
    end
end

local function write(self, socket)
    while not self.is_closed or self.outbox[1] do
        if self.outbox[1] then
            local lines = self.outbox
            self.outbox = {}
            if not socket:send(lines) then return end
        else
            sleeper.sleep(self, IDLE_SECONDS)
        end
    end
end

--- Carries the lines until either side closes the link.
function Link:run(socket)
    socket:settimeouts(0, SEND_SECONDS * 1000, IDLE_SECONDS * 1000)
    local reader = ngx.thread.spawn(function()
        log.guarded(read, self, socket)
        self:close()
    end)
    log.guarded(write, self, socket)
    self:close()
    ngx.thread.kill(reader)
    sleeper.retire(self)
end

return Link
