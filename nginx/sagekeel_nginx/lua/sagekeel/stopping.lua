-- Whether the pod is about to stop: pre-stop.sh has left its mark, or SIGTERM has come.
local system = require("sagekeel.system")

local MARK = "stopping" -- In the run folder, which is nginx's working directory.
local LOOK_EVERY = 0.02

local is_stopping = false
local next_look = 0

return function(now)
    if not is_stopping and now >= next_look then
        next_look = now + LOOK_EVERY
        is_stopping = ngx.worker.exiting() or system.file_exists(MARK)
    end
    return is_stopping
end
