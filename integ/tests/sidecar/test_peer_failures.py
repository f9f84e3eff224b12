"""A peer that is dead, frozen, draining, unready or a stranger costs no request."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import pytest

from sagekeel import RequestLimits
from sagekeel_harness.pods import Pod, Reply, peer_addresses, wait_until
from sagekeel_harness.ports import reserved_port

LIMITS = RequestLimits(1, 4)


def fill(pod):
    pod.model.hold()
    return pod.occupy(1)[0]


def relay_once(full, peer):
    """So that the two have an open link when the peer fails."""
    assert full.send().status == 200
    peer.model.clear()


def drain(pod):
    pod.pre_stop()


def stop(pod):
    pod.terminate()
    pod.wait()


def fail_health_checks(pod):
    pod.model.healthy = False
    assert pod.admin("/ready").status == 503


FAILURES = {
    "dead": lambda pod: pod.kill(),
    "frozen": lambda pod: pod.freeze(),
    "draining": drain,
    "stopped": stop,
    "unready": fail_health_checks,
    "dead model": lambda pod: pod.model.stop(),
}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("linked", [False, True], ids=["never asked", "linked"])
def test_a_failed_peer_costs_no_request(start_fleet, failure, linked):
    full, peer = start_fleet(2, LIMITS)
    running = fill(full)
    if linked:
        relay_once(full, peer)
    FAILURES[failure](peer)
    waiters = [full.send() for _ in range(4)]
    full.wait_for(queued=4)
    full.model.release()
    assert [call.status for call in (running, *waiters)] == [200] * 5
    assert (len(full.model.seen), len(peer.model.seen)) == (5, 0)


@pytest.mark.parametrize("failure", ["dead", "frozen", "dead model"])
def test_with_no_queue_a_request_passes_over_a_failed_peer(start_fleet, failure):
    full, failed, free = start_fleet(3, RequestLimits(1))
    fill(full)
    assert {full.send().status for _ in range(10)} == {200}
    FAILURES[failure](failed)
    free.model.clear()
    assert {full.send().status for _ in range(10)} == {200}
    assert len(free.model.seen) == 10


def test_waiters_keep_the_places_that_a_dead_peer_lent(start_fleet):
    full, peer = start_fleet(2, RequestLimits(1, 1))
    fill(full)
    fill(peer)
    waiters = full.occupy(2)
    peer.kill()
    full.model.release()
    assert [call.status for call in waiters] == [200, 200]


def test_a_peer_whose_model_dies_under_a_request_sends_its_claimants_back(start_fleet):
    full, peer = start_fleet(2, LIMITS)
    fill(full)
    fill(peer)
    waiters = full.occupy(4)
    peer.model.stop()
    peer.wait_for(active=0)
    full.model.release()
    assert [call.status for call in waiters] == [200] * 4


@pytest.mark.parametrize("size", [2, 3_000_000], ids=["small", "on disk"])
def test_a_request_that_a_dead_model_s_pod_sends_back_arrives_whole(start_fleet, size):
    full, peer = start_fleet(2, LIMITS)
    fill(full)
    relay_once(full, peer)
    peer.model.stop()  # Its pod still takes it for healthy, and grants the slot.
    body = Random(1).randbytes(size)
    call = full.send("/a%2Fb?c", method="PUT", body=body)
    wait_until(lambda: full.queued == 1, "the request to wait")
    full.model.release()
    assert call.status == 200
    seen = full.model.seen[1]
    assert (seen.method, seen.path, hash(seen.body)) == ("PUT", "/a%2Fb?c", hash(body))
    assert peer.metrics()["model_invocations_total"] == 1


def test_a_peer_that_is_back_takes_the_waiters(start_fleet):
    full, peer = start_fleet(2, LIMITS)
    fill(full)
    peer.model.stop()
    waiters = full.occupy(3)
    peer.model.start()
    assert [call.status for call in waiters] == [200] * 3
    assert len(peer.model.seen) == 3


def test_a_frozen_pod_s_claims_idle_a_slot_only_once(start_fleet):
    frozen, peer = start_fleet(2, RequestLimits(1, 100))
    fill(frozen)
    fill(peer)
    waiters = frozen.occupy(80)  # One lease after another would take 40 s.
    own = peer.arrive()
    frozen.freeze()
    peer.model.release()
    assert own.status == 200

    frozen.thaw()
    frozen.model.release()
    assert {call.status for call in waiters} == {200}
    assert len(frozen.model.seen) + len(peer.model.seen) == 83
    assert (frozen.model.peak, peer.model.peak) == (1, 1)


def test_a_relayed_request_breaks_if_the_peer_dies_and_is_not_sent_again(start_fleet):
    full, peer = start_fleet(2, LIMITS)
    fill(full)
    peer.model.hold()
    call = full.send()
    peer.model.wait_for(1)
    peer.kill()
    assert call.status == 502
    assert full.metrics()['sagekeel_errors_total{reason="peer_lost"}'] == 1
    assert (full.queued, len(full.model.seen)) == (0, 1)


@pytest.mark.parametrize("stopping", ["the pod that relays", "the pod that runs it"])
def test_a_draining_pod_finishes_a_relayed_stream(start_fleet, stopping):
    full, peer = start_fleet(2, LIMITS)
    fill(full)
    peer.model.reply = Reply(events=["first", "last"])
    peer.model.hold()
    events = full.send().events()
    assert next(events) == "first"
    full.model.release()
    pod = full if stopping == "the pod that relays" else peer
    pod.pre_stop()
    pod.terminate()
    peer.model.release()
    assert list(events) == ["last"]
    assert pod.wait() == 0


def test_a_draining_pod_s_waiters_still_move_to_its_peers(start_fleet):
    draining, peer = start_fleet(2, LIMITS)
    fill(draining)
    fill(peer)
    waiters = draining.occupy(3)
    draining.terminate()
    peer.model.release()
    assert [call.status for call in waiters] == [200] * 3
    draining.model.release()
    assert draining.wait() == 0


def test_peers_that_stop_under_load_without_a_pre_stop_lose_nothing(start_fleet):
    hot, *others = start_fleet(4, RequestLimits(1, 20))
    for pod in (hot, *others):
        pod.model.reply = Reply(latency=0.002)
    with ThreadPoolExecutor(8) as callers:
        statuses = callers.map(lambda _: hot.send().status, range(400))
        for pod in others:
            pod.model.wait_for(len(pod.model.seen) + 10)
            stop(pod)
        assert set(statuses) == {200}
    assert sum(len(pod.model.seen) for pod in (hot, *others)) == 400


@pytest.mark.parametrize("its_peers", [None, "127.0.0.9"], ids=["no peers", "another fleet"])
def test_an_address_that_has_passed_to_a_stranger_gets_no_request(start_pod, its_peers):
    with peer_addresses(2) as (ours, theirs):
        full = start_pod(RequestLimits(1), runtime="native", address=ours, peers=theirs.host)
        stranger = start_pod(RequestLimits(1), runtime="native", address=theirs, peers=its_peers)
        fill(full)
        assert full.send().status == 429
        assert not stranger.model.seen
        wait_until(lambda: peer_changes(full) == [("peer_unreachable", "not_a_peer")], "the log")


def test_a_peer_whose_admin_port_has_no_such_path_is_passed_over(start_pod):
    """As sagekeel 0.1's has none."""
    with peer_addresses(2) as (ours, theirs), socket.socket() as admin:
        admin.bind((theirs.host, theirs.admin_port))
        admin.listen()
        admin.settimeout(30)
        full = start_pod(LIMITS, runtime="native", address=ours, peers=theirs.host)
        fill(full)
        waiter = full.send()
        with admin.accept()[0] as link:
            link.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 2\r\n\r\n{}")
            full.wait_for(queued=1)
            full.model.release()
            assert waiter.status == 200


def test_a_name_finds_its_pods_and_passes_over_the_pod_s_own_address(start_pod):
    with peer_addresses(1) as (address,):
        pod = start_pod(LIMITS, runtime="native", address=address, peers="localhost")
        wait_until(lambda: pod.metrics()["sagekeel_peers"] == 1, "the name to be looked up")
    pod = start_pod(RequestLimits(1), runtime="native", peers="localhost")
    fill(pod)
    assert (pod.send().status, pod.metrics()["sagekeel_peers"]) == (429, 0)


def test_a_name_that_does_not_resolve_leaves_the_pod_working_alone(start_pod):
    """The resolver refuses an empty label by itself, so no query leaves the machine."""
    pod = start_pod(RequestLimits(1, 1), runtime="native", peers="no..such.invalid")
    pod.model.hold()
    calls = pod.occupy(2)
    assert pod.send().status == 429
    pod.model.release()
    assert [call.status for call in calls] == [200, 200]
    assert "peers_cannot_reach_loopback" in pod.log()


def peer_changes(pod):
    lines = map(json.loads, pod.log().splitlines())
    return [(line["event"], line.get("reason")) for line in lines if "peer" in line]


@pytest.mark.parametrize(
    ("port", "fault"), [("admin_port", "admin_port"), ("port", "callers_port")]
)
def test_a_peer_s_closed_port_is_logged_once_and_counted_until_it_opens(start_pod, port, fault):
    with peer_addresses(2) as (ours, theirs), reserved_port() as another_port:
        options = {"runtime": "native", "peers": [ours.host, theirs.host]}
        full = start_pod(RequestLimits(1), address=ours, **options)
        fill(full)
        misplaced = replace(theirs, **{port: another_port})
        with Pod(RequestLimits(1), address=misplaced, **options):
            assert {full.send().status for _ in range(3)} == {429}
        assert full.metrics()["sagekeel_unreachable_peers"] == 1

        start_pod(RequestLimits(1), address=theirs, **options)
        wait_until(lambda: full.send().status == 200, "the peer to be tried again")
        wait_until(lambda: len(peer_changes(full)) >= 2, "the log")
        assert peer_changes(full) == [("peer_unreachable", fault), ("peer_reachable", None)]
        assert full.metrics()["sagekeel_unreachable_peers"] == 0


def test_a_peer_that_is_only_unready_is_not_reported(start_fleet):
    full, peer = start_fleet(2, RequestLimits(1))
    fill(full)
    fail_health_checks(peer)
    assert full.send().status == 429
    assert peer_changes(full) == []
