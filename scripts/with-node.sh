#!/usr/bin/env bash
# Usage: scripts/with-node.sh COMMAND...
#
# Runs COMMAND beside a one-node Kubernetes cluster: kubelet, containerd, kube-proxy and CoreDNS.
# All of it, COMMAND too, runs in namespaces of its own with no link out. Its files are in memory.
# So it changes no setting of the machine, and leaves nothing behind however it ends.
#
# COMMAND gets KUBECONFIG, CONTAINERD_ADDRESS, and SAGEKEEL_NODE, a folder with the programs' logs.
# It reaches pods and Services by address and by name. Nothing can be pulled: load an image with
#   docker save IMAGE | ctr images import -
#
# Only root can do this. For others COMMAND runs with no cluster, and SAGEKEEL_NO_NODE says why.
set -euo pipefail

PATH=$PATH:/usr/sbin:/sbin
state=/run/sagekeel-node
node_address=10.200.0.1
pod_network=10.244.0.0/24
service_network=10.96.0.0/16

fail() {
    echo "with-node: $*" >&2
    exit 2
}

run_without_node() {
    local reason=$1
    shift
    echo "with-node: no cluster, because $reason." >&2
    SAGEKEEL_NO_NODE=$reason exec "$@"
}

enter_namespaces() {
    local namespaces=(--net --mount --uts --ipc --pid --fork --kill-child --mount-proc)
    ((EUID == 0)) || run_without_node "only root can run a kubelet" "$@"
    unshare "${namespaces[@]}" true 2>/dev/null ||
        run_without_node "this system lets root make no namespaces" "$@"

    local program
    for program in etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy \
        kubectl coredns containerd ctr runc nft conntrack ip openssl busybox /usr/lib/cni/ptp; do
        command -v "$program" >/dev/null || fail "$program is missing. Run: scripts/setup.sh test"
    done
    # unshare ignores SIGTERM. So this shell stays as its parent, and the kernel ends all with it.
    setpriv --pdeathsig KILL unshare "${namespaces[@]}" "$BASH" "$0" "$@"
}

# Covers /run, and carries a Docker engine's socket over from under it.
cover_run() {
    local docker_socket=${DOCKER_HOST:-unix:///run/docker.sock}
    docker_socket=${docker_socket#unix://}
    mount -t tmpfs -o mode=755 tmpfs /usr/libexec
    if [[ -S $docker_socket ]]; then
        touch /usr/libexec/docker.sock
        mount --bind "$docker_socket" /usr/libexec/docker.sock
        export DOCKER_HOST=unix:///usr/libexec/docker.sock
    fi
    mount -t tmpfs -o mode=755 tmpfs /run
}

isolate_files() {
    cover_run
    mkdir -p "$state"/{lib,log,cni,settings}
    mount --bind "$state/lib" /var/lib
    mount --bind "$state/log" /var/log
    cat >"$state/resolv.conf" <<END
nameserver $node_address
search default.svc.cluster.local svc.cluster.local cluster.local
options ndots:5
END
    mount --bind "$state/resolv.conf" /etc/resolv.conf
    mount --make-rshared /
}

# No namespace covers these six, and the kubelet rewrites each that does not hold its value.
# It is shown plain files that hold them already.
hide_machine_settings() {
    local setting name copy
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        name=${setting%=*}
        copy=$state/settings/${name##*/}
        echo "${setting#*=}" >"$copy"
        mount --bind "$copy" "/proc/sys/$name"
    done
}

# runc makes a cgroup for each container, and those of pods that still run at the end would stay.
# With cgroups read-only here it can make none, which it accepts only in its rootless mode.
protect_cgroups() {
    local hierarchy
    for hierarchy in $(findmnt --types cgroup,cgroup2 --list --noheadings --output TARGET); do
        mount -o remount,bind,ro "$hierarchy"
    done
    cat >/usr/libexec/runc <<END
#!/bin/sh
exec $(command -v runc) --rootless=true "\$@"
END
    chmod +x /usr/libexec/runc
}

make_network() {
    hostname node
    ip link set lo up
    ip link add node0 type bridge
    ip address add "$node_address/24" dev node0
    ip link set node0 up
    ip route add default dev node0 # It leads nowhere, but a Service's address needs a route.
    echo 1 >/proc/sys/net/ipv4/ip_forward
}

start() {
    # In a session of its own it outlives a Ctrl-C, so that COMMAND can tidy up.
    setsid env -i PATH="$PATH" "$@" </dev/null >"$state/$1.log" 2>&1 &
}

wait_for() {
    local program=$1 deadline=$((SECONDS + 180))
    shift
    until "$@" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            tail -n 20 "$state/$program.log" >&2
            fail "$program did not get ready; its last lines are above."
        fi
        sleep 0.3
    done
}

write_credentials() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >"$state/tokens.csv"
    openssl ecparam -name prime256v1 -genkey -noout -out "$state/accounts.key"
    cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: node
clusters:
  - name: node
    cluster: {server: "https://$node_address:6443", certificate-authority: $state/apiserver.crt}
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: node, context: {cluster: node, user: admin}}]
END
}

start_control_plane() {
    start etcd --data-dir="$state/etcd" --unsafe-no-fsync
    # Tests use a MutatingAdmissionPolicy in place of AWS's storage drivers.
    start kube-apiserver --etcd-servers=http://127.0.0.1:2379 \
        --bind-address="$node_address" --advertise-address="$node_address" --cert-dir="$state" \
        --token-auth-file="$state/tokens.csv" --service-cluster-ip-range="$service_network" \
        --service-account-issuer=https://kubernetes.default.svc \
        --service-account-key-file="$state/accounts.key" \
        --service-account-signing-key-file="$state/accounts.key" \
        --kubelet-preferred-address-types=InternalIP \
        --feature-gates=MutatingAdmissionPolicy=true \
        --runtime-config=admissionregistration.k8s.io/v1beta1=true
    wait_for kube-apiserver kubectl get --raw /readyz
    start kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
    start kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
        --root-ca-file="$state/apiserver.crt" --pvclaimbinder-sync-period=1s
}

start_containerd() {
    cat >"$state/cni/pods.conflist" <<END
{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{
    "type": "ptp",
    "ipam": {"type": "host-local", "subnet": "$pod_network", "routes": [{"dst": "0.0.0.0/0"}]}
  }]
}
END
    cat >"$state/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
sandbox_image = "localhost/pause:1"
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$state/cni"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "/usr/libexec/runc"}
END
    start containerd --config "$state/containerd.toml"
}

# The container that holds a pod's namespaces: busybox, asleep, in `docker save`'s format.
load_pause_image() {
    local folder=$state/pause layer_digest
    mkdir -p "$folder/root"
    cp "$(command -v busybox)" "$folder/root/sleep"
    tar -C "$folder/root" -cf "$folder/layer.tar" sleep
    layer_digest=$(sha256sum "$folder/layer.tar" | cut -d ' ' -f 1)
    cat >"$folder/config.json" <<END
{
  "architecture": "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')",
  "os": "linux",
  "config": {"Entrypoint": ["/sleep", "inf"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer_digest"]}
}
END
    echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]' \
        >"$folder/manifest.json"
    wait_for containerd ctr version
    tar -C "$folder" -c config.json manifest.json layer.tar | ctr images import - >/dev/null
}

start_kubelet() {
    cat >"$state/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$CONTAINERD_ADDRESS
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
resolvConf: ""
clusterDNS: [$node_address]
clusterDomain: cluster.local
END
    start kubelet --config="$state/kubelet.yaml" --kubeconfig="$KUBECONFIG" \
        --node-ip="$node_address"
}

start_kube_proxy() {
    # At 0, each conntrack setting is left alone. They are the machine's.
    cat >"$state/kube-proxy.yaml" <<END
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: $KUBECONFIG}
mode: nftables
clusterCIDR: $pod_network
oomScoreAdj: 0
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
END
    start kube-proxy --config="$state/kube-proxy.yaml"
}

start_coredns() {
    cat >"$state/Corefile" <<END
. {
    bind $node_address
    errors
    kubernetes cluster.local {
        kubeconfig $KUBECONFIG node
    }
}
END
    start coredns -conf "$state/Corefile"
}

# shellcheck disable=SC2317 # wait_for calls it.
node_takes_pods() {
    kubectl wait --for=condition=Ready --timeout=0 node/node &&
        [[ -z $(kubectl get node/node --output=jsonpath='{.spec.taints}') ]] &&
        kubectl get serviceaccount/default
}

(($#)) || fail "usage: scripts/with-node.sh COMMAND..."
# Only the first process of a new PID namespace, with no network device but loopback, goes on.
if (($$ != 1)) || [[ -n $(ip -oneline address show up) ]]; then
    enter_namespaces "$@"
    exit
fi

export SAGEKEEL_NODE=$state KUBECONFIG=$state/kubeconfig KUBECACHEDIR=$state/kubectl-cache
export CONTAINERD_ADDRESS=/run/containerd/containerd.sock CONTAINERD_NAMESPACE=k8s.io
unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy

isolate_files
hide_machine_settings
protect_cgroups
make_network
write_credentials
start_containerd
load_pause_image
start_control_plane
start_kubelet
start_kube_proxy
start_coredns
wait_for kubelet node_takes_pods
wait_for coredns getent hosts kubernetes.default.svc.cluster.local

# Not the last command, or bash would become it, and nothing would reap the containers' shims.
"$@"
exit
