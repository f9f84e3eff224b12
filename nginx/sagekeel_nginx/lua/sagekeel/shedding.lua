-- Judges, from what became of recent waiters, whether serving in order wastes the model's time.
--
-- A caller who leaves before any of its answer has given up. One who cuts a stream short may have
-- run out of time, or may have pressed "stop". So cuts count only when most streams are cut.
local WEIGHT = 0.05 -- Of one waiter, in each moving share.
local START_ABOVE = 0.15
local STOP_BELOW = 0.03 -- Far lower, or a mild overload would swing between the two orders.
local MOSTLY_CUT = 0.5

local Shedding = {}
Shedding.__index = Shedding

function Shedding.new()
    return setmetatable({
        given_up_share = 0,
        too_many_give_up = false,
        last_given_up = -math.huge,
        cut_share = 0,
        last_cut = -math.huge,
        last_cut_after = 0,
        peer_shed_at = -math.huge,
    }, Shedding)
end

local function moved(share, happened)
    return share + WEIGHT * ((happened and 1 or 0) - share)
end

--- `outcome` is "gave_up", "cut", "streamed" (a stream that reached its end) or "stayed".
function Shedding:record(outcome, arrival, now)
    if outcome == "cut" or outcome == "streamed" then
        self.cut_share = moved(self.cut_share, outcome == "cut")
    end
    if outcome == "cut" then
        self.last_cut = now
        self.last_cut_after = now - arrival
        return
    end
    self.given_up_share = moved(self.given_up_share, outcome == "gave_up")
    local threshold = self.too_many_give_up and STOP_BELOW or START_ABOVE
    self.too_many_give_up = self.given_up_share > threshold
    if outcome == "gave_up" then self.last_given_up = now end
end

--- Whether this pod's own callers show that a waiter who came at `arrival` should be overtaken.
--- Failures from before it came say nothing about this queue.
function Shedding:has_evidence(arrival, now)
    if self.too_many_give_up and self.last_given_up > arrival then return true end
    -- A waiter who has outlasted the last caller to cut a stream is of a more patient kind.
    return (self.cut_share > MOSTLY_CUT or self.too_many_give_up)
        and self.last_cut > arrival
        and now - arrival < self.last_cut_after
end

--- Whether to serve the newest first, on this pod's evidence or on a peer's.
function Shedding:is_due(arrival, now)
    return self.peer_shed_at > arrival or self:has_evidence(arrival, now)
end

return Shedding
