-- Reads the time-out that a caller declared.
local decimal = require("sagekeel.decimal")

local HEADERS = {
    { variable = "http_x_request_timeout", seconds = 1 },
    { variable = "http_x_stainless_read_timeout", seconds = 1 }, -- The OpenAI and Anthropic SDKs.
    { variable = "http_x_stainless_timeout", seconds = 1 },
    { variable = "http_x_envoy_expected_rq_timeout_ms", seconds = 0.001 },
}

--- The shortest time-out that makes sense, in seconds, or nil. `variables` is ngx.var.
return function(variables)
    local shortest
    for _, header in ipairs(HEADERS) do
        local text = variables[header.variable]
        local number = text and decimal(text)
        if number and number > 0 then
            shortest = math.min(shortest or math.huge, number * header.seconds)
        end
    end
    return shortest
end
