"""Priorities and tenants on real nginx. The rule's own cases are in tests/nginx."""

from sagekeel import RequestLimits
from sagekeel_harness.pods import wait_until

RANKS = {"chat": 10, "batch": -10}


def objective(name):
    return {"x-llm-d-inference-objective": name}


def tenant(name):
    return {"Authorization": f"Bearer {name}"}


def serve(pod, count):
    """Frees one slot after another, and gives the paths that took them."""
    before = len(pod.model.seen)
    for served in range(1, count + 1):
        pod.model.release(1)
        pod.model.wait_for(before + served)
    return [seen.path for seen in pod.model.seen[before:]]


def test_a_free_slot_goes_to_the_highest_rank_and_an_unknown_name_has_rank_0(start):
    pod = start(1, 10, priorities=RANKS)
    pod.model.hold()
    pod.occupy(1)
    for name in ("batch", "unknown", "1000", "Chat", "chat"):
        pod.arrive(f"/{name}", headers=objective(name))
    assert serve(pod, 5) == ["/Chat", "/chat", "/unknown", "/1000", "/batch"]


def test_in_a_full_queue_a_higher_rank_displaces_the_newest_of_the_lowest(start):
    pod = start(1, 3, priorities=RANKS)
    pod.model.hold()
    pod.occupy(1)
    pod.arrive("/older", headers=objective("batch"))
    newer = pod.arrive("/newer", headers=objective("batch"))
    pod.arrive("/plain")
    assert pod.send(headers=objective("batch")).status == 429

    pod.send("/chat", headers=objective("chat"))
    assert (newer.status, newer.json()["error"]) == (429, "Too many concurrent requests")
    assert pod.metrics()['sagekeel_refusals_total{reason="displaced"}'] == 1
    assert serve(pod, 3) == ["/chat", "/plain", "/older"]


def test_without_the_settings_the_headers_change_nothing(pod):
    pod.model.hold()
    pod.occupy(15, headers=objective("batch") | tenant("a"))
    assert pod.send(headers=objective("chat") | tenant("b")).status == 503


def test_one_tenant_may_fill_the_pod_but_gives_way_to_another(start, logged):
    pod = start(2, 3, tenant_header="Authorization")
    pod.model.hold()
    *_, newest = pod.occupy(5, "/greedy", headers=tenant("SECRET"))
    assert pod.send(headers=tenant("SECRET")).status == 429

    pod.send("/modest", headers=tenant("OTHER SECRET"))
    assert newest.status == 429
    assert serve(pod, 3) == ["/modest", "/greedy?n=2", "/greedy?n=3"]
    assert [line["reason"] for line in logged(pod, "/greedy")] == ["displaced"]
    assert "SECRET" not in pod.log()


def test_tenants_and_names_add_no_metric(start_pod):
    options = {"priorities": RANKS, "tenant_header": "authorization"}
    pod = start_pod(RequestLimits(1, 200), runtime="native", **options)
    names = set(pod.metrics())
    pod.model.hold()
    for number in range(200):
        pod.send(headers=tenant("x" * 8000 + str(number)) | objective(f"name{number}"))
    wait_until(lambda: pod.queued == 199, "the requests to queue")
    assert set(pod.metrics()) == names


def test_ranks_with_no_queue_get_a_warning(start_pod):
    assert "order_without_a_queue" in start_pod(RequestLimits(1), priorities=RANKS).log()
