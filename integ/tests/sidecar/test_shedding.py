"""Shedding on real nginx. The rule's own cases are in tests/nginx."""

import time

import pytest

from sagekeel_harness.pods import Reply


def hang_up_in_the_queue(pod, count):
    queued = pod.queued
    # nginx's clock is coarse, and only giving up after the oldest waiter's arrival counts.
    time.sleep(0.02)
    for _ in range(count):
        pod.arrive().hang_up()
        pod.wait_for(queued=queued)


def next_served(pod):
    count = len(pod.model.seen)
    pod.model.release(1)
    pod.model.wait_for(count + 1)
    return pod.model.seen[count].path


@pytest.mark.parametrize(
    ("shed_late", "order"), [(True, ["/new", "/old"]), (False, ["/old", "/new"])]
)
def test_while_waiters_give_up_the_newest_goes_first_and_then_order_comes_back(
    start, shed_late, order
):
    pod = start(1, 10, shed_late=shed_late)
    pod.model.hold()
    pod.occupy(1)
    pod.arrive("/old")
    hang_up_in_the_queue(pod, 5)
    pod.arrive("/new")
    assert pod.metrics()["sagekeel_shedding"] == shed_late
    assert [next_served(pod), next_served(pod)] == order

    pod.arrive("/first")
    pod.arrive("/second")
    assert pod.metrics()["sagekeel_shedding"] == 0
    assert [next_served(pod), next_served(pod)] == ["/first", "/second"]


def test_waits_that_the_sidecar_ends_do_not_start_shedding(start):
    pod = start(1, 50, queue_timeout=1)
    pod.model.hold()
    pod.occupy(1)
    expiring = [pod.send() for _ in range(10)]
    time.sleep(0.5)  # So that the next waiter is still there when those expire.
    pod.send()
    assert {call.status for call in expiring} == {429}
    assert pod.metrics()["sagekeel_shedding"] == 0


def test_a_waiter_is_refused_when_its_declared_time_is_up_but_a_free_slot_never_is(start):
    pod = start(1, 10)
    pod.model.hold()
    (running,) = pod.occupy(1, headers={"X-Request-Timeout": "0.001"})
    senseless = [
        pod.arrive(headers={"X-Request-Timeout": text}) for text in ("0", "-1", "nan", "9" * 400)
    ]
    for header in ({"X-Request-Timeout": "0.1"}, {"x-envoy-expected-rq-timeout-ms": "100"}):
        assert pod.send(headers=header).json()["error"] == "Too many concurrent requests"
    assert pod.metrics()['sagekeel_refusals_total{reason="deadline"}'] == 2
    pod.model.release()
    assert {call.status for call in (running, *senseless)} == {200}


def test_streams_that_a_time_out_cuts_one_after_another_start_shedding(start):
    pod = start(16, 20)
    pod.model.script(*[Reply()] * 16)
    pod.model.reply = Reply(events=["word"] * 10_000, interval=0.01)
    pod.model.hold()
    pod.occupy(16)
    streams = [pod.send("/v1/chat") for _ in range(16)]
    pod.wait_for(queued=16)
    pod.model.release()
    for stream in streams:
        next(stream.events())

    pod.model.hold()
    for _ in range(18):
        pod.arrive()
    time.sleep(1.5)  # Their time-out: long enough that their ages are within a tenth of each other.
    for stream in streams:
        stream.hang_up()
    pod.wait_for(active=16, queued=2)
    assert pod.metrics()["sagekeel_shedding"] == 1
