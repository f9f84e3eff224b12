import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sagekeel.errors import SagekeelError
from sagekeel_harness.kubernetes import ApiServer, ManifestRejected
from sagekeel_harness.pods import wait_until


def config_map(name, **more):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}} | more


@pytest.fixture(scope="module")
def server():
    with ApiServer() as server:
        yield server


def fake_programs(folder, monkeypatch, script):
    for name in ("etcd", "kube-apiserver"):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def test_an_object_is_created_replaced_and_deleted(server):
    server.apply(config_map("life", data={"a": "1", "b": "1"}))
    server.apply(config_map("life", data={"a": "2"}))
    assert server.get(config_map("life"))["data"] == {"a": "2"}
    server.delete(config_map("life"))
    assert server.get(config_map("life")) is None


def test_a_dry_run_stores_nothing(server):
    assert server.apply(config_map("dry"), dry_run=True)["metadata"]["namespace"] == "default"
    assert server.get(config_map("dry")) is None


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (config_map("typo", dta={}), 'unknown field "dta"'),
        (config_map("x", kind="Map"), 'no matches for kind "Map"'),
    ],
)
def test_a_rejection_carries_the_reason(server, manifest, message):
    with pytest.raises(ManifestRejected, match=message):
        server.apply(manifest)


def test_deletion_does_not_wait_for_controllers_that_are_not_there(server):
    spec = {"accessModes": ["ReadOnlyMany"], "resources": {"requests": {"storage": "1Gi"}}}
    for manifest in (
        config_map("ml", kind="Namespace"),
        config_map("model", kind="PersistentVolumeClaim", spec=spec),
    ):
        server.apply(manifest)
        server.delete(manifest)
        assert server.get(manifest) is None


@pytest.fixture
def deploy(server, account, cdk_out):
    def objects(*listed, **properties):
        properties["Manifest"] = json.dumps(listed)
        resource = {"Type": "Custom::AWSCDK-EKS-KubernetesResource", "Properties": properties}
        account.deploy(cdk_out(App={"Resources": {"Manifest": resource}}))

    account.use_kubernetes(server)
    return objects


def test_a_rejected_object_takes_its_manifests_other_changes_back(server, deploy):
    def labelled(name, **more):
        return config_map(name, metadata={"name": name, "labels": {"prune": ""}}, **more)

    deploy(labelled("old", data={"v": "1"}), PruneLabel="prune")
    with pytest.raises(SagekeelError, match='unknown field "dta"'):
        deploy(
            labelled("old", data={"v": "2"}),
            labelled("new"),
            labelled("bad", dta={}),
            PruneLabel="prune",
        )
    assert server.get(config_map("old"))["data"] == {"v": "1"}
    assert server.get(config_map("new")) is None


def test_a_manifest_that_skips_validation_loses_its_unknown_fields(server, deploy):
    deploy(config_map("lax", dta={}), SkipValidation=True)
    assert "dta" not in server.get(config_map("lax"))


def test_an_object_that_moves_to_another_cluster_stays_on_the_server(server, deploy):
    for cluster in ("one", "two"):
        deploy(config_map("moved"), ClusterName=cluster)
    assert server.get(config_map("moved")) is not None


def test_a_job_that_did_not_change_does_not_fail_an_update(server, deploy):
    pod = {"spec": {"restartPolicy": "Never", "containers": [{"name": "job", "image": "job"}]}}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "job"},
        "spec": {"template": pod},
    }
    for version in "12":
        deploy(job, config_map("beside", data={"v": version}))
    assert server.get(config_map("beside"))["data"] == {"v": "2"}


def test_a_server_that_cannot_start_shows_its_log_and_leaves_no_files(tmp_path, monkeypatch):
    fake_programs(tmp_path, monkeypatch, 'echo "no space left in $PWD"; exit 1')
    with pytest.raises(SagekeelError, match="stopped") as raised, ApiServer():
        pass
    folder = str(raised.value).partition("no space left in ")[2].splitlines()[0]
    assert "sagekeel-kubernetes" in folder
    assert not Path(folder).exists()


def test_nothing_outlives_a_process_that_is_killed(tmp_path, monkeypatch):
    held = tmp_path / "held"
    os.mkfifo(held)
    fake_programs(tmp_path, monkeypatch, f"exec 3> {held}; pwd >&3; exec sleep 200")
    script = "from sagekeel_harness.kubernetes import ApiServer; ApiServer().__enter__()"
    with subprocess.Popen([sys.executable, "-c", script]) as process, held.open() as pipe:
        (folder,) = {Path(pipe.readline().strip()) for _ in range(2)}
        assert folder.is_dir()
        process.kill()
        assert pipe.read() == ""  # It ends when both servers have.
    wait_until(lambda: not folder.exists(), "the servers' folder to go")
