"""What a manifest means for the requests that reach its pods."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.inference.kinds import (
    DEPLOYMENT,
    ENDPOINT_CONFIG,
    GROUP,
    LIMITS,
    SETTING_PREFIX,
    kind_of,
    sidecar_path,
    sidecar_variables,
)
from sagekeel.inference.limits import LIMIT_RANGES, QUEUE_WAIT_SECONDS, RequestLimits
from sagekeel.nested import value_at
from sagekeel.ranges import python_name
from sagekeel.tokens import is_unresolved, token_for

QUEUE_TIMEOUT = "SAGEKEEL_QUEUE_TIMEOUT"
_ADDRESSES = ("SAGEKEEL_LISTEN", "SAGEKEEL_ADMIN_LISTEN", "SAGEKEEL_UPSTREAM")


@dataclass(frozen=True)
class Endpoint:
    name: str
    kind: str
    """InferenceEndpointConfig, JumpStartModel or Deployment."""
    limits: RequestLimits
    """Those in force on each pod, which are none if the operator would ignore what the manifest asks for."""
    replicas: int | None
    """None if the manifest does not settle it, as when the pods scale."""
    queue_timeout: float
    """The seconds that a request may wait for a slot."""
    sidecar_settings: Mapping[str, str]
    """The SAGEKEEL_* variables, without addresses, that make our sidecar behave as one of its pods does."""


def endpoint_of(manifest: Mapping[str, Any]) -> Endpoint | None:
    """None for a kind that is not ours. Invalid limits raise SagekeelError."""
    kind = kind_of(manifest)
    if kind is None:
        return None
    name = str(value_at(manifest, "metadata", "name") or kind)
    try:
        if kind == DEPLOYMENT:
            settings = {
                key: value for key, value in settings_of(manifest).items() if key not in _ADDRESSES
            }
            limits = RequestLimits.from_json(limits_in(settings))
        else:
            limits = RequestLimits.from_json(
                _operator_limits(manifest) if kind == ENDPOINT_CONFIG else {}
            )
            settings = {variable_for(key): str(value) for key, value in asdict(limits).items()}
            settings["SAGEKEEL_SHED_LATE"] = "false"
    except ValueError as error:
        raise SagekeelError(f"{name}: {error}") from None
    replicas = value_at(manifest, "spec", "replicas")
    known = (
        isinstance(replicas, int)
        and not is_unresolved(replicas)
        and not value_at(manifest, "spec", "autoScalingSpec")
    )
    return Endpoint(
        name, kind, limits, replicas if known else None, queue_timeout_in(settings), settings
    )


def variable_for(key: str) -> str:
    """The sidecar's variable for a limit: maxQueueSize and max_queue_size are SAGEKEEL_MAX_QUEUE_SIZE."""
    return SETTING_PREFIX + python_name(key).upper()


def settings_of(deployment: Mapping[str, Any]) -> dict[str, str]:
    """The variables that a Deployment gives our sidecar. One that Kubernetes fills in is unknown."""
    settings = {}
    for name, path in sidecar_variables(deployment, sidecar_path(deployment) or ()).items():
        entry = value_at(deployment, *path)
        if entry.get("valueFrom") or re.search(r"\$\(\w+\)", str(entry.get("value"))):
            settings[name] = token_for(name)
        else:
            settings[name] = "" if entry.get("value") is None else str(entry["value"]).strip()
    return settings


def limits_in(settings: Mapping[str, str]) -> dict[str, Any]:
    """The limits among the sidecar's settings, in their manifest form. Text that is no number is left for the rules."""
    limits = {
        key: number_in(settings[variable_for(key)])
        for key in LIMIT_RANGES
        if variable_for(key) in settings
    }
    return {
        key: value for key, value in limits.items() if (key, value) != ("maxConcurrentRequests", 0)
    }


def number_in(text: str) -> float | str:
    """The number that the sidecar reads in `text`; failing that, the text. A number token stays one."""
    if re.fullmatch(r"-?[0-9]{1,20}", text):
        return int(text)
    return float(text) if re.fullmatch(r"[0-9]*\.[0-9]+|[0-9]+\.|-1\.[0-9]+e\+289", text) else text


def queue_timeout_in(settings: Mapping[str, str]) -> float:
    seconds = number_in(settings.get(QUEUE_TIMEOUT, ""))
    return QUEUE_WAIT_SECONDS if isinstance(seconds, str) or is_unresolved(seconds) else seconds


def _operator_limits(manifest: Mapping[str, Any]) -> Any:
    enforced = (
        manifest.get("apiVersion") == f"{GROUP}/v1"
        and value_at(manifest, "spec", "metrics", "enabled") is not False
    )
    limits = value_at(manifest, *LIMITS)
    return limits if enforced and limits is not None and not is_unresolved(limits) else {}
