"""What the JSON and YAML readers give back, and the limits that both keep to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sagekeel.nested import value_at
from sagekeel.problems import Code, Path, Problem, shown

DUPLICATE_KEY = Code("SK001", "error")

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 100
TOO_DEEP = f"It is nested more than {MAX_DEPTH} levels deep, which is the limit."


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
    """For a string that the file holds line for line (YAML's `|`), the line on which its text starts."""

    def part(self, *path: str | int) -> "Parsed":
        """What is at `path`; its value is None if a key is missing."""
        value = self.value
        for key in path:
            value = (
                value[key]
                if isinstance(key, int) and isinstance(value, list)
                else value_at(value, str(key))
            )
        problems = tuple(
            problem.code.at(problem.path[len(path) :], problem.message)
            for problem in self.problems
            if problem.path[: len(path)] == path
        )
        return Parsed(
            value,
            lambda rest: self.line_of(path + rest),
            problems,
            lambda rest: self.block_line(path + rest),
        )


def duplicate_key(path: Path) -> Problem:
    fix = (
        "If a second object starts here, put --- above it."
        if path == ("apiVersion",)
        else "Remove one."
    )
    return DUPLICATE_KEY.at(
        path, f"The key {shown(path[-1])} is given twice, so one value is lost. {fix}"
    )


def is_too_deep(value: object) -> bool:
    """Measured level by level, so that nothing recurses until the depth is known."""
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True
