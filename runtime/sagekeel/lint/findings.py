"""A problem with its file and line, as the commands print it."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from sagekeel.problems import Path, Problem
from sagekeel.sources.document import Document


@dataclass(frozen=True)
class Finding:
    """Its fields are the keys of `sagekeel lint --format json`."""

    code: str
    severity: str
    file: str
    line: int
    path: str
    message: str

    def __str__(self) -> str:
        where = f" [{self.path}]" if self.path else ""
        return printable(
            f"{self.file}:{self.line}: {self.severity} {self.code}: {self.message}{where}"
        )


def findings_of(document: Document, problems: Iterable[Problem]) -> list[Finding]:
    """The problems, in the order of the file."""
    problems = (problem.under((), document.address) for problem in problems)
    found = (
        Finding(
            code.id, code.severity, document.file, document.line_of(path), dotted(path), message
        )
        for code, path, message in (
            (problem.code, problem.path, problem.message) for problem in problems
        )
    )
    return sorted(found, key=lambda finding: finding.line)


def dotted(path: Path) -> str:
    """A path as people write it: Steps[0].Name, or limits["nvidia.com/gpu"]."""
    parts = (
        f".{key}"
        if isinstance(key, str) and re.fullmatch(r"[\w:-]+", key)
        else f"[{json.dumps(key, ensure_ascii=False)}]"
        for key in path
    )
    return "".join(parts).removeprefix(".")


def printable(text: str) -> str:
    """`text` as one line that a terminal only displays: control and direction characters are spelled out."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char == "\u3000" else ascii(char)[1:-1] for char in text
    )
