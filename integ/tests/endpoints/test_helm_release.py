"""docs/add-sidecar.md's ways to give the sidecar to a workload that Helm installed."""

import os
import re
import subprocess
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

from sagekeel_harness.kubernetes import ApiServer

ROOT = Path(__file__).parents[3]
CHART = ROOT / "integ/tests/node/chart"
FLAGS = ["--image=sidecar:1", "--max-concurrent-requests=8"]
PLAIN = (["server"], [])
WIRED = (["sagekeel"], ["server"])


@pytest.fixture(scope="module")
def server():
    with ApiServer([]) as server:
        yield server


@pytest.fixture
def release(server, kubectl_for, tmp_path):
    kubectl = kubectl_for(server.kubeconfig, f"test-{uuid.uuid4().hex[:8]}")
    homes = {f"HELM_{kind}_HOME": str(tmp_path / kind) for kind in ("DATA", "CONFIG", "CACHE")}
    cluster = {"KUBECONFIG": str(server.kubeconfig), "HELM_NAMESPACE": kubectl.namespace}
    environment = os.environ | homes | cluster | {"KUBECACHEDIR": str(tmp_path / "kubectl")}

    def helm(*arguments):
        return subprocess.check_output(["helm", *arguments], env=environment, text=True)

    helm("install", "chat", CHART, "--create-namespace")
    return SimpleNamespace(helm=helm, kubectl=kubectl)


def container_names(release):
    pod = release.kubectl.get("deployment/chat")["spec"]["template"]["spec"]
    return tuple(
        [container["name"] for container in pod.get(key, ())]
        for key in ("containers", "initContainers")
    )


def test_the_documented_plugin_adds_the_sidecar_and_a_rollback_removes_it(release, tmp_path):
    page = (ROOT / "docs/add-sidecar.md").read_text(encoding="utf-8")
    (plugin,) = re.findall(r"^```yaml\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    folder = tmp_path / "sagekeel-plugin"
    folder.mkdir()
    (folder / "plugin.yaml").write_text(plugin)
    release.helm("plugin", "install", folder)

    arguments = [f"--post-renderer-args={flag}" for flag in FLAGS]
    release.helm("upgrade", "chat", CHART, "--post-renderer=sagekeel", *arguments)
    assert container_names(release) == WIRED
    assert release.kubectl.get("service/chat-peers")["spec"]["clusterIP"] == "None"

    release.helm("rollback", "chat")
    assert container_names(release) == PLAIN


def test_kubectl_takes_the_workload_over_once_it_has_applied_it_as_it_is(release):
    plain = release.helm("template", "chat", CHART)
    wired = subprocess.check_output(["sagekeel", "add-sidecar", *FLAGS], input=plain, text=True)
    with pytest.raises(AssertionError, match=r"initContainers\[0\].name: Duplicate value"):
        release.kubectl("apply", "-f", "-", stdin=wired)
    template = release.kubectl.get("deployment/chat")["spec"]["template"]

    release.kubectl("apply", "-f", "-", stdin=plain)
    assert release.kubectl.get("deployment/chat")["spec"]["template"] == template
    release.kubectl("apply", "-f", "-", stdin=wired)
    assert container_names(release) == WIRED
