"""Keeping a warning quiet. That takes a reason, and never works on an error."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sagekeel.nested import value_at
from sagekeel.problems import Code, Path, Problem, shown
from sagekeel.sources.document import SUPPRESS_PREFIX, Document, suppressions_in

BAD_SUPPRESSION = Code("SK002", "error")

PREFIX = SUPPRESS_PREFIX
"""The key PREFIX + "SK110", with the reason as its value, in a Metadata or annotations object suppresses SK110."""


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
    home = ("Metadata",) if document.kind == "pipeline" else ("metadata", "annotations")
    inside = suppressions_in(value_at(document.data, *home))
    asked: list[tuple[Path, str, object]] = [
        ((*home, PREFIX + code), code, why) for code, why in inside.items()
    ]
    asked += [((), code, why) for code, why in (*document.suppressions.items(), *more.items())]

    kept, quiet = [], set()
    for path, code, reason in asked:
        if message := complaint(code, reason):
            kept.append(BAD_SUPPRESSION.at(path, message))
        else:
            quiet.add(code.upper())
    for problem in problems:
        if problem.code.id not in quiet:
            kept.append(problem)
        elif problem.is_error:
            kept.append(
                replace(problem, message=f"{problem.message} An error cannot be suppressed.")
            )
    return kept
