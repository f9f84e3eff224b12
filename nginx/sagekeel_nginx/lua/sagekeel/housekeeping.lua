-- One timer for all that nginx raises no event for. It runs while there are requests or peers.
local bodies = require("sagekeel.bodies")
local claims = require("sagekeel.peers.claims")
local directory = require("sagekeel.peers.directory")
local grants = require("sagekeel.peers.grants")
local hang_ups = require("sagekeel.hang_ups")
local internals = require("sagekeel.internals")
local is_stopping = require("sagekeel.stopping")
local log = require("sagekeel.log")
local pod = require("sagekeel.pod")
local tally = require("sagekeel.tally")
local waiting = require("sagekeel.waiting")

local TICK = 0.05

local is_running = false

local function tick()
    local must_close = is_stopping(pod.now())
    local is_slot_wanted = not ngx.worker.exiting() or waiting.count > 0
    for request, ticket in pairs(pod.tickets) do
        if must_close and not ticket.first_byte then internals.close_after_answer(request) end
        if ticket.upload then bodies.watch(ticket) end
        if ticket.started then
            tally.invocation(ticket)
            hang_ups.watch(ticket, is_slot_wanted)
        end
    end
    if pod.has_peers then
        directory.watch()
        grants.watch()
        claims.watch()
    end
end

local function run()
    repeat
        log.guarded(tick)
        ngx.sleep(TICK)
        local has_work = next(pod.tickets) or (pod.has_peers and not ngx.worker.exiting())
    until not has_work
    is_running = false
    -- An open link would keep the worker from exiting.
    grants.close_links()
    claims.close_links()
end

local M = {}

function M.start()
    if not is_running then is_running = ngx.timer.at(0, run) end
end

return M
