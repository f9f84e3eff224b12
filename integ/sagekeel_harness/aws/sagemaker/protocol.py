"""What the handlers of SageMaker's calls share: the call, its refusal, and paged lists."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from moto.utilities.utils import get_partition

from sagekeel_harness.aws.isolation import ACCOUNT_ID

type Reply = dict[str, Any] | None
"""A response's body, with times in seconds since 1970. None hands the call on to moto."""


class Refusal(Exception):
    """An error response."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


@dataclass(frozen=True)
class ApiCall:
    region: str
    body: dict[str, Any]
    is_from_job: bool = False
    """A step's own code or work made it, or may have."""

    def __getitem__(self, key: str) -> Any:
        if key not in self.body:
            raise Refusal("ValidationException", f"{key} is required.")
        return self.body[key]

    def is_between(self, date: float, after_key: str, before_key: str) -> bool:
        """Whether `date` passes a List call's two filters of these names."""
        return bool(self.body.get(after_key, 0) < date < self.body.get(before_key, math.inf))


type HasEnded = Callable[[], bool]


@dataclass(frozen=True)
class Operation:
    answer: Callable[[ApiCall], Reply]
    watches: Callable[[ApiCall], HasEnded] | None = None
    """For a call that looks at something: the clock first jumps until that has ended."""
    starts_steps: bool = False
    """What the call makes due at once happens before it returns."""
    amends: Callable[[ApiCall], dict[str, Any]] | None = None
    """For a call that is handed on to moto: the keys that its reply lacks."""
    is_copied: Callable[[ApiCall], bool] | None = None
    """Whether moto gets the call too, later, for the calls that it answers, such as ListTags."""


def arn_of(region: str, resource: str) -> str:
    return f"arn:{get_partition(region)}:sagemaker:{region}:{ACCOUNT_ID}:{resource}"


def page(
    call: ApiCall, key: str, rows: Iterable[Mapping[str, Any]], default_order: str = "Descending"
) -> dict[str, Any]:
    """One page of a List call, from `rows` in ascending order."""
    listed = list(rows)
    if call.body.get("SortOrder", default_order) == "Descending":
        listed.reverse()
    token = str(call.body.get("NextToken", 0))
    if not token.isdecimal():
        raise Refusal("ValidationException", "NextToken is not one that this call gave.")
    start = int(token)
    end = start + call.body.get("MaxResults", len(listed))
    reply: dict[str, Any] = {key: listed[start:end]}
    if end < len(listed):
        reply["NextToken"] = str(end)
    return reply
