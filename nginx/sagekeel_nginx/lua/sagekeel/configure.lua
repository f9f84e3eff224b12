-- Checks the settings, then copies nginx.conf from standard input to standard output with its
-- blanks filled in. Only numbers and numeric addresses go in, so no setting can inject anything.
local Uploads = require("sagekeel.uploads")
local addresses = require("sagekeel.addresses")
local json = require("sagekeel.json")
local settings = require("sagekeel.settings")
local system = require("sagekeel.system")

local SPARE_CONNECTIONS = 16384 -- For callers who are idle, uploading or being refused.
local MOST_CONNECTIONS = 131072
local CONNECT_TIMEOUT = 60
local RELAY_MARGIN = 2 -- So that a silent model is reported by the pod that owns it.

local environment = system.environment()

local function stop(line)
    io.stderr:write("sagekeel: ", line, "\n")
    os.exit(2)
end

local function refuse(name, reason)
    stop(settings.complaint(environment, name, reason))
end

local function warn(...)
    io.stderr:write(json.object("event", "warning", ...), "\n")
end

-- Puts the numeric address in place of each name, and looks again for settings that clash.
local function resolve_hosts(values)
    if values.upstream.host == "" then values.upstream.host = "127.0.0.1" end
    for _, name in ipairs({ "listen", "admin_listen", "upstream" }) do
        local host = values[name].host
        if host ~= "" and host ~= "::" then
            local address = addresses.resolve(host)
            if not address then refuse(name, "that host name does not resolve") end
            values[name].host = address
        end
    end
    if values.upstream.host == "::" then values.upstream.host = "[::]" end
    local name, reason = settings.conflict(values)
    if name then refuse(name, reason) end
end

-- Trying the address here gives one line that names the setting; nginx would name none.
local function listen_directive(name, wanted)
    local host = wanted.host
    if host == "" or host == "::" then
        if addresses.can_listen("[::]", wanted.port) then
            return ("[::]:%d ipv6only=off"):format(wanted.port)
        end
        host = "0.0.0.0"
    end
    local can_listen, reason = addresses.can_listen(host, wanted.port)
    if not can_listen then refuse(name, "nginx cannot listen there: " .. reason) end
    return ("%s:%d"):format(host, wanted.port)
end

local function ignored_variables()
    local ignored = {}
    for variable, text in pairs(environment) do
        local is_stray, meant = settings.stray(variable, text)
        if meant then
            stop(("%s is not a setting. Did you mean %s?"):format(json.quoted(variable), meant))
        end
        if is_stray then table.insert(ignored, variable) end
    end
    return ignored
end

local function is_loopback(host)
    return host:match("^127%.") or host == "localhost" or host == "::1" or host == "[::1]"
end

local function is_hidden_from_peers(values)
    if not is_loopback(values.listen.host) and not is_loopback(values.admin_listen.host) then
        return false
    end
    for _, peer in ipairs(values.peers) do
        if not is_loopback(peer) then return true end
    end
    return false
end

-- Settings that are valid, but that another keeps from having any effect.
local function warn_of_idle_settings(values)
    if values.max_queue_size > 0 and values.max_concurrent_requests == 0 then
        warn("reason", "queue_without_a_cap")
    end
    if values.max_queue_size == 0 and (next(values.priorities) or values.tenant_header ~= "") then
        warn("reason", "order_without_a_queue",
            "hint", "Priorities and tenants only order waiters. Set --max-queue-size")
    end
    if is_hidden_from_peers(values) then
        warn("reason", "peers_cannot_reach_loopback",
            "hint", "Give --listen and --admin-listen an address that peers reach, such as :PORT")
    end
end

local function milliseconds(seconds)
    return math.ceil(seconds * 1000)
end

local function blanks_for(values)
    local needed = 2 * values.max_concurrent_requests + values.max_queue_size + SPARE_CONNECTIONS
    return {
        listen = listen_directive("listen", values.listen),
        admin_listen = listen_directive("admin_listen", values.admin_listen),
        upstream = ("%s:%d"):format(values.upstream.host, values.upstream.port),
        connections = math.min(needed, MOST_CONNECTIONS, system.open_file_limit()),
        max_body_size = values.max_body_size,
        body_buffer = Uploads.SMALL,
        large_body_buffer = Uploads.LARGEST_IN_MEMORY,
        model_timeout = milliseconds(values.model_timeout),
        connect_timeout = milliseconds(math.min(values.model_timeout, CONNECT_TIMEOUT)),
        relay_timeout = milliseconds(values.model_timeout + RELAY_MARGIN),
    }
end

local M = {}

function M.main()
    local ignored = ignored_variables()
    local values, complaint = settings.read(environment)
    if not values then stop(complaint) end
    resolve_hosts(values)
    local blanks = blanks_for(values)

    for _, variable in ipairs(ignored) do
        warn("reason", "not_a_setting", "variable", variable)
    end
    warn_of_idle_settings(values)
    local configuration = io.stdin:read("*a"):gsub("{{([%l_]+)}}", blanks)
    io.stdout:write(configuration)
    os.exit(0)
end

return M
