-- Who this pod's peers are: the addresses that --peers stands for, looked up again as they change.
local addresses = require("sagekeel.addresses")
local pod = require("sagekeel.pod")
local system = require("sagekeel.system")

local LOOK_UP_EVERY = 1

local listen_host = pod.settings.listen.host
local listens_everywhere = listen_host == "" or listen_host == "::" or listen_host == "0.0.0.0"

local M = {
    --- The other pods, in a random order. Each is a table with its `address`.
    peers = {},
    --- The same for every pod that has the same --peers, and so for every pod of one Deployment.
    fleet = nil,
    --- The one address that this pod listens on; nil if it listens on all.
    own_address = not listens_everywhere and addresses.resolve(listen_host) or nil,
}

local hosts = {} -- One for each item of --peers.
local listed_by_address = {}
local peers_by_address = {}

for index, name in ipairs(pod.settings.peers) do
    local address = addresses.literal(name)
    hosts[index] = { name = name, full_name = address or name, addresses = { address } }
    if address then listed_by_address[address] = true else hosts[index].next_lookup = 0 end
end

local function is_own(address)
    if listens_everywhere then return addresses.is_local(address) end
    return address == M.own_address
end

-- A short name means something else in each namespace, so the fleet goes by the full names.
local function name_the_fleet()
    local names = {}
    for index, host in ipairs(hosts) do names[index] = host.full_name end
    table.sort(names)
    M.fleet = ngx.md5(table.concat(names, ","))
end

local function list_peers()
    local known = peers_by_address
    peers_by_address = {}
    M.peers = {}
    for _, host in ipairs(hosts) do
        for _, address in ipairs(host.addresses) do
            if not peers_by_address[address] then
                local peer = known[address] or { address = address, is_own = is_own(address) }
                peers_by_address[address] = peer
                if not peer.is_own then table.insert(M.peers, math.random(#M.peers + 1), peer) end
            end
        end
    end
    name_the_fleet()
end

-- While the resolver cannot be reached, the last addresses stand. A stale one does no harm, since
-- a pod of another fleet grants nothing.
local function refresh(host)
    if not host.lookup then
        if pod.now() < host.next_lookup then return end
        host.next_lookup = pod.now() + LOOK_UP_EVERY
        host.lookup = addresses.start_lookup(host.name)
    end
    local has_ended, found, full_name = addresses.lookup_result(host.lookup)
    if has_ended then host.lookup = nil end
    if found then
        host.addresses = found
        host.full_name = full_name or host.full_name
        list_peers()
    end
end

--- To be called once in the worker.
function M.start()
    math.randomseed(tonumber(system.secret():sub(1, 8), 16))
    list_peers()
end

--- To be called at each tick.
function M.watch()
    for _, host in ipairs(hosts) do
        if host.next_lookup then refresh(host) end
    end
end

--- Whether a pod that gives this fleet and address may use this pod's slots.
function M.is_peer(fleet, address)
    return fleet == M.fleet or listed_by_address[address] == true
end

return M
