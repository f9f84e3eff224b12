import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from sagekeel import RequestLimits
from sagekeel_harness.pods import Reply, Service, wait_until


def test_connections_go_to_the_pods_in_turn_and_stay_there(start_service):
    service = start_service(RequestLimits(1), replicas=3)
    with httpx.Client() as client:
        for _ in range(3):
            client.post(service.url)
    assert service.send().status == 200
    assert [len(pod.model.seen) for pod in service.pods] == [3, 1, 0]


def test_random_balancing_is_uneven_and_repeats_with_its_seed(start_service):
    pods = start_service(RequestLimits(), replicas=3).pods

    def picks(seed):
        with Service(pods, balancing="random", seed=seed) as service:
            return [service.send().json() for _ in range(20)]

    for number, pod in enumerate(pods):
        pod.model.reply = Reply(body=b"%d" % number)
    assert picks(1) == picks(1) != picks(2)
    assert set(picks(1)) == {0, 1, 2}
    assert picks(1) != [number % 3 for number in range(20)]
    with pytest.raises(ValueError, match="round_robin or random"):
        Service(pods, balancing="least")


def test_a_hang_up_reaches_the_model(start_service):
    service = start_service(RequestLimits(1), replicas=1)
    model = service.pods[0].model
    model.hold()
    call = service.send("/v1/completions")
    model.wait_for(1)
    call.hang_up()
    wait_until(lambda: not model.active)
    assert model.hang_ups == 1


def test_a_pod_is_drained_under_load_and_no_request_is_lost(start_service):
    service = start_service(RequestLimits(max_concurrent_requests=2, max_queue_size=20))
    leaving, staying = service.pods
    for pod in service.pods:
        pod.model.reply = Reply(events=["a", "b"], interval=0.005)
    done = threading.Event()

    def caller():
        answers = []
        while not done.is_set():
            answers.append(service.send().body)
        return answers

    with ThreadPoolExecutor(8) as threads:
        callers = [threads.submit(caller) for _ in range(8)]
        try:
            leaving.model.wait_for(20)
            status = service.drain(leaving)
            staying.model.wait_for(len(staying.model.seen) + 20)
        finally:
            done.set()
    answers = [answer for each in callers for answer in each.result()]
    assert status == 0
    assert answers == [b"data: a\n\ndata: b\n\n"] * (
        len(leaving.model.seen) + len(staying.model.seen)
    )


def test_peers_fill_every_slot_before_anyone_is_refused(start_service):
    service = start_service(RequestLimits(2), replicas=3, peers=True, balancing="random")
    models = [pod.model for pod in service.pods]
    for model in models:
        model.hold()
    calls = [service.send() for _ in range(6)]
    wait_until(lambda: sum(model.active for model in models) == 6)
    assert service.send().status == 429
    for model in models:
        model.release()
    assert [call.status for call in calls] == [200] * 6
    assert [model.peak for model in models] == [2, 2, 2]


def test_one_pod_can_occupy_its_peers_slots_and_places(start_service):
    pods = start_service(RequestLimits(2, 1), replicas=3, peers=True).pods
    for pod in pods:
        pod.model.hold()
    pods[0].occupy(9)
    assert pods[0].send().status == 429
    assert [pod.active for pod in pods] == [2, 2, 2]
    assert pods[0].queued == 3
