"""Every rule over one document. `sagekeel lint` and synth both come through `check`."""

from collections.abc import Mapping
from typing import Any

from sagekeel.lint.suppress import without_suppressed
from sagekeel.problems import Problem
from sagekeel.sources.document import Document

__all__ = ["check", "is_checked"]

# Each set of rules is imported when a document needs it: a definition never waits for the manifests' models.


def check(
    document: Document,
    *,
    crd: list[dict[str, Any]] | None = None,
    suppress: Mapping[str, str] | None = None,
) -> list[Problem]:
    """The document's problems, less the warnings that it, or `suppress`, gives a reason to keep quiet about."""
    if document.kind == "pipeline":
        from sagekeel.lint.pipeline import check_pipeline

        found = check_pipeline(document.data)
    else:
        from sagekeel.lint.manifest import check_manifest

        found = check_manifest(document.data, crd)
    return without_suppressed([*document.problems, *found], document, suppress or {})


def is_checked(document: Document) -> bool:
    """Whether there are rules for it. Other kinds of Kubernetes object are passed over."""
    if document.kind == "pipeline":
        return True
    from sagekeel.lint.manifest import is_ours

    return is_ours(document.data)
