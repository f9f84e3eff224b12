-- What becomes of a request that is at the model when its caller hangs up.
--
-- On a cancel path, nginx passes a hang-up on at once, until a stream has begun. In every other
-- case the request stays open until the model answers, or writes to its stream. That write also
-- tells a caller who cut a stream short from one who closed just before its end, in any format.
local internals = require("sagekeel.internals")
local metrics = require("sagekeel.metrics")
local pod = require("sagekeel.pod")

local LONGEST_WAIT_FOR_A_WRITE = 1 -- On a cancel path.
local TIME_FOR_THE_END = 0.005 -- A stream's last event and its end may be separate writes.

local now = pod.now

local function drop(ticket)
    if ticket.is_dropped or pod.tickets[ticket.request] ~= ticket then return end
    ticket.is_dropped = true
    internals.close_upstream(ticket.request)
end

local M = {}

--- Tells shedding what became of a caller who had to wait. Only the first outcome counts.
function M.record_outcome(ticket, outcome)
    if not ticket.queued_at or ticket.has_outcome then return end
    ticket.has_outcome = true
    local last_seen = ticket.left_at or now()
    if outcome == "streamed" then last_seen = ticket.last_event or ticket.first_byte end
    local gave_up = pod.admission:record(ticket, outcome, last_seen, now())
    if gave_up then metrics.give_ups = metrics.give_ups + 1 end
end

function M.note(ticket)
    if ticket.left_at then return end
    ticket.left_at = now()
    if not ticket.has_begun then
        ticket.left_unanswered = true
        M.record_outcome(ticket, "gave_up")
    end
end

--- The model has written more of a stream whose caller has left.
function M.drop_after_write(ticket)
    if ticket.was_written_to then return end
    ticket.was_written_to = true
    ngx.timer.at(TIME_FOR_THE_END, function() drop(ticket) end) -- In a drain, `watch` does it.
end

--- To be called at each tick for a request that is at the model.
--- `is_slot_wanted` is false in a drain in which nobody waits.
function M.watch(ticket, is_slot_wanted)
    if ticket.is_answered or not internals.has_hung_up(ticket.request) then return end
    M.note(ticket)
    local held = now() - ticket.left_at
    if ticket.was_written_to or not is_slot_wanted then
        drop(ticket)
    elseif ticket.is_cancellable then
        if not ticket.has_begun or held >= LONGEST_WAIT_FOR_A_WRITE then drop(ticket) end
    elseif held >= pod.settings.abandoned_timeout then
        ticket.was_held_too_long = true
        drop(ticket)
    end
end

return M
