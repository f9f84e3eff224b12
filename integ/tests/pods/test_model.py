import asyncio
import socket
from http.client import HTTPConnection, IncompleteRead

import aiohttp
import pytest

from sagekeel_harness.pods import Call, Reply, ScriptedModel, wait_until


def post(model, path="/", body=b""):
    return Call(model.port, "POST", path, body)


def test_it_remembers_requests_as_they_were_sent_but_not_health_checks(scripted_model):
    assert Call(scripted_model.port, "GET", "/ping").body == b""
    assert Call(scripted_model.port, "PUT", "/a%2Fb?c=d", b"\xff", {"X_Token": "t"}).json() == {
        "ok": True
    }
    [seen] = scripted_model.seen
    assert (seen.method, seen.path, seen.body, seen.headers["x_token"]) == (
        "PUT",
        "/a%2Fb?c=d",
        b"\xff",
        "t",
    )
    assert seen.outcome == "answered"


def test_scripted_replies_come_first_and_then_the_standing_one(scripted_model):
    scripted_model.reply = lambda seen: Reply(body=seen.body.upper())
    scripted_model.script(Reply(body=b"first"), Reply(reset=True))
    assert post(scripted_model).body == b"first"
    with pytest.raises(ConnectionError):
        post(scripted_model).json()
    assert post(scripted_model, body=b"third").body == b"THIRD"
    assert [seen.outcome for seen in scripted_model.seen] == ["answered", "reset", "answered"]


def test_held_requests_are_released_oldest_first_and_a_hang_up_is_noticed(scripted_model):
    scripted_model.hold()
    calls = []
    for count in (1, 2, 3):
        calls.append(post(scripted_model))
        scripted_model.wait_for(count)
    calls[0].hang_up()
    wait_until(lambda: scripted_model.hang_ups == 1)
    scripted_model.release(1)
    assert calls[1].json() == {"ok": True}
    assert not calls[2].answered
    assert (scripted_model.active, scripted_model.peak) == (1, 3)
    calls[2].hang_up()


def test_a_held_stream_sends_its_first_event_and_a_reset_cuts_it_short(scripted_model):
    scripted_model.reply = Reply(events=["two\nlines"], reset=True)
    scripted_model.hold()
    call = post(scripted_model)
    events = call.events()
    assert next(events) == "two\nlines"
    scripted_model.release()
    with pytest.raises((ConnectionError, IncompleteRead)):
        next(events)
    call.hang_up()


def test_requests_beyond_its_slots_wait_their_turn():
    with ScriptedModel(Reply(latency=0.03), slots=2) as model:
        for call in [post(model) for _ in range(6)]:
            call.json()
    assert max(seen.ended for seen in model.seen) - model.seen[0].started >= 0.089


def test_it_goes_down_and_comes_back_on_the_same_port(scripted_model):
    scripted_model.stop()
    with pytest.raises(ConnectionRefusedError):
        post(scripted_model)
    scripted_model.start()
    assert post(scripted_model).json() == {"ok": True}


@pytest.mark.parametrize("events", [(), ["a", "[DONE]"]], ids=["whole", "streamed"])
def test_it_can_promise_keep_alive_and_close_on_the_next_request(scripted_model, events):
    scripted_model.reply = Reply(events=events, close_after=0.05)
    connection = HTTPConnection("127.0.0.1", scripted_model.port, timeout=30)
    connection.request("POST", "/first")
    response = connection.getresponse()
    assert response.read()
    assert not response.will_close
    connection.request("POST", "/second")
    with pytest.raises(ConnectionError):
        connection.getresponse()
    assert [(seen.path, seen.outcome) for seen in scripted_model.seen] == [("/first", "answered")]


@pytest.mark.parametrize("events", [(), ["a", "b"]], ids=["whole", "streamed"])
def test_it_can_work_on_after_a_hang_up(scripted_model, events):
    scripted_model.script(Reply(works_on=True, events=events))
    scripted_model.hold()
    for count in (1, 2):
        call = post(scripted_model)
        scripted_model.wait_for(count)
        call.hang_up()
    wait_until(lambda: scripted_model.hang_ups == 1)
    assert [seen.outcome for seen in scripted_model.seen] == ["open", "hung_up"]
    assert (scripted_model.active, scripted_model.peak) == (1, 2)
    scripted_model.release()
    wait_until(lambda: not scripted_model.active)
    assert scripted_model.hang_ups == 2


def test_going_down_ends_work_that_would_go_on(scripted_model):
    scripted_model.reply = Reply(works_on=True, latency=3600)
    call = post(scripted_model)
    scripted_model.wait_for(1)
    scripted_model.stop()
    wait_until(lambda: not scripted_model.active)
    assert scripted_model.seen[0].outcome == "reset"
    call.hang_up()
    scripted_model.start()


def test_a_blocking_reply_keeps_health_checks_waiting(scripted_model):
    scripted_model.script(Reply(blocking=True))
    scripted_model.hold()
    busy = post(scripted_model)
    scripted_model.wait_for(1)
    health = Call(scripted_model.port, "GET", "/ping")
    later = post(scripted_model)
    scripted_model.wait_for(2)
    assert not health.answered
    scripted_model.release()
    assert [call.body for call in (busy, health, later)] == [b'{"ok": true}', b"", b'{"ok": true}']


def test_interim_answers_come_before_the_final_one(scripted_model):
    scripted_model.reply = Reply(interim=[100, 103], status=201)
    with socket.create_connection(("127.0.0.1", scripted_model.port), 30) as wire:
        wire.sendall(b"POST / HTTP/1.1\r\nHost: m\r\nConnection: close\r\n\r\n")
        lines = wire.makefile("rb").readlines()
    statuses = [line.split()[1] for line in lines if line.startswith(b"HTTP/")]
    assert statuses == [b"100", b"103", b"201"]
    call = post(scripted_model)
    assert (call.status, call.json()) == (201, {"ok": True})


def test_a_streams_headers_can_come_before_its_work(scripted_model):
    scripted_model.reply = Reply(events=["a"], latency=3600, headers_first=True)
    call = post(scripted_model)
    assert call.status == 200
    call.hang_up()


def test_a_client_that_leaves_at_the_last_event_can_miss_the_end_of_the_body(scripted_model):
    scripted_model.reply = Reply(events=["[DONE]"], end_delay=3600)
    call = post(scripted_model)
    assert next(call.events()) == "[DONE]"
    call.hang_up()
    wait_until(lambda: scripted_model.hang_ups == 1)


def test_a_websocket_is_echoed(scripted_model):
    async def talk():
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(scripted_model.url) as socket,
        ):
            await socket.send_str("hello")
            return await socket.receive_str()

    assert asyncio.run(talk()) == "hello"
