"""Which manifests are ours, and how to look into one that has not been checked."""

from collections.abc import Iterator
from typing import Any

from sagekeel.nested import items_at, mapping_at, value_at
from sagekeel.problems import Path, closest

type Manifest = dict[str, Any]

GROUP = "inference.sagemaker.aws.amazon.com"
ENDPOINT_CONFIG = "InferenceEndpointConfig"
JUMPSTART = "JumpStartModel"
OPERATOR_KINDS = (ENDPOINT_CONFIG, JUMPSTART)

DEPLOYMENT = "Deployment"
STATEFUL_SET = "StatefulSet"
WORKLOADS = (DEPLOYMENT, STATEFUL_SET)
"""The kinds whose pods can hold our sidecar."""

MIN_REPLICAS = "sagekeel/min-replicas"
"""An annotation of an autoscaled workload, whose spec has no count."""

SETTING_PREFIX = "SAGEKEEL_"
POD: Path = ("spec", "template", "spec")
LIMITS: Path = ("spec", "worker", "requestLimits")


def kind_of(manifest: object) -> str | None:
    """The kind that we check `manifest` as.

    A misspelling of one of the operator's kinds counts, so that it is reported.
    """
    kind = value_at(manifest, "kind")
    if kind in OPERATOR_KINDS:
        return str(kind)
    if kind in WORKLOADS:
        return str(kind) if sidecar_path(manifest) else None
    version = value_at(manifest, "apiVersion")
    if not (isinstance(version, str) and version.lower().startswith(GROUP)):
        return None
    if isinstance(kind, str):
        return closest(kind, OPERATOR_KINDS, cutoff=0.85)
    return JUMPSTART if value_at(manifest, "spec", "server") else ENDPOINT_CONFIG


def is_autoscaled(manifest: object) -> bool:
    """Whether one of the operator's objects has a trigger, and so an autoscaler."""
    return any("Trigger" in key for key in mapping_at(manifest, "spec", "autoScalingSpec"))


def containers(workload: object) -> Iterator[tuple[Path, Any]]:
    yield from items_at(workload, *POD, "containers")
    yield from items_at(workload, *POD, "initContainers")


def sidecar_path(workload: object) -> Path | None:
    """Where a workload holds our sidecar: the first container that sets a SAGEKEEL_* variable."""
    for path, _ in containers(workload):
        if sidecar_variables(workload, path):
            return path
    return None


def sidecar_variables(workload: object, container: Path) -> dict[str, Path]:
    """Where a container sets each SAGEKEEL_* variable. As in Kubernetes, the last entry counts."""
    paths = {}
    for path, entry in items_at(workload, *container, "env"):
        name = value_at(entry, "name")
        if isinstance(name, str) and name.upper().startswith(SETTING_PREFIX):
            paths[name] = path
    return paths
