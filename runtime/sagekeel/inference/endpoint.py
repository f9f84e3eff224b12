"""What a manifest means for the requests that reach its pods."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.inference.kinds import (
    ENDPOINT_CONFIG,
    GROUP,
    LIMITS,
    MIN_REPLICAS,
    WORKLOADS,
    kind_of,
)
from sagekeel.inference.limits import LIMIT_RANGES, QUEUE_WAIT_SECONDS, RequestLimits
from sagekeel.inference.variables import holds_token, setting_in, variables_of
from sagekeel.nested import value_at
from sagekeel.ranges import python_name
from sagekeel.tokens import is_unresolved, token_for
from sagekeel_nginx.settings import BY_NAME, refusals, variables_for

_ADDRESSES = {BY_NAME[name].variable for name in ("listen", "admin_listen", "upstream")}


@dataclass(frozen=True)
class Endpoint:
    name: str
    kind: str
    """InferenceEndpointConfig, JumpStartModel, Deployment or StatefulSet."""
    limits: RequestLimits
    """Those in force on each pod: none, if the operator would ignore what the manifest asks."""
    replicas: int | None
    """None if the manifest does not settle it, as when the pods scale."""
    queue_timeout: float
    """The seconds that a request may wait for a slot."""
    sidecar_settings: Mapping[str, str]
    """The SAGEKEEL_* variables, without addresses, that make our sidecar behave as its pods do."""
    min_replicas: int | None = None
    """The fewest pods that its autoscaler keeps, if it has one and the manifest says."""

    @property
    def peers(self) -> bool:
        """Whether its pods share their slots."""
        return bool(self.sidecar_settings.get(BY_NAME["peers"].variable, "").strip(", "))

    @property
    def priorities(self) -> dict[str, int]:
        """The rank for each name in the header x-llm-d-inference-objective."""
        return setting_in(self.sidecar_settings, "priorities") or {}

    @property
    def tenant_header(self) -> str | None:
        return setting_in(self.sidecar_settings, "tenant_header") or None


def endpoint_of(manifest: Mapping[str, Any]) -> Endpoint | None:
    """None for a kind that is not ours. Invalid limits raise SagekeelError."""
    kind = kind_of(manifest)
    if kind is None:
        return None
    name = str(value_at(manifest, "metadata", "name") or kind)
    try:
        if kind in WORKLOADS:
            variables = variables_of(manifest)
            settings = {key: text for key, text in variables.items() if key not in _ADDRESSES}
            limits = _sidecar_limits(settings)
        else:
            limits = _operator_limits(manifest, kind)
            # AWS's sidecar serves strictly in order.
            settings = variables_for({**asdict(limits), "shed_late": False})
    except ValueError as error:
        raise SagekeelError(f"{name}: {error}") from None
    queue_timeout = setting_in(settings, "queue_timeout") or QUEUE_WAIT_SECONDS
    return Endpoint(
        name, kind, limits, _replicas(manifest), queue_timeout, settings, _min_replicas(manifest)
    )


def _sidecar_limits(variables: Mapping[str, str]) -> RequestLimits:
    limits: dict[str, Any] = {}
    for name in map(python_name, LIMIT_RANGES):
        variable = BY_NAME[name].variable
        if variable not in variables:
            continue
        if holds_token(variables[variable]):
            limits[name] = token_for(variable)
            continue
        for refusal in refusals({variable: variables[variable]}):
            raise ValueError(refusal.message())
        limits[name] = setting_in(variables, name)
    return RequestLimits(**limits)


def _operator_limits(manifest: Mapping[str, Any], kind: str) -> RequestLimits:
    limits = value_at(manifest, *LIMITS)
    enforced = (
        kind == ENDPOINT_CONFIG
        and manifest.get("apiVersion") == f"{GROUP}/v1"
        and value_at(manifest, "spec", "metrics", "enabled") is not False
    )
    if not enforced or limits is None or is_unresolved(limits):
        return RequestLimits()
    return RequestLimits.from_json(limits)


def _replicas(manifest: Mapping[str, Any]) -> int | None:
    if value_at(manifest, "spec", "autoScalingSpec"):
        return None
    return _count(value_at(manifest, "spec", "replicas"))


def _min_replicas(manifest: Mapping[str, Any]) -> int | None:
    annotation = str(value_at(manifest, "metadata", "annotations", MIN_REPLICAS))
    if annotation.isdecimal() and len(annotation) < 10:
        return int(annotation)
    return _count(value_at(manifest, "spec", "autoScalingSpec", "minReplicaCount"))


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and not is_unresolved(value) else None
