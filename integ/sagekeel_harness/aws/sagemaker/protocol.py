"""What the handlers of SageMaker's calls share: the call, its refusal, and paged lists."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from moto.utilities.utils import get_partition

from sagekeel_harness.aws.isolation import ACCOUNT_ID

Reply = dict[str, Any] | None
"""A response's body, with times in seconds since 1970. None hands the call on to moto."""


@dataclass(frozen=True)
class Call:
    region: str
    body: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        if key not in self.body:
            raise Refusal("ValidationException", f"{key} is required.")
        return self.body[key]


class Refusal(Exception):
    """An error response."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.code, self.status = code, status


def arn_of(region: str, resource: str) -> str:
    return f"arn:{get_partition(region)}:sagemaker:{region}:{ACCOUNT_ID}:{resource}"


def page(
    call: Call, key: str, rows: Iterable[Mapping[str, Any]], default_order: str = "Descending"
) -> dict[str, Any]:
    """One page of a List call, from `rows` in ascending order."""
    listed = list(rows)
    if call.body.get("SortOrder", default_order) == "Descending":
        listed.reverse()
    token = str(call.body.get("NextToken", 0))
    if not token.isdecimal():
        raise Refusal("ValidationException", "NextToken is not one that this call gave.")
    end = int(token) + call.body.get("MaxResults", len(listed))
    return {key: listed[int(token) : end]} | ({"NextToken": str(end)} if end < len(listed) else {})


def created_within(call: Call, created: float, after_key: str, before_key: str) -> bool:
    return bool(call.body.get(after_key, 0) < created < call.body.get(before_key, float("inf")))
