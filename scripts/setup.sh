#!/bin/sh
# Installs what `make demo`, `make test` or `make bench` needs and does not find, on Debian or Ubuntu.
# System packages come from apt; everything else stays in the checkout (.tools, .venv, node_modules).
set -eu

goal=${1:-}
case $goal in
  demo | test | bench) ;;
  *) echo "usage: $0 demo|test|bench" >&2 && exit 2 ;;
esac

cd "$(dirname "$0")/.."
tools=$PWD/.tools
mkdir -p "$tools/bin"
PATH=$tools/bin:$PATH:/usr/sbin:/sbin

say() { echo "setup: $*" >&2; }
fail() { say "$@" && exit 1; }
have() { command -v "$1" > /dev/null; }
link() { ln -sf "../$1" "$tools/bin/"; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else have sudo && sudo "$@"; fi
}

apt_get() {
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@" > /dev/null
}

apt_install() {
  have apt-get || fail "install your system's equivalents of these Debian packages, then run make again: $*"
  say "installing with apt: $*"
  # Debian starts a server as it installs it. Those that were not here before are turned off again.
  services=
  for service in nginx haproxy; do
    [ -e "/etc/init.d/$service" ] || services="$services $service"
  done
  apt_get update || true # One unreachable source need not stop the install.
  apt_get install -y --no-install-recommends "$@" ||
    fail "could not install them. As root, run this, then run make again: apt-get update && apt-get install $*"
  for service in $services; do
    if [ -e "/etc/init.d/$service" ]; then
      say "turning off the system's $service service, which sagekeel does not use"
      as_root invoke-rc.d --quiet "$service" stop > /dev/null
      as_root update-rc.d "$service" disable
    fi
  done
}

system_packages() {
  set --
  uv --version > /dev/null 2>&1 || python3 -m pip --version > /dev/null 2>&1 || set -- "$@" python3-pip
  have npm || set -- "$@" npm
  # sagekeel_nginx uses only the standard library, so it can be asked before anything is installed.
  PYTHONPATH=nginx python3 -c 'import sagekeel_nginx as n, sys; sys.exit(bool(n.native_nginx_problem()))' ||
    set -- "$@" nginx libnginx-mod-http-lua
  have bwrap || set -- "$@" bubblewrap
  if [ "$goal" = test ] && [ "$(id -u)" = 0 ]; then # Only root can run a Kubernetes node.
    have containerd || set -- "$@" containerd
    have runc || set -- "$@" runc
    [ -x /usr/lib/cni/ptp ] || set -- "$@" containernetworking-plugins
    have nft || set -- "$@" nftables
    have conntrack || set -- "$@" conntrack
    have ip || set -- "$@" iproute2
    have openssl || set -- "$@" openssl
    dpkg-query --status busybox-static > /dev/null 2>&1 || set -- "$@" busybox-static
  fi
  if [ "$goal" = test ]; then
    have luacheck || set -- "$@" lua-check
    have lua5.1 || set -- "$@" lua5.1
    have shellcheck || set -- "$@" shellcheck
    have chromium || have chromium-browser || set -- "$@" chromium
  fi
  if [ "$goal" = bench ]; then
    have haproxy || set -- "$@" haproxy
    have wrk || set -- "$@" wrk
  fi
  [ $# = 0 ] || apt_install "$@"
  # Debian keeps these where only root's PATH looks.
  for program in nginx haproxy; do
    if [ -x "/usr/sbin/$program" ] && [ "$(command -v "$program")" = "/usr/sbin/$program" ]; then
      ln -sf "/usr/sbin/$program" "$tools/bin/"
    fi
  done
}

python_packages() {
  if ! uv --version > /dev/null 2>&1; then
    say "installing uv into .tools"
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --upgrade --target "$tools/uv" uv
    link uv/bin/uv
    hash -r
  fi
  [ -d .venv ] || say "installing the Python packages of uv.lock into .venv"
  uv sync --locked --all-extras --quiet
}

cdk_cli() {
  if ! cmp -s package-lock.json node_modules/.installed-lock; then
    say "installing the CDK CLI into node_modules"
    npm ci --no-audit --no-fund --no-update-notifier --loglevel=error
    cp package-lock.json node_modules/.installed-lock
  fi
}

# Unpacked, not installed, since Debian's package would start a server.
prometheus_from_apt() {
  have prometheus && have promtool && return
  have apt-get || fail "install Prometheus, with promtool, then run make again"
  say "installing Prometheus into .tools"
  rm -rf "$tools/prometheus"
  mkdir "$tools/prometheus"
  (
    cd "$tools/prometheus"
    apt-get -qq download prometheus 2> /dev/null ||
      { apt_get update && apt-get -qq download prometheus; } || exit
    apt-get -qq download promtool 2> /dev/null || true # Its own package from Debian 13 on.
    for package in ./*.deb; do
      dpkg-deb --extract "$package" . && rm "$package" || exit
    done
  ) || fail "install Prometheus, with promtool, then run make again"
  link prometheus/usr/bin/prometheus
  link prometheus/usr/bin/promtool
}

conda_create() {
  prefix=$1 && shift
  if have micromamba; then
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
    return
  fi
  # rattler is the conda project's own installer, and is on PyPI.
  uv run --quiet --no-project --with py-rattler python - "$prefix" "$@" << 'EOF'
import asyncio, os, sys
from rattler import VirtualPackage, install, solve

async def main(prefix, *specs):
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix)
    os._exit(0)  # rattler's threads can crash a normal exit, after the work is done.

asyncio.run(main(*sys.argv[1:]))
EOF
}

# from_conda_forge FOLDER "PROGRAM..." PACKAGE...
from_conda_forge() {
  folder=$1 programs=$2 && shift 2
  missing=
  for program in $programs; do
    [ -x "$tools/bin/$program" ] || missing=yes
  done
  [ -n "$missing" ] || return 0
  say "installing $* from conda-forge into .tools/$folder"
  conda_create "$tools/$folder" "$@" || fail "could not install them; check the network"
  for program in $programs; do
    link "$folder/bin/$program"
  done
}

python3 -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2> /dev/null ||
  fail "install Python 3.15 or later as python3, then run make again"
node -e 'process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)' 2> /dev/null ||
  fail "install Node 26 or later, then run make again"
system_packages
python_packages
cdk_cli
if [ "$goal" != demo ]; then
  from_conda_forge llama llama-server 'llama.cpp=*=cpu*'
  from_conda_forge compose docker-compose docker-compose
fi
if [ "$goal" = test ]; then
  prometheus_from_apt
  from_conda_forge kubernetes \
    "kube-apiserver kube-controller-manager kube-proxy kube-scheduler kubelet kubectl etcd" \
    'kubernetes-server=1.34' 'kubernetes-client=1.34' etcd
  from_conda_forge node "coredns helm tofu" coredns kubernetes-helm opentofu terraform-provider-aws
fi
