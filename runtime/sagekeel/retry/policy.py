"""A retry policy, and the rules that make one valid."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Any

from sagekeel.durations import as_seconds, format_duration
from sagekeel.problems import Code, Problem, closest, did_you_mean, raise_errors, shown
from sagekeel.ranges import Range, python_name
from sagekeel.tokens import is_unresolved

MALFORMED = Code("SK101", "error")
BAD_EXCEPTION_TYPE = Code("SK102", "error")
OUT_OF_RANGE = Code("SK103", "error")
TWO_LIMITS = Code("SK104", "error")
TYPE_NOT_A_LIST = Code("SK105", "warning")
UNDOCUMENTED_TYPE = Code("SK108", "warning")

DEFAULT_MAX_ATTEMPTS = 5
TIME_TO_FAIL = 30 * 60
"""The seconds allowed for a job to fail that starts in an outage's last moments."""
_MOST_ATTEMPTS = 20
_LONGEST_EXPIRY_MINUTES = 14_400


class ExceptionType(StrEnum):
    """The failures that SageMaker can retry."""

    SERVICE_FAULT = "Step.SERVICE_FAULT"
    THROTTLING = "Step.THROTTLING"
    JOB_INTERNAL_ERROR = "SageMaker.JOB_INTERNAL_ERROR"
    CAPACITY_ERROR = "SageMaker.CAPACITY_ERROR"
    RESOURCE_LIMIT = "SageMaker.RESOURCE_LIMIT"


_DOCUMENTED_TYPES = tuple(member.value for member in ExceptionType)
UNDOCUMENTED_TYPES = ("Emr.RESOURCE_LIMIT",)
"""In AWS's schema for definitions, but not in its guide. A policy keeps them as text."""

_RANGES = {
    "IntervalSeconds": Range(0, 43_200),
    "BackoffRate": Range(0, whole=False),
    "MaxAttempts": Range(0, _MOST_ATTEMPTS),
    "ExpireAfterMin": Range(0, _LONGEST_EXPIRY_MINUTES),
}
_OPTIONS = {key: python_name(key) for key in _RANGES}
_KEYS = ("ExceptionType", *_RANGES)


@dataclass(frozen=True)
class RetryPolicy:
    """When to retry a failure, and when to give up. A bad value raises ValueError.

    Args:
        exception_types: The failures that this policy retries.
        interval_seconds: The wait before the first retry, 0 to 43,200.
        backoff_rate: Each wait is this many times the one before.
        max_attempts: The number of *retries*, 0 to 20: 5 means six attempts, and 0 means never
            retry. It is 5 when neither this nor `expire_after_min` is given.
        expire_after_min: An error that comes this many minutes or more after the step first
            started is not retried, 0 to 14,400. It cannot be combined with `max_attempts`.
    """

    exception_types: Sequence[ExceptionType]
    interval_seconds: float = 1
    backoff_rate: float = 2.0
    max_attempts: float | None = None
    expire_after_min: float | None = None

    def __post_init__(self) -> None:
        names = _as_list(self.exception_types)
        given = self._numbers()
        raise_errors(policy_problems({"ExceptionType": names, **given}, _option_name))

        types = [ExceptionType(name) if name in _DOCUMENTED_TYPES else name for name in names]
        object.__setattr__(self, "exception_types", tuple(dict.fromkeys(types)))
        defaults = {"IntervalSeconds": 1, "BackoffRate": 2.0}
        if "ExpireAfterMin" not in given:
            defaults["MaxAttempts"] = DEFAULT_MAX_ATTEMPTS
        for key, value in (defaults | given).items():
            object.__setattr__(self, _OPTIONS[key], _RANGES[key].tidy(value))

    @classmethod
    def surviving(
        cls,
        outage: float | str | timedelta,
        exception_types: Sequence[ExceptionType] = (ExceptionType.CAPACITY_ERROR,),
    ) -> RetryPolicy:
        """A policy that outlasts an outage of this length, and resumes soon after it ends.

        It resumes at most 30 s plus 1% of the outage late. With JOB_INTERNAL_ERROR among the
        types, it resumes at most 5% of `outage` late.

        Args:
            outage: Seconds, a timedelta, or text such as "4h". At most ten days.
            exception_types: The failures that the outage causes. By default, only a lack of
                capacity.
        """
        seconds = as_seconds(outage)
        if not 0 < seconds <= _LONGEST_EXPIRY_MINUTES * 60:
            raise ValueError(
                f"The outage is {format_duration(seconds)}; "
                "it must be more than 0, and SageMaker retries for at most 10d."
            )
        # An expiry counts from the step's start, so it would never retry an internal error that
        # comes late in a long job. A count does, and even spacing makes the best use of it.
        if ExceptionType.JOB_INTERNAL_ERROR in cls(exception_types).exception_types:
            interval = math.ceil(seconds / _MOST_ATTEMPTS)
            return cls(exception_types, interval, backoff_rate=1.0, max_attempts=_MOST_ATTEMPTS)

        time_to_fail = min(seconds, TIME_TO_FAIL)
        expiry = min(math.ceil((seconds + time_to_fail) / 60), _LONGEST_EXPIRY_MINUTES)
        interval = min(math.ceil(seconds / _MOST_ATTEMPTS), 30)
        return cls(exception_types, interval, backoff_rate=1.01, expire_after_min=expiry)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> RetryPolicy:
        """Read one entry of a step's RetryPolicies."""
        raise_errors(policy_problems(data))
        options = {option: data[key] for key, option in _OPTIONS.items() if key in data}
        return cls(data["ExceptionType"], **options)

    def to_json(self) -> dict[str, Any]:
        """One entry of a step's RetryPolicies.

        A limit of 0 is kept: without it, "never" would mean five retries.
        """
        return {"ExceptionType": [str(name) for name in self.exception_types], **self._numbers()}

    def to_request(self) -> dict[str, Any]:
        """What the SageMaker SDK calls on each of a step's `retry_policies`."""
        return self.to_json()

    def _numbers(self) -> dict[str, Any]:
        numbers = {key: getattr(self, option) for key, option in _OPTIONS.items()}
        return {key: value for key, value in numbers.items() if value is not None}


def _as_list(types: Any) -> Any:
    match types:
        case str():
            return [types]
        case tuple():
            return list(types)
        case set() | frozenset():
            return sorted(types)
    return types


def _option_name(key: str) -> str:
    return "exception_types" if key == "ExceptionType" else _OPTIONS[key]


def policy_problems(data: object, spell: Callable[[str], str] = str) -> Iterator[Problem]:
    """Check one policy in its JSON form. `spell` gives the user's name for each key."""
    if not isinstance(data, Mapping):
        message = f"A retry policy is {shown(data)}; it must be an object with an ExceptionType."
        yield MALFORMED.at((), message)
        return
    for key in data:
        if key not in _KEYS:
            hint = did_you_mean(str(key), _KEYS) or f" The keys are {', '.join(_KEYS)}."
            yield MALFORMED.at((key,), f"A retry policy has no key {shown(key)}.{hint}")
    yield from _exception_type_problems(data.get("ExceptionType"), spell("ExceptionType"))
    for key, allowed in _RANGES.items():
        if key in data and (complaint := allowed.complaint(spell(key), data[key])):
            if key == "MaxAttempts" and type(data[key]) is int and data[key] > _MOST_ATTEMPTS:
                complaint += f" To retry for longer, use {spell('ExpireAfterMin')}."
            yield OUT_OF_RANGE.at((key,), complaint)
    if "MaxAttempts" in data and "ExpireAfterMin" in data:
        attempts = f"{spell('MaxAttempts')} ({shown(data['MaxAttempts'])})"
        expiry = f"{spell('ExpireAfterMin')} ({shown(data['ExpireAfterMin'])})"
        message = f"{attempts} and {expiry} are both set; SageMaker allows only one."
        yield TWO_LIMITS.at(("ExpireAfterMin",), message)


def _exception_type_problems(types: object, name: str) -> Iterator[Problem]:
    path = ("ExceptionType",)
    documented = ", ".join(_DOCUMENTED_TYPES)
    if isinstance(types, str):
        if not is_unresolved(types):
            message = f"{name} is one string; AWS documents a list. Write [{shown(types)}]."
            yield TYPE_NOT_A_LIST.at(path, message)
        types = [types]
    if not isinstance(types, list) or not types:
        given = "missing" if types is None else shown(types)
        message = f"{name} is {given}; it must list one or more of {documented}."
        yield BAD_EXCEPTION_TYPE.at(path, message)
        return
    for index, entry in enumerate(types):
        if entry in UNDOCUMENTED_TYPES:
            message = f"{entry} is in AWS's schema but not in its guide, so it cannot be rehearsed."
            yield UNDOCUMENTED_TYPE.at((*path, index), message)
        elif entry not in _DOCUMENTED_TYPES and not is_unresolved(entry):
            hint = f"The types are {documented}."
            if match := closest(str(entry).rpartition(".")[2], ExceptionType.__members__):
                hint = f"Did you mean {ExceptionType[match]}?"
            message = f"{name} has {shown(entry)}, which SageMaker lacks. {hint}"
            yield BAD_EXCEPTION_TYPE.at((*path, index), message)
