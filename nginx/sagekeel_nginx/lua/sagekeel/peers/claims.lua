-- Asks peers for a slot, for a request that found none here.
-- The request stays on this pod. A peer with no free slot keeps its claim in line, and the first
-- grant wins. Peers are asked one after another, so that one request does not hold several slots.
local Queue = require("sagekeel.queue")
local dialer = require("sagekeel.peers.dialer")
local directory = require("sagekeel.peers.directory")
local pod = require("sagekeel.pod")
local sleeper = require("sagekeel.sleeper")

local PEERS_ASKED = 8
local MOST_CLAIMS = 24 -- For one request, however long it waits and however large the fleet.
local ASK_NEXT_AFTER = 0.1 -- If a peer is slow to reply.
local MOST_RELAYS = 3 -- nginx lets a request change location ten times.
local TIME_TO_REVOKE = 0.25

local admission = pod.admission
local now = pod.now

local waiters = Queue.new(admission.ranks) -- This pod's own, which have places.
local last_id = 0

local M = { close_links = dialer.close_links }

local claim_at -- Defined below: it needs the handlers, which need it.

local function forget(claim)
    claim.peer.claims[claim.id] = nil
    if claim.ticket.claims then claim.ticket.claims[claim.peer] = nil end
end

local function drop(claim)
    if claim.peer.claims[claim.id] then claim.peer.link:send("drop", claim.id) end
    forget(claim)
end

local function next_waiter()
    local rank = waiters:top_rank()
    if not rank then return nil end
    local ticket = waiters:choose(rank, admission.running, admission:is_shedding(now())).ticket
    if ticket.state == "queued" and ticket.claim_count < MOST_CLAIMS then return ticket end
end

-- One for each message that a peer sends about a claim. link.lua lists them.
local HANDLERS = {}

function HANDLERS.reply(claim, word)
    claim.reply = word
end

function HANDLERS.slot(claim, token)
    local ticket = claim.ticket
    if ticket.state ~= "queued" or not token:match("^%x+$") then return end
    admission:leave(ticket)
    ticket.state = "granted"
    ticket.grant = claim
    ticket.claims[claim.peer] = nil
    claim.token = token
    M.withdraw(ticket)

    -- The peer may have more free slots, as a new pod has.
    local following = next_waiter()
    if following then claim_at(claim.peer, following) end
end

function HANDLERS.displaced(claim)
    forget(claim)
    if claim.ticket.state == "queued" then admission:displace(claim.ticket) end
end

function HANDLERS.revoked(claim)
    claim.is_revoked = true
end

local function on_message(peer, verb, id, rest)
    local claim = peer.claims[id]
    if claim and HANDLERS[verb] then
        HANDLERS[verb](claim, rest)
        sleeper.wake(claim.ticket)
    end
end

local function on_close(peer)
    for _, claim in pairs(peer.claims or {}) do
        forget(claim)
        sleeper.wake(claim.ticket)
    end
end

-- Gives the new claim; nil if the ticket has one there, or the peer cannot be asked.
function claim_at(peer, ticket)
    if ticket.claims[peer] then return nil end
    if not dialer.is_reachable(peer, on_message, on_close) then return nil end
    last_id = last_id + 1
    local claim = { id = ("%d"):format(last_id), peer = peer, ticket = ticket }
    peer.claims = peer.claims or {}
    peer.claims[claim.id] = claim
    ticket.claims[peer] = claim
    ticket.claim_count = ticket.claim_count + 1

    -- A pod that only takes others' requests cannot see their callers give up, so it is told.
    local front = admission.line:front(ticket.rank)
    local is_shedding = admission.shedding[ticket.rank]:has_evidence(front.queued_at, now())
    local waited = math.floor((now() - ticket.queued_at) * 1000)
    dialer.ask(peer, "claim", claim.id,
        ("%d %s %d %d"):format(ticket.rank, ticket.tenant, waited, is_shedding and 1 or 0))
    return claim
end

local function is_open(claim)
    return claim.peer.claims[claim.id] ~= nil
end

-- Gives the reply, unless the peer is silent for `seconds` or the ticket's wait ends first.
local function await_reply(claim, seconds)
    local ticket = claim.ticket
    while not claim.reply and is_open(claim) and ticket.state == "queued" do
        local left = (claim.peer.silent_since or 0) + seconds - now()
        left = math.min(left, (admission:time_left(ticket, now())))
        if left <= 0 then break end
        sleeper.sleep(ticket, left)
    end
    return claim.reply
end

-- The peers in turn, from a random one on.
local function each_peer()
    local peers = directory.peers
    local start = math.random(0, #peers)
    local count = 0
    return function()
        count = count + 1
        if count <= #peers then return peers[(start + count) % #peers + 1] end
    end
end

function M.has_anyone_to_ask()
    return directory.peers[1] ~= nil
end

--- Claims a slot at up to eight peers. It returns early if the ticket gets one.
function M.ask_for_slot(ticket)
    ticket.claims = {}
    ticket.claim_count = 0
    -- After too many failed relays, it waits for a slot of this pod's only.
    if (ticket.failed_relays or 0) >= MOST_RELAYS then ticket.claim_count = MOST_CLAIMS end
    local asked = 0
    for peer in each_peer() do
        if ticket.state ~= "queued" then return end
        if asked == PEERS_ASKED or ticket.claim_count >= MOST_CLAIMS then return end
        local claim = claim_at(peer, ticket)
        if claim and await_reply(claim, ASK_NEXT_AFTER) then asked = asked + 1 end
    end
end

--- Whether a peer that was asked gives the ticket a place in its queue.
function M.borrow_place(ticket, may_displace)
    local asked = {}
    for _, claim in pairs(ticket.claims or {}) do
        table.insert(asked, claim.reply and 1 or #asked + 1, claim) -- Slow peers come last.
    end
    for _, claim in ipairs(asked) do
        local reply = await_reply(claim, dialer.STALLED_AFTER)
        if ticket.state ~= "queued" then return false end
        if is_open(claim) and (reply == "room" or (reply == "displace" and may_displace)) then
            claim.reply = nil
            dialer.ask(claim.peer, "place", claim.id, may_displace and "displace" or "room")
            if await_reply(claim, dialer.STALLED_AFTER) == "placed" then return true end
        end
    end
    return false
end

--- Lets `watch` claim at more peers for a ticket that has settled down to wait.
function M.keep_looking(ticket)
    ticket.waiter_entry = waiters:add(ticket)
end

--- Drops the ticket's claims, but for its grant.
function M.withdraw(ticket)
    if ticket.waiter_entry then Queue.remove(ticket.waiter_entry) end
    ticket.waiter_entry = nil
    for _, claim in pairs(ticket.claims) do drop(claim) end
    ticket.claims = nil
end

--- If the peer has not answered, it may still be holding the slot for this request.
function M.end_grant(ticket)
    if ticket.first_byte then
        dialer.note_fault(ticket.grant.peer, nil)
        forget(ticket.grant)
    else
        drop(ticket.grant)
    end
    ticket.grant = nil
end

function M.note_failed_connection(ticket)
    dialer.note_fault(ticket.grant.peer, "callers_port")
end

function M.note_failed_relay(ticket)
    local peer = ticket.grant.peer
    ticket.failed_relays = (ticket.failed_relays or 0) + 1
    M.end_grant(ticket)
    dialer.avoid(peer)
end

--- Whether the peer says that it never took the request. One that is stopping resets the
--- connections that it has not accepted, and says so just after.
function M.was_revoked(ticket)
    local grant = ticket.grant
    local give_up_at = now() + TIME_TO_REVOKE
    while not grant.is_revoked and is_open(grant) and now() < give_up_at do
        sleeper.sleep(ticket, give_up_at - now())
    end
    return grant.is_revoked
end

--- To be called at each tick. The next waiter asks one more peer: a new one, one that is back, or
--- one of the rest of a large fleet.
function M.watch()
    dialer.close_lost_links()
    local ticket = next_waiter()
    if not ticket then return end
    for peer in each_peer() do
        if claim_at(peer, ticket) then return end
    end
end

return M
