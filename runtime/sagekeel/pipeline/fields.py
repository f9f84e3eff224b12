"""Reading a request for the rules across its fields, and the forms that many such rules share.

A rule sees only what is certain. An expression, a token or a rehearsal's stand-in counts as
given, but has no value.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.expressions import is_expression
from sagekeel.pipeline.request_codes import (
    BAD_DEFAULT,
    CONFLICT,
    NEEDS_ANOTHER,
    NOT_ALLOWED,
    REPEATED,
)
from sagekeel.pipeline.shape_checks import member_name
from sagekeel.problems import Code, Path, Problem, shown
from sagekeel.sources.stand_ins import WORD as STAND_IN
from sagekeel.tokens import is_unresolved

type Problems = Iterator[Problem]


class Fields:
    """One object in a request. It may be missing, or be known only when the pipeline runs."""

    __slots__ = ("_defaults", "data", "is_opaque", "path")

    def __init__(
        self, value: Any, path: Path = (), defaults: Mapping[str, Any] = frozendict()
    ) -> None:
        is_plain = isinstance(value, dict) and not is_expression(value)
        self.data: Mapping[str, Any] = value if is_plain else {}
        self.path = path
        self._defaults = defaults
        self.is_opaque = not is_plain and value is not None
        """Whether an expression or a token stands for it, so that it may hold anything."""

    def __bool__(self) -> bool:
        return bool(self.data)

    def __getitem__(self, key: str) -> Fields:
        """The object at `key`."""
        child = Fields(self.data.get(key), (*self.path, key), self._defaults)
        child.is_opaque |= self.is_opaque
        return child

    def each(self, key: str) -> list[Fields]:
        """The objects in the list at `key`."""
        listed = self.data.get(key)
        if not isinstance(listed, list):
            return []
        return [
            Fields(entry, (*self.path, key, index), self._defaults)
            for index, entry in enumerate(listed)
        ]

    def has(self, key: str) -> bool:
        value = self.data.get(key)
        return value is not None and value != []

    def lacks(self, key: str) -> bool:
        """Whether `key` is certainly not given."""
        return not self.is_opaque and not self.has(key)

    def value(self, key: str) -> Any:
        """The single value at `key`, if it is known. Text may hold tokens."""
        return self._known(self.data.get(key))

    def values(self, key: str) -> list[Any]:
        """The single values in the list at `key`, with None for each that is not known."""
        listed = self.data.get(key)
        return [self._known(entry) for entry in listed] if isinstance(listed, list) else []

    def text(self, key: str, default: str | None = None) -> str | None:
        """The text at `key` if all of it is known, or `default` if the key is not given."""
        value = self.value(key)
        if isinstance(value, str):
            return None if is_unresolved(value) else value
        return default if self.lacks(key) else None

    def number(self, key: str) -> float | None:
        value = self.value(key)
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return value if is_number and not is_unresolved(value) else None

    def is_on(self, key: str) -> bool:
        return self.value(key) is True

    def is_off(self, key: str) -> bool:
        """Whether a flag is certainly false, or left out."""
        return self.lacks(key) or self.value(key) is False

    def problem(self, code: Code, key: str, complaint: str) -> Problem:
        """A problem at `key`, whose message is the key's full name and then `complaint`."""
        path = (*self.path, key)
        name = member_name(path).removeprefix("Arguments.")
        return code.at(path, f"{name} {complaint}")

    def _known(self, value: Any) -> Any:
        if isinstance(value, dict):
            default = self._defaults.get(str(value.get("Get")))
            # An empty default is how people say "must be given".
            value = None if default == "" else default
        is_stand_in = isinstance(value, str) and STAND_IN in value
        return None if is_stand_in or isinstance(value, dict | list) else value


def apply_rules(
    rules: Callable[[Fields], Iterable[Problem]], data: Any, declarations: Declarations
) -> Problems:
    """What `rules` find in `data`.

    An error that only the parameters' defaults bring about is a warning, since an execution can
    give other values.
    """
    with_defaults = list(rules(Fields(data, (), declarations.defaults)))
    if not with_defaults or not declarations.defaults:
        yield from with_defaults
        return
    certain = list(rules(Fields(data)))
    yield from certain
    reported = {(problem.code, problem.path) for problem in certain}
    for problem in with_defaults:
        if (problem.code, problem.path) not in reported:
            code = BAD_DEFAULT if problem.is_error else problem.code
            yield code.at(problem.path, f"With the parameters' defaults, {problem.message}")


def at_most_one(holder: Fields, *keys: str) -> Problems:
    given = [key for key in keys if holder.has(key)]
    if len(given) > 1:
        yield holder.problem(CONFLICT, given[1], f"cannot be given with {given[0]}. Keep one.")


def exactly_one(holder: Fields, *keys: str) -> Problems:
    """Passes over a `holder` that is itself missing."""
    given = [key for key in keys if holder.has(key)]
    if len(given) > 1:
        yield from at_most_one(holder, *keys)
    elif holder and not given:
        others = " or ".join(keys[1:])
        yield holder.problem(NEEDS_ANOTHER, keys[0], f"is missing; SageMaker needs it or {others}.")


def required(holder: Fields, key: str, when: str) -> Problems:
    """`when` ends the sentence "SageMaker needs it ..."."""
    if holder.lacks(key):
        yield holder.problem(NEEDS_ANOTHER, key, f"is missing; SageMaker needs it {when}.")


def refused(holder: Fields, key: str, when: str) -> Problems:
    """`when` ends the sentence "It cannot be given ..."."""
    if holder.has(key):
        yield holder.problem(CONFLICT, key, f"cannot be given {when}. Leave it out.")


def at_most(holder: Fields, key: str, limit: float) -> Problems:
    value = holder.number(key)
    if value is not None and value > limit:
        yield holder.problem(NOT_ALLOWED, key, f"is {value}; SageMaker allows at most {limit}.")


def one_of(holder: Fields, key: str, numbers: Collection[int]) -> Problems:
    value = holder.number(key)
    if value is not None and value not in numbers:
        allowed = ", ".join(map(str, numbers))
        yield holder.problem(NOT_ALLOWED, key, f"is {value}; SageMaker allows {allowed}.")


def distinct(holders: Iterable[Fields], *keys: str) -> Problems:
    """No two of `holders` may have one value at any of `keys`."""
    first_paths: dict[Any, Path] = {}
    for holder in holders:
        for key in keys:
            value = holder.value(key)
            if value is None:
                continue
            if value in first_paths:
                first = member_name(first_paths[value])
                complaint = f"is {shown(value)}, as {first} is. SageMaker needs them to differ."
                yield holder.problem(REPEATED, key, complaint)
            first_paths.setdefault(value, (*holder.path, key))
