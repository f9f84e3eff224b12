-- The state of this pod's one worker, which the other modules share.
local Admission = require("sagekeel.admission")
local Uploads = require("sagekeel.uploads")
local system = require("sagekeel.system")
local wake = require("sagekeel.sleeper").wake

local settings = assert(require("sagekeel.settings").read(system.environment()))

return {
    settings = settings,
    has_peers = #settings.peers > 0,
    admission = Admission.new(settings, wake),
    uploads = Uploads.new(settings.upload_space, wake),
    --- A ticket for each open request, by `ticket.request`. They are not kept in ngx.ctx, which
    --- is emptied on the way to another location.
    tickets = {},
    --- Seconds on nginx's monotonic clock.
    now = require("resty.core.time").monotonic_time,
}
