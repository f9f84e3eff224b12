"""Checks of the definition's own keys, which lint and the step types share."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

from sagekeel.problems import Choices, Code, Path, Problem, closest, did_you_mean, shown
from sagekeel.tokens import is_unresolved

MALFORMED = Code("SK201", "error")
OVER_OLD_LIMIT = Code("SK206", "warning")
UNKNOWN_TO_US = Code("SK207", "warning")

_MOST_NAMES_LISTED = 8


def key_problems(data: Mapping[str, Any], known: Collection[str], holder: str) -> Iterator[Problem]:
    """A near miss of a known key is an error. Any other key may be newer than sagekeel."""
    for key in data:
        if key in known:
            continue
        finding = f"{holder} has no key {shown(key)}"
        if meant := closest(str(key), known, cutoff=0.8):
            yield MALFORMED.at((key,), f"{finding}. Did you mean {meant}?")
        else:
            yield UNKNOWN_TO_US.at((key,), f"{finding} that sagekeel knows of.")


def object_list_problems(holder: Mapping[str, Any], key: str) -> Iterator[Problem]:
    """`holder[key]` may be missing; otherwise it must be a list of objects."""
    listed = holder.get(key)
    if listed is None:
        return
    if not isinstance(listed, list):
        yield MALFORMED.at((key,), f"{key} is {shown(listed)}; it must be a list of objects.")
        return
    for index, entry in enumerate(listed):
        if not isinstance(entry, dict):
            message = f"{key} holds {shown(entry)}; each entry must be an object."
            yield MALFORMED.at((key, index), message)


def over_old_limit(path: Path, finding: str, limit: str) -> Problem:
    message = f"{finding}; in 2023 AWS allowed {limit}. Check your account's quota."
    return OVER_OLD_LIMIT.at(path, message)


class KnownNames:
    """The names of one kind of thing. Keep one for a long list: it is indexed only once."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def complaint(self, what: str, name: object) -> str | None:
        """A sentence that says that there is no such `what`.

        None if there is one, or may be at deploy time.
        """
        if name in self._names or is_unresolved(name) or self._has_tokens:
            return None
        hint = did_you_mean(str(name), self._choices)
        if not hint and 0 < len(self._names) <= _MOST_NAMES_LISTED:
            verb = "is" if len(self._names) == 1 else "are"
            hint = f" There {verb} {', '.join(self._names)}."
        return f"There is no {what} {shown(name)}.{hint}"

    @cached_property
    def _has_tokens(self) -> bool:
        return any(map(is_unresolved, self._names))

    @cached_property
    def _choices(self) -> Choices:
        return Choices(self._names)


def unknown_name(what: str, name: object, known: Collection[str]) -> str | None:
    """`KnownNames.complaint`, for a short list."""
    return None if name in known else KnownNames(known).complaint(what, name)
