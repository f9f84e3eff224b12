"""KEDA's objects, which scale a Deployment on the demand that its sidecars see."""

from collections.abc import Mapping
from typing import Any

from sagekeel.inference.kinds import Manifest

LONGEST_NAME = 46
"""Kubernetes cuts a pod's name at 63 characters, and the query must still recognise it."""

_OVERLOAD = "queue_full|queue_timeout|deadline|displaced"


def demand_query(name: str, namespace: str) -> str:
    """PromQL for the requests that would be at the model, if every one had a slot.

    demand = active + queued + refusals a second * mean seconds at the model
    """
    pods = f'namespace="{namespace}",pod=~"{name}-[a-z0-9]+-[a-z0-9]+"'
    held = f"sum(sagekeel_active_requests{{{pods}}}) + sum(sagekeel_queued_requests{{{pods}}})"
    # Two minutes hold two samples even if Prometheus scrapes once a minute.
    refused = f'sum(rate(sagekeel_refusals_total{{{pods},reason=~"{_OVERLOAD}"}}[2m]))'
    mean_seconds = (
        f"sum(rate(model_latency_milliseconds_sum{{{pods}}}[5m])) / 1000"
        f" / sum(rate(model_latency_milliseconds_count{{{pods}}}[5m]))"
    )
    # Until a request has ended, the mean is not a number, which fails the comparison.
    return f"{held} + ({refused} * {mean_seconds} >= 0 or vector(0))"


def keda_objects(
    metadata: Mapping[str, Any],
    *,
    prometheus_url: str,
    aws_region: str | None,
    target_requests: float,
    min_replicas: int,
    max_replicas: int,
) -> list[Manifest]:
    """For the Deployment that has `metadata`. With `aws_region`, KEDA signs its queries."""
    name = metadata["name"]
    trigger: dict[str, Any] = {
        "type": "prometheus",
        "metricType": "AverageValue",
        "metadata": {
            "serverAddress": prometheus_url.rstrip("/"),
            "query": demand_query(name, metadata["namespace"]),
            "threshold": str(target_requests),
            # A broken scrape must hold the pods as they are. Read as 0, it would remove them.
            "ignoreNullValues": "false",
        },
    }
    specs: dict[str, Any] = {}
    if aws_region:
        trigger["metadata"]["awsRegion"] = aws_region
        trigger["authenticationRef"] = {"name": name}
        specs["TriggerAuthentication"] = {"podIdentity": {"provider": "aws"}}
    specs["ScaledObject"] = {
        "scaleTargetRef": {"name": name},
        "minReplicaCount": min_replicas,
        "maxReplicaCount": max_replicas,
        "triggers": [trigger],
    }
    return [
        {"apiVersion": "keda.sh/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}
        for kind, spec in specs.items()
    ]
