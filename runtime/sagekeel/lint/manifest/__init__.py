"""The rules for Kubernetes manifests: the operator's two kinds, and workloads with our sidecar."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sagekeel.inference.kinds import WORKLOADS, kind_of
from sagekeel.inference.services import Services
from sagekeel.lint.findings import dotted
from sagekeel.lint.manifest.field_names import NameOf
from sagekeel.problems import Problem

# These build their models on import, which only a manifest of that kind should pay for.
lazy from sagekeel.lint.manifest.operator import operator_problems
lazy from sagekeel.lint.manifest.workload import workload_problems

__all__ = ["check_manifest", "is_ours"]


def is_ours(data: object) -> bool:
    """Whether `data` is a manifest of a kind that we check."""
    return kind_of(data) is not None


def check_manifest(
    data: Mapping[str, Any],
    crd: Sequence[dict[str, Any]] | None = None,
    services: Services | None = None,
    name_of: NameOf = dotted,
) -> Iterator[Problem]:
    """Every problem of one manifest.

    Args:
        crd: A kind that is defined here is held to that definition, strictly.
        services: Those that are deployed with it.
        name_of: What the messages call a field of the operator's kinds.
    """
    kind = kind_of(data)
    if kind in WORKLOADS:
        yield from workload_problems(data, services or Services(()))
    elif kind:
        yield from operator_problems(data, kind, crd or (), name_of)
