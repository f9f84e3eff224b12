-- Lends this pod's slots and places to its peers.
-- A peer's claim is a ticket like any other, and waits in the same line. When it gets a slot, the
-- peer gets a token for one use, and relays its request with that.
local Link = require("sagekeel.peers.link")
local answers = require("sagekeel.answers")
local directory = require("sagekeel.peers.directory")
local is_stopping = require("sagekeel.stopping")
local json = require("sagekeel.json")
local log = require("sagekeel.log")
local metrics = require("sagekeel.metrics")
local pod = require("sagekeel.pod")
local readiness = require("sagekeel.readiness")
local system = require("sagekeel.system")

local LEASE_SECONDS = 0.5
local RECHECK_MODEL_AFTER = 1 -- In the background, while peers are asking.
local DISTRUST_MODEL_AFTER = 1.5 -- A claim then waits for the check.
local MOST_CLAIMS = 100000

local admission = pod.admission
local now = pod.now

local links = {} -- Each open link's claims, by their ids.
local granted = {} -- The claims whose requests are on their way, by their tokens.
local claim_count = 0
local last_claim_at = -math.huge
local is_checking_model = false

-- A 4xx shows that the server is up, and only that its health path is another.
local function may_lend()
    local verdict = readiness.verdict
    return not is_stopping(now()) and (verdict.is_ready or verdict.status < 500)
end

local function may_lend_after_check()
    if not is_checking_model and now() - readiness.checked_at > DISTRUST_MODEL_AFTER then
        readiness.check()
    end
    return may_lend()
end

local function check_model_in_background()
    is_checking_model = ngx.timer.at(0, function()
        log.guarded(readiness.check)
        is_checking_model = false
    end)
end

local function forget(claim)
    if claim.siblings[claim.id] then claim_count = claim_count - 1 end
    claim.siblings[claim.id] = nil
    if claim.token then granted[claim.token] = nil end
end

local function withdraw(claim)
    forget(claim)
    admission:leave(claim, now())
end

local function on_wake(claim)
    if claim.state == "displaced" then
        forget(claim)
        return claim.link:send("displaced", claim.id)
    end
    claim.token = system.secret()
    claim.lapses_at = now() + LEASE_SECONDS
    granted[claim.token] = claim
    claim.link:send("slot", claim.id, claim.token)
end

-- During a rollout, a peer may know ranks that this pod does not.
local function nearest_rank(wanted)
    for _, rank in ipairs(admission.ranks) do
        if rank <= wanted then return rank end
    end
    return admission.ranks[#admission.ranks]
end

-- One for each message that a peer sends about its waiter. link.lua lists them.
local HANDLERS = {}

function HANDLERS.claim(link, id, rest)
    local rank, tenant, waited, shedding = rest:match("^(%-?%d+) (%S+) (%d+) ([01])$")
    last_claim_at = now()
    if not rank or not may_lend_after_check() then return link:close() end
    local siblings = links[link]
    if not siblings or siblings[id] or claim_count >= MOST_CLAIMS then return link:close() end

    local claim = {
        id = id,
        link = link,
        siblings = siblings,
        rank = nearest_rank(tonumber(rank)),
        tenant = tenant,
        on_wake = on_wake,
    }
    siblings[id] = claim
    claim_count = claim_count + 1
    if shedding == "1" then admission.shedding[claim.rank].peer_shed_at = now() end
    if admission:take_slot(claim) then
        on_wake(claim)
    else
        admission:join(claim, now() - tonumber(waited) / 1000)
    end
    link:send("reply", id, admission:room_for(claim))
end

function HANDLERS.place(link, id, rest)
    local claim = links[link][id]
    local is_placed = claim and claim.state == "queued"
        and (claim.has_place or admission:take_place(claim, rest == "displace"))
    link:send("reply", id, is_placed and "placed" or "full")
end

function HANDLERS.drop(link, id)
    local claim = links[link][id]
    if claim then withdraw(claim) end
end

local function new_link()
    local link
    local function on_message(verb, id, rest)
        if HANDLERS[verb] then HANDLERS[verb](link, id, rest) end
    end
    -- A grant outlives its link, since its request may be on the way.
    local function on_close()
        for _, claim in pairs(links[link]) do
            if not claim.token then withdraw(claim) end
        end
        links[link] = nil
    end
    link = Link.new(on_message, on_close)
    links[link] = {}
    return link
end

local M = {}

--- The admin port's /peer, which a peer upgrades to a link.
function M.serve()
    local var = ngx.var
    local address = var.http_x_sagekeel_address or var.remote_addr:gsub("^::ffff:", "")
    if not pod.has_peers or var.http_upgrade ~= Link.PROTOCOL
        or not directory.is_peer(var.http_x_sagekeel_fleet, address) then
        return answers.send(403, json.object("error", "This is for pods with the same --peers"))
    end
    if not may_lend_after_check() then
        return answers.send(503, json.object("error", "This pod is not ready, or is stopping"))
    end
    local socket = assert(ngx.req.socket(true))
    socket:send(("HTTP/1.1 101 Switching Protocols\r\nUpgrade: %s\r\n\r\n"):format(Link.PROTOCOL))
    new_link():run(socket)
end

--- Moves the slot that was granted with this token to the ticket. False if there is none.
function M.redeem(token, ticket)
    local claim = granted[token]
    if not claim then return false end
    forget(claim)
    ticket.is_from_peer = true
    ticket.state = claim.state
    ticket.tenant = claim.tenant
    metrics.handoffs.received = metrics.handoffs.received + 1
    return true
end

--- Drops every peer's claims. The peers come back when they have waiters, and this pod may lend.
function M.close_links()
    for link in pairs(links) do link:close() end
end

-- A peer that lets a grant lapse may be frozen, and each of its claims would idle a slot in turn.
local function revoke_grants(lapsed_by)
    local revoked = {}
    for _, claim in pairs(granted) do
        if claim.lapses_at <= lapsed_by then table.insert(revoked, claim) end
    end
    for _, claim in ipairs(revoked) do claim.link:send("revoked", claim.id) end
    for _, claim in ipairs(revoked) do claim.link:close() end
    return revoked
end

--- To be called at each tick.
function M.watch()
    local revoked = revoke_grants(ngx.worker.exiting() and math.huge or now())
    if not may_lend() then M.close_links() end
    for _, claim in ipairs(revoked) do withdraw(claim) end

    local is_asked = claim_count > 0 or now() - last_claim_at < RECHECK_MODEL_AFTER
    local is_due = now() - readiness.checked_at > RECHECK_MODEL_AFTER
    if is_asked and is_due and not is_checking_model then check_model_in_background() end
end

return M
