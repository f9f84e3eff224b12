-- One function for each nginx phase of a caller's request: the HTTP around admission.
-- A request's body is read, it waits for a slot, it goes to the model or to a peer, and the log
-- phase gives back what it held. ticket.lua lists what is recorded on the way.
local Ticket = require("sagekeel.ticket")
local Uploads = require("sagekeel.uploads")
local answers = require("sagekeel.answers")
local bodies = require("sagekeel.bodies")
local claims = require("sagekeel.peers.claims")
local grants = require("sagekeel.peers.grants")
local hang_ups = require("sagekeel.hang_ups")
local housekeeping = require("sagekeel.housekeeping")
local internals = require("sagekeel.internals")
local is_stopping = require("sagekeel.stopping")
local metrics = require("sagekeel.metrics")
local pod = require("sagekeel.pod")
local readiness = require("sagekeel.readiness")
local request = require("sagekeel.request")
local sleeper = require("sagekeel.sleeper")
local tally = require("sagekeel.tally")
local waiting = require("sagekeel.waiting")

local HUNG_UP = 499
local MOST_EXEMPT = 8 -- At the model at once. More are treated as any other request.
local ERROR_REASONS = {
    [413] = "body_too_large",
    [500] = "internal",
    [502] = "model_unreachable",
    [504] = "model_timeout",
}

local admission = pod.admission
local now = pod.now
local settings = pod.settings
local tickets = pod.tickets
local var = ngx.var

local exempt_count = 0

local function current_ticket()
    return tickets[internals.current_request()]
end

-- Gives back all that the ticket holds. It may be called again.
local function release(ticket)
    local ended = now()
    if ticket.started and ticket.state then tally.run(ticket, ended) end
    if ticket.queued_at then waiting.stop(ticket) end
    if ticket.grant then claims.end_grant(ticket) end
    admission:leave(ticket, ended)
    ticket.upload = nil
    pod.uploads:release(ticket, 0)
end

-- A refusal is counted now: the log phase comes only when the rest of its body has been dropped.
local function refuse(ticket, reason)
    tally.failure(ticket, reason, settings.overflow_status_code)
    if reason == "deadline" then hang_ups.record_outcome(ticket, "gave_up") end
    if reason == "queue_timeout" then hang_ups.record_outcome(ticket, "stayed") end
    release(ticket)
    return answers.overflow(settings, admission.active)
end

local function refuse_grpc(ticket)
    tally.failure(ticket, "grpc", answers.GRPC_STATUS)
    return answers.no_grpc()
end

-- Returns a peer's request to it, unseen by the model. It waits there again.
local function send_back(ticket)
    ticket.is_reported = true
    ticket.started = nil
    release(ticket)
    return answers.send_back()
end

-- Returning from the access phase sends the request to the model, and passes a hang-up on.
local function send_to_model(ticket)
    if not ticket.is_cancellable then return ngx.exec("@holding") end
end

local function relay_to_peer(ticket)
    ticket.is_cancellable = true -- The peer holds its own slot if it must.
    metrics.handoffs.sent = metrics.handoffs.sent + 1
    var.peer = ("%s:%d"):format(ticket.grant.peer.address, settings.listen.port)
    var.grant = ticket.grant.token
    return ngx.exec("@relay")
end

-- The body has been read by now, so that a slow upload holds neither a slot nor a place.
local function start(ticket)
    -- nginx reports only a hang-up that comes later, not one that came with the request's end.
    if internals.has_hung_up(ticket.request) then return ngx.exit(HUNG_UP) end
    if ticket.is_from_peer then
        ticket.started = now()
        return send_to_model(ticket)
    end
    if not admission:take_slot(ticket) then
        local refusal = waiting.for_slot(ticket)
        if refusal then return refuse(ticket, refusal) end
    end
    ticket.started = now()
    tally.wait(ticket)
    if ticket.grant then return relay_to_peer(ticket) end
    tally.invocation(ticket)
    return send_to_model(ticket)
end

local function start_without_slot(ticket, exemption)
    ticket.exemption = exemption
    ticket.started = now()
    if exemption == "health" then
        ticket.is_cancellable = true
    else
        exempt_count = exempt_count + 1
    end
    return send_to_model(ticket)
end

local function read_body_and_start(ticket, length)
    if length and length <= Uploads.SMALL then
        if length > 0 then internals.read_body(ticket.request) end
    elseif not bodies.reserve(ticket, length) then
        if ticket.is_from_peer then return send_back(ticket) end
        return refuse(ticket, "upload_space")
    elseif length and pod.uploads:fits_in_memory(length) then
        return ngx.exec("@in_memory")
    else
        bodies.read(ticket, length)
    end
    return start(ticket)
end

local function open_ticket(uri)
    local ticket = Ticket.new(uri)
    tickets[ticket.request] = ticket
    housekeeping.start()
    if is_stopping(now()) then internals.close_after_answer(ticket.request) end
    return ticket
end

local M = {}

--- The access phase.
function M.admit()
    local uri = var.request_uri
    local ticket = open_ticket(uri)
    local length = request.body_length()

    local token = pod.has_peers and var.http_x_sagekeel_grant
    if token then
        if not grants.redeem(token, ticket) then return send_back(ticket) end
        return read_body_and_start(ticket, length)
    end

    local exemption = length == 0 and request.exemption(uri)
    if exemption == "health" or (exemption and exempt_count < MOST_EXEMPT) then
        return start_without_slot(ticket, exemption)
    end

    if request.is_grpc() then return refuse_grpc(ticket) end
    if admission:would_refuse(ticket) and not claims.has_anyone_to_ask() then
        return refuse(ticket, "queue_full")
    end
    return read_body_and_start(ticket, length)
end

--- The rest of the access phase, for a large body that may stay in memory.
function M.admit_in_memory()
    local ticket = current_ticket()
    internals.read_body(ticket.request)
    return start(ticket)
end

--- The access phase again, for a relayed request that no model has seen.
function M.admit_again()
    local ticket = current_ticket()
    claims.note_failed_relay(ticket)
    admission:leave(ticket)
    ticket.started = nil
    ticket.is_cancellable = request.is_cancellable(var.request_uri)
    return start(ticket)
end

-- An upstream variable lists each attempt. This is the number for the last.
local function last_attempt(text)
    return tonumber((text or ""):match("(%d+)$")) or 0
end

--- The access phase again, when the connection to a peer has failed.
function M.recover_from_relay()
    local ticket = current_ticket()
    if ticket.is_dropped then return ngx.exit(HUNG_UP) end
    if last_attempt(var.upstream_bytes_sent) == 0 then
        claims.note_failed_connection(ticket)
        return M.admit_again()
    end
    if claims.was_revoked(ticket) then return M.admit_again() end
    ticket.started = nil
    release(ticket)
    tally.failure(ticket, "peer_lost", 502)
    return answers.failure(502, "peer_lost", settings)
end

--- The error page, for whatever nginx itself found wrong with the request or the model.
function M.explain_error()
    local ticket = current_ticket() or {}
    local status = ngx.status
    if ticket.is_dropped then return ngx.exit(HUNG_UP) end
    if (var.request or ""):match("^PRI %* HTTP/2") then return refuse_grpc(ticket) end

    local reason = ERROR_REASONS[status] or "bad_request"
    if status == 502 and last_attempt(var.upstream_bytes_received) > 0 then
        reason = "model_bad_answer"
    end
    if reason == "model_timeout" then readiness.note_no_answer(true) end
    if reason == "model_unreachable" then
        -- Before the slot is freed: a dead model frees slots at once, and so draws in work.
        readiness.note_failure()
        grants.close_links()
    end
    if ticket.is_from_peer and ticket.started and last_attempt(var.upstream_bytes_sent) == 0 then
        return send_back(ticket)
    end
    hang_ups.record_outcome(ticket, "stayed")
    release(ticket)
    tally.failure(ticket, reason, status)
    return answers.failure(status, reason, settings)
end

-- How the request ended, if not with the whole answer for a caller who was there for it.
local function early_end(ticket, status)
    if ticket.is_answered and ticket.left_unanswered then return "hang_up" end
    if ticket.is_answered then return nil end
    if internals.has_stalled(ticket.request) then return "caller_stalled" end
    if ticket.was_held_too_long then return "abandoned_timeout" end
    if ticket.is_dropped or status == HUNG_UP or var.request_completion ~= "OK" then
        return "hang_up"
    end
    if not ticket.first_byte then return nil end -- An answer that has no body.
    return ticket.grant and "peer_lost" or "model_broke_off"
end

local function record_end(ticket, ending)
    if not ending then
        return hang_ups.record_outcome(ticket, ticket.is_stream and "streamed" or "stayed")
    end
    if ending ~= "hang_up" and ending ~= "abandoned_timeout" then return end
    hang_ups.note(ticket)
    hang_ups.record_outcome(ticket, "cut")
    if not ticket.is_from_peer then metrics.hang_ups = metrics.hang_ups + 1 end
    if ticket.started and ticket.state == "active" and not ticket.first_byte then
        readiness.note_no_answer(ticket.was_held_too_long)
    end
end

local function account_for(ticket)
    local status = ticket.status or ngx.status
    local ending = early_end(ticket, status)
    record_end(ticket, ending)
    if ticket.started then tally.invocation(ticket) end
    if ending and ending ~= "hang_up" then
        tally.failure(ticket, ending, status)
    elseif status >= 500 and ticket.is_invoked and not ticket.is_dropped then
        tally.failure(ticket, "model_error", status)
    end
end

--- The log phase, which every request reaches, however it ends.
function M.finish()
    local ticket = current_ticket()
    if not ticket then return end
    tickets[ticket.request] = nil
    if ticket.exemption == "exempt" then exempt_count = exempt_count - 1 end
    -- First, so that the choice of the next waiter knows how this one fared.
    if not ticket.is_reported and not ticket.exemption then account_for(ticket) end
    release(ticket)
    sleeper.retire(ticket)
end

return M
