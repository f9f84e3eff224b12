-- Shares out the space that request bodies may take. One that does not fit waits until it does.
local Line = require("sagekeel.line")

local MEMORY = 32 * 2 ^ 20

local Uploads = {
    SMALL = 16384, -- A body of up to this many bytes stays in memory, and is not counted.
    LARGEST_IN_MEMORY = 2 ^ 20,
}
Uploads.__index = Uploads

--- `wake(ticket)` is called when a ticket that had to wait has its space.
function Uploads.new(space, wake)
    return setmetatable({ space = space, used = 0, waiting = Line.new(), wake = wake }, Uploads)
end

--- Raises `ticket.space` to `bytes`, if they fit.
function Uploads:take(ticket, bytes)
    local used = self.used - (ticket.space or 0) + bytes
    if used > self.space then return false end
    self.used = used
    ticket.space = bytes
    return true
end

--- Raises `ticket.space` to `bytes`: now or, while `ticket.space_wanted` is set, later.
function Uploads:reserve(ticket, bytes)
    if not self:take(ticket, bytes) then
        ticket.space_wanted = bytes
        self.waiting:append(ticket)
    end
end

--- Whether a body that has just been given its space may skip the disk, which costs far more CPU.
function Uploads:fits_in_memory(bytes)
    return bytes <= Uploads.LARGEST_IN_MEMORY and self.used <= MEMORY
end

local function stop_waiting(self, ticket)
    ticket.space_wanted = nil
    self.waiting:remove(ticket)
end

--- Gives back all of a ticket's space beyond `keep` bytes, and its place in the line.
function Uploads:release(ticket, keep)
    if ticket.space_wanted then stop_waiting(self, ticket) end
    if not ticket.space or ticket.space <= keep then return end
    self.used = self.used - ticket.space + keep
    ticket.space = keep

    local waiter = self.waiting.first
    while waiter do
        local following = waiter.following
        if self:take(waiter, waiter.space_wanted) then
            stop_waiting(self, waiter)
            self.wake(waiter)
        end
        waiter = following
    end
end

return Uploads
