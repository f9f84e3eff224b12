-- The admin port's /metrics and /ready. Neither takes a slot, so both answer under any load.
local answers = require("sagekeel.answers")
local directory = require("sagekeel.peers.directory")
local json = require("sagekeel.json")
local metrics = require("sagekeel.metrics")
local pod = require("sagekeel.pod")
local readiness = require("sagekeel.readiness")
local waiting = require("sagekeel.waiting")

local M = {}

function M.metrics()
    local gauges = {
        slots = pod.settings.max_concurrent_requests,
        active = pod.admission.active,
        queued = waiting.count,
        abandoned = 0,
        relayed = 0,
        shedding = pod.admission:is_shedding(pod.now()) and 1 or 0,
        model_ready = readiness.verdict.is_ready and 1 or 0,
        upload_bytes = pod.uploads.used,
        peers = #directory.peers,
        unreachable_peers = 0,
    }
    for _, peer in ipairs(directory.peers) do
        if peer.fault then gauges.unreachable_peers = gauges.unreachable_peers + 1 end
    end
    for _, ticket in pairs(pod.tickets) do
        if ticket.grant then gauges.relayed = gauges.relayed + 1 end
        if ticket.left_at and ticket.state == "active" then
            gauges.abandoned = gauges.abandoned + 1
        end
    end
    ngx.header["Content-Type"] = "text/plain; version=0.0.4; charset=utf-8"
    ngx.print(metrics.render(gauges))
end

function M.ready()
    local verdict = readiness.check()
    return answers.send(verdict.is_ready and 200 or 503, json.object(
        "ready", verdict.is_ready,
        "model_status", verdict.status,
        "reason", verdict.reason,
        "hint", verdict.hint
    ))
end

return M
