-- A reader for each kind of setting in settings.toml. Each gives the value in a text, or nil and
-- what the text must be. kinds.py has the same readers for lint; a property test holds them equal.
local decimal = require("sagekeel.decimal")

local LONGEST_SECONDS = 86400
local UNITS = { [""] = 1, k = 2 ^ 10, m = 2 ^ 20, g = 2 ^ 30 }
local PATH = "^/[%w/._~%%:@+=,-]*$"
local SWITCH = {
    ["true"] = true, yes = true, on = true, ["1"] = true,
    ["false"] = false, no = false, off = false, ["0"] = false,
}

local M = {}

function M.trimmed(text)
    return text:match("^%s*(.-)%s*$")
end

local function items(text)
    local found = {}
    for item in text:gmatch("[^,]+") do
        if item:match("%S") then table.insert(found, M.trimmed(item)) end
    end
    return found
end

function M.whole(text, low, high)
    local number = decimal(text)
    if number and number % 1 == 0 and number >= low and number <= high then return number end
    return nil, ("a whole number, %d to %d"):format(low, high)
end

function M.seconds(text)
    local number = decimal(text)
    if number and number >= 0.001 and number <= LONGEST_SECONDS then return number end
    return nil, ("a number of seconds, 0.001 to %d"):format(LONGEST_SECONDS)
end

--- In bytes.
function M.size(text)
    local digits, unit = text:lower():match("^(%d+)([kmg]?)$")
    local bytes = digits and tonumber(digits) * UNITS[unit]
    if bytes and bytes >= 1 and bytes <= 1024 * UNITS.g then return bytes end
    return nil, "a size such as 4096, 512k, 100m or 2g, from 1 to 1024g"
end

function M.switch(text)
    return SWITCH[text:lower()], "true or false"
end

function M.path(text)
    if text:match(PATH) then return text end
    return nil, "a path such as /ping, with no query, made of letters, digits and /._~%:@+=,-"
end

function M.paths(text)
    local paths = items(text)
    for _, path in ipairs(paths) do
        if not path:match(PATH) then
            return nil, "paths with no query, separated by commas, such as /v1/,/invocations"
        end
    end
    return paths
end

function M.address(text)
    local host, port = text:match("^([%w._-]*):(%d+)$")
    if not host then host, port = text:match("^%[([%x:.]+)%]:(%d+)$") end
    port = port and M.whole(port, 1, 65535)
    if port then return { host = host, port = port } end
    return nil, "HOST:PORT, such as 127.0.0.1:8080, with a port of 1 to 65535"
end

function M.model_address(text)
    if text:lower():match("^grpcs?:") or text:lower():match("^h2c?://") then
        return nil, "the HOST:PORT of an HTTP/1.1 server, since gRPC and HTTP/2 are not supported"
    end
    return M.address(text:match("^http://(.-)/?$") or text)
end

function M.hosts(text)
    local hosts = {}
    for index, item in ipairs(items(text)) do
        local host = item:match("^%[(.*)%]$") or item
        local is_ipv6 = host:match("^[%x:.]+$") and host:match(":.*:")
        if not is_ipv6 and not item:match("^[%w._-]+$") then
            return nil, "host names or addresses, separated by commas, with no ports"
        end
        hosts[index] = host:lower()
    end
    return hosts
end

--- By lower-case name.
function M.ranks(text)
    local ranks = {}
    for _, item in ipairs(items(text:lower())) do
        local name, sign, digits = item:match("^([%w._-]+)%s*=%s*([+-]?)(%d+)$")
        if not name or #digits > 9 or ranks[name] then
            return nil, "different names with whole numbers, such as chat=10,batch=-10"
        end
        ranks[name] = tonumber(sign .. digits)
    end
    return ranks
end

function M.header(text)
    if text:match("^[%w_-]*$") then return text:lower() end
    return nil, "the name of one header, such as x-tenant-id"
end

return M
