-- Waiters, by rank, then by tenant, then by arrival. A ticket has `rank`, `tenant` and `queued_at`.
-- Each rank is a band: a line of the tenants that have waiters there, in the order of their turns.
-- Each of those tenants is a line of entries, oldest first. A tenant with no waiter is forgotten.
local Line = require("sagekeel.line")

local Queue = {}
Queue.__index = Queue

--- `ranks` lists every rank that a ticket may have, highest first.
function Queue.new(ranks)
    local self = setmetatable({ ranks = ranks, bands = {} }, Queue)
    for _, rank in ipairs(ranks) do
        self.bands[rank] = { turns = Line.new(), tenants = {} }
    end
    return self
end

--- Gives the entry by which the ticket leaves again.
function Queue:add(ticket)
    local band = self.bands[ticket.rank]
    local tenant = band.tenants[ticket.tenant]
    if not tenant then
        tenant = { name = ticket.tenant, band = band, entries = Line.new() }
        band.tenants[ticket.tenant] = tenant
        band.turns:append(tenant)
    end
    -- A peer's waiter, or one that a peer sent back, may have arrived before those that are here.
    local previous = tenant.entries.last
    while previous and previous.ticket.queued_at > ticket.queued_at do
        previous = previous.previous
    end
    local entry = { ticket = ticket, tenant = tenant, previous = nil, following = nil }
    tenant.entries:insert_after(previous, entry)
    return entry
end

function Queue.remove(entry)
    local tenant = entry.tenant
    tenant.entries:remove(entry)
    if tenant.entries.length == 0 then
        tenant.band.tenants[tenant.name] = nil
        tenant.band.turns:remove(tenant)
    end
end

--- The highest rank that has a waiter, or nil.
function Queue:top_rank()
    for index = 1, #self.ranks do
        local rank = self.ranks[index]
        if self.bands[rank].turns.first then return rank end
    end
end

--- The oldest waiter of the tenant whose turn comes first at that rank, or nil.
function Queue:front(rank)
    local tenant = self.bands[rank].turns.first
    return tenant and tenant.entries.first.ticket
end

--- The entry to serve next at that rank: that of the tenant with the fewest `running`.
--- Tenants that are level take turns. With `newest_first`, both lines are read from their ends.
function Queue:choose(rank, running, newest_first)
    local start = newest_first and "last" or "first"
    local step = newest_first and "previous" or "following"
    local chosen = self.bands[rank].turns[start]
    local fewest = running[chosen.name] or 0
    local tenant = chosen[step]
    while tenant and fewest > 0 do
        local count = running[tenant.name] or 0
        if count < fewest then
            chosen = tenant
            fewest = count
        end
        tenant = tenant[step]
    end
    return chosen.entries[start]
end

--- Puts the entry's tenant where `choose` looks last.
function Queue.end_turn(entry, newest_first)
    local turns = entry.tenant.band.turns
    if turns.length == 1 then return end
    turns:remove(entry.tenant)
    if newest_first then turns:insert_after(nil, entry.tenant) else turns:append(entry.tenant) end
end

local function tenant_with_most_waiting(band)
    local most = band.turns.last
    local tenant = most.previous
    while tenant do
        if tenant.entries.length > most.entries.length then most = tenant end
        tenant = tenant.previous
    end
    return most
end

--- The waiter that must give way if the queue is full and `newcomer` arrives, or nil.
function Queue:victim_for(newcomer)
    for index = #self.ranks, 1, -1 do
        local rank = self.ranks[index]
        local band = self.bands[rank]
        if rank > newcomer.rank then return nil end
        if band.turns.first then
            local most = tenant_with_most_waiting(band)
            local own = band.tenants[newcomer.tenant]
            local own_with_newcomer = 1 + (own and own.entries.length or 0)
            if rank < newcomer.rank or most.entries.length > own_with_newcomer then
                return most.entries.last.ticket
            end
            return nil
        end
    end
end

return Queue
