"""Every panel's query, on a real Prometheus that scrapes real sidecars under load."""

import json
import re
from contextlib import suppress

import pytest

from sagekeel import RequestLimits
from sagekeel_cli import main
from sagekeel_harness.pods import Reply, wait_until

POD_NAMES = ["chat-7d9c5b6f4d-x2bkq", "chat-7d9c5b6f4d-m4zvw", "chat-large-0"]


@pytest.fixture
def dashboard(capsys):
    assert main(["monitoring", "dashboard"]) == 0
    return json.loads(capsys.readouterr().out)


def lines_of(dashboard, prometheus, deployment):
    """What Grafana would draw now: a value by panel title and legend."""
    lines = {}
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            query = (
                target["expr"]
                .replace("$namespace", ".*")
                .replace("$deployment", deployment)
                .replace("$__rate_interval", "10m")
            )
            for labels, value in prometheus.query(query):
                legend = target["legendFormat"].replace("{{", "{").replace("}}", "}")
                lines[panel["title"], legend.format(**labels).strip()] = value
    return lines


def test_every_panel_shows_what_happened_to_its_deployment(
    dashboard, start_service, start_pod, start_prometheus
):
    hot, peer = start_service(RequestLimits(1, 1), peers=True).pods
    alone = start_pod(RequestLimits(1, 50))
    prometheus = start_prometheus(dict(zip(POD_NAMES, (hot, peer, alone), strict=True)))

    # The fleet fails one request, and serves some that had to wait.
    hot.model.script(Reply(status=500))
    assert hot.send().status == 500
    hot.model.reply = peer.model.reply = Reply(latency=0.05)
    for _ in range(5):
        assert [call.status for call in [hot.send() for _ in range(3)]] == [200] * 3
    # Then it fills up, keeps a slot for a caller who leaves, and refuses a request.
    hot.model.hold()
    peer.model.hold()
    [leaving] = hot.occupy(1)
    peer.occupy(2)
    hot.occupy(1)
    leaving.hang_up()
    assert hot.send().status == 429
    # The other Deployment's callers give up in its queue, so it sheds.
    alone.model.hold()
    calls = alone.occupy(40)
    for call in calls[2:]:
        call.hang_up()

    exactly = {
        ("Requests", "models/chat running"): 2,
        ("Requests", "models/chat waiting"): 2,
        ("Requests", "models/chat abandoned"): 1,
        ("Requests", "models/chat slots"): 2,
        ("Requests", "models/chat-large slots"): 1,
        ("Shedding", "models/chat pods"): 0,
        ("Hand-offs", "models/chat-large handed off"): 0,
    }
    above = {
        ("Slots in use", "models/chat"): 0,
        ("Queue wait", "models/chat p50"): -1,
        ("Queue wait", "models/chat p99"): 0.01,
        ("Refusals by reason", "models/chat queue_full"): 0,
        ("Shedding", "models/chat-large pods"): 0,
        ("Hand-offs", "models/chat handed off"): 0,
        ("Hand-offs", "models/chat all"): 0,
        ("Errors by reason", "models/chat model_error"): 0,
        ("Model latency", "models/chat first byte p99"): 50,
        ("Model latency", "models/chat whole answer p50"): 25,
        ("Model latency", "models/chat whole answer p99"): 50,
    }

    def wrong_lines():
        lines = lines_of(dashboard, prometheus, deployment=".*")
        wrong = [key for key, value in exactly.items() if lines.get(key) != value]
        wrong += [key for key, value in above.items() if not lines.get(key, value) > value]
        return {key: lines.get(key) for key in wrong}

    with suppress(TimeoutError):  # The assertion says more.
        wait_until(lambda: not wrong_lines(), timeout=30)
    assert wrong_lines() == {}
    assert {title for title, _ in above | exactly} == {p["title"] for p in dashboard["panels"]}
    chosen = lines_of(dashboard, prometheus, deployment="chat")
    assert {legend.split()[0] for _, legend in chosen} == {"models/chat"}


def test_the_list_of_deployments_is_taken_from_pod_names(dashboard):
    [variable] = [each for each in dashboard["templating"]["list"] if each["name"] == "deployment"]
    names = [re.match(variable["regex"].strip("/"), pod)[1] for pod in POD_NAMES]
    assert names == ["chat", "chat", "chat-large"]
