"""The cap, the queue and the refusal that AWS documents."""

import time
from http.client import HTTPConnection

import pytest

from sagekeel import RequestLimits
from sagekeel_harness.pods import Reply, wait_until

REFUSAL = {
    "error": "Too many concurrent requests",
    "max_concurrent": 10,
    "max_queue_size": 5,
    "current": 10,
}


def test_ten_run_five_wait_in_order_and_the_sixteenth_gets_aws_s_503(pod):
    pod.model.hold()
    calls = pod.occupy(15)
    assert (len(pod.model.seen), pod.active, pod.queued) == (10, 10, 5)

    refused = pod.send()
    assert refused.status == 503
    assert list(refused.json().items()) == list(REFUSAL.items())
    assert (refused.headers["Content-Type"], refused.headers["Retry-After"]) == (
        "application/json",
        "1",
    )

    for number in range(10, 15):
        pod.model.release(1)
        pod.model.wait_for(number + 1)
        assert pod.model.seen[number].path == f"/invocations?n={number}"
    pod.model.release()
    assert [call.status for call in calls] == [200] * 15
    assert pod.model.peak == 10


def test_of_a_hundred_at_once_the_model_never_sees_eleven(start):
    pod = start(10, 90)
    pod.model.hold()
    calls = [pod.send() for _ in range(100)]
    pod.wait_for(active=10, queued=90)
    pod.model.wait_for(10)
    pod.model.release()
    assert [call.status for call in calls] == [200] * 100
    assert (len(pod.model.seen), pod.model.peak) == (100, 10)


def test_one_slot_and_no_queue_refuses_none_of_a_thousand_back_to_back(start):
    pod = start(1)
    connection = HTTPConnection("127.0.0.1", pod.port, timeout=30)
    for number in range(1000):
        connection.request(
            "POST", "/invocations", b"{}", {"Connection": "close"} if number % 3 == 0 else {}
        )
        response = connection.getresponse()
        assert (response.status, response.read()) == (200, b'{"ok": true}')
    connection.close()


@pytest.mark.parametrize("reply", [Reply(), Reply(reset=True)], ids=["answer", "error"])
def test_a_caller_that_is_slow_to_close_after_its_answer_holds_no_slot(pod, wire, reply):
    pod.model.reply = reply
    wire(
        pod, "POST / HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}"
    ).answer()
    assert pod.active == 0


def test_by_default_there_is_no_limit(start):
    pod = start()
    pod.model.hold()
    calls = pod.occupy(40)
    assert (pod.active, pod.queued) == (40, 0)
    pod.model.release()
    assert {call.status for call in calls} == {200}


@pytest.mark.parametrize("status", [400, 408, 413, 444, 494, 497, 499, 502, 599])
def test_a_status_that_nginx_treats_specially_still_carries_the_body(start_pod, status):
    pod = start_pod(RequestLimits(1, 0, status), runtime="native")
    pod.model.hold()
    pod.occupy(1)
    refused = pod.send()
    assert refused.status == status
    assert refused.json() == REFUSAL | {"max_concurrent": 1, "max_queue_size": 0, "current": 1}


def test_by_default_60_s_end_a_wait_and_a_stalled_caller_but_not_a_silent_model(
    start_pod, wire, logged
):
    """They share one test, and so one minute."""
    pod = start_pod(RequestLimits(1, 1), runtime="native")
    pod.model.reply = Reply(latency=1)
    pod.model.hold()
    (silent,) = pod.occupy(1)

    stalled = start_pod(RequestLimits(1), runtime="native")
    stalled.model.reply = Reply(body=bytes(50_000_000))
    for _ in range(12):  # More than fit in the upload space, so that some are paused.
        wire(
            stalled, "POST /chunks HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx"
        )
    wire(stalled, "POST /uploader HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nx")
    wire(stalled, "POST /reader HTTP/1.1\r\nHost: x\r\n\r\n")

    sent = time.monotonic()
    waiter = pod.arrive()
    wait_until(lambda: waiter.answered, "the wait to end", timeout=90)
    assert time.monotonic() - sent > 59.9
    pod.model.release()
    assert (waiter.status, silent.status) == (429, 200)

    for path, count in (("/chunks", 12), ("/uploader", 1), ("/reader", 1)):
        assert {line["reason"] for line in logged(stalled, path, count)} == {"caller_stalled"}
    assert (stalled.active, stalled.metrics()["sagekeel_upload_bytes"]) == (0, 0)


def test_the_end_of_a_wait_is_an_overflow_and_the_model_never_sees_the_request(start):
    pod = start(1, 1, queue_timeout=0.2)
    pod.model.hold()
    pod.occupy(1)
    waiter = pod.send()
    assert (waiter.status, waiter.json()["current"]) == (429, 1)
    assert pod.metrics()['sagekeel_refusals_total{reason="queue_timeout"}'] == 1
    assert (pod.queued, len(pod.model.seen)) == (0, 1)


def test_a_waiter_that_hangs_up_frees_its_place_and_never_reaches_the_model(pod):
    pod.model.hold()
    calls = pod.occupy(15)
    calls.pop(12).hang_up()
    pod.wait_for(active=10, queued=4)
    calls.append(pod.arrive("/late"))
    pod.model.release()
    assert {call.status for call in calls} == {200}
    assert "/invocations?n=12" not in [seen.path for seen in pod.model.seen]


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("size", [100, 4000, 20_000, 2_000_000])
def test_a_waiter_s_hang_up_is_seen_however_its_body_was_read(pod, wire, size, chunked):
    pod.model.hold()
    pod.occupy(10)
    body = "x" * size
    rest = f"Content-Length: {size}\r\n\r\n{body}"
    if chunked:
        rest = f"Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n{body}\r\n0\r\n\r\n"
    with wire(pod, f"POST / HTTP/1.1\r\nHost: x\r\n{rest}"):
        pod.wait_for(queued=1)
    pod.wait_for(active=10, queued=0)


def test_a_hang_up_that_comes_with_the_request_takes_no_place(pod, wire):
    pod.model.hold()
    pod.occupy(10)
    before = pod.metrics()["sagekeel_hang_ups_total"]
    for _ in range(3):
        wire(pod, "POST /gone HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}").close()
    wait_until(
        lambda: pod.metrics()["sagekeel_hang_ups_total"] == before + 3, "the hang-ups to be noticed"
    )
    assert pod.queued == 0


def test_health_readiness_and_metrics_answer_when_full(full_pod):
    assert full_pod.send("/ping", method="GET").status == 200
    assert full_pod.send("/ping", method="HEAD").status == 200
    assert [full_pod.admin(path).status for path in ("/ready", "/live", "/metrics")] == [200] * 3


def test_no_spelling_of_path_method_or_header_gets_past_the_limit(full_pod, wire):
    paths = [
        "/ping/",
        "//ping",
        "/PING",
        "/%70ing",
        "/ping/../invocations",
        "/invocations/../ping",
        "/ping;x",
    ]
    paths += [
        "/invocations%2F..%2Fping",
        "/pingx",
        "/invocations?/ping",
        "/ping#",
        "/metrics/",
        "/v1/models/x",
        "/ready",
        "/error",
    ]
    requests = [f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n" for path in paths]
    requests += [
        f"{method} /ping HTTP/1.1\r\nHost: x\r\n\r\n"
        for method in ("POST", "PUT", "OPTIONS", "GETS")
    ]
    requests += [
        "GET /ping HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}",
        "GET /ping HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
        "GET /ping HTTP/1.1\r\nHost: x\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
        "GET /invocations HTTP/1.1\r\nHost: x\r\nUser-Agent: kube-probe/1.34\r\n\r\n",
        "GET /invocations HTTP/1.1\r\nHost: x\r\nX-Original-URI: /ping\r\n\r\n",
        "POST http://x/invocations HTTP/1.0\r\nX-HTTP-Method-Override: GET\r\n\r\n",
        "POST /invocations HTTP/1.0\r\nX-Request-Timeout: 0.001\r\n\r\n",
    ]
    assert {
        request: wire(full_pod, request).answer().status for request in requests
    } == dict.fromkeys(requests, 503)
    assert wire(full_pod, "GET /../error HTTP/1.1\r\nHost: x\r\n\r\n").answer().status == 400
    assert len(full_pod.model.seen) == 10


def test_a_pipelined_request_cannot_follow_a_health_check_past_the_limit(full_pod, wire):
    both = (
        "GET /ping HTTP/1.1\r\nHost: x\r\n\r\n"
        "POST /invocations HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
    )
    with wire(full_pod, both).makefile("rb") as answers:
        assert [line.split()[1] for line in answers if line.startswith(b"HTTP/1.1")] == [
            b"200",
            b"503",
        ]


def test_the_health_path_can_be_another(start):
    pod = start(1, health_path="/v2/health")
    pod.model.hold()
    pod.occupy(1)
    assert [pod.send(path, method="GET").status for path in ("/v2/health", "/ping")] == [200, 429]
    assert pod.admin("/ready").status == 200
