"""Request bodies: they arrive whole, hold no slot on the way, and take bounded space."""

import json
import subprocess
from random import Random

import pytest

from sagekeel import RequestLimits
from sagekeel_harness.pods import Reply, wait_until
from sagekeel_harness.pods.native import process_tree

CHUNKED = "POST /upload HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"


def head(length):
    return f"POST /upload HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n"


def wait_for_space(pod, used):
    wait_until(
        lambda: pod.metrics()["sagekeel_upload_bytes"] == used, f"uploads to take {used} bytes"
    )


@pytest.mark.parametrize("chunked", [False, True])
def test_thirty_megabytes_arrive_whole(pod, chunked):
    parts = [Random(seed).randbytes(1_000_000) for seed in range(30)]
    assert pod.send(body=iter(parts) if chunked else b"".join(parts)).status == 200
    assert hash(pod.model.seen[0].body) == hash(b"".join(parts))


def test_slow_uploads_hold_no_slot_and_their_hang_ups_free_the_space(pod, wire):
    for _ in range(20):
        wire(pod, head(100) + "begun")
        wire(pod, head(100_000) + "begun")
    wait_for_space(pod, 2_000_000)
    assert (pod.active, pod.queued) == (0, 0)
    assert pod.send().status == 200


def test_when_full_a_request_is_refused_before_its_body_is_sent(full_pod, wire):
    assert wire(full_pod, head(50_000_000)).answer().status == 503


@pytest.mark.parametrize("connection", ["close", "keep-alive"])
def test_a_caller_that_sends_its_whole_body_before_reading_still_gets_the_refusal(
    full_pod, wire, connection
):
    request = (
        head(20_000_000).replace("Host", f"Connection: {connection}\r\nHost") + "x" * 20_000_000
    )
    assert json.loads(wire(full_pod, request).answer().body)["current"] == 10


def test_a_pod_that_fills_during_an_upload_refuses_it(pod, wire):
    upload = wire(pod, head(100_000))
    wait_for_space(pod, 100_000)
    pod.model.hold()
    pod.occupy(15)
    upload.sendall(bytes(100_000))
    assert upload.answer().status == 503


def test_a_body_over_the_limit_gets_a_json_413(start, wire):
    pod = start(1, max_body_size="100k")
    for request in (head(102_401), CHUNKED + "19001\r\nx"):
        with wire(pod, request) as connection:
            answer = connection.answer()
        assert answer.status == 413
        assert json.loads(answer.body) == {
            "error": "The request body is too large",
            "max_body_size": 102_400,
        }
    assert pod.send(body=bytes(102_400)).status == 200
    assert len(pod.model.seen) == 1
    wait_for_space(pod, 0)


def test_uploads_past_the_space_wait_unread_while_small_requests_go_on(start, wire):
    pod = start(max_body_size="50k", upload_space="100k")
    slow = [wire(pod, head(40_000)) for _ in range(2)]
    wait_for_space(pod, 80_000)
    waiting = [wire(pod, head(40_000) + "x" * 40_000), wire(pod, CHUNKED + "1\r\nx\r\n0\r\n\r\n")]
    assert pod.send().status == 200
    assert (len(pod.model.seen), pod.metrics()["sagekeel_upload_bytes"]) == (1, 80_000)

    for upload in slow:
        upload.sendall(bytes(40_000))
    assert [upload.answer().status for upload in slow + waiting] == [200] * 4
    wait_for_space(pod, 0)


def test_a_wait_for_space_ends_as_an_overflow(start, wire):
    pod = start(max_body_size="50k", upload_space="50k", queue_timeout=0.1)
    pod.model.hold()
    pod.occupy(1, body=bytes(40_000))
    assert wire(pod, head(40_000)).answer().status == 429
    assert pod.metrics()['sagekeel_refusals_total{reason="upload_space"}'] == 1


def test_a_wait_for_space_ends_at_a_declared_time_out(start, wire):
    pod = start(max_body_size="50k", upload_space="50k")
    pod.model.hold()
    pod.occupy(1, body=bytes(40_000))
    declared = head(40_000).replace("Host", "X-Request-Timeout: 0.2\r\nHost")
    assert wire(pod, declared).answer().status == 429


def test_slow_chunked_uploads_keep_no_other_out_and_still_arrive_whole(pod, wire):
    slow = [wire(pod, CHUNKED + "1\r\nx\r\n") for _ in range(30)]
    wait_until(lambda: pod.metrics()["sagekeel_upload_bytes"] > 0, "the uploads to begin")
    assert pod.send(body=iter([b"quick"])).status == 200

    for upload in slow:
        upload.sendall(b"10000\r\n" + b"y" * 0x10000 + b"\r\n0\r\n\r\n")
        assert upload.answer().status == 200
    assert {seen.body for seen in pod.model.seen} == {b"quick", b"x" + b"y" * 0x10000}


def test_a_chunked_body_keeps_only_the_space_that_it_needs(pod):
    pod.model.hold()
    for size in [10] * 12 + [200_000]:
        pod.arrive(body=iter([bytes(size)]))
    assert pod.metrics()["sagekeel_upload_bytes"] == 200_000


def test_a_body_that_stays_in_memory_is_limited_like_any_other(start):
    pod = start(1, 2)
    body = bytes(200_000)
    pod.model.hold()
    running, leaving, waiting = (
        pod.arrive(path, body=body) for path in ("/running", "/leaving", "/waiting")
    )
    assert pod.send(body=body).status == 429
    leaving.hang_up()
    pod.wait_for(active=1, queued=1)
    pod.model.script(Reply(reset=True))
    running.hang_up()
    pod.model.release()
    assert (waiting.status, [seen.path for seen in pod.model.seen]) == (
        502,
        ["/running", "/waiting"],
    )
    pod.wait_for(active=0, queued=0)
    wait_for_space(pod, 0)


def test_at_most_32_megabytes_of_bodies_stay_in_memory(start_pod):
    pod = start_pod(RequestLimits(1, 100), runtime="native")
    pod.model.hold()
    for _ in range(40):
        pod.arrive(body=bytes(2**20))
    worker = process_tree(pod.pid)[-1]
    listing = subprocess.run(["ls", "-l", f"/proc/{worker}/fd"], capture_output=True, text=True)
    assert listing.stdout.count("/uploads/") == 8
