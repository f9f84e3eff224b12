"""Keeping a warning quiet. That takes a reason, and never works on an error."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sagekeel.nested import value_at
from sagekeel.problems import Code, Path, Problem, shown
from sagekeel.sources.document import SUPPRESS_PREFIX, Document, suppressions_in

BAD_SUPPRESSION = Code("SK002", "error")


def complaint(code: str, reason: object) -> str | None:
    """Why this is no suppression, or None if it is one."""
    if not re.fullmatch("SK[0-9]{3}", code.upper()):
        return f"{shown(code)} cannot be suppressed, since it is not a lint code such as SK110."
    if not isinstance(reason, str) or not reason.strip():
        return f"The suppression of {code} needs a reason, as text."
    return None


def without_suppressed(
    problems: Sequence[Problem], document: Document, more: Mapping[str, str]
) -> list[Problem]:
    """`problems`, less the warnings that the document or `more` suppresses."""
    kept = []
    suppressed = set()
    for path, code, reason in _suppressions(document, more):
        if message := complaint(code, reason):
            kept.append(BAD_SUPPRESSION.at(path, message))
        else:
            suppressed.add(code.upper())
    for problem in problems:
        if problem.code.id not in suppressed:
            kept.append(problem)
        elif problem.is_error:
            message = f"{problem.message} An error cannot be suppressed."
            kept.append(replace(problem, message=message))
    return kept


def _suppressions(
    document: Document, more: Mapping[str, str]
) -> Iterator[tuple[Path, str, object]]:
    """Each one's path in the document, its code and its reason."""
    path = ("Metadata",) if document.kind == "pipeline" else ("metadata", "annotations")
    for code, reason in suppressions_in(value_at(document.data, *path)).items():
        yield (*path, SUPPRESS_PREFIX + code), code, reason
    for code, reason in (*document.suppressions.items(), *more.items()):
        yield (), code, reason
