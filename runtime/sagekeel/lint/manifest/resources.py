"""A container's requests and limits, for which Kubernetes would make no pod."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.inference.quantities import parse_quantity
from sagekeel.lint.manifest.codes import CONTRADICTS
from sagekeel.lint.manifest.field_names import NameOf
from sagekeel.lint.manifest.schema import BAD_VALUE
from sagekeel.nested import mapping_at, value_at
from sagekeel.problems import Path, Problem, shown
from sagekeel.tokens import is_unresolved

_RESOURCE = re.compile(r"(cpu|memory|ephemeral-storage)$|hugepages-|.*/")


def resource_problems(
    manifest: Mapping[str, Any], path: Path, name_of: NameOf
) -> Iterator[Problem]:
    """`path` leads to a container's `resources`."""
    for side in ("requests", "limits"):
        for resource, quantity in mapping_at(manifest, *path, side).items():
            place = (*path, side, resource)
            if complaint := _amount_complaint(str(resource), quantity):
                yield BAD_VALUE.at(place, f"{name_of(place)} {complaint}")

    limits = value_at(manifest, *path, "limits")
    if is_unresolved(limits):
        return
    for resource, request in mapping_at(manifest, *path, "requests").items():
        place = (*path, "requests", resource)
        if complaint := _request_complaint(str(resource), request, value_at(limits, resource)):
            yield CONTRADICTS.at(place, f"{name_of(place)} is {shown(request)}{complaint}")


def _amount_complaint(resource: str, quantity: object) -> str | None:
    if not (_RESOURCE.match(resource) or is_unresolved(resource)):
        return (
            "is no resource. There are cpu, memory, ephemeral-storage, "
            "and devices such as nvidia.com/gpu."
        )
    amount = None if is_unresolved(quantity) else parse_quantity(quantity)
    if amount is None:
        return None
    if amount < 0:
        return f"is {shown(quantity)}; it must be 0 or more."
    if _is_device(resource) and not amount.is_integer():
        return f"is {shown(quantity)}; Kubernetes gives only whole devices."
    return None


def _request_complaint(resource: str, request: object, limit: object) -> str | None:
    if is_unresolved(request) or is_unresolved(limit):
        return None
    asked = parse_quantity(request)
    allowed = parse_quantity(limit)
    if asked is None or (allowed is None and limit is not None):
        return None  # The schema reports what is no quantity.
    if _is_device(resource) and asked != allowed:
        return "; a device's request needs an equal limit. Set it under limits too."
    if allowed is not None and asked > allowed:
        return f", which is above its limit of {shown(limit)}. Raise the limit."
    return None


def _is_device(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource
