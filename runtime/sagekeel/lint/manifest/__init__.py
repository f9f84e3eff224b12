"""The rules for Kubernetes manifests: the operator's two kinds, and a Deployment that holds our sidecar."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sagekeel.inference.kinds import DEPLOYMENT, kind_of
from sagekeel.problems import Problem

__all__ = ["check_manifest", "is_ours"]


def is_ours(data: object) -> bool:
    """Whether `data` is a manifest of a kind that we check."""
    return kind_of(data) is not None


def check_manifest(
    data: Mapping[str, Any], crd: Sequence[dict[str, Any]] | None = None
) -> Iterator[Problem]:
    """Every problem of one manifest. A kind that `crd` defines is held to that definition, strictly."""
    # The models are built on import, which a run over pipelines alone should not pay for.
    from sagekeel.lint.manifest.deployment import deployment_problems
    from sagekeel.lint.manifest.operator import operator_problems

    if (kind := kind_of(data)) == DEPLOYMENT:
        yield from deployment_problems(data)
    elif kind:
        yield from operator_problems(data, kind, crd or ())
