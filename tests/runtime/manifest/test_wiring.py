"""The sidecar as someone wires it by hand."""

import json
from types import SimpleNamespace

import pytest

from sagekeel.inference.services import Services
from sagekeel.lint.manifest import check_manifest
from sagekeel_cli import main


def service(name, target, **spec):
    spec = {"selector": {"app": "chat"}, "ports": [{"port": 80, "targetPort": target}], **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


@pytest.fixture
def wired():
    model = {
        "name": "model",
        "restartPolicy": "Always",
        "ports": [{"name": "model", "containerPort": 8000}],
    }
    sidecar = {
        "name": "proxy",
        "env": [{"name": "SAGEKEEL_UPSTREAM", "value": "127.0.0.1:8000"}],
        "ports": [{"name": "http", "containerPort": 8081}],
        "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
        "securityContext": {"readOnlyRootFilesystem": True},
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
    }
    pod = {"initContainers": [model], "containers": [sidecar], "volumes": [{"name": "scratch"}]}
    workload = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "chat", "namespace": "team"},
        "spec": {"template": {"metadata": {"labels": {"app": "chat"}}, "spec": pod}},
    }
    return SimpleNamespace(workload=workload, pod=pod, model=model, sidecar=sidecar)


def codes(wired, *services):
    return [each.code.id for each in check_manifest(wired.workload, services=Services(services))]


@pytest.mark.parametrize(
    ("services", "expected"),
    [
        ([service("chat", "http")], []),
        ([service("chat", 8081)], []),
        ([service("chat", 8000)], ["SK442"]),
        ([service("chat", "model")], ["SK442"]),
        ([service("chat", "http"), service("metrics", 8000)], ["SK443"]),
        ([service("pods", 8000, clusterIP="None")], []),
        ([service("other", 8000, selector={"app": "other"})], []),
        ([service("chat", 8000) | {"metadata": {"namespace": "other"}}], []),
    ],
)
def test_a_service_must_lead_to_the_sidecar(wired, services, expected):
    assert codes(wired, *services) == expected


def test_the_upstream_must_be_the_models_port_if_it_declares_any(wired):
    wired.sidecar["env"] = [{"name": "SAGEKEEL_MAX_CONCURRENT_REQUESTS", "value": "4"}]
    (problem,) = check_manifest(wired.workload)
    assert problem.code.id == "SK441"
    assert "Set SAGEKEEL_UPSTREAM to 127.0.0.1:8000" in problem.message
    del wired.model["ports"]
    assert codes(wired) == []


@pytest.mark.parametrize("mount", [{"mountPath": "/cache"}, {"readOnly": True}])
def test_a_read_only_root_needs_a_writable_tmp(wired, mount):
    wired.sidecar["volumeMounts"][0] |= mount
    assert codes(wired) == ["SK444"]
    del wired.sidecar["securityContext"]
    assert codes(wired) == []


def test_a_stop_that_loses_requests_is_a_warning(wired):
    del wired.sidecar["lifecycle"]
    assert codes(wired) == ["SK445"]
    del wired.model["restartPolicy"]
    wired.pod["containers"] += wired.pod.pop("initContainers")
    assert codes(wired) == ["SK445", "SK445"]


def test_lint_takes_the_services_of_other_files_unless_its_own_has_one(wired, tmp_path, capsys):
    (tmp_path / "bypass.json").write_text(json.dumps(service("chat", 8000)))
    (tmp_path / "chat.json").write_text(json.dumps(wired.workload))
    assert main(["lint", str(tmp_path / "chat.json"), str(tmp_path / "bypass.json")]) == 1
    assert "SK442" in capsys.readouterr().out
    (tmp_path / "chat.json").write_text(json.dumps([wired.workload, service("chat", "http")]))
    assert main(["lint", str(tmp_path)]) == 0
