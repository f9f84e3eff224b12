"""What reaches the model and the caller, and what happens when the model fails."""

import asyncio
import time
from dataclasses import replace
from http.client import IncompleteRead

import aiohttp
import pytest

from sagekeel import RequestLimits
from sagekeel_harness.pods import Reply, ScriptedModel, wait_until


def test_an_event_arrives_before_the_next_is_written_and_the_slot_is_held_until_the_last(pod):
    pod.model.reply = Reply(events=["first", "last"], headers={"X-Accel-Buffering": "yes"})
    pod.model.hold()
    events = pod.send().events()
    assert next(events) == "first"
    assert pod.active == 1
    pod.model.release()
    assert list(events) == ["last"]


@pytest.mark.parametrize("repeats", [1, 100_000, 1_000_000], ids=["small", "in memory", "on disk"])
def test_the_model_gets_the_path_and_headers_unchanged(pod, repeats):
    path = "/v1/org%2Fname//a/../b?q=%20+&r"
    headers = {
        "Host": "Chat.Example:8443",
        "X_Trace_Id": "7",
        "x.dotted": "8",
        "Authorization": "Bearer " + "t" * 6144,
    }
    assert pod.send(path, headers=headers, body=b"\0\xff" * repeats).status == 200
    (seen,) = pod.model.seen
    assert (seen.path, seen.body) == (path, b"\0\xff" * repeats)
    assert {name: seen.headers[name] for name in headers} == headers


def test_a_request_without_a_host_is_given_one(pod, wire):
    assert wire(pod, "GET /old HTTP/1.0\r\n\r\n").answer().status == 200
    assert pod.model.seen[0].headers["Host"].endswith(f":{pod.model.port}")


def test_the_caller_gets_the_model_s_own_error_and_no_header_sends_the_request_again(pod):
    headers = {"X-Accel-Redirect": "/again", "Location": "http://model/x", "X-Long": "v" * 8000}
    pod.model.reply = Reply(status=502, body=b"mine", headers=headers)
    call = pod.send()
    assert (call.status, call.body, call.headers["Location"]) == (502, b"mine", "http://model/x")
    assert len(pod.model.seen) == 1


def test_a_websocket_holds_one_slot_for_as_long_as_it_is_open(pod):
    async def talk():
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{pod.url}/realtime") as socket,
        ):
            for word in ("one", "two"):
                await socket.send_str(word)
                assert await socket.receive_str() == word
                assert pod.active == 1

    errors = pod.metrics()["model_errors_total"]
    asyncio.run(talk())
    pod.wait_for(active=0)
    assert pod.metrics()["model_errors_total"] == errors


def test_no_other_protocol_can_be_tunnelled_through_one_slot(pod):
    assert (
        pod.send(headers={"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}).status == 200
    )
    assert "Upgrade" not in pod.model.seen[0].headers


def test_grpc_gets_a_clear_error(pod, wire):
    by_preface = wire(pod, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").answer()
    by_type = pod.send(headers={"Content-Type": "application/grpc+proto"})
    for answer in (by_preface, by_type):
        assert answer.status == 505
        assert b"gRPC and HTTP/2 are not supported" in answer.body
    assert not pod.model.seen
    assert pod.send(headers={"Content-Type": "application/grpc-web+proto"}).status == 200


@pytest.mark.parametrize("method", ["GET", "POST", "PUT"])
def test_a_request_on_a_kept_connection_that_the_model_resets_is_not_sent_again(pod, method):
    pod.model.script(Reply(), Reply(reset=True))
    assert pod.send().status == 200
    assert pod.send(method=method).status == 502
    assert len(pod.model.seen) == 2


def test_the_sidecar_drops_an_idle_connection_before_the_model_would(start_pod):
    with ScriptedModel(idle_timeout=2) as model:
        pod = start_pod(RequestLimits(1), model, "native")
        for pause in (0, 1.5, 2):
            time.sleep(pause)
            assert pod.send().status == 200
        assert len(model.seen) == len({seen.connection for seen in model.seen}) == 3


def test_time_outs_resets_and_an_outage_get_json_errors_and_leak_nothing(start):
    pod = start(2, 50, model_timeout=0.3)

    def statuses(count):
        calls = [pod.send() for _ in range(count)]
        assert all("model" in call.json()["error"] for call in calls)
        pod.wait_for(active=0, queued=0)
        return {call.status for call in calls}

    pod.model.hold()
    assert statuses(4) == {504}
    pod.model.stop()
    assert statuses(40) == {502}
    assert pod.metrics()["model_errors_total"] == 44


def test_many_resets_leave_the_full_capacity(pod):
    pod.model.reply = Reply(reset=True)
    assert {pod.send().status for _ in range(40)} == {502}
    pod.model.clear()
    pod.model.hold()
    pod.occupy(15)
    assert (pod.active, pod.queued) == (10, 5)


def test_a_stream_that_the_model_breaks_off_does_not_look_complete(pod, logged):
    pod.model.reply = Reply(events=["a", "b"], reset=True)
    pod.model.hold()
    events = pod.send("/breaks").events()
    assert next(events) == "a"
    pod.model.release()
    with pytest.raises(IncompleteRead):
        list(events)
    assert [line["reason"] for line in logged(pod, "/breaks")] == ["model_broke_off"]


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("POST", 204), ("GET", 304)])
def test_an_answer_without_a_body_is_neither_an_error_nor_a_hang_up(pod, method, status):
    pod.model.reply = Reply(status=status, body=b"")
    before = pod.metrics()
    assert pod.send(method=method).status == status
    pod.wait_for(active=0)
    after = pod.metrics()
    assert [
        after[name] - before[name] for name in ("model_errors_total", "sagekeel_hang_ups_total")
    ] == [0, 0]


@pytest.mark.parametrize(
    "reply",
    [Reply(events=["word"], close_after=0.01), Reply(status=500, close_after=0.01)],
    ids=["a stream, as llama.cpp does", "an exception, as uvicorn does"],
)
def test_a_model_that_closes_just_after_its_answer_costs_no_waiter(pod, reply):
    pod.model.reply = reply
    pod.model.hold()
    calls = pod.occupy(15)
    pod.model.release()
    assert [call.status for call in calls] == [reply.status] * 15
    assert len(pod.model.seen) == 15


def test_whole_answers_share_a_connection_to_the_model(pod):
    assert {pod.send().status for _ in range(20)} == {200}
    assert len({seen.connection for seen in pod.model.seen}) < 10


def test_an_answer_s_headers_may_be_64_kb_and_longer_ones_are_named_as_the_cause(pod, logged):
    pod.model.script(*(Reply(headers={"X-Long": "v" * size}) for size in (60_000, 70_000)))
    assert len(pod.send().headers["X-Long"]) == 60_000
    assert "64 kB" in pod.send("/long").json()["error"]
    assert [line["reason"] for line in logged(pod, "/long")] == ["model_bad_answer"]


@pytest.mark.parametrize("interim", [[100], [103], [100, 102, 103]], ids=str)
@pytest.mark.parametrize(
    ("reply", "body"),
    [
        (Reply(body=b"x" * 200_000), b"x" * 200_000),
        (Reply(events=["a", "b"], interval=0.01), b"data: a\n\ndata: b\n\n"),
        (Reply(status=204, body=b""), b""),
    ],
    ids=["whole", "streamed", "empty"],
)
def test_the_slot_is_freed_at_the_end_of_an_answer_that_follows_interim_ones(
    pod, interim, reply, body
):
    pod.model.reply = replace(reply, interim=interim)
    pod.model.hold()
    (call,) = pod.occupy(1)
    wait_until(lambda: call.answered, "the interim answer")
    assert pod.active == 1
    pod.model.release()
    pod.wait_for(active=0)
    assert (call.status, call.body) == (reply.status, body)
