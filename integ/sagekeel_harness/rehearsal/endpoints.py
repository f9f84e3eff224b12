"""An endpoint's rehearsal: a burst on one pod and on its fleet, as JSON and for a terminal."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from sagekeel.inference.endpoint import Endpoint, endpoint_of
from sagekeel.inference.kinds import WORKLOADS
from sagekeel.lint.findings import printable
from sagekeel.problems import counted
from sagekeel.sources import Document
lazy from sagekeel_harness.pods import rehearse_burst
lazy from sagekeel_harness.pods.sockets import PeersUnavailable

type Json = Mapping[str, Any]

LARGEST_FLEET = 8
_BAR_WIDTH = 40
_FATES = {
    "admitted": ("█", "ran at once"),
    "handed off": ("▓", "ran at once on other pods"),
    "queued": ("▒", "waited for a slot"),
    "refused": ("x", "were refused"),
}


def rehearse_endpoint(document: Document) -> dict[str, Any]:
    """One item of `endpoints` in `sagekeel rehearse --format json`."""
    endpoint = endpoint_of(document.data)
    assert endpoint
    result = rehearse_burst(endpoint).to_json()
    result["notes"] += document.notes
    result["fleet"] = None
    if endpoint.kind not in WORKLOADS:
        result["notes"].append(
            "This is what AWS documents, shown on sagekeel's sidecar; AWS's own is not public."
        )
    elif endpoint.limits.max_concurrent_requests and _pod_count(endpoint) > 1:
        try:
            result["fleet"] = _rehearse_fleet(endpoint)
        except PeersUnavailable as why:
            result["notes"].append(f"Its fleet was not rehearsed. {why}")
    return result


def _pod_count(endpoint: Endpoint) -> int:
    """Of one that scales: the fewest pods that it has once it has several."""
    if endpoint.replicas is not None:
        return endpoint.replicas
    if endpoint.peers or endpoint.min_replicas is not None:
        return max(endpoint.min_replicas or 0, 2)
    return 1


def _rehearse_fleet(endpoint: Endpoint) -> dict[str, Any]:
    wanted = _pod_count(endpoint)
    pods = min(wanted, LARGEST_FLEET)
    burst = rehearse_burst(endpoint, pods)
    served = [sum(request.pod == pod for request in burst.requests) for pod in range(pods)]
    fleet: dict[str, Any] = burst.to_json() | {
        "pods": pods,
        "peers": endpoint.peers,
        "handed_off": sum(served[1:]),
        "served_by_pod": served,
    }
    if pods < wanted:
        fleet["notes"].append(f"{pods} of its {wanted:,} pods were started.")
    elif endpoint.replicas is None:
        fleet["notes"].append(f"The manifest does not fix the number of pods; {pods} were started.")
    if fleet["refused"] and not endpoint.peers:
        fleet["notes"].append(
            f"Requests were refused beside {counted(pods - 1, 'idle pod')}, since a Service does "
            "not retry. To share slots, leave out peers=False or --no-peers; in a manifest of "
            "your own, set SAGEKEEL_PEERS."
        )
    return fleet


def endpoint_lines(endpoint: Json) -> Iterator[str]:
    lines = [
        f"Endpoint {endpoint['name']}: "
        f"{endpoint['sent']} requests at once to one pod, on real nginx",
        *_bars(endpoint["requests"]),
        f"  The model saw at most {endpoint['peak']} at once.",
        *(f"  {note}" for note in endpoint["notes"]),
    ]
    if fleet := endpoint["fleet"]:
        relation = "that are peers" if fleet["peers"] else "that are not peers"
        *others, last = fleet["served_by_pod"]
        lines += [
            "",
            f"Fleet of {endpoint['name']}: "
            f"{fleet['sent']} requests at once to one of {fleet['pods']} pods {relation}",
            *_bars(fleet["requests"]),
            f"  The pods served {', '.join(map(str, others))} and {last}. "
            f"No model saw more than {fleet['peak']} at once.",
            *(f"  {note}" for note in fleet["notes"]),
        ]
    return map(printable, lines)


def _bars(requests: list[Json]) -> Iterator[str]:
    """A line for each run of requests that fared alike."""
    width = min(_BAR_WIDTH, len(requests))
    for fate, grouped in groupby(requests, key=_fate):
        group = list(grouped)
        mark, verb = _FATES[fate]
        first = group[0]["index"] + 1
        label = f"request  {first}"
        if len(group) > 1:
            label = f"requests {first}-{group[-1]['index'] + 1}"
        statuses = ", ".join(sorted({str(request["status"]) for request in group}))
        bar = mark * max(1, len(group) * width // len(requests))
        yield f"  {label:<18} {bar:<{width}}  {len(group)} {verb}: HTTP {statuses}"


def _fate(request: Json) -> str:
    if request["outcome"] == "admitted" and request["pod"] != 0:
        return "handed off"
    return str(request["outcome"])
