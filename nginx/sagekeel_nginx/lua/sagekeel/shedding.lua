-- Judges, from what became of recent waiters, whether serving in order wastes the model's time.
--
-- A caller who leaves before any of its answer has given up. One who cuts a stream short may have
-- run out of time, or may have pressed "stop". Only a time-out cuts one stream after another at the
-- same age, and lets none grow older. So a cut is a give-up only at the end of such a streak.
local WEIGHT = 0.05 -- Of one waiter, in the moving share.
local START_ABOVE = 0.15
local STOP_BELOW = 0.03 -- Far lower, or a mild overload would swing between the two orders.
local STREAK_OF_A_TIME_OUT = 8
local SAME_AGE = 0.1 -- The share by which two ages may differ.

local Shedding = {}
Shedding.__index = Shedding

function Shedding.new()
    return setmetatable({
        given_up_share = 0,
        too_many_give_up = false,
        last_given_up = -math.huge,
        last_cut = -math.huge,
        last_cut_age = 0,
        streak = nil,
        peer_shed_at = -math.huge,
    }, Shedding)
end

local function extend_streak(self, age)
    local streak = self.streak
    if not streak or math.abs(age - streak.first_age) > SAME_AGE * streak.first_age then
        streak = { cuts = 0, first_age = age, lowest_age = age }
        self.streak = streak
    end
    streak.cuts = streak.cuts + 1
    streak.lowest_age = math.min(streak.lowest_age, age)
    return streak.cuts
end

local function count_waiter(self, gave_up, now)
    local outcome = gave_up and 1 or 0
    self.given_up_share = self.given_up_share + WEIGHT * (outcome - self.given_up_share)
    local threshold = self.too_many_give_up and STOP_BELOW or START_ABOVE
    self.too_many_give_up = self.given_up_share > threshold
    if gave_up then self.last_given_up = now end
end

--- `outcome` is "gave_up", "cut", "streamed" (a stream that reached its end) or "stayed".
--- `age` is how long the caller had been here when it was last seen. Gives whether it gave up.
function Shedding:record(outcome, age, now)
    local gave_up = outcome == "gave_up"
    if outcome == "cut" then
        self.last_cut = now
        self.last_cut_age = age
        if extend_streak(self, age) < STREAK_OF_A_TIME_OUT then return false end
        gave_up = true
    elseif outcome == "streamed" and self.streak and age > self.streak.lowest_age then
        self.streak = nil
    end
    count_waiter(self, gave_up, now)
    return gave_up
end

--- Whether this pod's own callers show that a waiter who came at `arrival` should be overtaken.
--- Failures from before it came say nothing about this queue.
function Shedding:has_evidence(arrival, now)
    if not self.too_many_give_up then return false end
    if self.last_given_up > arrival then return true end
    -- A waiter who has outlasted the last caller to cut a stream is of a more patient kind.
    return self.last_cut > arrival and now - arrival < self.last_cut_age
end

--- Whether to serve the newest first, on this pod's evidence or on a peer's.
function Shedding:is_due(arrival, now)
    return self.peer_shed_at > arrival or self:has_evidence(arrival, now)
end

return Shedding
