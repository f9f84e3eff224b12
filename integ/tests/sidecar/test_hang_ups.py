"""What a hang-up does to a slot, and which hang-ups count as giving up."""

import time

import pytest

from sagekeel_harness.pods import Reply, wait_until

GIVE_UPS = "sagekeel_give_ups_total"
HANG_UPS = "sagekeel_hang_ups_total"


def wait_for_abandoned(pod, count):
    wait_until(
        lambda: pod.metrics()["sagekeel_abandoned_requests"] == count, f"{count} abandoned requests"
    )


def test_on_a_cancel_path_the_model_is_told_and_the_slot_is_free(pod):
    pod.model.hold()
    pod.occupy(1, "/v1/chat/completions")[0].hang_up()
    wait_until(lambda: pod.model.hang_ups == 1, "the model to see the hang-up")
    pod.wait_for(active=0)


@pytest.mark.parametrize("size", [2, 200_000, 2_000_000], ids=["small", "in memory", "on disk"])
def test_elsewhere_a_model_that_works_on_never_passes_the_cap(pod, size):
    pod.model.reply = Reply(works_on=True)
    pod.model.hold()
    for call in pod.occupy(10, body=bytes(size)):
        call.hang_up()
    wait_for_abandoned(pod, 10)
    waiters = pod.occupy(5)
    assert (pod.active, pod.queued) == (10, 5)
    pod.model.release()
    assert [call.status for call in waiters] == [200] * 5
    assert pod.model.peak == 10
    wait_for_abandoned(pod, 0)


def test_cancel_paths_are_prefixes_that_replace_the_default(start):
    pod = start(3, cancel_paths=["/invocations", "/generate"])
    pod.model.hold()
    for path in ("/invocations", "/generate_stream", "/v1/chat"):
        pod.occupy(1, path)[0].hang_up()
    wait_for_abandoned(pod, 1)
    wait_until(lambda: pod.model.active == 1, "two requests to stop")
    assert [seen.outcome for seen in pod.model.seen] == ["hung_up", "hung_up", "open"]


@pytest.mark.parametrize("path", ["/v1/chat", "/invocations"])
def test_a_stream_whose_caller_has_left_ends_at_its_next_write(pod, path):
    pod.model.reply = Reply(events=["word"] * 10_000, interval=0.01, works_on=True)
    call = pod.send(path)
    next(call.events())
    call.hang_up()
    pod.wait_for(active=0)
    wait_until(lambda: pod.model.hang_ups == 1, "the model's write to fail")


def test_a_silent_stream_keeps_its_slot_only_outside_the_cancel_paths(pod):
    pod.model.reply = Reply(events=["first", "last"])
    pod.model.hold()
    for path in ("/invocations", "/v1/chat"):
        call = pod.send(path)
        next(call.events())
        call.hang_up()
    wait_until(lambda: pod.model.hang_ups == 1, "the model to see a hang-up")
    assert [seen.outcome for seen in pod.model.seen] == ["open", "hung_up"]
    pod.wait_for(active=1)


def test_an_abandoned_request_holds_its_slot_for_a_bounded_time(start, logged):
    pod = start(1, 1, abandoned_timeout=0.3)
    pod.model.hold()
    running, waiter = pod.occupy(2)
    left = time.monotonic()
    running.hang_up()
    pod.model.wait_for(2)
    assert pod.model.seen[1].started - left > 0.29
    assert [line["reason"] for line in logged(pod, "/invocations")] == ["abandoned_timeout"]
    pod.model.release()
    assert waiter.status == 200


def test_an_abandoned_request_does_not_delay_a_drain(start):
    pod = start(1, 1)
    pod.model.hold()
    pod.occupy(1)[0].hang_up()
    wait_for_abandoned(pod, 1)
    pod.terminate()
    assert pod.wait() == 0


def queued_stream(pod, path, reply):
    """A stream that has had to wait for the pod's one slot."""
    pod.model.script(Reply(), reply)
    pod.model.hold()
    pod.occupy(1)
    call = pod.arrive(path)
    pod.model.release()
    return call


def test_only_a_caller_who_leaves_before_its_answer_begins_has_given_up(start):
    pod = start(1, 1)

    def counts():
        pod.wait_for(active=0)
        metrics = pod.metrics()
        return metrics[HANG_UPS], metrics[GIVE_UPS]

    for path in ("/v1/chat", "/invocations"):
        call = queued_stream(pod, path, Reply(events=["word", "[DONE]"], end_delay=0.1))
        assert "[DONE]" in call.events()
        call.hang_up()  # As the OpenAI SDK does, before the last chunk.
        assert counts() == (0, 0)

    endless = ["word"] * 10_000
    call = queued_stream(pod, "/v1/chat", Reply(events=endless, interval=0.01))
    next(call.events())
    call.hang_up()
    assert counts() == (1, 0)

    call = queued_stream(pod, "/v1/chat", Reply(events=endless, headers_first=True, latency=60))
    assert call.status == 200
    call.hang_up()
    assert counts() == (2, 1)


@pytest.mark.parametrize("path", ["/v1/chat", "/invocations"])
def test_with_a_quarter_of_streams_stopped_nobody_is_overtaken(start, path):
    pod = start(1, 50)
    stopped = Reply(events=["word"] * 10_000, interval=0.002)
    whole = Reply(events=["word", "[DONE]"], end_delay=0.01)
    pod.model.script(*[stopped, whole, whole, whole] * 8)
    pod.model.hold()
    calls = pod.occupy(32, path)
    pod.model.release()
    for number, call in enumerate(calls):
        assert ("[DONE]" if number % 4 else "word") in call.events()
        call.hang_up()
    assert [seen.path for seen in pod.model.seen] == [f"{path}?n={n}" for n in range(32)]
