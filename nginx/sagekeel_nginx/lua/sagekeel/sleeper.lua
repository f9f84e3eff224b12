-- Lets the coroutine of a ticket, or of a link, sleep until another wakes it.
local semaphore = require("ngx.semaphore")

local TICK = 0.001 -- nginx's timers count whole milliseconds.

-- Semaphores are used again, never freed: nginx may still hold an event for one whose waiter left.
local spare = {}

local M = {}

--- Sleeps until woken, or for `seconds`. It may wake early, so check what you are waiting for.
function M.sleep(sleeper, seconds)
    sleeper.semaphore = sleeper.semaphore or table.remove(spare) or assert(semaphore.new())
    sleeper.semaphore:wait(seconds + TICK)
end

--- A sleeper that has no coroutine to wake has a function `on_wake`.
function M.wake(sleeper)
    if sleeper.on_wake then
        sleeper.on_wake(sleeper)
    elseif sleeper.semaphore then
        sleeper.semaphore:post()
    end
end

--- To be called when the sleeper's coroutine has ended.
function M.retire(sleeper)
    spare[#spare + 1] = sleeper.semaphore
    sleeper.semaphore = nil
end

return M
