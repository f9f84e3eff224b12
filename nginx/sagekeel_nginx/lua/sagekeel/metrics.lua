-- Counts what happens, and writes it in Prometheus's text format.
-- The five model_* names are those of AWS's sidecar.
local MILLISECONDS = {
    5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000, 120000, 300000, math.huge,
}
local SECONDS = { 0, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, math.huge }
local REFUSALS = {
    "queue_full", "queue_timeout", "deadline", "displaced", "upload_space", "body_too_large",
    "bad_request", "grpc",
}
local ERRORS = {
    "model_error", "model_unreachable", "model_timeout", "model_broke_off", "model_bad_answer",
    "abandoned_timeout", "peer_lost", "caller_stalled", "internal",
}
local DIRECTIONS = { "sent", "received" }

local function zeros(keys)
    local counts = {}
    for _, key in ipairs(keys) do counts[key] = 0 end
    return counts
end

local Histogram = {}
Histogram.__index = Histogram

function Histogram.new(bounds)
    local counts = {}
    for index in ipairs(bounds) do counts[index] = 0 end
    return setmetatable({ bounds = bounds, counts = counts, sum = 0 }, Histogram)
end

function Histogram:observe(value)
    local index = 1
    while value > self.bounds[index] do index = index + 1 end
    self.counts[index] = self.counts[index] + 1
    self.sum = self.sum + value
end

-- A sample is what follows the metric's name on its line.

function Histogram:samples()
    local samples = {}
    local total = 0
    for index, bound in ipairs(self.bounds) do
        total = total + self.counts[index]
        local label = bound == math.huge and "+Inf" or bound
        table.insert(samples, ('_bucket{le="%s"} %d'):format(label, total))
    end
    table.insert(samples, ("_sum %.3f"):format(self.sum))
    table.insert(samples, ("_count %d"):format(total))
    return samples
end

local function labelled(label, keys, counts)
    local samples = {}
    for index, key in ipairs(keys) do
        samples[index] = ('{%s="%s"} %d'):format(label, key, counts[key])
    end
    return samples
end

local M = {
    invocations = 0,
    model_errors = 0,
    hang_ups = 0,
    give_ups = 0,
    peer_messages = 0,
    dropped_log_lines = 0,
    refusals = zeros(REFUSALS),
    errors = zeros(ERRORS),
    handoffs = zeros(DIRECTIONS),
    latency = Histogram.new(MILLISECONDS),
    first_byte = Histogram.new(MILLISECONDS),
    queue_wait = Histogram.new(SECONDS),
}

--- `gauges` has the numbers that other modules keep.
function M.render(gauges)
    local lines = {}
    local function family(kind, name, samples, help)
        table.insert(lines, ("# HELP %s %s\n# TYPE %s %s\n"):format(name, help, name, kind))
        if type(samples) == "number" then samples = { (" %d"):format(samples) } end
        for _, sample in ipairs(samples) do table.insert(lines, name .. sample .. "\n") end
    end

    family("counter", "model_invocations_total", M.invocations, "Requests sent to the model.")
    family("counter", "model_errors_total", M.model_errors,
        "Invocations that ended in a 5xx or a broken answer.")
    family("gauge", "model_concurrent_requests", gauges.active, "Requests at the model.")
    family("histogram", "model_latency_milliseconds", M.latency:samples(),
        "From taking a slot to freeing it.")
    family("histogram", "model_ttfb_milliseconds", M.first_byte:samples(),
        "From taking a slot to the first byte.")

    family("gauge", "sagekeel_slots", gauges.slots, "The cap on active requests; 0 is no limit.")
    family("gauge", "sagekeel_active_requests", gauges.active, "Requests that hold a slot.")
    family("gauge", "sagekeel_abandoned_requests", gauges.abandoned,
        "Requests that hold a slot though their callers have left.")
    family("gauge", "sagekeel_queued_requests", gauges.queued, "Requests that wait for a slot.")
    family("histogram", "sagekeel_queue_wait_seconds", M.queue_wait:samples(),
        "How long invocations waited.")
    family("gauge", "sagekeel_shedding", gauges.shedding, "1 while the newest waiter goes first.")
    family("counter", "sagekeel_refusals_total", labelled("reason", REFUSALS, M.refusals),
        "Requests that the sidecar refused.")
    family("counter", "sagekeel_errors_total", labelled("reason", ERRORS, M.errors),
        "Requests that failed.")
    family("counter", "sagekeel_hang_ups_total", M.hang_ups,
        "Callers who left before their answer ended.")
    family("counter", "sagekeel_give_ups_total", M.give_ups,
        "Callers who had to wait, and ran out of time.")
    family("gauge", "sagekeel_model_ready", gauges.model_ready,
        "0 if the last readiness check failed.")
    family("gauge", "sagekeel_upload_bytes", gauges.upload_bytes,
        "Space reserved for request bodies.")
    family("counter", "sagekeel_dropped_log_lines_total", M.dropped_log_lines,
        "Lines lost to a stalled log reader.")

    family("gauge", "sagekeel_peers", gauges.peers, "Other pods that this one knows of.")
    family("gauge", "sagekeel_unreachable_peers", gauges.unreachable_peers,
        "Those that could not be used when they were last asked.")
    family("counter", "sagekeel_handoffs_total", labelled("direction", DIRECTIONS, M.handoffs),
        "Requests handed to a peer, or taken from one.")
    family("gauge", "sagekeel_relayed_requests", gauges.relayed,
        "Requests that arrived here and are running on a peer.")
    family("counter", "sagekeel_peer_messages_total", M.peer_messages, "Messages sent to peers.")
    return table.concat(lines)
end

return M
