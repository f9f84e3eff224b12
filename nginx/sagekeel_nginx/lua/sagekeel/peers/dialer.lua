-- Opens this pod's links to its peers when they are needed, and knows which of them answer.
local Link = require("sagekeel.peers.link")
local directory = require("sagekeel.peers.directory")
local log = require("sagekeel.log")
local pod = require("sagekeel.pod")

local HANDSHAKE_SECONDS = 5
local RETRY_AFTER = 1
local STALLED_AFTER = 1 -- A peer that has owed a reply for this long is not asked.
local LOST_AFTER = 10

local now = pod.now

local M = { STALLED_AFTER = STALLED_AFTER }

local linked = {} -- The peers that have a link, also those that have left the directory.

local function is_stalled(peer)
    return peer.silent_since ~= nil and now() - peer.silent_since >= STALLED_AFTER
end

local function note_heard(peer)
    peer.silent_since = peer.replies_owed > 0 and now() or nil
end

-- Gives whether the link is open and, if not, the fault. A peer that is only unready has none.
local function shake_hands(socket, peer)
    local port = pod.settings.admin_listen.port
    socket:settimeout(HANDSHAKE_SECONDS * 1000)
    if not socket:connect(peer.address, port) then return false, "admin_port" end
    local lines = {
        "GET /peer HTTP/1.1",
        ("Host: %s:%d"):format(peer.address, port),
        "Connection: upgrade",
        "Upgrade: " .. Link.PROTOCOL,
        "X-Sagekeel-Fleet: " .. directory.fleet,
        directory.own_address and "X-Sagekeel-Address: " .. directory.own_address,
    }
    socket:send(table.concat(lines, "\r\n") .. "\r\n\r\n")
    -- A peer says no more until it is asked, so this reads nothing but its answer.
    local answer = socket:receiveany(1024)
    if not answer then return false, "silent" end
    if answer:match("^HTTP/1%.1 503 ") then return false end
    if answer:match("^HTTP/1%.1 101 ") and answer:find(Link.PROTOCOL, 1, true) then return true end
    return false, "not_a_peer"
end

local function run_link(_, peer, link)
    local socket = ngx.socket.tcp()
    log.guarded(function()
        local is_open, fault = shake_hands(socket, peer)
        -- A link says nothing about the other port.
        if fault or peer.fault ~= "callers_port" then M.note_fault(peer, fault) end
        if is_open and not link.is_closed then
            note_heard(peer)
            link:run(socket)
        elseif peer.link == link then
            M.avoid(peer)
        end
    end)
    link:close()
    socket:close()
end

local function open_link(peer, on_message, on_close)
    peer.replies_owed = 0
    peer.link = Link.new(
        function(verb, id, rest)
            if verb == "reply" then peer.replies_owed = peer.replies_owed - 1 end
            note_heard(peer)
            on_message(peer, verb, id, rest)
        end,
        function()
            peer.link = nil
            linked[peer] = nil
            -- One that had stalled must show that it is back before anyone waits for it again.
            if not is_stalled(peer) then peer.silent_since = nil end
            on_close(peer)
        end)
    linked[peer] = true
    if not ngx.timer.at(0, run_link, peer, peer.link) then M.avoid(peer) end
end

--- Whether the peer can be asked now. If it has no link, one is opened with these two handlers.
function M.is_reachable(peer, on_message, on_close)
    local may_dial = now() >= (peer.retry_at or 0)
    if not peer.link and may_dial then open_link(peer, on_message, on_close) end
    return peer.link ~= nil and not is_stalled(peer)
end

--- Sends a message to which the peer owes a reply.
function M.ask(peer, verb, id, rest)
    peer.replies_owed = peer.replies_owed + 1
    peer.silent_since = peer.silent_since or now()
    peer.link:send(verb, id, rest)
end

--- Records why the peer cannot be used, or with nil that it can. Each change is logged.
function M.note_fault(peer, fault)
    if fault == peer.fault then return end
    peer.fault = fault
    log.write(fault and "peer_unreachable" or "peer_reachable", fault, "peer", peer.address)
end

--- Leaves a peer alone for a while.
function M.avoid(peer)
    peer.retry_at = now() + RETRY_AFTER
    if peer.link then peer.link:close() end
end

function M.close_lost_links()
    for peer in pairs(linked) do
        if peer.replies_owed > 0 and now() - peer.silent_since > LOST_AFTER then
            M.note_fault(peer, "silent")
            M.avoid(peer)
        end
    end
end

function M.close_links()
    for peer in pairs(linked) do peer.link:close() end
end

return M
