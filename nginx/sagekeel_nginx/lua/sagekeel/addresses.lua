-- Host names and addresses, through the C library, so that /etc/hosts and search domains apply.
-- An address is numeric text in the form that goes before ":PORT": 10.0.0.1 or [fd00::1].
local ffi = require("ffi")
local C = ffi.C

ffi.cdef([[
    struct addrinfo {
        int flags, family, socktype, protocol;
        unsigned addrlen;
        void *addr;
        char *canonname;
        struct addrinfo *next;
    };
    struct gaicb {
        const char *name, *service;
        const struct addrinfo *hints;
        struct addrinfo *found;
        int reserved[6];
    };
    int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
        struct addrinfo **found);
    int getaddrinfo_a(int mode, struct gaicb **lookups, int count, void *notification);
    int gai_error(struct gaicb *lookup);
    void freeaddrinfo(struct addrinfo *found);
    int getnameinfo(const void *addr, unsigned addrlen, char *host, unsigned hostlen, char *port,
        unsigned portlen, int flags);
    int socket(int family, int type, int protocol);
    int setsockopt(int fd, int level, int name, const int *value, unsigned length);
    int getsockname(int fd, void *addr, unsigned *addrlen);
    int bind(int fd, const void *addr, unsigned addrlen);
    int connect(int fd, const void *addr, unsigned addrlen);
    int close(int fd);
    const char *strerror(int number);
]])

local AF_INET = 2
local SOCK_STREAM = 1
local SOCK_DGRAM = 2
local SOL_SOCKET = 1
local SO_REUSEADDR = 2
local AI_CANONNAME = 2
local AI_NUMERICHOST = 4
local NI_NUMERICHOST = 1
local GAI_NOWAIT = 1
local EAI_AGAIN = -3
local EAI_INPROGRESS = -100
local LONGEST_ADDRESS = 128

local function hints(flags)
    return ffi.new("struct addrinfo", { flags = flags, socktype = SOCK_STREAM })
end

local function text_of(addr, length)
    local buffer = ffi.new("char[?]", LONGEST_ADDRESS)
    C.getnameinfo(addr, length, buffer, LONGEST_ADDRESS, nil, 0, NI_NUMERICHOST)
    local text = ffi.string(buffer)
    if text:find(":") then return "[" .. text .. "]" end
    return text
end

-- A host with both kinds is one host, so its IPv6 addresses count only if it has no others.
local function addresses_in(found)
    local ipv4 = {}
    local ipv6 = {}
    while found ~= nil do
        table.insert(found.family == AF_INET and ipv4 or ipv6, text_of(found.addr, found.addrlen))
        found = found.next
    end
    return #ipv4 > 0 and ipv4 or ipv6
end

local function look_up(host, port, flags)
    local found = ffi.new("struct addrinfo *[1]")
    local bare_host = host:match("^%[(.*)%]$") or host
    if C.getaddrinfo(bare_host, tostring(port), hints(flags), found) ~= 0 then return nil end
    return ffi.gc(found[0], C.freeaddrinfo)
end

local M = {}

--- One address of the host, or nil. It waits for the resolver, so it is for start-up only.
function M.resolve(host)
    local found = look_up(host, 0, 0)
    return found and addresses_in(found)[1]
end

--- The address that `host` spells, or nil if it is a name.
function M.literal(host)
    local found = look_up(host, 0, AI_NUMERICHOST)
    return found and addresses_in(found)[1]
end

--- Gives true if nginx could listen there, or nil and why not. It does not listen itself, since
--- whoever waits for the port to open would take that for the sidecar.
function M.can_listen(address, port)
    local found = look_up(address, port, AI_NUMERICHOST)
    local fd = C.socket(found.family, SOCK_STREAM, 0)
    local is_bound = fd >= 0
        and C.setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, ffi.new("int[1]", 1), 4) == 0
        and C.bind(fd, found.addr, found.addrlen) == 0
    local reason = ffi.string(C.strerror(ffi.errno()))
    C.close(fd)
    if is_bound then return true end
    return nil, reason
end

--- Whether the address is this machine's. Connecting a UDP socket picks a route and sends nothing.
function M.is_local(address)
    if address:match("^127%.") then return true end
    local found = look_up(address, 9, AI_NUMERICHOST)
    local fd = C.socket(found.family, SOCK_DGRAM, 0)
    local source = ffi.new("char[?]", LONGEST_ADDRESS)
    local length = ffi.new("unsigned[1]", LONGEST_ADDRESS)
    local has_route = C.connect(fd, found.addr, found.addrlen) == 0
        and C.getsockname(fd, source, length) == 0
    C.close(fd)
    return has_route and text_of(source, length[0]) == address
end

--- Starts to look a name up, on a thread of the C library. Keep what it gives until it has ended.
function M.start_lookup(name)
    local lookup = { name = name, hints = hints(AI_CANONNAME), state = ffi.new("struct gaicb[1]") }
    lookup.state[0].name = name
    lookup.state[0].hints = lookup.hints
    C.getaddrinfo_a(GAI_NOWAIT, ffi.new("struct gaicb *[1]", lookup.state), 1, nil)
    return lookup
end

--- Whether the lookup has ended. If so, also the addresses and the full name, unless the resolver
--- could not be reached. A name that does not exist has no addresses and no full name.
function M.lookup_result(lookup)
    local status = C.gai_error(lookup.state)
    if status == EAI_INPROGRESS then return false end
    if status == EAI_AGAIN then return true end
    local found = lookup.state[0].found
    if status ~= 0 or found == nil then return true, {} end
    local full_name = ffi.string(found.canonname):lower():gsub("%.$", "")
    local addresses = addresses_in(found)
    C.freeaddrinfo(found)
    return true, addresses, full_name
end

return M
