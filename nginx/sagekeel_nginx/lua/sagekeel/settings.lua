-- Reads the SAGEKEEL_* variables by the table in settings.toml.
-- settings.py gives lint the same verdicts; a property test holds the two equal.
local kinds = require("sagekeel.kinds")
local quoted = require("sagekeel.json").quoted

local PREFIX = "SAGEKEEL_"
local THIS_FOLDER = debug.getinfo(1, "S").source:match("^@(.*/)")

-- The rows, in order and by name.
local SETTINGS = {}
for line in io.lines(THIS_FOLDER .. "../../settings.toml") do
    local name = line:match("^%[([%w_]+)%]$")
    local key, value = line:match("^(%l+) = (.*)$")
    if name then
        SETTINGS[name] = { name = name, variable = PREFIX .. name:upper() }
        table.insert(SETTINGS, SETTINGS[name])
    elseif key then
        SETTINGS[#SETTINGS][key] = value:match('^"(.*)"$') or assert(tonumber(value))
    end
end

local function flag_of(setting)
    local dashed = setting.name:gsub("_", "-")
    if setting.kind == "switch" then return "--no-" .. dashed end
    return "--" .. dashed
end

local function plain_host(host)
    if host:lower() == "localhost" then return "127.0.0.1" end
    return host:lower()
end

-- Whether a socket that listens at `listener` surely takes `other` too.
local function covers(listener, other)
    if listener.port ~= other.port then return false end
    local host = other.host == "" and "127.0.0.1" or plain_host(other.host)
    if listener.host == "" or listener.host == "::" or listener.host == "0.0.0.0" then
        return host:match("^127%.") or host == listener.host
    end
    return plain_host(listener.host) == host
end

local function edit_distance(one, other)
    local row = {}
    for j = 0, #other do row[j] = j end
    for i = 1, #one do
        local above = row
        row = { [0] = i }
        for j = 1, #other do
            local replaced = above[j - 1] + (one:byte(i) == other:byte(j) and 0 or 1)
            row[j] = math.min(above[j] + 1, row[j - 1] + 1, replaced)
        end
    end
    return row[#other]
end

-- The nearest setting, if `name` is close to one or starts with the same word as one.
local function setting_meant(name)
    local nearest
    local least = math.huge
    local related = false
    for _, setting in ipairs(SETTINGS) do
        local distance = edit_distance(name, setting.name)
        if distance < least then
            nearest = setting
            least = distance
        end
        if distance <= #setting.name / 3 or name:match("^%a*") == setting.name:match("^%a*") then
            related = true
        end
    end
    return related and nearest or nil
end

-- Kubernetes gives a pod such variables for each Service, which may be named sagekeel-x.
local function is_service_link(variable, text)
    return variable:match("_SERVICE_HOST$")
        or variable:match("_SERVICE_PORT")
        or variable:match("_PORT_%d+_%u+")
        or (variable:match("_PORT$") and text:match("^%l+://"))
end

local M = {}

--- One line about the setting `name`, with both of its spellings and the text that it was given.
function M.complaint(environment, name, reason)
    local setting = SETTINGS[name]
    local text = environment[setting.variable] or setting.default
    return ("%s (%s) is %s; %s."):format(setting.variable, flag_of(setting), quoted(text), reason)
end

--- The name of a setting that contradicts another, and how; nil if none does.
function M.conflict(values)
    if values.upload_space < values.max_body_size then
        local must_be = "it must be at least the largest body, %.0f bytes"
        return "upload_space", must_be:format(values.max_body_size)
    end
    if covers(values.listen, values.admin_listen) or covers(values.admin_listen, values.listen) then
        return "admin_listen", "it must differ from the address for callers"
    end
    if covers(values.listen, values.upstream) or covers(values.admin_listen, values.upstream) then
        return "upstream", "that is the sidecar's own address, not the model's"
    end
end

--- The settings by name, or nil and one line that names the bad one.
function M.read(environment)
    local values = {}
    for _, setting in ipairs(SETTINGS) do
        local text = kinds.trimmed(environment[setting.variable] or setting.default)
        local value, must_be = kinds[setting.kind](text, setting.low, setting.high)
        if value == nil then
            return nil, M.complaint(environment, setting.name, "it must be " .. must_be)
        end
        values[setting.name] = value
    end
    if not environment[SETTINGS.upload_space.variable] then
        values.upload_space = math.max(values.upload_space, values.max_body_size)
    end
    local name, reason = M.conflict(values)
    if name then return nil, M.complaint(environment, name, reason) end
    return values
end

--- For a SAGEKEEL_* variable that is no setting: true, and the one that it is a slip for, if any.
function M.stray(variable, text)
    local name = variable:upper():match("^" .. PREFIX .. "(.*)")
    if not name or is_service_link(variable, text) then return false end
    name = name:lower():gsub("-", "_")
    if SETTINGS[name] and SETTINGS[name].variable == variable then return false end
    local meant = setting_meant(name)
    return true, meant and meant.variable
end

return M
