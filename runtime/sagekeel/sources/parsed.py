"""What the JSON and YAML readers give back, and the limits that both keep to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sagekeel.nested import value_at
from sagekeel.problems import Code, Path, Problem, shown

DUPLICATE_KEY = Code("SK001", "error")

MAX_BYTES = 64 * 2**20
MAX_LINES = 4_000_000
MAX_DEPTH = 100
MAX_DOCUMENTS = 50_000
MAX_DUPLICATE_KEYS = 100
"""How many are reported in one JSON value or YAML document."""

TOO_DEEP = f"It is nested more than {MAX_DEPTH} levels deep, which is the limit."
TOO_MANY_DOCUMENTS = f"It holds over {MAX_DOCUMENTS:,} documents, which is the limit."


class ParseError(Exception):
    """Text that cannot be read. Whoever catches it knows the file."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Parsed:
    """One JSON value or YAML document, or a part of one."""

    value: Any
    line_of: Callable[[Path], int]
    """The line of the value at a path, or of its nearest parent that is there."""
    problems: tuple[Problem, ...] = ()
    block_line: Callable[[Path], int | None] = lambda path: None
    """For a string that the file holds line for line (YAML's `|`), the line on which it starts."""
    json_text: str | None = None
    """The text of a whole JSON value, exactly as it was written."""

    def part(self, *path: str | int) -> Parsed:
        """What is at `path`; its value is None if a key is missing."""
        problems = tuple(
            problem.code.at(problem.path[len(path) :], problem.message)
            for problem in self.problems
            if problem.path[: len(path)] == path
        )
        return Parsed(
            value_at(self.value, *path),
            line_of=lambda rest: self.line_of(path + rest),
            problems=problems,
            block_line=lambda rest: self.block_line(path + rest),
        )

    def items(self) -> Iterator[Parsed]:
        """The items of a list; nothing if this is no list."""
        if isinstance(self.value, list):
            yield from map(self.part, range(len(self.value)))


def duplicate_key(path: Path) -> Problem:
    fix = "Remove one."
    if path == ("apiVersion",):
        fix = "If a second object starts here, put --- above it."
    message = f"The key {shown(path[-1])} is given twice, so one value is lost. {fix}"
    return DUPLICATE_KEY.at(path, message)


def is_too_deep(value: object) -> bool:
    return any(depth >= MAX_DEPTH for depth, _ in enumerate(_levels(value)))


def count_values(value: object) -> int:
    return sum(sum(map(len, level)) for level in _levels(value))


def _levels(value: object) -> Iterator[list[Any]]:
    """The objects and lists at each depth. Nothing recurses, since the depth is not yet known."""
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    while level:
        yield level
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
