"""scripts/with-node.sh keeps its node apart from the machine."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from sagekeel_harness.pods import wait_until

# The six that a kubelet rewrites, then those that kube-proxy and a pod's network would.
SETTINGS = [
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
    "kernel/hostname",
    "net/ipv4/ip_forward",
    "net/netfilter/nf_conntrack_max",
]
RUN_A_POD = """
if [ -n "${SAGEKEEL_NO_NODE-}" ]; then
    printf '{"no_node": "%s"}\\n' "$SAGEKEEL_NO_NODE"
    exit
fi
kubectl run sleeper --image=localhost/pause:1 >&2
kubectl wait pod/sleeper --for=condition=Ready --timeout=180s >&2
printf '{"processes": "%s", "links": %s}\\n' "$(readlink /proc/self/ns/pid)" "$(ip -d -j link)"
read -r _
"""


def machine():
    """What a node could leave. Docker's mounts and cgroups come and go with other tests."""
    files = [Path("/proc/sys", name) for name in SETTINGS]
    mounts = Path("/proc/self/mounts").read_text().splitlines()
    cgroups = [folder for folder, _, _ in os.walk("/sys/fs/cgroup")]
    return {
        "settings": {str(file): file.read_text() for file in files if file.exists()},
        "resolver": Path("/etc/resolv.conf").read_text(),
        "mounts": [mount for mount in mounts if "docker" not in mount],
        "cgroups": [folder for folder in cgroups if "kube" in folder or "k8s" in folder],
        "folders": [name for name in ("/var/lib/kubelet", "/var/lib/cni") if Path(name).exists()],
    }


def programs_in(namespace):
    names = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if str((process / "ns/pid").readlink()) == namespace:
                names.add((process / "comm").read_text().strip())
    return names


def test_a_node_has_no_link_out_and_leaves_nothing_even_when_it_is_killed(root):
    before = machine()
    command = [root / "scripts/with-node.sh", "sh", "-ec", RUN_A_POD]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as script:
        inside = json.loads(script.stdout.readline())
        if "no_node" in inside:
            pytest.skip(f"there is no Kubernetes node: {inside['no_node']}")
        assert {"kubelet", "kube-proxy", "containerd"} <= programs_in(inside["processes"])
        assert machine() == before
        script.kill()
        wait_until(lambda: not programs_in(inside["processes"]), "the node's processes to end")

    assert machine() == before
    # Loopback, a bridge with no port, and the link to the one pod.
    links_up = [link for link in inside["links"] if "UP" in link["flags"]]
    kinds = [link.get("linkinfo", {}).get("info_kind", link["ifname"]) for link in links_up]
    assert kinds == ["lo", "bridge", "veth"]
    assert not any("master" in link for link in inside["links"])
