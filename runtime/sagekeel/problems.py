"""What a rule reports. The Python types raise it, synth annotates it, and lint prints it with a file and line."""

import json
from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Literal

Path = tuple[str | int, ...]
"""Keys and indexes that lead from a document's root to one value."""


@dataclass(frozen=True)
class Code:
    """A stable name for one kind of problem. Each is declared beside its rule and listed in docs/lint-codes.md."""

    id: str
    severity: Literal["error", "warning"]

    def at(self, path: Path, message: str) -> "Problem":
        return Problem(self, path, message)


@dataclass(frozen=True)
class Problem:
    code: Code
    path: Path
    message: str

    @property
    def is_error(self) -> bool:
        return self.code.severity == "error"

    def under(self, path: Path, subject: str | None = None) -> "Problem":
        """The same problem as the enclosing document sees it: further down, and said of `subject`."""
        return replace(
            self,
            path=path + self.path,
            message=f"{subject}: {self.message}" if subject else self.message,
        )


def raise_errors(problems: Iterable[Problem]) -> None:
    """Raise one ValueError that holds every error; warnings pass."""
    if messages := [problem.message for problem in problems if problem.is_error]:
        raise ValueError("\n".join(messages))


def shown(value: object) -> str:
    """A user's value as a message quotes it: on one line, and short."""
    text = json.dumps(value, ensure_ascii=False, default=_described, skipkeys=True)
    return text if len(text) <= 80 else text[:77] + "..."


def _described(value: object) -> str:
    return f"a {type(value).__name__}" if type(value).__repr__ is object.__repr__ else repr(value)


def closest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The choice that `word` is probably a misspelling of, in any letter case."""
    by_lower, forwards, backwards = _indexed(tuple(choices))
    word = word[:200].lower()
    candidates: Iterable[str] = by_lower
    if (
        len(by_lower) > 100
    ):  # Comparing it with each is slow, so take those that start or end most like it.
        candidates = {
            *_around(word, forwards),
            *(choice[::-1] for choice in _around(word[::-1], backwards)),
        }
    matches = get_close_matches(word, candidates, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


@lru_cache(maxsize=16)  # A definition with many mistakes asks about the same names each time.
def _indexed(choices: tuple[str, ...]) -> tuple[dict[str, str], list[str], list[str]]:
    by_lower = {choice.lower(): choice for choice in choices}
    return by_lower, sorted(by_lower), sorted(choice[::-1] for choice in by_lower)


def _around(word: str, ordered: list[str]) -> list[str]:
    place = bisect(ordered, word)
    return ordered[max(place - 10, 0) : place + 10]


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, with its leading space; empty when nothing is close."""
    match = closest(word, choices)
    return f" Did you mean {match}?" if match else ""
