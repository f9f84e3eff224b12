-- What the sidecar needs of nginx that its Lua API does not offer, through the first fields of
-- nginx's own structures. The tests run all of it on nginx 1.22 and 1.26.
-- The layouts are those of a build with --with-compat, as Debian's and Ubuntu's are.
-- A `request` is the address of an ngx_http_request_t, as a number, so that timers can use it too.
local ffi = require("ffi")
local get_request = require("resty.core.base").get_request
local system = require("sagekeel.system")

local C = ffi.C
local QUIC_FIELD = ngx.config.nginx_version >= 1025000 and "void *quic;" or ""

ffi.cdef([[
    struct sagekeel_event {
        void *data;
        unsigned write:1, accept:1, instance:1, active:1, disabled:1, ready:1, oneshot:1,
            complete:1, eof:1, error:1, timedout:1, timer_set:1, delayed:1, deferred_accept:1,
            pending_eof:1;
    };
    struct sagekeel_connection {
        void *data;
        struct sagekeel_event *read, *write;
        int fd;
        void *recv, *send, *recv_chain, *send_chain, *listening;
        int64_t sent;
        void *log, *pool;
        int type;
        void *sockaddr;
        unsigned socklen;
        size_t addr_text_length;
        void *addr_text, *proxy_protocol;
]] .. QUIC_FIELD .. [[
        void *ssl, *udp, *local_sockaddr;
        unsigned local_socklen;
        void *buffer, *queue[2];
        uintptr_t number, start_time, requests;
    };
    struct sagekeel_request {
        uint32_t signature;
        struct sagekeel_connection *connection;
        void *ctx, *main_conf, *srv_conf, *loc_conf, *read_event_handler, *write_event_handler;
        void *cache;
        struct { void *handlers[2]; struct sagekeel_connection *connection; } *upstream;
    };
    struct sagekeel_event_actions {
        intptr_t (*add)(struct sagekeel_event *event, intptr_t kind, uintptr_t flags);
        intptr_t (*del)(struct sagekeel_event *event, intptr_t kind, uintptr_t flags);
    };
    extern struct sagekeel_event_actions ngx_event_actions;
    void ngx_http_block_reading(struct sagekeel_request *request);
    void ngx_http_update_location_config(struct sagekeel_request *request);
]])

local REQUEST = ffi.typeof("struct sagekeel_request *")
local INTPTR = ffi.typeof("intptr_t")
local IGNORE_READ_EVENTS = ffi.cast("void *", C.ngx_http_block_reading)
local READ_EVENT = 0x2001 -- EPOLLIN and EPOLLRDHUP
local EDGE_TRIGGERED = 0x80000000
local PAST_KEEPALIVE_REQUESTS = 2 ^ 31

local function fields(request)
    return ffi.cast(REQUEST, request)
end

local function upstream_connection(request)
    local upstream = fields(request).upstream
    if upstream ~= nil and upstream.connection ~= nil then return upstream.connection end
end

local M = {}

function M.current_request()
    return tonumber(ffi.cast(INTPTR, get_request()))
end

function M.has_hung_up(request)
    return fields(request).connection.read.pending_eof == 1
end

function M.has_sent_more(request)
    return fields(request).connection.read.ready == 1
end

--- Whether the caller has stopped sending its body, or reading its answer, for too long.
function M.has_stalled(request)
    local connection = fields(request).connection
    return connection.read.timedout == 1 or connection.write.timedout == 1
end

--- The bytes of the request that nginx has read so far. Unlike ngx.var, it works in a timer.
function M.bytes_read(request)
    local name = "request_length"
    local text = ffi.new("char *[1]")
    local length = ffi.new("size_t[1]")
    local problem = ffi.new("char *[1]")
    local scratch = ffi.new("char[?]", #name)
    C.ngx_http_lua_ffi_var_get(ffi.cast("void *", request), name, #name, scratch, 0, text, length,
        problem)
    return tonumber(ffi.string(text[0], length[0]))
end

--- ngx.req.read_body, after which a hang-up is still reported. When nginx can read a body without
--- waiting, it stops listening to the connection, and the Lua module does not put its handler back.
function M.read_body(request)
    local watch_for_hang_up = fields(request).read_event_handler
    ngx.req.read_body()
    fields(request).read_event_handler = watch_for_hang_up
end

--- From now on nginx neither reads from the caller nor acts on its hang-up.
--- Gives the handler that `resume_reading` needs.
function M.stop_reading(request)
    local handler = fields(request).read_event_handler
    fields(request).read_event_handler = IGNORE_READ_EVENTS
    return handler
end

function M.resume_reading(request, handler)
    fields(request).read_event_handler = handler
    -- Registering the socket afresh makes epoll report what came in the meantime.
    local event = fields(request).connection.read
    C.ngx_event_actions.del(event, READ_EVENT, 0)
    C.ngx_event_actions.add(event, READ_EVENT, EDGE_TRIGGERED)
end

--- Makes nginx close the caller's connection after this answer, and say so if the header is still
--- to be sent. nginx decides that when it enters a location, by the connection's count of requests.
function M.close_after_answer(request)
    local connection = fields(request).connection
    local requests = connection.requests
    connection.requests = PAST_KEEPALIVE_REQUESTS
    C.ngx_http_update_location_config(fields(request))
    connection.requests = requests
end

function M.close_caller(request)
    system.shut_down(fields(request).connection.fd)
end

--- Closes the connection to the model, or to the peer. nginx then ends the request.
function M.close_upstream(request)
    local connection = upstream_connection(request)
    if connection then system.shut_down(connection.fd) end
end

--- Keeps this request's connection to the model out of the pool, which takes none with this mark.
function M.forbid_upstream_reuse(request)
    local connection = upstream_connection(request)
    if connection then connection.write.error = 1 end
end

return M
