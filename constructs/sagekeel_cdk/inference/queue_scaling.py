"""Scaling an InferenceDeployment with KEDA, on the requests that its sidecars hold."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from sagekeel.inference.kinds import Manifest
from sagekeel.inference.limits import RequestLimits
from sagekeel.inference.pod.autoscaling import LONGEST_NAME, keda_objects
from sagekeel.lint.manifest.schema import is_number
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.inference.option_checks import check_options

# With no pod, nothing would count the requests that ask for one.
_Pods = Annotated[int, {"minimum": 1}]
_Url = Annotated[
    str, {"pattern": r"^https?://\S+$", "description": "a URL that starts with http:// or https://"}
]
_MANAGED_PROMETHEUS = re.compile(r"https://aps-workspaces\.(\$\{Token\[[^]]*\]\}|[^.]+)\.")
_TOLERANCE = 1.1  # Kubernetes adds no pod until the load is over this multiple of the target.


@dataclass(frozen=True, kw_only=True)
class QueueScaling:
    """Keeps the demand, which is the active, queued and refused requests, at a target for each pod.

    Args:
        prometheus_url: A Prometheus that scrapes the pods' admin port, and labels them
            `namespace` and `pod`.
        target_requests: By default max_concurrent_requests, so that pods are added once requests
            start to wait; or 80% of all that a pod can hold, if that is less.
        aws_region: Sign queries with KEDA's role, for this region. By default, it is read from
            a Managed Prometheus URL.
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
        are_known = is_number(self.min_replicas) and is_number(self.max_replicas)
        if are_known and self.min_replicas > self.max_replicas:
            raise ValueError(
                f"QueueScaling: min_replicas is {self.min_replicas}, above max_replicas, "
                f"{self.max_replicas}. Raise the maximum."
            )

    def objects(
        self, subject: str, metadata: Mapping[str, Any], limits: RequestLimits
    ) -> list[Manifest]:
        """What KEDA needs to scale the Deployment that has `metadata`."""
        name = metadata["name"]
        if len(name) > LONGEST_NAME and not is_unresolved(name):
            raise ValueError(
                f"{subject}: name has {len(name)} characters; "
                f"with scaling it may have {LONGEST_NAME}."
            )
        region = self.aws_region
        if not region and (managed := _MANAGED_PROMETHEUS.match(self.prometheus_url)):
            region = managed[1]
        return keda_objects(
            metadata,
            prometheus_url=self.prometheus_url,
            aws_region=region,
            target_requests=self._target(subject, limits),
            min_replicas=self.min_replicas,
            max_replicas=self.max_replicas,
        )

    def _target(self, subject: str, limits: RequestLimits) -> float:
        cap = limits.max_concurrent_requests
        if not (self.target_requests or cap):
            raise ValueError(
                f"{subject}: scaling needs target_requests, "
                "or request_limits with max_concurrent_requests."
            )
        if not (cap and is_number(cap) and is_number(limits.max_queue_size)):
            return self.target_requests or cap
        most = cap + limits.max_queue_size
        target = self.target_requests or min(cap, most * 4 / 5)
        if is_number(target) and target * _TOLERANCE >= most:
            raise ValueError(
                f"{subject}: target_requests is {target}, but a pod holds at most {most} requests, "
                "so pods would be added only once callers are refused. "
                f"It must be below {most / _TOLERANCE:.4g}."
            )
        return target
