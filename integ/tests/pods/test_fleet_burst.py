"""What `sagekeel rehearse` shows of a Deployment with several pods."""

import json

import pytest

from sagekeel.inference.kinds import MIN_REPLICAS
from sagekeel.sources import load
from sagekeel_harness.pods import sockets
from sagekeel_harness.rehearsal.endpoints import endpoint_lines, rehearse_endpoint
from sagekeel_harness.report import rehearsal_page

FIGURES = ("pods", "sent", "admitted", "queued", "refused", "peak")


@pytest.fixture
def rehearse(tmp_path):
    def rehearse(replicas, cap=2, queue=1, peers="chat-peers.default.svc", annotations=None):
        variables = {"MAX_CONCURRENT_REQUESTS": cap, "MAX_QUEUE_SIZE": queue, "PEERS": peers}
        env = [{"name": f"SAGEKEEL_{key}", "value": str(text)} for key, text in variables.items()]
        sidecar = {"name": "sagekeel", "image": "sidecar:1", "env": env}
        manifest = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "chat", "annotations": annotations or {}},
            "spec": {"replicas": replicas, "template": {"spec": {"containers": [sidecar]}}},
        }
        (tmp_path / "chat.json").write_text(json.dumps(manifest))
        [document] = load(tmp_path / "chat.json").documents
        return rehearse_endpoint(document)

    return rehearse


def figures(fleet):
    return tuple(fleet[key] for key in FIGURES)


def test_peers_take_a_burst_on_one_pod_with_all_their_slots_and_places(rehearse):
    endpoint = rehearse(3)
    assert (endpoint["admitted"], endpoint["queued"], endpoint["refused"]) == (2, 1, 5)
    fleet = endpoint["fleet"]
    assert figures(fleet) == (3, 14, 6, 3, 5, 2)
    assert sum(fleet["served_by_pod"]) == 9
    assert fleet["handed_off"] == 9 - fleet["served_by_pod"][0] >= 4
    assert fleet["notes"] == []
    text = "\n".join(endpoint_lines(endpoint))
    assert "14 requests at once to one of 3 pods that are peers" in text
    assert "4 ran at once on other pods: HTTP 200" in text


def test_the_page_shows_the_fleet_after_the_one_pod(rehearse):
    page = rehearsal_page({"pipelines": [], "endpoints": [rehearse(2, queue=0)]})
    one_pod, fleet = page.split("2 pods of chat")
    assert "<dt>Sent</dt><dd>7</dd>" in one_pod
    assert "<dt>Served by each pod</dt><dd>2, 2</dd>" in fleet
    assert "<svg" in fleet


def test_pods_that_are_not_peers_refuse_beside_idle_ones(rehearse):
    fleet = rehearse(3, peers="")["fleet"]
    assert figures(fleet) == (3, 14, 2, 1, 11, 2)
    assert fleet["served_by_pod"] == [3, 0, 0]
    assert "refused beside 2 idle pods" in fleet["notes"][0]


def test_a_large_fleet_is_shown_by_eight_of_its_pods(rehearse):
    fleet = rehearse(500, cap=1, queue=0)["fleet"]
    assert figures(fleet) == (8, 13, 8, 0, 5, 1)
    assert fleet["notes"] == ["8 of its 500 pods were started."]


@pytest.mark.parametrize(("fewest", "pods"), [("1", 2), ("3", 3)])
def test_a_fleet_that_scales_is_shown_at_its_smallest(rehearse, fewest, pods):
    assert rehearse(None, annotations={MIN_REPLICAS: fewest})["fleet"]["pods"] == pods


@pytest.mark.parametrize(
    "options", [{"replicas": 1}, {"replicas": None, "peers": ""}, {"replicas": 3, "cap": 0}]
)
def test_one_pod_or_no_cap_has_no_fleet_to_show(rehearse, options):
    assert rehearse(**options)["fleet"] is None


def test_where_pods_cannot_be_peers_one_pod_is_still_rehearsed(rehearse, monkeypatch):
    class MacOS:
        platform = "darwin"

    monkeypatch.setattr(sockets, "sys", MacOS)
    endpoint = rehearse(3)
    assert (endpoint["refused"], endpoint["fleet"]) == (5, None)
    assert "Its fleet was not rehearsed" in endpoint["notes"][-1]
