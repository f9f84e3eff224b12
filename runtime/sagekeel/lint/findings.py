"""A problem with its file and line, as the commands print it."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from sagekeel.problems import Path, Problem
from sagekeel.sources.document import Document

_PLAIN_KEY = re.compile(r"[\w:-]+")
_FULL_WIDTH_SPACE = "\u3000"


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
        text = f"{self.file}:{self.line}: {self.severity} {self.code}: {self.message}"
        if self.path:
            text += f" [{self.path}]"
        return printable(text)


def findings_of(document: Document, problems: Iterable[Problem]) -> list[Finding]:
    """The problems, in the order of the file."""
    findings = [
        Finding(
            code=problem.code.id,
            severity=problem.code.severity,
            file=document.file,
            line=document.line_of(problem.path),
            path=dotted(problem.path),
            message=problem.under((), subject=document.address).message,
        )
        for problem in problems
    ]
    return sorted(findings, key=lambda finding: finding.line)


def dotted(path: Path) -> str:
    """A path as people write it: Steps[0].Name, or limits["nvidia.com/gpu"]."""
    text = ""
    for key in path:
        if isinstance(key, int):
            text += f"[{key}]"
        elif _PLAIN_KEY.fullmatch(key):
            text += f".{key}"
        else:
            text += f"[{json.dumps(key, ensure_ascii=False)}]"
    return text.removeprefix(".")


def printable(text: str) -> str:
    """`text` as one line that a terminal only displays: control characters are spelled out."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if character.isprintable() or character == _FULL_WIDTH_SPACE:
        return character
    return ascii(character).strip("'")
