"""Get, Std:Join, Std:JsonGet and conditions: where they stand, and what they come to."""

import json
import operator
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeGuard

from sagekeel.nested import required_at
from sagekeel.pipeline.paths import parse_json_path, parse_path
from sagekeel.problems import Path, shown

FUNCTIONS = ("Get", "Std:Join", "Std:JsonGet")
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "Equals": operator.eq,
    "GreaterThan": operator.gt,
    "GreaterThanOrEqualTo": operator.ge,
    "LessThan": operator.lt,
    "LessThanOrEqualTo": operator.le,
}
_CONTAINERS = (dict, list)

type FoundExpressions = list[tuple[Path, dict[str, Any]]]
"""Expressions, each with the path at which it stands."""


class Unsettled(Exception):
    """A value that only a real run would give, such as a metric. The message names it."""


class EvaluationError(Exception):
    """What would fail the step on AWS too."""


class Scope(Protocol):
    def get(self, text: str, path: Path) -> Any:
        """The value of a Get. A property file's value is its S3 URI."""

    def read_json(self, uri: str) -> Any: ...


def is_expression(value: object) -> TypeGuard[dict[str, Any]]:
    if not isinstance(value, dict) or len(value) != 1:
        return False
    key = next(iter(value))
    return isinstance(key, str) and (key == "Get" or key.startswith("Std:"))


def expressions_in(value: object, path: Path = ()) -> FoundExpressions:
    """Every expression in `value`, those inside other expressions too."""
    found: FoundExpressions = []
    if isinstance(value, _CONTAINERS):
        _collect_expressions(value, path, found)
    return found


def _collect_expressions(value: Any, path: Path, found: FoundExpressions) -> None:
    """This visits every value of a definition, and nested generators would cost double."""
    if len(value) == 1 and is_expression(value):  # The length is much the quicker test.
        found.append((path, value))
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        if isinstance(child, _CONTAINERS):
            _collect_expressions(child, (*path, key), found)


def evaluate(value: Any, scope: Scope) -> Any:
    """The value of an expression; anything else is its own value."""
    if not is_expression(value):
        return value
    ((function, body),) = value.items()
    if function == "Get":
        return scope.get(body, parse_path(body))
    if function == "Std:Join":
        parts = [as_text(evaluate(part, scope)) for part in body["Values"]]
        return as_text(body.get("On", "")).join(parts)
    if function != "Std:JsonGet":
        raise Unsettled(f"the value of {function}")
    uri = as_text(evaluate(body.get("PropertyFile") or body["S3Uri"], scope))
    try:
        return required_at(scope.read_json(uri), parse_json_path(body["Path"]))
    except Unsettled, ValueError:
        raise Unsettled(f"{body['Path']} in {uri.rpartition('/')[2]}") from None
    except LookupError:
        raise EvaluationError(f"{uri} has nothing at {body['Path']}.") from None


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def all_hold(conditions: list[Any], scope: Scope) -> bool:
    return not _any_is(False, conditions, scope)


def _any_is(outcome: bool, conditions: list[Any], scope: Scope) -> bool:
    """One condition that comes to `outcome` decides, even if another is unsettled."""
    unsettled = None
    for condition in conditions:
        try:
            if _holds(condition, scope) is outcome:
                return True
        except Unsettled as error:
            unsettled = error
    if unsettled:
        raise unsettled
    return False


def _holds(condition: Mapping[str, Any], scope: Scope) -> bool:
    kind = condition["Type"]
    if kind == "Not":
        return not _holds(condition["Condition"], scope)
    if kind == "Or":
        return _any_is(True, condition["Conditions"], scope)
    if kind == "In":
        query = condition["QueryValue"]
        options = [
            {"Type": "Equals", "LeftValue": query, "RightValue": value}
            for value in condition["Values"]
        ]
        return _any_is(True, options, scope)
    left = evaluate(condition["LeftValue"], scope)
    right = evaluate(condition["RightValue"], scope)
    try:
        return bool(COMPARISONS[kind](left, right))
    except TypeError:
        raise EvaluationError(f"{kind} cannot compare {shown(left)} with {shown(right)}.") from None
