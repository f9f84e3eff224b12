-- What the sidecar asks of Linux that nginx's Lua API does not offer, apart from addresses.
local ffi = require("ffi")
local C = ffi.C

ffi.cdef([[
    extern char **environ;
    struct pollfd { int fd; short events, revents; };
    int poll(struct pollfd *fds, unsigned long count, int timeout);
    int getdtablesize(void);
    int shutdown(int fd, int how);
    int access(const char *path, int mode);
    int getentropy(void *buffer, size_t length);
]])

local POLLOUT = 4
local SHUT_RDWR = 2
local STDERR = 2
local SECRET_BYTES = 16

local M = {}

function M.environment()
    local variables = {}
    local index = 0
    while C.environ[index] ~= nil do
        local name, text = ffi.string(C.environ[index]):match("^([^=]*)=?(.*)$")
        variables[name] = text
        index = index + 1
    end
    return variables
end

function M.open_file_limit()
    return C.getdtablesize()
end

function M.file_exists(path)
    return C.access(path, 0) == 0
end

function M.shut_down(fd)
    C.shutdown(fd, SHUT_RDWR)
end

local stderr = ffi.new("struct pollfd[1]", { { STDERR, POLLOUT, 0 } })

--- Whether a short line can be written to standard error without waiting for its reader.
function M.stderr_has_room()
    return C.poll(stderr, 1, 0) == 1
end

--- 32 hexadecimal digits that nobody can guess.
function M.secret()
    local bytes = ffi.new("char[?]", SECRET_BYTES)
    assert(C.getentropy(bytes, SECRET_BYTES) == 0)
    return ngx.md5(ffi.string(bytes, SECRET_BYTES))
end

return M
