"""Checks a Deployment or a StatefulSet that holds our sidecar."""

from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.inference.containers import model_path
from sagekeel.inference.kinds import (
    DEPLOYMENT,
    POD,
    STATEFUL_SET,
    containers,
    sidecar_path,
    sidecar_variables,
)
from sagekeel.inference.manifest.kubernetes import Deployment, Pod, StatefulSet
from sagekeel.inference.manifest.openapi import schema_of
from sagekeel.inference.services import Services
from sagekeel.inference.variables import variables_of
from sagekeel.lint.findings import dotted
from sagekeel.lint.manifest.codes import NEEDS
from sagekeel.lint.manifest.fields import MISSPELT, Fields
from sagekeel.lint.manifest.model_pod import lacks_volume, probe_problems
from sagekeel.lint.manifest.resources import resource_problems
from sagekeel.lint.manifest.schema import REPEATED
from sagekeel.lint.manifest.sidecar_settings import settings_problems
from sagekeel.lint.manifest.wiring import wiring_problems
from sagekeel.nested import items_at, mapping_at, value_at
from sagekeel.problems import Problem, closest, shown
from sagekeel.tokens import is_unresolved

_FIELDS = {
    DEPLOYMENT: Fields(schema_of(Deployment), closed_by="Kubernetes"),
    STATEFUL_SET: Fields(schema_of(StatefulSet), closed_by="Kubernetes"),
}
_POD_FIELDS = tuple(Pod.__annotations__)


def workload_problems(workload: Mapping[str, Any], services: Services) -> Iterator[Problem]:
    yield from _FIELDS[workload["kind"]].problems(workload)
    yield from _pod_field_problems(workload)
    yield from _name_problems(workload)
    yield from _mount_problems(workload)
    for path, _ in containers(workload):
        yield from resource_problems(workload, (*path, "resources"), dotted)
    if model := model_path(workload):
        yield from probe_problems(workload, model, dotted)
    entries = sidecar_variables(workload, sidecar_path(workload) or ())
    yield from settings_problems(variables_of(workload), entries)
    yield from wiring_problems(workload, services)


def _pod_field_problems(workload: Mapping[str, Any]) -> Iterator[Problem]:
    """Kubernetes keeps adding fields to a pod, so only a near miss is wrong."""
    for key in mapping_at(workload, *POD):
        if key not in _POD_FIELDS and (meant := closest(str(key), _POD_FIELDS, cutoff=0.9)):
            path = (*POD, key)
            yield MISSPELT.at(path, f"{dotted(path)} is not a field. Did you mean {meant}?")


def _name_problems(workload: Mapping[str, Any]) -> Iterator[Problem]:
    seen = set()
    for path, container in containers(workload):
        name = value_at(container, "name")
        if not isinstance(name, str) or is_unresolved(name):
            continue
        if name in seen:
            yield REPEATED.at(
                (*path, "name"),
                f"The pod has two containers named {shown(name)}, counting its initContainers. "
                "Rename one, or make them one.",
            )
        seen.add(name)


def _mount_problems(workload: Mapping[str, Any]) -> Iterator[Problem]:
    pod = value_at(workload, *POD)
    templates = items_at(workload, "spec", "volumeClaimTemplates")
    claims = [value_at(template, "metadata", "name") for _, template in templates]
    for container, _ in containers(workload):
        for path, mount in items_at(workload, *container, "volumeMounts"):
            name = value_at(mount, "name")
            if name not in claims and lacks_volume(pod, name):
                yield NEEDS.at(
                    (*path, "name"), f"A mount needs the volume {shown(name)}, which the pod lacks."
                )
