"""/ready, and the paths that take no slot."""

import json

import pytest

from sagekeel import RequestLimits
from sagekeel_harness.pods import Reply, wait_until


def changes(pod):
    lines = map(json.loads, pod.log().splitlines())
    return [(line["event"], line["reason"]) for line in lines if "ready" in line["event"]]


def test_readiness_follows_the_model_and_each_change_is_logged_once(start):
    pod = start()

    def probes():
        return [pod.admin(path).status for path in ("/ready", "/ready", "/live")]

    assert probes() == [200, 200, 200]
    pod.model.healthy = False
    assert probes() == [503, 503, 200]
    pod.model.healthy = True
    assert probes() == [200, 200, 200]
    pod.model.stop()
    assert probes() == [503, 503, 200]
    assert pod.metrics()["sagekeel_model_ready"] == 0
    wait_until(lambda: len(changes(pod)) >= 3, "the log")
    assert changes(pod) == [
        ("not_ready", "model_unhealthy"),
        ("ready", "model_healthy"),
        ("not_ready", "model_unreachable"),
    ]


def test_a_wrong_health_path_is_named_in_the_log(start, logged):
    pod = start()
    pod.model.health_path = "/health"
    pod.model.reply = Reply(status=404)
    assert pod.admin("/ready").status == 503
    (line,) = logged(pod, "/ping")
    assert (line["reason"], line["status"]) == ("wrong_health_path", 404)
    assert "--health-path" in line["hint"]


def test_a_busy_one_worker_model_is_ready_and_a_dead_one_is_not(start):
    pod = start(1)
    pod.model.reply = Reply(blocking=True)
    pod.model.hold()
    pod.occupy(1)
    assert pod.admin("/ready").json() == {"ready": True, "reason": "model_busy"}
    pod.model.stop()
    pod.wait_for(active=0)
    assert pod.admin("/ready").status == 503


def test_a_model_that_has_hung_is_not_ready_though_it_has_requests(start_pod):
    pod = start_pod(RequestLimits(1), runtime="native", abandoned_timeout=0.1)
    pod.model.reply = Reply(blocking=True)
    pod.model.hold()
    pod.occupy(1)[0].hang_up()
    pod.wait_for(active=0)
    pod.occupy(1)
    assert pod.admin("/ready").json()["reason"] == "model_timeout"
    pod.model.release()
    wait_until(lambda: pod.admin("/ready").status == 200, "the model to be ready again")


@pytest.mark.parametrize("path", ["/metrics", "/v1/models", "/v1/models?limit=1"])
def test_a_full_pod_passes_on_a_get_of_an_exempt_path(full_pod, path):
    call = full_pod.send(path, method="GET")
    full_pod.model.wait_for(11)
    assert (full_pod.active, full_pod.queued, full_pod.send(path).status) == (10, 5, 503)
    full_pod.model.release()
    assert call.status == 200


def test_past_eight_at_once_exempt_requests_are_limited_like_any_other(full_pod):
    calls = [full_pod.send("/metrics", method="GET") for _ in range(8)]
    full_pod.model.wait_for(18)
    assert full_pod.send("/metrics", method="GET").status == 503
    assert full_pod.send("/ping", method="GET").status == 200
    full_pod.model.release()
    assert {call.status for call in calls} == {200}


def test_the_exempt_paths_can_be_others(start):
    pod = start(1, exempt_paths=["/info"])
    pod.model.hold()
    pod.occupy(1)
    assert pod.send("/metrics", method="GET").status == 429
    pod.send("/info", method="GET")
    pod.model.wait_for(2)
