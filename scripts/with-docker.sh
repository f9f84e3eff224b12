#!/usr/bin/env bash
# Usage: scripts/with-docker.sh COMMAND...
#
# Runs COMMAND with a Docker engine. An engine that is already running is used as it is. Without
# one, root gets a private engine for as long as COMMAND runs, which needs no image registry and
# leaves the machine's firewall alone.
set -euo pipefail

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
base_tar=$tools/debian-trixie.tar

say() { echo "with-docker: $*" >&2; }
fail() { say "$@"; exit 2; }
have() { command -v "$1" >/dev/null; }
engine_answers() { docker info >/dev/null 2>&1; }

install_engine() {
    have dockerd && have docker && have mmdebstrap && return
    say "installing the packages docker.io and mmdebstrap"
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq
    apt-get install -qq --no-install-recommends \
        docker.io mmdebstrap debian-archive-keyring >/dev/null
    # Debian 13 has the client in a package of its own.
    have docker || apt-get install -qq --no-install-recommends docker-cli >/dev/null
}

make_base() {
    [[ -f $base_tar ]] && return
    say "making a Debian 13 base image in $tools; this takes a minute, once"
    mkdir -p "$tools"
    mmdebstrap --quiet --variant=apt --format=tar trixie "$state/base.tar"
    mv "$state/base.tar" "$base_tar.$$"
    mv "$base_tar.$$" "$base_tar" # A rename, so that an interrupted run leaves no half of a base.
}

start_engine() {
    echo '{}' >"$state/daemon.json"
    export DOCKER_HOST=unix://$state/docker.sock
    unset DOCKER_CONTEXT DOCKER_TLS_VERIFY DOCKER_CERT_PATH
    # In its own session it outlives a Ctrl-C, so that COMMAND can tidy up. It ends with the script.
    setsid setpriv --pdeathsig TERM dockerd \
        --host "$DOCKER_HOST" --config-file "$state/daemon.json" \
        --data-root "$state/data" --exec-root "$state/run" --pidfile "$state/pid" \
        --iptables=false --ip-masq=false --ip-forward=false --bridge=none \
        </dev/null >"$state/log" 2>&1 &
    engine=$!
    local deadline=$((SECONDS + 90))
    until engine_answers; do
        if ((SECONDS > deadline)) || ! kill -0 "$engine" 2>/dev/null; then
            tail -n 20 "$state/log" >&2
            fail "dockerd did not start; its last lines are above."
        fi
        sleep 0.2
    done
}

stop_engine() {
    if [[ -n ${engine-} ]]; then
        kill "$engine" 2>/dev/null || true
        wait "$engine" || true
    fi
    # dockerd leaves the host network's namespace mounted.
    awk -v state="$state/" 'index($2, state) == 1 { print $2 }' /proc/mounts |
        sort -r | xargs -r umount
    rm -rf --one-file-system "$state"
}

(($#)) || fail "usage: scripts/with-docker.sh COMMAND..."
engine_answers && exec "$@"

if ((EUID != 0)) || ! have apt-get; then
    fail "no Docker engine answers. Install and start one (Debian, Ubuntu: sudo apt-get install" \
        "docker.io, then join the docker group; macOS: Docker Desktop), and check it with:" \
        "docker info"
fi
install_engine
engine_answers && exec "$@" # Where there is an init system, the package starts its own engine.
if [[ -f /run/docker.pid && -d /proc/$(</run/docker.pid) ]]; then
    fail "this machine's Docker engine is running, but 'docker info' does not reach it." \
        "Check DOCKER_HOST."
fi

# Not under TMPDIR or the checkout: sockets live here, and a socket's path has at most 107 bytes.
state=$(mktemp -d /var/tmp/sagekeel-docker.XXXXXX)
trap stop_engine EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP
make_base
start_engine

export SAGEKEEL_BASE_IMAGE=sagekeel-base:trixie
export SAGEKEEL_BUILD_NETWORK=host # Builds install packages, and this engine has no bridge.
export TESTCONTAINERS_RYUK_DISABLED=true # Its image would have to be pulled.
export TESTCONTAINERS_CONNECTION_MODE=docker_host TESTCONTAINERS_HOST_OVERRIDE=127.0.0.1
docker import "$base_tar" "$SAGEKEEL_BASE_IMAGE" >/dev/null
"$@"
