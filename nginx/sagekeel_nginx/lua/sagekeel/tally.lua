-- Counts a request's progress in the metrics, once over the whole fleet: its wait on the pod where
-- it arrived, and its run on the pod whose model has it.
local log = require("sagekeel.log")
local metrics = require("sagekeel.metrics")
local pod = require("sagekeel.pod")

local M = {}

function M.wait(ticket)
    if ticket.is_wait_counted then return end
    ticket.is_wait_counted = true
    metrics.queue_wait:observe(ticket.started - (ticket.queued_at or ticket.started))
end

--- A peer's request is counted a moment after it starts, since a dead model sends it back.
function M.invocation(ticket)
    if ticket.is_invoked or ticket.state ~= "active" then return end
    ticket.is_invoked = true
    metrics.invocations = metrics.invocations + 1
end

--- To be called before the ticket gives back its slot or its grant.
function M.run(ticket, ended)
    local first_byte = ticket.first_byte and ticket.first_byte - ticket.started
    if first_byte then pod.admission.deadlines:record_first_byte(first_byte) end
    if ticket.state ~= "active" then return end
    M.invocation(ticket)
    metrics.latency:observe((ended - ticket.started) * 1000)
    if first_byte then metrics.first_byte:observe(first_byte * 1000) end
end

--- Logs and counts a refusal or an error.
function M.failure(ticket, reason, status)
    ticket.is_reported = true
    if ticket.is_invoked and reason ~= "caller_stalled" then
        metrics.model_errors = metrics.model_errors + 1
    end
    log.request(reason, status)
end

return M
