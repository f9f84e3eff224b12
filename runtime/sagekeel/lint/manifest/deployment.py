"""Checks a Deployment that holds our sidecar."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from sagekeel.inference.endpoint import (
    QUEUE_TIMEOUT,
    limits_in,
    number_in,
    queue_timeout_in,
    settings_of,
)
from sagekeel.inference.kinds import POD, containers, sidecar_path, sidecar_variables
from sagekeel.inference.manifest.kubernetes import Deployment, Pod
from sagekeel.inference.manifest.openapi import schema_of
from sagekeel.lint.findings import dotted
from sagekeel.lint.manifest.combinations import NEEDS, lacks_volume, resource_problems
from sagekeel.lint.manifest.fields import MISSPELT, Fields
from sagekeel.lint.manifest.schema import is_number
from sagekeel.lint.manifest.sidecar_settings import settings_problems
from sagekeel.nested import items_at, value_at
from sagekeel.problems import Code, Problem, closest, shown
from sagekeel.tokens import is_unresolved

QUEUE_CUT_SHORT = Code("SK440", "warning")

# What the sidecar takes at start. A test holds these equal to its own checks.
LONGEST_SECONDS = 86_400
Seconds = Annotated[float, {"minimum": 0.001, "maximum": LONGEST_SECONDS}]
Size = Annotated[
    str,
    {"pattern": "^0*[1-9][0-9]*[kmgKMG]?$", "description": "a size such as 4096, 512k, 100m or 2g"},
]
HealthPath = Annotated[
    str,
    {"pattern": "^/[A-Za-z0-9/._~%:@+=,-]*$", "description": "a path such as /ping, with no query"},
]
_FIELDS = Fields(schema_of(Deployment), closed_by="Kubernetes")
_DEFAULT_GRACE_SECONDS = 30


def deployment_problems(manifest: Mapping[str, Any]) -> Iterator[Problem]:
    yield from _FIELDS.problems(manifest)
    yield from _pod_problems(manifest)

    settings = settings_of(manifest)
    entries = sidecar_variables(manifest, sidecar_path(manifest) or ())
    yield from settings_problems(settings, entries)
    yield from _grace_problems(manifest, settings)


def _pod_problems(manifest: Mapping[str, Any]) -> Iterator[Problem]:
    pod, fields = value_at(manifest, *POD), Pod.__annotations__
    for key in pod.keys() - {
        *fields,
        "serviceAccount",
    }:  # Kubernetes adds fields, so only a near miss is wrong.
        if meant := closest(str(key), fields, cutoff=0.9):
            yield MISSPELT.at(
                (*POD, key), f"{dotted((*POD, key))} is not a field. Did you mean {meant}?"
            )
    for path, _ in containers(manifest):
        yield from resource_problems(manifest, (*path, "resources"))
        for place, mount in items_at(manifest, *path, "volumeMounts"):
            if lacks_volume(pod, name := value_at(mount, "name")) and not is_unresolved(
                pod.get("volumes")
            ):
                yield NEEDS.at(
                    (*place, "name"),
                    f"A mount needs the volume {shown(name)}, which the pod lacks.",
                )


def _grace_problems(manifest: Mapping[str, Any], settings: Mapping[str, str]) -> Iterator[Problem]:
    if not limits_in(settings).get("maxQueueSize") or is_unresolved(
        number_in(settings.get(QUEUE_TIMEOUT, ""))
    ):
        return
    path = (*POD, "terminationGracePeriodSeconds")
    grace = (
        _DEFAULT_GRACE_SECONDS if value_at(manifest, *path) is None else value_at(manifest, *path)
    )
    if is_number(grace) and grace <= (wait := queue_timeout_in(settings)):
        yield QUEUE_CUT_SHORT.at(
            path,
            f"A stopping pod is killed after {grace} s, but a request may wait {wait:g} s for a slot. "
            "Raise terminationGracePeriodSeconds above that wait plus your longest request.",
        )
