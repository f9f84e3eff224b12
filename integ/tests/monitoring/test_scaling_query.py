"""The query that KEDA scales on, on a real Prometheus that scrapes real sidecars."""

import pytest

from sagekeel import RequestLimits
from sagekeel.inference.pod.autoscaling import demand_query
from sagekeel_harness.pods import Reply, wait_until

QUERY = demand_query("chat", "models")
REFUSAL_RATE = 'sum(rate(sagekeel_refusals_total{pod=~"chat-7.*"}[2m]))'


def test_demand_counts_running_waiting_and_refused_requests(start_pod, start_prometheus):
    pod = start_pod(RequestLimits(2, 1))
    other = start_pod(RequestLimits(2, 1))
    pods = {"chat-7d9c5b6f4d-x2bkq": pod, "chat-large-5d8f7c9b6-m4zvw": other}
    prometheus = start_prometheus(pods)

    def demand():
        ((_, value),) = prometheus.query(QUERY)
        return value

    # Before any request has ended there is no mean latency, and that must not spoil the sum.
    assert demand() == 0
    # With no series there must be no answer, so that KEDA keeps the pods that it has.
    assert prometheus.query(demand_query("absent", "models")) == []

    pod.model.script(Reply(latency=0.5))
    assert pod.send().status == 200
    for each in (pod, other):
        each.model.hold()
        each.occupy(3)
    wait_until(lambda: demand() == 3, timeout=60)

    assert {pod.send().status for _ in range(200)} == {429}
    wait_until(lambda: prometheus.query("max(sagekeel_refusals_total) == 200"), timeout=60)
    # One query, so that both rates are taken at the same instant.
    ((_, seconds_each),) = prometheus.query(f"(({QUERY}) - 3) / {REFUSAL_RATE}")
    ((_, latency),) = prometheus.query("max(model_latency_milliseconds_sum) / 1000")
    assert latency >= 0.5
    assert seconds_each == pytest.approx(latency, rel=0.25)
