"""Ordinary edits of a stack must not delete or shrink an endpoint.

Each test runs on objects in memory, and on a real API server through kubectl.
"""

import json
import subprocess
import uuid

import pytest

from sagekeel.errors import SagekeelError
from sagekeel.inference.crd import generated_crds
from sagekeel_harness.aws.account import LocalAccount
from sagekeel_harness.kubernetes import ApiServer

OBJECTS = (
    "deployments,services,poddisruptionbudgets,ingresses,persistentvolumes,"
    "persistentvolumeclaims,scaledobjects,inferenceendpointconfigs"
)
SCALING = {"min_replicas": 6, "max_replicas": 12}
FAILURE = {"kind": "failure"}


@pytest.fixture(scope="module")
def server():
    with ApiServer(generated_crds()) as server:
        yield server


@pytest.fixture
def kubectl(server, kubectl_for):
    kubectl = kubectl_for(server.kubeconfig, f"test-{uuid.uuid4().hex[:8]}")
    kubectl("create", "namespace", kubectl.namespace)
    return kubectl


@pytest.fixture
def chat(kubectl):
    return {"name": "chat", "namespace": kubectl.namespace}


@pytest.fixture
def account(server):
    with LocalAccount("us-east-1") as account:
        account.use_kubernetes(server)
        yield account


@pytest.fixture(params=["memory", "kubectl"])
def cluster(request, kubectl):
    """An account, with a way to read what its cluster holds."""
    with LocalAccount("us-east-1") as account:
        if request.param == "memory":
            account.objects = lambda: account.manifests
        else:
            account.use_kubernetes(request.getfixturevalue("server"))
            account.objects = lambda: kubectl.get(OBJECTS)["items"]
        yield account


def one(objects, kind):
    (found,) = [each for each in objects if each["kind"] == kind]
    return found


def adopted(namespace):
    worker = {
        "image": "model",
        "modelInvocationPort": {"containerPort": 8080},
        "modelVolumeMount": {"name": "weights"},
        "resources": {},
    }
    storage = {"bucketName": "models", "region": "us-east-1"}
    source = {"modelSourceType": "s3", "modelLocation": "chat", "s3Storage": storage}
    return {
        "apiVersion": "inference.sagemaker.aws.amazon.com/v1",
        "kind": "InferenceEndpointConfig",
        "metadata": {"name": "chat", "namespace": namespace},
        "spec": {
            "modelName": "chat",
            "instanceType": "ml.g5.8xlarge",
            "modelSourceConfig": source,
            "worker": worker,
        },
    }


@pytest.mark.parametrize("kind", ["deployment", "operator"])
def test_another_id_or_stack_cannot_take_a_name_that_is_in_use(cluster, serving_app, chat, kind):
    first = chat | {"kind": kind}
    second = first | {"image": "localhost/model:2"}
    cluster.deploy(serving_app(Serving={"Chat": first}))
    before = cluster.objects()

    for stacks in ({"Serving": {"Renamed": second}}, {"Other": {"Chat": second}}):
        with pytest.raises(SagekeelError, match="already exists"):
            cluster.deploy(serving_app(**stacks))
        assert cluster.objects() == before


def test_a_create_that_failed_part_way_can_be_tried_again(account, serving_app, chat, kubectl):
    # Only the server refuses this, and by then kubectl has made the Deployment's Service.
    refused = {"overrides": {"progressDeadlineSeconds": 5, "minReadySeconds": 10}}
    with pytest.raises(SagekeelError, match="must be greater than minReadySeconds"):
        account.deploy(serving_app(Serving={"Chat": chat | refused}))
    assert ("Service", "chat") in kubectl.uids("services")

    account.deploy(serving_app(Serving={"Chat": chat}))

    assert ("Deployment", "chat") in kubectl.uids("deployments")


def test_an_object_made_by_hand_is_not_taken_over(account, serving_app, chat, kubectl):
    kubectl("create", "deployment", "chat", "--image=theirs")
    before = kubectl.get("deployment/chat")

    with pytest.raises(SagekeelError, match="already exists"):
        account.deploy(serving_app(Serving={"Chat": chat}))

    assert kubectl.get("deployment/chat") == before


def test_a_failed_deploy_leaves_the_endpoint_that_it_adopted(cluster, serving_app, kubectl):
    manifest = adopted(kubectl.namespace)
    kubectl("apply", "-f", "-", stdin=json.dumps(manifest))
    adopting = {"kind": "adopted", "manifest": manifest, "request_limits": [4, 2]}

    with pytest.raises(SagekeelError, match="Later"):
        cluster.deploy(serving_app(Serving={"Chat": adopting, "Later": FAILURE}))

    assert one(cluster.objects(), "InferenceEndpointConfig")["metadata"]["name"] == "chat"


@pytest.mark.parametrize(
    ("kind", "object_kind"), [("deployment", "Deployment"), ("operator", "InferenceEndpointConfig")]
)
def test_going_from_replicas_to_scaling_keeps_the_count(
    cluster, serving_app, chat, kind, object_kind
):
    fixed = {"kind": kind, "replicas": 6, "environment": {"OLD": "1"}}
    cluster.deploy(serving_app(Serving={"Chat": chat | fixed}))

    cluster.deploy(serving_app(Serving={"Chat": chat | {"kind": kind, "scaling": SCALING}}))

    spec = one(cluster.objects(), object_kind)["spec"]
    assert spec["replicas"] == 6
    assert "OLD" not in json.dumps(spec)


def test_no_deploy_or_rollback_lowers_the_autoscalers_count(account, serving_app, chat, kubectl):
    scaled = chat | {"scaling": SCALING}
    account.deploy(serving_app(Serving={"Chat": chat | {"replicas": 6}}))
    account.deploy(serving_app(Serving={"Chat": scaled}))
    kubectl("scale", "deployment/chat", "--replicas=9")
    counts = kubectl.watch_replicas("chat")

    account.deploy(serving_app(Serving={"Chat": scaled | {"image": "localhost/model:2"}}))
    with pytest.raises(SagekeelError, match="Later"):
        account.deploy(serving_app(Serving={"Chat": scaled, "Later": FAILURE}))

    assert set(counts()) == {9}
    assert "localhost/model:2" in json.dumps(kubectl.get("deployment/chat")["spec"])


def test_a_released_stack_updates_with_nothing_deleted_or_shrunk_even_if_it_fails_first(
    account, serving_app, chat, kubectl
):
    constructs = {
        "Fixed": chat | {"name": "fixed", "replicas": 3, "load_balancer": True},
        "Scaled": chat | {"name": "scaled", "scaling": SCALING},
        "Switched": chat | {"name": "switched", "replicas": 6},
        "Unnamed": {"namespace": kubectl.namespace},
        "Operator": chat | {"kind": "operator", "name": "operator", "replicas": 2},
        "Adopted": {"kind": "adopted", "manifest": adopted(kubectl.namespace)},
    }
    account.deploy(serving_app(released=True, Serving=constructs))
    kubectl("scale", "deployment/scaled", "--replicas=9")
    before = kubectl.uids(OBJECTS)
    watches = {name: kubectl.watch_replicas(name) for name in ("fixed", "scaled", "switched")}
    constructs["Switched"] = chat | {"name": "switched", "scaling": SCALING}

    with pytest.raises(SagekeelError, match="Later"):
        account.deploy(serving_app(Serving=constructs | {"Later": FAILURE}))
    account.deploy(serving_app(Serving=constructs))

    assert before.items() <= kubectl.uids(OBJECTS).items()
    counts = {name: set(watch()) for name, watch in watches.items()}
    assert counts == {"fixed": {3}, "scaled": {9}, "switched": {6}}


def test_the_cdk_cli_renames_adopts_and_rescales_without_a_loss(
    account, serving_app, chat, kubectl, tmp_path
):
    def cdk_deploy(**constructs):
        command = ["cdk", "deploy", "--no-ci", "--app", serving_app(Serving=constructs)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, input="")

    scaled = chat | {"scaling": SCALING}
    manifest = adopted(kubectl.namespace)
    kubectl("apply", "-f", "-", stdin=json.dumps(manifest))
    assert cdk_deploy(Chat=chat | {"replicas": 6}).returncode == 0
    before = kubectl.uids(OBJECTS)
    counts = kubectl.watch_replicas("chat")

    assert cdk_deploy(Chat=scaled).returncode == 0
    failed = cdk_deploy(Adopted={"kind": "adopted", "manifest": manifest}, Renamed=scaled)

    assert failed.returncode == 1
    assert "already exists" in failed.stderr
    assert "DELETE_SKIPPED" in failed.stderr
    assert before.items() <= kubectl.uids(OBJECTS).items()
    assert set(counts()) == {6}
