"""The tests that a Condition step can make."""

from collections.abc import Sequence
from typing import Any

from sagekeel_cdk.pipeline.expressions import Value


class Condition:
    """One test. Make it with the methods below."""

    def __init__(self, kind: str, **operands: Any) -> None:
        self.source = {"Type": kind, **operands}

    @classmethod
    def equals(cls, left: Value, right: Value) -> Condition:
        return cls("Equals", LeftValue=left, RightValue=right)

    @classmethod
    def greater_than(cls, left: Value, right: Value) -> Condition:
        return cls("GreaterThan", LeftValue=left, RightValue=right)

    @classmethod
    def greater_than_or_equal_to(cls, left: Value, right: Value) -> Condition:
        return cls("GreaterThanOrEqualTo", LeftValue=left, RightValue=right)

    @classmethod
    def less_than(cls, left: Value, right: Value) -> Condition:
        return cls("LessThan", LeftValue=left, RightValue=right)

    @classmethod
    def less_than_or_equal_to(cls, left: Value, right: Value) -> Condition:
        return cls("LessThanOrEqualTo", LeftValue=left, RightValue=right)

    @classmethod
    def is_in(cls, value: Value, choices: Sequence[Value]) -> Condition:
        return cls("In", QueryValue=value, Values=choices)

    @classmethod
    def not_(cls, condition: Condition) -> Condition:
        return cls("Not", Condition=sources([condition])[0])

    @classmethod
    def or_(cls, *conditions: Condition) -> Condition:
        return cls("Or", Conditions=sources(conditions))


def sources(conditions: Sequence[Condition]) -> list[dict[str, Any]]:
    """The conditions' JSON."""
    given = conditions if isinstance(conditions, Sequence) else ()
    if not given or not all(isinstance(condition, Condition) for condition in given):
        raise ValueError(
            f"conditions is {conditions!r}; it must list one or more, such as "
            "Condition.equals(a, b)."
        )
    return [condition.source for condition in given]
