"""Which manifests are ours, and how to look into one that has not been checked."""

from collections.abc import Iterator
from typing import Any

from sagekeel.nested import items_at, value_at
from sagekeel.problems import Path, closest

GROUP = "inference.sagemaker.aws.amazon.com"
ENDPOINT_CONFIG = "InferenceEndpointConfig"
JUMPSTART = "JumpStartModel"
DEPLOYMENT = "Deployment"

SETTING_PREFIX = "SAGEKEEL_"
POD: Path = ("spec", "template", "spec")
LIMITS: Path = ("spec", "worker", "requestLimits")


def kind_of(manifest: object) -> str | None:
    """The kind that we check `manifest` as. A misspelling of the operator's kinds counts, so that it is reported."""
    kind = value_at(manifest, "kind")
    if kind in (ENDPOINT_CONFIG, JUMPSTART):
        return str(kind)
    if kind == DEPLOYMENT:
        return DEPLOYMENT if sidecar_path(manifest) else None
    version = value_at(manifest, "apiVersion")
    if not (isinstance(version, str) and version.lower().startswith(GROUP)):
        return None
    if isinstance(kind, str):
        return closest(kind, (ENDPOINT_CONFIG, JUMPSTART), cutoff=0.85)
    return JUMPSTART if value_at(manifest, "spec", "server") else ENDPOINT_CONFIG


def containers(deployment: object) -> Iterator[tuple[Path, Any]]:
    yield from items_at(deployment, *POD, "containers")
    yield from items_at(deployment, *POD, "initContainers")


def sidecar_path(deployment: object) -> Path | None:
    """Where a Deployment holds our sidecar: the first container that sets a SAGEKEEL_* variable."""
    return next(
        (path for path, _ in containers(deployment) if sidecar_variables(deployment, path)), None
    )


def sidecar_variables(deployment: object, container: Path) -> dict[str, Path]:
    """Where a container sets each SAGEKEEL_* variable. As in Kubernetes, the last entry for a name counts."""
    entries = (
        (value_at(entry, "name"), path) for path, entry in items_at(deployment, *container, "env")
    )
    return {
        name: path
        for name, path in entries
        if isinstance(name, str) and name.upper().startswith(SETTING_PREFIX)
    }
