"""Scaling an InferenceDeployment with KEDA, on the requests that its sidecars hold."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from sagekeel.inference.limits import RequestLimits
from sagekeel.lint.manifest.schema import is_number
from sagekeel.nested import plain
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.inference.option_checks import check_options
from sagekeel_cdk.inference.target import Manifest

_Pods = Annotated[
    int, {"minimum": 1}
]  # With no pod, nothing would count the requests that ask for one.
_Url = Annotated[
    str, {"pattern": r"^https?://\S+$", "description": "a URL that starts with http:// or https://"}
]
_MANAGED_PROMETHEUS = re.compile(r"https://aps-workspaces\.(\$\{Token\[[^]]*\]\}|[^.]+)\.")
# Kubernetes cuts a pod's name at 63 characters, and the query must still recognise it.
_LONGEST_NAME = 46
_TOLERANCE = 1.1  # Kubernetes adds no pod until the load is over this multiple of the target.


@dataclass(frozen=True, kw_only=True)
class QueueScaling:
    """Keeps active plus queued requests at `target_requests` for each pod.

    Args:
        prometheus_url: A Prometheus that scrapes the pods' admin port, and labels them `namespace` and `pod`.
        target_requests: By default, max_concurrent_requests, so that pods are added once requests start to wait;
            or 80% of all that a pod can hold, if that is less.
        aws_region: Sign queries with KEDA's role, for this region. By default, read from a Managed Prometheus URL.
    """

    prometheus_url: str
    max_replicas: int
    min_replicas: int = 1
    target_requests: float | None = None
    aws_region: str | None = None

    def __post_init__(self) -> None:
        check_options(
            "QueueScaling",
            prometheus_url=(self.prometheus_url or "", _Url),
            min_replicas=(self.min_replicas, _Pods),
            max_replicas=(self.max_replicas or 0, _Pods),
            target_requests=(self.target_requests, Annotated[float, {"minimum": 0.001}]),
        )
        if (
            is_number(self.min_replicas)
            and is_number(self.max_replicas)
            and self.min_replicas > self.max_replicas
        ):
            raise ValueError(
                f"QueueScaling: min_replicas is {self.min_replicas}, above max_replicas, {self.max_replicas}. "
                "Raise the maximum."
            )

    def objects(
        self, subject: str, metadata: Mapping[str, Any], limits: RequestLimits
    ) -> list[Manifest]:
        """What KEDA needs to scale the Deployment that has `metadata`."""
        name, target = metadata["name"], self._target(subject, limits)
        if len(name) > _LONGEST_NAME and not is_unresolved(name):
            raise ValueError(
                f"{subject}: name has {len(name)} characters; with scaling it may have {_LONGEST_NAME}."
            )
        pods = f'{{namespace="{metadata["namespace"]}",pod=~"{name}-[a-z0-9]+-[a-z0-9]+"}}'
        managed = _MANAGED_PROMETHEUS.match(self.prometheus_url)
        region = self.aws_region or (managed[1] if managed else None)
        trigger = {
            "type": "prometheus",
            "metricType": "AverageValue",
            "metadata": {
                "serverAddress": self.prometheus_url.rstrip("/"),
                "query": f"sum(sagekeel_active_requests{pods}) + sum(sagekeel_queued_requests{pods})",
                "threshold": str(target),
                # A broken scrape must hold the pods as they are. Read as 0, it would remove them under load.
                "ignoreNullValues": "false",
                "awsRegion": region,
            },
            "authenticationRef": {"name": name} if region else None,
        }
        scaled = {
            "scaleTargetRef": {"name": name},
            "minReplicaCount": self.min_replicas,
            "maxReplicaCount": self.max_replicas,
            "triggers": [trigger],
        }
        specs = {
            "TriggerAuthentication": {"podIdentity": {"provider": "aws"}} if region else None,
            "ScaledObject": scaled,
        }
        return [
            {"apiVersion": "keda.sh/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}
            for kind, spec in plain(specs).items()
        ]

    def _target(self, subject: str, limits: RequestLimits) -> float:
        cap, queue = limits.max_concurrent_requests, limits.max_queue_size
        if not (self.target_requests or cap):
            raise ValueError(
                f"{subject}: scaling needs target_requests, or request_limits with max_concurrent_requests."
            )
        if not (cap and is_number(cap) and is_number(queue)):
            return self.target_requests or cap
        most = cap + queue
        target = self.target_requests or min(cap, most * 4 / 5)
        if is_number(target) and target * _TOLERANCE >= most:
            raise ValueError(
                f"{subject}: target_requests is {target}, but a pod holds at most {most} requests, so none would "
                f"ever be added. It must be below {most / _TOLERANCE:.4g}."
            )
        return target
