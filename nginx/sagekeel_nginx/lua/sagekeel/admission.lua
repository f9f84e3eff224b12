-- Decides who runs, who waits and who is refused. It knows no HTTP and no clock: times are given.
--
-- A ticket is a table with a `rank` and a `tenant`. Its `state` is "queued", "active", "displaced"
-- or nil. Being in line for a slot and holding one of the queue's places are separate, because a
-- waiter in a fleet is in several pods' lines and holds a place in only one.
local Deadlines = require("sagekeel.deadlines")
local Queue = require("sagekeel.queue")
local Shedding = require("sagekeel.shedding")

local Admission = {}
Admission.__index = Admission

local function distinct_ranks(priorities)
    local ranks = { 0 }
    local seen = { [0] = true }
    for _, rank in pairs(priorities) do
        if not seen[rank] then table.insert(ranks, rank) end
        seen[rank] = true
    end
    table.sort(ranks, function(one, other) return one > other end)
    return ranks
end

--- `wake(ticket)` is called when a queued ticket has been given a slot, or has been displaced.
function Admission.new(settings, wake)
    local ranks = distinct_ranks(settings.priorities)
    local self = setmetatable({
        slots = settings.max_concurrent_requests,
        places = settings.max_queue_size,
        timeout = settings.queue_timeout,
        shed_late = settings.shed_late,
        wake = wake,
        ranks = ranks,
        active = 0,
        places_taken = 0,
        running = {}, -- By tenant.
        line = Queue.new(ranks),
        shedding = {}, -- By rank, so that callers who give up at one leave the others in order.
        deadlines = Deadlines.new(),
    }, Admission)
    if self.slots == 0 then self.slots = math.huge end
    if #ranks > 1 or settings.tenant_header ~= "" then self.displaceable = Queue.new(ranks) end
    for _, rank in ipairs(ranks) do self.shedding[rank] = Shedding.new() end
    return self
end

local function count_running(self, ticket, change)
    self.active = self.active + change
    local count = (self.running[ticket.tenant] or 0) + change
    self.running[ticket.tenant] = count > 0 and count or nil
end

--- Takes a free slot, if there is one. A freed slot goes straight to a waiter, so this never
--- overtakes anyone.
function Admission:take_slot(ticket)
    if self.active >= self.slots then return false end
    count_running(self, ticket, 1)
    ticket.state = "active"
    return true
end

--- Joins the line for a slot.
function Admission:join(ticket, arrival)
    ticket.state = "queued"
    ticket.queued_at = arrival
    ticket.entry = self.line:add(ticket)
end

--- What the queue has for this ticket: "room", "displace" (another's place) or "full".
function Admission:room_for(ticket)
    if self.places_taken < self.places then return "room" end
    if self.displaceable and self.displaceable:victim_for(ticket) then return "displace" end
    return "full"
end

function Admission:would_refuse(ticket)
    return self.active >= self.slots and self:room_for(ticket) == "full"
end

--- Gives a ticket in line a free place or, with `may_displace`, that of one who must give way.
function Admission:take_place(ticket, may_displace)
    if self.places_taken >= self.places then
        local victim = may_displace and self.displaceable and self.displaceable:victim_for(ticket)
        if not victim then return false end
        self:displace(victim)
    end
    self.places_taken = self.places_taken + 1
    ticket.has_place = true
    ticket.place_entry = self.displaceable and self.displaceable:add(ticket)
    return true
end

function Admission:displace(ticket)
    self:leave(ticket)
    ticket.state = "displaced"
    self.wake(ticket)
end

--- How much longer a ticket may wait, and the reason for refusing it after that.
--- Its `patience` is the time-out that its caller declared, if any.
function Admission:time_left(ticket, now)
    local waited = now - ticket.queued_at
    if ticket.patience and self.shed_late then
        local useful = self.deadlines:useful_wait(ticket.patience)
        if useful < self.timeout then return useful - waited, "deadline" end
    end
    return self.timeout - waited, "queue_timeout"
end

--- Whether the next free slot would go to a newest waiter.
function Admission:is_shedding(now)
    local rank = self.shed_late and self.line:top_rank()
    if not rank then return false end
    return self.shedding[rank]:is_due(self.line:front(rank).queued_at, now)
end

--- Notes what became of a caller who had to wait, and gives whether that counts as giving up.
--- The outcomes are listed in shedding.lua.
function Admission:record(ticket, outcome, last_seen, now)
    return self.shedding[ticket.rank]:record(outcome, last_seen - ticket.queued_at, now)
end

local function leave_line(self, ticket)
    Queue.remove(ticket.entry)
    ticket.entry = nil
    if not ticket.has_place then return end
    ticket.has_place = false
    self.places_taken = self.places_taken - 1
    if ticket.place_entry then Queue.remove(ticket.place_entry) end
end

local function pass_slot_on(self, now)
    local rank = self.line:top_rank()
    if not rank then return end
    local newest_first = self:is_shedding(now)
    local entry = self.line:choose(rank, self.running, newest_first)
    Queue.end_turn(entry, newest_first)
    leave_line(self, entry.ticket)
    self:take_slot(entry.ticket)
    self.wake(entry.ticket)
end

--- Gives back whatever the ticket holds. `now` is needed only if that may be a slot.
function Admission:leave(ticket, now)
    local state = ticket.state
    ticket.state = nil
    if state == "queued" then
        leave_line(self, ticket)
    elseif state == "active" then
        count_running(self, ticket, -1)
        pass_slot_on(self, now)
    end
end

return Admission
