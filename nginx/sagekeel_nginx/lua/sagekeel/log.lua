-- JSON lines on standard error. None holds a body, a query string or a header.
local json = require("sagekeel.json")
local metrics = require("sagekeel.metrics")
local system = require("sagekeel.system")

local LONGEST_METHOD = 20
local LONGEST_PATH = 200
local MOST_PENDING = 10000
local RETRY_SECONDS = 0.05

-- A write to a full pipe would stop the only worker, so lines wait here while the reader is behind.
local pending = {}
local first = 1
local last = 0
local will_retry = false

local function flush()
    while first <= last and system.stderr_has_room() do
        io.stderr:write(pending[first])
        pending[first] = nil
        first = first + 1
    end
    if first <= last and not will_retry then
        will_retry = ngx.timer.at(RETRY_SECONDS, function()
            will_retry = false
            flush()
        end)
    end
end

local M = {}

--- After `event` and `reason` come more keys and values, in turn.
function M.write(event, reason, ...)
    if last - first + 1 >= MOST_PENDING then
        metrics.dropped_log_lines = metrics.dropped_log_lines + 1
        return
    end
    local time = ngx.utctime():gsub(" ", "T") .. "Z"
    last = last + 1
    pending[last] = json.object("time", time, "event", event, "reason", reason, ...) .. "\n"
    flush()
end

--- Logs and counts the refusal or the error of the current request.
function M.request(reason, status)
    local is_refusal = metrics.refusals[reason] ~= nil
    local counts = is_refusal and metrics.refusals or metrics.errors
    counts[reason] = counts[reason] + 1
    local var = ngx.var
    M.write(is_refusal and "refused" or "error", reason,
        "status", status,
        "method", (var.request or ""):sub(1, LONGEST_METHOD):match("^(%u+) "),
        "path", (var.request_uri or ""):sub(1, LONGEST_PATH):match("^[^?#;]+"),
        "seconds", tonumber(var.request_time))
end

--- Calls the function, and logs its error, if any. nginx would drop that of a timer in silence.
function M.guarded(action, ...)
    local succeeded, problem = pcall(action, ...)
    if not succeeded then
        metrics.errors.internal = metrics.errors.internal + 1
        M.write("error", "internal", "detail", tostring(problem))
    end
end

return M
