#!/bin/sh
# Runs the sidecar in the foreground, in the image and natively, with the SAGEKEEL_* variables as
# its settings. With --check-nginx, it only finds out whether this machine's nginx will do.
set -eu

fail() {
    echo "sagekeel: $*" >&2
    exit 2
}

case "$*" in
    "" | --check-nginx) ;;
    *)
        fail "the sidecar's entry point takes no arguments." \
            "Give each setting as a variable, such as SAGEKEEL_MAX_QUEUE_SIZE."
        ;;
esac

export PATH="${PATH:+$PATH:}/usr/sbin:/usr/bin:/sbin:/bin"
unset CDPATH NGINX LUA_PATH LUA_CPATH
here=$(cd "$(dirname "$0")" && pwd)
install="On Debian or Ubuntu: apt-get install nginx libnginx-mod-http-lua"

build=$(nginx -V 2>&1) || fail "the sidecar needs nginx with Lua, and there is no nginx. $install"
modules=${build##*--modules-path=}
modules=${modules%% *}
[ -f "$modules/ngx_http_lua_module.so" ] ||
    fail "the sidecar needs nginx with Lua, and $(command -v nginx) has no Lua module. $install"
[ $# -eq 0 ] || exit 0

run=$(mktemp -d "${TMPDIR:-/tmp}/sagekeel-sidecar.XXXXXX" 2>/dev/null) ||
    fail "the sidecar cannot write to ${TMPDIR:-/tmp}. Mount a writable folder, or set TMPDIR."
cd "$run"
run=$PWD
trap 'rm -rf "$run"' EXIT
trap 'exit 0' TERM QUIT HUP
trap 'exit 130' INT

# nginx sees only paths inside this folder. So no path needs quoting in its configuration, and under
# root the worker, which runs as nobody, needs no access to the folders above.
chmod 711 .
ln -s "$here/lua" lua
ln -s "$modules" modules

# shellcheck disable=SC3045 # dash, bash and busybox all have these options.
ulimit -n "$(ulimit -Hn)" 2>/dev/null || true

# This first run of nginx only checks the settings, and writes the configuration of the second.
nginx -e stderr -p ./ -c "$here/configure.conf" <"$here/nginx.conf" >nginx.conf

# To nginx, TERM means "drop everything" and HUP starts a second worker, which would double the cap.
# So it gets a session of its own, where signals to our process group do not reach it. It still
# stops if this shell is killed.
setpriv --pdeathsig TERM setsid nginx -e stderr -p ./ -c nginx.conf &
nginx=$!

# shellcheck disable=SC2317,SC2329 # The traps call it.
signal() {
    # Until nginx has written its pid, it has no handlers and would ignore the signal or die of it.
    while [ ! -s nginx.pid ] && kill -0 "$nginx" 2>/dev/null; do sleep 0.02; done
    kill -s "$1" "$nginx" 2>/dev/null || true
    interrupted=yes
}
trap 'signal QUIT' TERM QUIT HUP
trap 'signal TERM' INT

# A trap ends `wait` early, so wait again until nginx itself has ended.
interrupted=yes
while [ -n "$interrupted" ]; do
    interrupted=''
    status=0
    wait "$nginx" || status=$?
done
kill -s KILL -- "-$nginx" 2>/dev/null || true # The worker, if its master was killed.
exit "$status"
