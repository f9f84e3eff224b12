"""Every rule over one document. `sagekeel lint` and synth both come through `check`."""

from collections.abc import Mapping
from typing import Any

from sagekeel.lint.suppress import without_suppressed
from sagekeel.problems import Problem
from sagekeel.sources.document import Document
lazy from sagekeel.inference.services import Services
lazy from sagekeel.lint.manifest import check_manifest, is_ours
lazy from sagekeel.lint.pipeline import check_pipeline
lazy from sagekeel.lint.pipeline.template import resource_problems

__all__ = ["check", "is_checked"]


def check(
    document: Document,
    *,
    crd: list[dict[str, Any]] | None = None,
    services: Services | None = None,
    suppress: Mapping[str, str] | None = None,
) -> list[Problem]:
    """The document's problems, less the warnings that it, or `suppress`, suppresses.

    Args:
        services: The Kubernetes Services that are deployed with it.
    """
    if document.kind == "pipeline":
        found = [*check_pipeline(document.data), *_resource_problems(document)]
    else:
        found = list(check_manifest(document.data, crd, services))
    return without_suppressed([*document.problems, *found], document, suppress or {})


def _resource_problems(document: Document) -> list[Problem]:
    is_from_template = isinstance(document.properties.get("PipelineDefinition"), dict)
    problems = resource_problems(document.properties) if is_from_template else ()
    return [problem.under(("Properties",)) for problem in problems]


def is_checked(document: Document) -> bool:
    """Whether there are rules for it. Other kinds of Kubernetes object are passed over."""
    return document.kind == "pipeline" or is_ours(document.data)
