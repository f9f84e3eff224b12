-- nginx's body filter: notes how the model's answer begins and ends. It changes none of it.
local FinalAnswer = require("sagekeel.final_answer")
local hang_ups = require("sagekeel.hang_ups")
local internals = require("sagekeel.internals")
local pod = require("sagekeel.pod")
local readiness = require("sagekeel.readiness")

local WEBSOCKET = 101

local tickets = pod.tickets

local function on_header(ticket)
    local status = ngx.status
    ticket.first_byte = pod.now()
    if not ticket.grant then readiness.note_answer() end
    if status == WEBSOCKET then
        ticket.is_answered = true
        return
    end
    if status < 200 then ticket.final_answer = FinalAnswer.new() end
    ticket.is_stream = not ngx.var.sent_http_content_length
    -- Servers that said keep-alive close just after a stream (llama.cpp) or an exception (uvicorn).
    -- The next request would fail on that connection, and could not safely be sent again.
    if ticket.is_stream or status >= 400 then internals.forbid_upstream_reuse(ticket.request) end
    if not ticket.is_stream then
        if internals.has_hung_up(ticket.request) then hang_ups.note(ticket) end
        ticket.has_begun = true
    end
end

local function on_stream_write(ticket)
    if internals.has_hung_up(ticket.request) then
        hang_ups.note(ticket)
        if ngx.arg[1] ~= "" then hang_ups.drop_after_write(ticket) end
        return
    end
    ticket.last_event = pod.now()
    if not ticket.has_begun and ngx.arg[1] ~= "" then
        ticket.has_begun = true
        -- A peer that relays a stream has already waited for the next write when it hangs up.
        if not ticket.is_from_peer then internals.stop_reading(ticket.request) end
    end
end

local function follow_final_answer(ticket, is_last)
    local answer = ticket.final_answer
    answer:feed(ngx.arg[1])
    ticket.status = answer.status
    if answer:has_ended() then
        ticket.is_answered = true
        internals.close_upstream(ticket.request)
    elseif is_last then
        ticket.is_answered = answer:ends_at_close() and not ticket.is_dropped
        internals.close_after_answer(ticket.request)
    end
end

return function()
    local ticket = tickets[internals.current_request()]
    if not ticket or not ticket.started or ticket.is_answered or ticket.is_reported then return end
    if not ticket.first_byte then on_header(ticket) end
    local is_last = ngx.arg[2]
    if ticket.is_stream and not is_last then on_stream_write(ticket) end
    if ticket.final_answer then
        follow_final_answer(ticket, is_last)
    elseif is_last then
        ticket.is_answered = not ticket.is_dropped
    end
end
