-- The answers that the sidecar gives itself, all JSON.
local json = require("sagekeel.json")

local NO_GRPC = "gRPC and HTTP/2 are not supported; the sidecar speaks HTTP/1.1"
local MESSAGES = {
    body_too_large = "The request body is too large",
    bad_request = "The request is not valid HTTP/1.1, or its headers are too large",
    internal = "The sidecar failed; its temporary folder may be full",
    model_unreachable = "The model is down, or closed the connection",
    model_bad_answer = "The model's answer is not valid HTTP/1.1, or its headers are over 64 kB",
    model_timeout = "The model did not answer in time",
    peer_lost = "The pod whose model had this request stopped answering",
}

local M = { GRPC_STATUS = 505 }

-- Exiting with the status would let nginx act on those that it gives a meaning, such as 444.
function M.send(status, body)
    ngx.status = status
    ngx.header["Content-Type"] = "application/json"
    ngx.header["Content-Length"] = #body
    ngx.print(body)
    return ngx.exit(ngx.HTTP_OK)
end

--- The body that AWS documents for a refusal.
function M.overflow(settings, active)
    ngx.header["Retry-After"] = "1"
    return M.send(settings.overflow_status_code, json.object(
        "error", "Too many concurrent requests",
        "max_concurrent", settings.max_concurrent_requests,
        "max_queue_size", settings.max_queue_size,
        "current", active
    ))
end

function M.no_grpc()
    ngx.header["grpc-status"] = "12" -- UNIMPLEMENTED
    ngx.header["grpc-message"] = NO_GRPC
    return M.send(M.GRPC_STATUS, json.object("error", NO_GRPC))
end

--- Tells the peer that relayed this request that no model has seen it. A status could not say so,
--- since a model may send any; this header of a model's is never passed on.
function M.send_back()
    ngx.header["X-Accel-Redirect"] = "@sent_back"
    return M.send(503, json.object("error", "This pod holds no slot for the request"))
end

function M.failure(status, reason, settings)
    local message = MESSAGES[reason]
    if status == 414 then message = "The request's address is too long" end
    local limit = status == 413 and settings.max_body_size or nil
    return M.send(status, json.object("error", message, "max_body_size", limit))
end

return M
