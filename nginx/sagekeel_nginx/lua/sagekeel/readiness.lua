-- Whether the model can take requests, from its health path and from how its requests fare.
-- A server with one worker cannot answer a health check while it works, so silence from a model
-- that has requests means "busy", not "dead".
local log = require("sagekeel.log")
local pod = require("sagekeel.pod")

local BUSY_AFTER = 0.5 -- Within the 1 s that Kubernetes gives a probe by default.
local SILENT_AFTER = 4 -- Within the 5 s of the probe that the constructs write.
local HUNG_AFTER = 30 -- Since a request ended unanswered, if the model has answered nothing since.
local LONGEST_PROBE = 30 -- A late probe stays open, so that probes do not pile up at a busy model.
local READ_SECONDS = 0.25 -- How long a probe can delay an exit.
local LONGEST_ANSWER = 65536

local BUSY = { is_ready = true, reason = "model_busy" }
local SILENT = { is_ready = false, reason = "model_timeout", status = 504 }
local UNREACHABLE = { is_ready = false, reason = "model_unreachable", status = 502 }

local now = pod.now

local M = {
    model_address = nil, -- The numeric HOST:PORT, from nginx.conf.
    verdict = { is_ready = true },
    checked_at = -math.huge,
}

local probe -- The one that is under way.
local answered_at = -math.huge
local hung_at = math.huge

local function settle(verdict)
    local last = M.verdict
    M.verdict = verdict
    M.checked_at = now()
    if verdict.is_ready and last.is_ready then return verdict end
    if verdict.reason ~= last.reason or verdict.status ~= last.status then
        log.write(verdict.is_ready and "ready" or "not_ready", verdict.reason,
            "status", verdict.status, "path", pod.settings.health_path, "hint", verdict.hint)
    end
    return verdict
end

-- As a Kubernetes probe of the model would judge it.
local function verdict_on(status)
    if status < 400 then return { is_ready = true, reason = "model_healthy", status = status } end
    if status == 404 or status == 405 then
        local hint = "Set --health-path (SAGEKEEL_HEALTH_PATH) to the model's, such as /health"
        return { is_ready = false, reason = "wrong_health_path", status = status, hint = hint }
    end
    return { is_ready = false, reason = "model_unhealthy", status = status }
end

-- The verdict on what the model answers; nil if it says nothing.
local function ask_model(socket, give_up_at)
    local host, port = M.model_address:match("^(.*):(%d+)$")
    socket:settimeouts(SILENT_AFTER * 1000, SILENT_AFTER * 1000, READ_SECONDS * 1000)
    local is_connected, failure = socket:connect(host, tonumber(port))
    if not is_connected then return failure ~= "timeout" and UNREACHABLE or nil end
    local request = "GET %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n"
    socket:send(request:format(pod.settings.health_path, M.model_address))

    local received = ""
    while now() < give_up_at and not ngx.worker.exiting() do
        local bytes, problem = socket:receiveany(LONGEST_ANSWER)
        received = received .. (bytes or "")
        local status = received:match("HTTP/1%.%d ([2-5]%d%d)")
        if status then
            M.note_answer()
            return verdict_on(tonumber(status))
        end
        if (problem and problem ~= "timeout") or #received > LONGEST_ANSWER then
            return UNREACHABLE
        end
    end
end

local function run_probe(_, this)
    local socket = ngx.socket.tcp()
    log.guarded(function()
        local verdict = ask_model(socket, this.began + LONGEST_PROBE)
        this.verdict = verdict and settle(verdict)
    end)
    probe = nil
    -- Closing before the body has come would put a broken pipe in the model's log.
    if this.verdict then socket:receive(LONGEST_ANSWER) end
    socket:close()
end

local function is_busy(since)
    local has_work = pod.admission.active > 0 or answered_at >= since
    return M.verdict.is_ready and has_work and now() < hung_at
end

--- Asks the model, and gives the verdict: `is_ready`, `reason`, and the `status` if there is one.
function M.check()
    if not probe then
        local new = { began = now() }
        assert(ngx.timer.at(0, run_probe, new))
        probe = new
    end
    local this = probe
    while not this.verdict do
        local waited = now() - this.began
        if waited >= BUSY_AFTER and is_busy(now() - BUSY_AFTER) then return settle(BUSY) end
        if waited >= SILENT_AFTER then return settle(SILENT) end
        ngx.sleep(0.001 + waited / 20)
    end
    return this.verdict
end

function M.note_answer()
    answered_at = now()
    hung_at = math.huge
end

--- A request has left the model with no answer. `timed_out` says that the sidecar ended it.
function M.note_no_answer(timed_out)
    hung_at = math.min(hung_at, now() + (timed_out and 0 or HUNG_AFTER))
end

--- The model has refused or dropped a connection, so the last verdict is out of date.
function M.note_failure()
    M.checked_at = -math.huge
end

return M
