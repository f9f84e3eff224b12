-- A ticket is the record of one request, from its headers to its log phase. A field is nil until
-- the module named on its left sets it. Times are those of `pod.now`.
--
-- here           request, rank, tenant   Which request it is, and where it goes in line.
--                is_cancellable          A hang-up may be passed on.
-- proxy          exemption               "health" or "exempt", if it needs no slot.
--                started                 When it was sent to the model, or to a peer.
-- bodies         upload                  The progress of a large body that is arriving.
--                waited_for_space        Seconds, which count against a declared time-out.
-- uploads        space, space_wanted     The bytes of --upload-space that it has, and waits for.
-- admission      state                   "queued", "active" (it has a slot here) or "displaced".
--                queued_at, has_place    When it joined the line; whether it has a place here.
-- waiting        patience                The time-out that its caller declared.
--                is_waiting, had_place   It has a place, here or at a peer; it has had one.
-- claims         claims, grant           Its open claims, by peer; the one that got a slot. Its
--                                        state is then "granted".
-- grants         is_from_peer            A peer relayed it here.
-- answer_filter  first_byte, has_begun   When the headers came; whether the caller got any body.
--                is_stream, is_answered  The answer has no length; it has reached its end.
--                last_event              When a stream last wrote to a caller who was still there.
--                final_answer, status    What follows an interim answer, and its status.
-- hang_ups       left_at                 When its caller was seen to have left.
--                left_unanswered         That was before the answer had begun.
--                was_written_to          The model has written to its stream since then.
--                is_dropped              The sidecar has closed its connection to the model.
-- tally          is_invoked, is_reported It has been counted as an invocation; as a failure.
local internals = require("sagekeel.internals")
local new_table = require("table.new")
local request = require("sagekeel.request")

local FIELDS = 32 -- Growing the table costs more than this room.

local Ticket = {}

--- For the current request.
function Ticket.new(uri)
    local ticket = new_table(0, FIELDS)
    ticket.request = internals.current_request()
    ticket.rank = request.rank()
    ticket.tenant = request.tenant()
    ticket.is_cancellable = request.is_cancellable(uri)
    return ticket
end

return Ticket
