"""Every rule over one document. `sagekeel lint` and synth both come through `check`."""

from collections.abc import Mapping
from typing import Any

from sagekeel.lint.suppress import without_suppressed
from sagekeel.problems import Problem
from sagekeel.sources.document import Document
lazy from sagekeel.lint.manifest import check_manifest, is_ours
lazy from sagekeel.lint.pipeline import check_pipeline

__all__ = ["check", "is_checked"]


def check(
    document: Document,
    *,
    crd: list[dict[str, Any]] | None = None,
    suppress: Mapping[str, str] | None = None,
) -> list[Problem]:
    """The document's problems, less the warnings that it, or `suppress`, suppresses."""
    if document.kind == "pipeline":
        found = check_pipeline(document.data)
    else:
        found = check_manifest(document.data, crd)
    return without_suppressed([*document.problems, *found], document, suppress or {})


def is_checked(document: Document) -> bool:
    """Whether there are rules for it. Other kinds of Kubernetes object are passed over."""
    return document.kind == "pipeline" or is_ours(document.data)
