"""Pods start, stop and crash under a kubelet, while clients that never retry call them."""

import json
import os
from contextlib import ExitStack

import pytest

ROLLOUTS = int(os.environ.get("SAGEKEEL_ROLLOUTS", "2"))
HANDED_OVER = 'sagekeel_handoffs_total{direction="sent"}'


def restarts(pod):
    status = pod["status"]
    containers = [*status["initContainerStatuses"], *status["containerStatuses"]]
    return {container["name"]: container["restartCount"] for container in containers}


def test_a_model_that_loads_slowly_is_waited_for_and_never_restarted(deploy, endpoint):
    deploy(load_seconds=20, wait=True)

    (pod,) = endpoint.pods()
    with endpoint.request("POST", "/invocations", f"{pod['status']['podIP']}:8081") as response:
        assert response.read() == b"chat-1 1"
    assert restarts(pod) == {"model": 0, "sagekeel": 0}


@pytest.mark.timeout(300 * ROLLOUTS)
def test_rollouts_lose_no_request_while_peers_hand_requests_over(deploy, endpoint, eventually):
    # There are more clients than slots, so pods hand requests over as they start and stop.
    fleet = {"replicas": 3, "request_limits": [4, 16]}
    deploy(version=0, **fleet)
    endpoint.wait_for_rollout()

    with endpoint.load() as load:
        for version in range(1, ROLLOUTS + 1):
            deploy(version=version, load_seconds=1, **fleet)
            endpoint.wait_for_rollout()
            eventually(lambda: sum(endpoint.metrics(HANDED_OVER)), "a request to be handed over")

    load.assert_nothing_lost()
    kept_alive = {body for kind, body in load.answers if kind == "keep-alive"}
    assert kept_alive == {f"chat-1 {version}" for version in range(ROLLOUTS + 1)}


def test_requests_at_one_pod_fill_the_slots_of_the_peers_that_dns_names(
    deploy, endpoint, eventually
):
    deploy(replicas=3, request_limits=[1, 0])
    endpoint.wait_for_rollout()
    eventually(lambda: endpoint.metrics("sagekeel_peers") == [2, 2, 2], "the pods to meet")
    pods = endpoint.pods()
    address = f"{pods[0]['status']['podIP']}:8081"

    with ExitStack() as streams:
        *served, refused = [
            streams.enter_context(endpoint.request("POST", "/stream?seconds=60", address))
            for _ in range(4)
        ]
        handed_over = endpoint.metrics(HANDED_OVER)

    assert {stream.headers["X-Pod"] for stream in served} == {
        pod["metadata"]["name"] for pod in pods
    }
    assert refused.status == 429
    assert handed_over == [2, 0, 0]


def test_a_scale_in_and_an_eviction_lose_no_request(deploy, endpoint, gpus):
    deploy(replicas=4)
    endpoint.wait_for_rollout()
    kubectl = endpoint.kubectl

    with endpoint.load() as load:
        deploy(replicas=2)
        endpoint.wait_for_rollout()
        first, second = [pod["metadata"]["name"] for pod in endpoint.pods()]
        gpus.provide(1)  # So no successor can get ready before the second eviction.
        evict(kubectl, first)
        with pytest.raises(AssertionError, match="disruption budget"):
            evict(kubectl, second)
        gpus.provide(3)
        kubectl("wait", "--for=delete", f"pod/{first}", "--timeout=120s")
        endpoint.wait_for_rollout()

    load.assert_nothing_lost()


def evict(kubectl, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    path = f"/api/v1/namespaces/{kubectl.namespace}/pods/{pod}/eviction"
    kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(eviction))


def test_a_model_that_crashes_is_restarted_alone_and_frees_its_slots(deploy, endpoint, eventually):
    deploy(request_limits=[2, 0], load_seconds=2)
    endpoint.wait_for_rollout()

    with (
        endpoint.request("POST", "/stream?seconds=60"),
        endpoint.request("POST", "/crash") as crash,
    ):
        assert crash.status == 502
        eventually(lambda: restarts(endpoint.pods()[0])["model"], "a restart")
        eventually(endpoint.answer, "the model to serve again")

        (pod,) = endpoint.pods()
        assert restarts(pod) == {"model": 1, "sagekeel": 0}
        eventually(lambda: endpoint.metrics("sagekeel_active_requests") == [0], "free slots")


@pytest.mark.parametrize(
    "size",
    [{"replicas": 2, "peers": False}, {"scaling": {"min_replicas": 1, "max_replicas": 8}}],
    ids=["fixed, without peers", "autoscaled from 1"],
)
def test_an_update_goes_through_when_no_gpu_is_spare(deploy, endpoint, gpus, size):
    gpus.provide(2)
    deploy(**size)
    endpoint.kubectl("scale", "deployment/chat", "--replicas=2")
    endpoint.wait_for_rollout()

    with endpoint.load() as load:
        deploy(version=2, **size)
        endpoint.wait_for_rollout()

    load.assert_nothing_lost()
    assert endpoint.answer() == "chat-1 2"
