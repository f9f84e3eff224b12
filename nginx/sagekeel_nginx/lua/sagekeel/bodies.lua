-- Reads a request's body, within --upload-space.
--
-- While a body is being read it holds all the space that it may come to need. So that slow uploads
-- cannot keep others out that way, one that is slow while others wait is paused, and keeps only
-- what it has used. It reserves the rest again when more of it arrives. The last to reserve can
-- always finish, so they cannot deadlock.
local Uploads = require("sagekeel.uploads")
local declared_patience = require("sagekeel.patience")
local internals = require("sagekeel.internals")
local pod = require("sagekeel.pod")
local sleeper = require("sagekeel.sleeper")

local SLOW_BYTES_PER_TICK = 65536

local now = pod.now
local settings = pod.settings
local uploads = pod.uploads

local function wait_for_space(ticket)
    local began = now()
    local patience = settings.shed_late and declared_patience(ngx.var)
    local longest = settings.queue_timeout
    if patience then longest = math.min(longest, pod.admission.deadlines:useful_wait(patience)) end
    while ticket.space_wanted and now() < began + longest do
        sleeper.sleep(ticket, began + longest - now())
    end
    ticket.waited_for_space = now() - began
end

local function resume(ticket)
    internals.resume_reading(ticket.request, ticket.upload.paused_handler)
    ticket.upload.paused_handler = nil
    ticket.on_wake = nil
end

local function pause_if_slow(ticket)
    local upload = ticket.upload
    local bytes_read = internals.bytes_read(ticket.request)
    local is_slow = bytes_read - upload.bytes_read < SLOW_BYTES_PER_TICK
    upload.bytes_read = bytes_read
    if not is_slow then return end
    upload.paused_handler = internals.stop_reading(ticket.request)
    ticket.on_wake = resume
    uploads:release(ticket, bytes_read > Uploads.SMALL and bytes_read or 0)
end

local M = {}

--- Reserves the space for a large body, or a chunked one (`length` is nil). False if none came.
function M.reserve(ticket, length)
    uploads:reserve(ticket, length or settings.max_body_size)
    -- A peer's request must not hold its slot while it waits.
    if ticket.space_wanted and not ticket.is_from_peer then wait_for_space(ticket) end
    return not ticket.space_wanted
end

--- Reads a body that has its space, to disk if it is not small.
function M.read(ticket, length)
    ticket.upload = { space = ticket.space, bytes_read = 0 }
    internals.read_body(ticket.request)
    ticket.upload = nil
    if not length then
        uploads:release(ticket, ngx.req.get_body_file() and tonumber(ngx.var.content_length) or 0)
    end
end

--- To be called at each tick while `ticket.upload` is set.
function M.watch(ticket)
    if not ticket.upload.paused_handler then
        if uploads.waiting.first then pause_if_slow(ticket) end
    elseif internals.has_stalled(ticket.request) then
        -- nginx's time-out came while it was not listening. This makes it look again.
        uploads:release(ticket, math.huge)
        resume(ticket)
        internals.close_caller(ticket.request)
    elseif not ticket.space_wanted and internals.has_sent_more(ticket.request) then
        uploads:reserve(ticket, ticket.upload.space)
        if not ticket.space_wanted then resume(ticket) end
    end
end

return M
