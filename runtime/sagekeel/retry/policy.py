"""A retry policy, and the rules that make one valid."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sagekeel.problems import Code, Problem, closest, did_you_mean, raise_errors, shown
from sagekeel.ranges import Range, python_name
from sagekeel.tokens import is_unresolved

MALFORMED = Code("SK101", "error")
BAD_EXCEPTION_TYPE = Code("SK102", "error")
OUT_OF_RANGE = Code("SK103", "error")
TWO_LIMITS = Code("SK104", "error")
TYPE_NOT_A_LIST = Code("SK105", "warning")

DEFAULT_MAX_ATTEMPTS = 5


class ExceptionType(StrEnum):
    """The failures that SageMaker can retry."""

    SERVICE_FAULT = "Step.SERVICE_FAULT"
    THROTTLING = "Step.THROTTLING"
    JOB_INTERNAL_ERROR = "SageMaker.JOB_INTERNAL_ERROR"
    CAPACITY_ERROR = "SageMaker.CAPACITY_ERROR"
    RESOURCE_LIMIT = "SageMaker.RESOURCE_LIMIT"


_RANGES = {
    "IntervalSeconds": Range(0, 43_200),
    "BackoffRate": Range(0, whole=False),
    "MaxAttempts": Range(0, 20),
    "ExpireAfterMin": Range(0, 14_400),
}
_KEYS = ("ExceptionType", *_RANGES)


@dataclass(frozen=True)
class RetryPolicy:
    """When to retry a failure, and when to give up. A bad value raises ValueError.

    Args:
        exception_types: The failures that this policy retries.
        interval_seconds: The wait before the first retry, 0 to 43,200.
        backoff_rate: Each wait is this many times the one before.
        max_attempts: The number of *retries*, 0 to 20: 5 means six attempts, and 0 means never retry.
            It is 5 when neither this nor `expire_after_min` is given.
        expire_after_min: An error that comes this many minutes or more after the step first started is not
            retried, 0 to 14,400. It cannot be combined with `max_attempts`.
    """

    exception_types: Sequence[ExceptionType]
    interval_seconds: float = 1
    backoff_rate: float = 2.0
    max_attempts: float | None = None
    expire_after_min: float | None = None

    def __post_init__(self) -> None:
        types: Any = self.exception_types
        if isinstance(types, str | tuple | set | frozenset):
            types = (
                [types]
                if isinstance(types, str)
                else list(types)
                if isinstance(types, tuple)
                else sorted(types)
            )
        numbers = {key: getattr(self, python_name(key)) for key in _RANGES}
        given = {key: value for key, value in numbers.items() if value is not None}
        raise_errors(policy_problems({"ExceptionType": types, **given}, _option_name))

        defaults = {"IntervalSeconds": 1, "BackoffRate": 2.0}
        if "ExpireAfterMin" not in given:
            defaults["MaxAttempts"] = DEFAULT_MAX_ATTEMPTS
        known = (name if is_unresolved(name) else ExceptionType(name) for name in types)
        object.__setattr__(self, "exception_types", tuple(dict.fromkeys(known)))
        for key, value in (defaults | given).items():
            object.__setattr__(self, python_name(key), _RANGES[key].tidy(value))

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "RetryPolicy":
        """Read one entry of a step's RetryPolicies."""
        raise_errors(policy_problems(data))
        return cls(
            data["ExceptionType"], **{python_name(key): data[key] for key in _RANGES if key in data}
        )

    def to_json(self) -> dict[str, Any]:
        """One entry of a step's RetryPolicies. A limit of 0 is kept: without it, "never" would mean five retries."""
        numbers = {
            key: value for key in _RANGES if (value := getattr(self, python_name(key))) is not None
        }
        return {"ExceptionType": [str(name) for name in self.exception_types], **numbers}


def _option_name(key: str) -> str:
    return "exception_types" if key == "ExceptionType" else python_name(key)


def policy_problems(data: object, spell: Callable[[str], str] = str) -> Iterator[Problem]:
    """Check one policy in its JSON form. `spell` gives the name by which the user knows each key."""
    if not isinstance(data, Mapping):
        yield MALFORMED.at(
            (), f"A retry policy is {shown(data)}; it must be an object with an ExceptionType."
        )
        return
    for key in data:
        if key not in _KEYS:
            hint = did_you_mean(str(key), _KEYS) or f" The keys are {', '.join(_KEYS)}."
            yield MALFORMED.at((key,), f"A retry policy has no key {shown(key)}.{hint}")
    yield from _exception_type_problems(data.get("ExceptionType"), spell("ExceptionType"))
    for key, allowed in _RANGES.items():
        if key in data and (complaint := allowed.complaint(spell(key), data[key])):
            if (
                key == "MaxAttempts"
                and isinstance(data[key], int)
                and data[key] > 0
                and data[key] is not True
            ):
                complaint += f" To retry for longer, use {spell('ExpireAfterMin')}."
            yield OUT_OF_RANGE.at((key,), complaint)
    if "MaxAttempts" in data and "ExpireAfterMin" in data:
        attempts, expiry = (
            f"{spell(key)} ({shown(data[key])})" for key in ("MaxAttempts", "ExpireAfterMin")
        )
        yield TWO_LIMITS.at(
            ("ExpireAfterMin",), f"{attempts} and {expiry} are both set; SageMaker allows only one."
        )


def _exception_type_problems(types: object, name: str) -> Iterator[Problem]:
    path = ("ExceptionType",)
    valid = [member.value for member in ExceptionType]
    if isinstance(types, str):
        if not is_unresolved(types):
            yield TYPE_NOT_A_LIST.at(
                path, f"{name} is one string; AWS documents a list. Write [{shown(types)}]."
            )
        types = [types]
    if not isinstance(types, list) or not types:
        given = "missing" if types is None else shown(types)
        yield BAD_EXCEPTION_TYPE.at(
            path, f"{name} is {given}; it must list one or more of {', '.join(valid)}."
        )
        return
    for index, entry in enumerate(types):
        if entry not in valid and not is_unresolved(entry):
            match = closest(str(entry).rpartition(".")[2], ExceptionType.__members__)
            hint = (
                f"Did you mean {ExceptionType[match]}?"
                if match
                else f"The types are {', '.join(valid)}."
            )
            yield BAD_EXCEPTION_TYPE.at(
                (*path, index), f"{name} has {shown(entry)}, which SageMaker lacks. {hint}"
            )
