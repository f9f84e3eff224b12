"""What a rule reports. The Python types raise it, synth annotates it, and lint prints it."""

import json
from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal
lazy from difflib import get_close_matches

type Path = tuple[str | int, ...]
"""Keys and indexes that lead from a document's root to one value."""


@dataclass(frozen=True)
class Code:
    """A stable name for one kind of problem: declared beside its rule, listed in lint-codes.md."""

    id: str
    severity: Literal["error", "warning"]

    def at(self, path: Path, message: str) -> Problem:
        return Problem(self, path, message)


@dataclass(frozen=True)
class Problem:
    code: Code
    path: Path
    message: str

    @property
    def is_error(self) -> bool:
        return self.code.severity == "error"

    def under(self, path: Path, subject: str | None = None) -> Problem:
        """The same problem as seen from the enclosing document, and said of `subject`."""
        message = f"{subject}: {self.message}" if subject else self.message
        return Problem(self.code, path + self.path, message)


def raise_errors(problems: Iterable[Problem]) -> None:
    """Raise one ValueError that holds every error; warnings pass."""
    if messages := [problem.message for problem in problems if problem.is_error]:
        raise ValueError("\n".join(messages))


def shown(value: object) -> str:
    """A user's value as a message quotes it: on one line, and short."""
    text = json.dumps(value, ensure_ascii=False, default=_described, skipkeys=True)
    return text if len(text) <= 80 else text[:77] + "..."


def _described(value: object) -> str:
    if type(value).__repr__ is object.__repr__:
        return f"a {type(value).__name__}"
    return repr(value)


def counted(count: int, noun: str) -> str:
    """Such as "1 step" or "1,200 steps"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


class Choices:
    """Words indexed for `closest`. Make one where many misspellings meet the same long list."""

    def __init__(self, words: Iterable[str]) -> None:
        self._by_lower_case = {word.lower(): word for word in words}
        self._sorted = sorted(self._by_lower_case)
        self._sorted_reversed = sorted(word[::-1] for word in self._by_lower_case)

    def closest(self, word: str, cutoff: float) -> str | None:
        word = word[:200].lower()
        matches = get_close_matches(word, self._candidates(word), n=1, cutoff=cutoff)
        return self._by_lower_case[matches[0]] if matches else None

    def _candidates(self, word: str) -> Iterable[str]:
        if len(self._sorted) <= 100:
            return self._sorted
        # Comparing a word with each is slow, so take those that start or end most like it.
        start_alike = _neighbours(word, self._sorted)
        end_alike = [other[::-1] for other in _neighbours(word[::-1], self._sorted_reversed)]
        return {*start_alike, *end_alike}


def _neighbours(word: str, ordered: list[str]) -> list[str]:
    place = bisect(ordered, word)
    return ordered[max(place - 10, 0) : place + 10]


_cached_choices = lru_cache(maxsize=16)(Choices)


def closest(word: str, choices: Iterable[str] | Choices, cutoff: float = 0.7) -> str | None:
    """The choice that `word` is probably a misspelling of, in any letter case."""
    if not isinstance(choices, Choices):
        choices = _cached_choices(tuple(choices))
    return choices.closest(word, cutoff)


def did_you_mean(word: str, choices: Iterable[str] | Choices) -> str:
    """A sentence to append to a message, with its leading space; empty when nothing is close."""
    match = closest(word, choices)
    return f" Did you mean {match}?" if match else ""
