-- The wait of a request that found no free slot, for one of this pod's or of a peer's.
local claims = require("sagekeel.peers.claims")
local declared_patience = require("sagekeel.patience")
local pod = require("sagekeel.pod")
local sleeper = require("sagekeel.sleeper")

local admission = pod.admission
local now = pod.now

local M = {
    --- The requests that arrived here and have a place in a queue, here or at a peer.
    count = 0,
}

-- A place is taken only once no peer had a slot. One that was taken sooner, and given back, could
-- get another request refused in between. Nobody is displaced while there is room anywhere.
local function find_place_in_fleet(ticket)
    claims.ask_for_slot(ticket)
    -- One that a peer sent back has been promised its wait, though another may have its place.
    if ticket.had_place then return true end
    for _, may_displace in ipairs({ false, true }) do
        if ticket.state ~= "queued" then return true end
        if admission:take_place(ticket, may_displace) then return true end
        if claims.borrow_place(ticket, may_displace) then return true end
    end
    return ticket.state ~= "queued" or admission:take_place(ticket, true)
end

local function wait_in_place(ticket)
    if ticket.state ~= "queued" then return end
    ticket.is_waiting = true
    ticket.had_place = true
    M.count = M.count + 1
    if pod.has_peers then claims.keep_looking(ticket) end
    while ticket.state == "queued" do
        local left, reason = admission:time_left(ticket, now())
        if left <= 0 then return reason end
        sleeper.sleep(ticket, left)
    end
end

--- Ends the ticket's wait, however that came about.
function M.stop(ticket)
    if ticket.is_waiting then
        ticket.is_waiting = false
        M.count = M.count - 1
    end
    if ticket.claims then claims.withdraw(ticket) end
end

--- Gives nil once the ticket has a slot here or a peer's `grant`; else the reason to refuse it.
function M.for_slot(ticket)
    local patience = declared_patience(ngx.var)
    ticket.patience = patience and patience - (ticket.waited_for_space or 0)
    admission:join(ticket, ticket.queued_at or now())

    local has_place
    if pod.has_peers then
        has_place = find_place_in_fleet(ticket)
    else
        has_place = admission:take_place(ticket, true)
    end
    local reason = "queue_full"
    if has_place then reason = wait_in_place(ticket) end
    M.stop(ticket)
    return ticket.state == "displaced" and "displaced" or reason
end

return M
