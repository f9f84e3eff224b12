-- What the current request's line and headers say about how to treat it.
local settings = require("sagekeel.pod").settings

local var = ngx.var

local EXEMPT = {}
for _, path in ipairs(settings.exempt_paths) do EXEMPT[path] = "exempt" end
EXEMPT[settings.health_path] = "health"

local HAS_PRIORITIES = next(settings.priorities) ~= nil
local TENANT_VARIABLE = settings.tenant_header ~= ""
    and "http_" .. settings.tenant_header:gsub("-", "_")

local M = {}

--- The body's length in bytes; nil if it is chunked.
function M.body_length()
    local length = tonumber(var.content_length)
    if length or var.http_transfer_encoding then return length end
    return 0
end

--- For a request with no body: "health" or "exempt" if it needs no slot.
--- The path is compared as it was sent, which is how the model gets it.
function M.exemption(uri)
    local query = uri:find("?", 1, true)
    local kind = EXEMPT[query and uri:sub(1, query - 1) or uri]
    if not kind or var.http_upgrade then return nil end
    local method = ngx.req.get_method()
    if method == "GET" or method == "HEAD" then return kind end
end

--- Whether the model stops work on this path when its caller hangs up.
function M.is_cancellable(uri)
    local prefixes = settings.cancel_paths
    for index = 1, #prefixes do
        if uri:sub(1, #prefixes[index]) == prefixes[index] then return true end
    end
    return false
end

function M.is_grpc()
    local kind = var.content_type
    if not kind or kind == "application/json" then return false end
    return (kind:lower() .. ";"):match("^application/grpc[+;]") ~= nil
end

function M.rank()
    local objective = HAS_PRIORITIES and var.http_x_llm_d_inference_objective
    return objective and settings.priorities[objective:lower()] or 0
end

--- A digest of the tenant's header, which may be long, and may be a key. "-" if there is none.
function M.tenant()
    local value = TENANT_VARIABLE and var[TENANT_VARIABLE]
    return value and ngx.md5(value) or "-"
end

return M
