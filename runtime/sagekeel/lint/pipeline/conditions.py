"""A Condition step's conditions."""

from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.lint.pipeline.arguments import parameter_kind
from sagekeel.pipeline.expressions import COMPARISONS, is_expression
from sagekeel.pipeline.parameters import is_kind
from sagekeel.problems import Code, Path, Problem, did_you_mean, shown
from sagekeel.tokens import is_unresolved

MALFORMED = Code("SK230", "error")
MIXED_TYPES = Code("SK231", "warning")

_OPERANDS = dict.fromkeys(COMPARISONS, ("LeftValue", "RightValue")) | {
    "In": ("QueryValue", "Values"),
    "Not": ("Condition",),
    "Or": ("Conditions",),
}


def condition_problems(step: Mapping[str, Any], parameters: Mapping[str, str]) -> Iterator[Problem]:
    if step.get("Type") == "Condition" and isinstance(arguments := step.get("Arguments"), dict):
        yield from _list_problems(
            arguments.get("Conditions"), ("Arguments", "Conditions"), parameters
        )


def _list_problems(
    conditions: object, path: Path, parameters: Mapping[str, str]
) -> Iterator[Problem]:
    if not isinstance(conditions, list):
        yield MALFORMED.at(
            path, f"Conditions is {shown(conditions)}; it must be a list of conditions."
        )
        return
    for index, condition in enumerate(conditions):
        yield from _problems(condition, (*path, index), parameters)


def _problems(condition: Any, path: Path, parameters: Mapping[str, str]) -> Iterator[Problem]:
    kind = condition.get("Type") if isinstance(condition, dict) else None
    if not isinstance(kind, str) or kind not in _OPERANDS:
        hint = did_you_mean(str(kind), _OPERANDS) or f" The types are {', '.join(_OPERANDS)}."
        yield MALFORMED.at(path, f"A condition's Type is {shown(kind)}.{hint}")
    elif (given := set(condition) - {"Type"}) != set(operands := _OPERANDS[kind]):
        has = ", ".join(sorted(map(shown, given))) or "nothing"
        yield MALFORMED.at(
            path, f"A condition of type {kind} takes {' and '.join(operands)}, but has {has}."
        )
    elif kind == "Not":
        yield from _problems(condition["Condition"], (*path, "Condition"), parameters)
    elif kind == "Or":
        yield from _list_problems(condition["Conditions"], (*path, "Conditions"), parameters)
    elif kind == "In" and not isinstance(condition["Values"], list):
        yield MALFORMED.at(
            (*path, "Values"), f"Values is {shown(condition['Values'])}; it must be a list."
        )
    else:
        left, right = (condition[key] for key in operands)
        yield from _operand_problems(
            [left, *(right if kind == "In" else [right])], path, parameters
        )


def _operand_problems(
    values: list[Any], path: Path, parameters: Mapping[str, str]
) -> Iterator[Problem]:
    kinds = set()
    for value in values:
        if is_expression(value):
            kinds.add(parameter_kind(value, parameters))
        elif literal := next(
            (kind for kind in ("String", "Float", "Boolean") if is_kind(value, kind)), None
        ):
            kinds.add(None if is_unresolved(value) else literal)
        else:
            yield MALFORMED.at(
                path,
                f"A condition compares {shown(value)}; it takes text, numbers, true and false.",
            )
    known = sorted({"Float" if kind == "Integer" else kind for kind in kinds if kind})
    if len(known) > 1:
        words = {"String": "text", "Float": "a number", "Boolean": "true or false"}
        sides = " with ".join(words.get(kind, kind) for kind in known)
        yield MIXED_TYPES.at(path, f"A condition compares {sides}. Give both sides one type.")
