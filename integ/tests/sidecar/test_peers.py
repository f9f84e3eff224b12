"""Pods that share their slots. What happens when a peer fails is in test_peer_failures.py."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import IncompleteRead

import aiohttp
import pytest

from sagekeel import RequestLimits
from sagekeel_harness.pods import Pod, Reply, peer_addresses, wait_until

MESSAGES = "sagekeel_peer_messages_total"


@pytest.fixture(scope="module")
def shared_pair(runtime):
    with peer_addresses(2) as addresses, ExitStack() as stack:
        hosts = [address.host for address in addresses]
        pods = (
            Pod(RequestLimits(1, 1), runtime=runtime, address=address, peers=hosts)
            for address in addresses
        )
        yield [stack.enter_context(pod) for pod in pods]


@pytest.fixture
def pair(shared_pair):
    """Two pods of one slot and one place. The first one's slot is taken, so it relays."""
    full, _ = shared_pair
    full.model.hold()
    full.occupy(1, "/v1/first")
    yield shared_pair
    for pod in shared_pair:
        pod.model.release()
    for pod in shared_pair:
        pod.wait_for(active=0, queued=0)
        wait_until(lambda pod=pod: pod.metrics()["sagekeel_relayed_requests"] == 0, "relays to end")
        pod.hang_up()
        pod.model.clear()


def total(pods, metric):
    return sum(pod.metrics()[metric] for pod in pods)


def test_a_burst_on_one_pod_fills_every_slot_and_place_before_any_is_refused(start_fleet):
    pods = start_fleet(4, RequestLimits(2, 1))
    hot = pods[0]
    for pod in pods:
        pod.model.hold()
    calls = [hot.send() for _ in range(12)]
    wait_until(lambda: [pod.model.active for pod in pods] == [2] * 4, "every slot to be taken")
    hot.wait_for(queued=4)
    assert hot.send().json()["error"] == "Too many concurrent requests"

    for pod in pods:
        pod.model.release()
    assert [call.status for call in calls] == [200] * 12
    assert [pod.model.peak for pod in pods] == [2] * 4
    assert sum(len(pod.model.seen) for pod in pods) == 12


def test_with_no_queue_a_request_still_runs_on_a_pod_that_has_a_slot(start_fleet):
    full, free = start_fleet(2, RequestLimits(1))
    full.model.hold()
    full.occupy(1)
    assert [full.send().status for _ in range(50)] == [200] * 50
    assert len(free.model.seen) == 50


def test_a_waiter_moves_when_a_slot_frees_elsewhere(pair):
    full, other = pair
    other.model.hold()
    other.occupy(1)
    waiter = full.arrive("/moved")
    assert full.queued == 1
    other.model.release()
    assert waiter.status == 200
    assert other.model.seen[-1].path == "/moved"


def test_a_freed_slot_goes_to_the_oldest_waiter_whichever_pod_has_it(pair):
    full, other = pair
    other.model.hold()
    other.occupy(1)
    full.arrive("/older")
    time.sleep(0.05)  # Pods tell each other waits in whole milliseconds.
    other.arrive("/newer")
    other.model.release()
    other.model.wait_for(3)
    assert [seen.path for seen in other.model.seen[1:]] == ["/older", "/newer"]


@pytest.mark.parametrize("size", [2, 200_000, 3_000_000], ids=["small", "in memory", "on disk"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_peer_s_model_gets_the_request_unchanged(pair, size, chunked):
    full, free = pair
    path = "/v1/org%2Fname//a/../b?q=%20+&r"
    headers = {"Host": "Chat.Example:8443", "X_Trace_Id": "7", "Authorization": "t" * 6144}
    body = b"\0\xff" * (size // 2)
    call = full.send(path, headers=headers, body=iter([body]) if chunked else body)
    assert call.status == 200
    (seen,) = free.model.seen
    assert (seen.path, hash(seen.body)) == (path, hash(body))
    assert {name: seen.headers[name] for name in headers} == headers
    assert not [name for name in seen.headers if "sagekeel" in name.lower()]


@pytest.mark.parametrize("status", [429, 502, 503, 504])
def test_a_model_s_own_refusal_is_the_caller_s_answer(pair, status):
    full, free = pair
    headers = {"X-Accel-Redirect": "@sent_back", "X-Long": "v" * 40_000, "Server": "model"}
    free.model.reply = Reply(status=status, body=b"mine", headers=headers)
    call = full.send()
    assert (call.status, call.body, call.headers["Server"]) == (status, b"mine", "model")
    assert (len(free.model.seen), len(full.model.seen), full.queued) == (1, 1, 0)


def test_a_request_that_a_peer_s_model_resets_is_not_sent_again(pair):
    full, free = pair
    free.model.reply = Reply(reset=True)
    assert full.send().status == 502
    assert (len(free.model.seen), len(full.model.seen), full.queued) == (1, 1, 0)


def test_a_relayed_stream_arrives_event_by_event(pair):
    full, free = pair
    free.model.reply = Reply(events=["first", "last"])
    free.model.hold()
    events = full.send().events()
    assert next(events) == "first"
    assert (free.active, full.metrics()["sagekeel_relayed_requests"]) == (1, 1)
    free.model.release()
    assert list(events) == ["last"]


def test_a_relayed_stream_that_breaks_off_does_not_look_complete(pair):
    full, free = pair
    free.model.reply = Reply(events=["a", "b"], reset=True)
    free.model.hold()
    events = full.send().events()
    assert next(events) == "a"
    free.model.release()
    with pytest.raises(IncompleteRead):
        list(events)


def test_a_relayed_answer_may_follow_an_interim_one(pair):
    full, free = pair
    free.model.reply = Reply(interim=[103])
    assert full.send().json() == {"ok": True}
    free.wait_for(active=0)


def test_a_relayed_websocket_holds_one_slot_at_the_peer(pair):
    full, free = pair

    async def talk():
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{full.url}/realtime") as socket,
        ):
            await socket.send_str("word")
            assert await socket.receive_str() == "word"
            assert (full.active, free.active) == (1, 1)

    asyncio.run(talk())
    free.wait_for(active=0)


def test_a_hang_up_on_a_cancel_path_reaches_the_peer_s_model(pair):
    full, free = pair
    free.model.hold()
    call = full.send("/v1/chat")
    free.model.wait_for(1)
    call.hang_up()
    wait_until(lambda: free.model.hang_ups == 1, "the model to see the hang-up")
    free.wait_for(active=0)


def test_a_hang_up_elsewhere_holds_the_peer_s_slot_until_its_model_answers(pair):
    full, free = pair
    free.model.hold()
    call = full.send("/invocations")
    free.model.wait_for(1)
    call.hang_up()
    wait_until(lambda: free.metrics()["sagekeel_abandoned_requests"] == 1, "the hang-up")
    assert (free.active, free.model.hang_ups) == (1, 0)


def test_a_waiter_who_leaves_gives_back_the_place_that_a_peer_lent(pair):
    full, other = pair
    other.model.hold()
    other.occupy(1)
    full.arrive()
    borrower = full.arrive("/borrower")
    assert (full.queued, other.send().status) == (2, 429)
    borrower.hang_up()
    full.wait_for(queued=1)
    newcomer = other.arrive()
    other.model.release()
    assert newcomer.status == 200
    assert "/borrower" not in [seen.path for seen in other.model.seen]


def test_metrics_count_a_relayed_request_once(pair):
    full, free = pair
    expected = {
        "model_invocations_total": 2,
        "model_errors_total": 1,
        "model_latency_milliseconds_count": 2,
        "model_ttfb_milliseconds_count": 2,
        "sagekeel_queue_wait_seconds_count": 2,
        'sagekeel_errors_total{reason="model_error"}': 1,
        'sagekeel_handoffs_total{direction="sent"}': 2,
        'sagekeel_handoffs_total{direction="received"}': 2,
        "sagekeel_hang_ups_total": 0,
    }
    before = {name: total(pair, name) for name in expected}
    free.model.script(Reply(), Reply(status=500))
    free.model.hold()
    running = full.send()
    free.model.wait_for(1)
    waiter = full.arrive()
    assert total(pair, "model_concurrent_requests") == 2
    assert total(pair, "sagekeel_queued_requests") == 1

    free.model.release()
    assert (running.status, waiter.status) == (200, 500)
    free.wait_for(active=0)
    assert {name: total(pair, name) - before[name] for name in expected} == expected


def test_claims_that_are_withdrawn_do_not_count_as_giving_up(start_fleet):
    busy, full = start_fleet(2, RequestLimits(1, 8))
    full.model.hold()
    full.occupy(1)
    busy.model.reply = Reply(latency=0.002)
    with ThreadPoolExecutor(4) as callers:
        assert set(callers.map(lambda _: busy.send().status, range(60))) == {200}
    assert total([busy, full], "sagekeel_give_ups_total") == 0
    assert busy.metrics()[MESSAGES] > 0


def test_no_header_passes_a_limit_or_chooses_an_address(pair, scripted_model):
    full, other = pair
    other.model.hold()
    other.occupy(1)
    full.occupy(2)
    elsewhere = f"127.0.0.1:{scripted_model.port}"
    for headers in (
        {"X-Sagekeel-Grant": "0" * 32},
        {"X-Sagekeel-Grant": ""},
        {"X-Sagekeel-Address": elsewhere, "Host": elsewhere, "X-Accel-Redirect": "@holding"},
        {"Upgrade": "sagekeel-peers-1", "Connection": "upgrade"},
    ):
        assert full.send("/peer", headers=headers).status in (429, 503)
    assert [len(model.seen) for model in (full.model, other.model, scripted_model)] == [1, 1, 0]


def test_a_pod_without_peers_lends_nothing(pod):
    assert pod.admin("/peer").status == 403


def test_messages_for_a_request_are_bounded_and_an_idle_fleet_sends_none(start_fleet):
    pods = start_fleet(12, RequestLimits(1))
    for pod in pods:
        pod.model.hold()
        pod.occupy(1)
    assert total(pods, MESSAGES) == 0

    def messages_for_a_refusal():
        before = total(pods, MESSAGES)
        assert pods[0].send().status == 429
        return total(pods, MESSAGES) - before

    # A claim, its reply and its withdrawal, at eight peers; at more only if one is slow.
    assert min(messages_for_a_refusal() for _ in range(10)) == 3 * 8
    for pod in pods:
        pod.model.release()
        pod.wait_for(active=0)
    before = total(pods, MESSAGES)
    time.sleep(1.1)  # Longer than any of the sidecar's periods.
    assert total(pods, MESSAGES) == before


def test_ranks_hold_across_pods(start_fleet):
    first, second = start_fleet(2, RequestLimits(1, 1), priorities={"chat": 1})
    for pod in (first, second):
        pod.model.hold()
        pod.occupy(1)
    batch = [second.arrive("/batch"), second.arrive("/batch")]
    first.arrive("/chat", headers={"x-llm-d-inference-objective": "chat"})
    second.wait_for(queued=1)
    assert batch[1].status == 429
    second.model.release(1)
    second.model.wait_for(2)
    assert second.model.seen[1].path == "/chat"
