"""Whether one statement of an IAM policy applies to a request.

Every answer is True, False, or None for "cannot tell".
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cache
from typing import Any

from sagekeel.sources import stand_ins

type Statement = Mapping[str, Any]
type Answer = bool | None

_ACCOUNT_IN_ARN = re.compile(r"^(arn:[^:]*:[^:]*:[^:]*:)\d{12}:")
_POLICY_VARIABLE = re.compile(r"\$\{[^}]*\}")


@dataclass(frozen=True)
class Access:
    """One action on one resource."""

    action: str
    resource: str
    is_prefix: bool = False
    """`resource` is only how the ARNs begin: the keys under an S3 prefix are not known yet."""
    context: Mapping[str, str] = field(default_factory=dict)
    """The condition keys whose values are known, in lower case."""
    family: str | None = None
    """A pattern for this resource and its like, where a grant on it alone would not be enough."""

    @property
    def shown_resource(self) -> str:
        return f"{self.resource}*" if self.is_prefix else self.resource


def applies(statement: Statement, access: Access) -> Answer:
    """By its action, resource and condition. Its principal is for the caller to judge."""
    action = access.action.lower()
    if not _element(statement, "Action", lambda pattern: _is_like(action, pattern.lower())):
        return False
    return all_of([_resource_applies(statement, access), _conditions_hold(statement, access)])


def any_of(answers: Iterable[Answer]) -> Answer:
    found: Answer = False
    for answer in answers:
        if answer:
            return True
        if answer is None:
            found = None
    return found


def all_of(answers: Iterable[Answer]) -> Answer:
    return negated(any_of(map(negated, answers)))


def negated(answer: Answer) -> Answer:
    return None if answer is None else not answer


def listed(value: Any) -> list[Any]:
    """A policy may give one item in place of a list."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def without_account(arn: str) -> str:
    """Local AWS holds the stacks of every account in one, so ARNs compare without it."""
    return _ACCOUNT_IN_ARN.sub(r"\1:", arn)


def _element(statement: Statement, key: str, matches: Callable[[str], Answer]) -> Answer:
    """Judges an element such as Action, or its opposite, NotAction."""
    if key in statement:
        return any_of(matches(str(pattern)) for pattern in listed(statement[key]))
    excluded = listed(statement.get(f"Not{key}"))
    return negated(any_of(matches(str(pattern)) for pattern in excluded))


def _resource_applies(statement: Statement, access: Access) -> Answer:
    resource = without_account(access.resource)
    # An Allow of some keys under a prefix may be all that the job needs. A Deny may never be met.
    on_part = True if statement.get("Effect") == "Allow" and "Resource" in statement else None

    def matches(written: str) -> Answer:
        pattern = without_account(written)
        widened = _POLICY_VARIABLE.sub("*", pattern)
        if stand_ins.WORD in pattern:
            widened = pattern.partition(stand_ins.WORD)[0] + "*"
        if access.is_prefix:
            answer = _covers_prefix(widened, resource, on_part)
        else:
            answer = _is_like(resource, widened)
        if answer and widened != pattern:
            return None
        return answer

    return _element(statement, "Resource", matches)


def _covers_prefix(pattern: str, prefix: str, on_part: Answer) -> Answer:
    if pattern.endswith("*") and _is_like(prefix, pattern):
        return True
    literal_start = re.split(r"[*?]", pattern)[0]
    if literal_start.startswith(prefix):
        return on_part
    if prefix.startswith(literal_start) and literal_start != pattern:
        return None  # It depends on how the keys go on.
    return False


def _conditions_hold(statement: Statement, access: Access) -> Answer:
    return all_of(
        _condition_holds(operator, access.context.get(key.lower()), listed(values))
        for operator, tests in (statement.get("Condition") or {}).items()
        for key, values in tests.items()
    )


def _condition_holds(operator: str, actual: str | None, values: list[Any]) -> Answer:
    wanted = [str(value) for value in values]
    if actual is None or any("${" in value or stand_ins.WORD in value for value in wanted):
        return None
    operator = operator.removesuffix("IfExists")
    match operator.replace("Not", ""):
        case "StringEquals":
            holds = without_account(actual) in map(without_account, wanted)
        case "StringEqualsIgnoreCase" | "Bool":
            holds = actual.lower() in map(str.lower, wanted)
        case "StringLike" | "ArnLike" | "ArnEquals":
            holds = any(_is_like(without_account(actual), without_account(v)) for v in wanted)
        case _:
            return None
    return not holds if "Not" in operator else holds


def _is_like(text: str, pattern: str) -> bool:
    return _compiled(pattern).match(text) is not None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """IAM's wildcards are a shell's * and ?, but a bracket is only a bracket."""
    return re.compile(translate(pattern.replace("[", "[[]")))
