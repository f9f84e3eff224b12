"""Condition: evaluates conditions, and runs the steps of one of its two branches."""

from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.nested import items_at, mapping_at
from sagekeel.pipeline.declarations import NO_DECLARATIONS, Declarations
from sagekeel.pipeline.expressions import COMPARISONS, is_expression
from sagekeel.pipeline.key_checks import key_problems, object_list_problems, over_old_limit
from sagekeel.pipeline.parameters import is_kind
from sagekeel.pipeline.shapes import Shape
from sagekeel.pipeline.step_type import EvaluateConditions, Json, Start, StepReport, StepType
from sagekeel.problems import Code, Path, Problem, did_you_mean, shown
from sagekeel.tokens import is_unresolved
lazy from sagekeel.permissions.grants import Grants

MALFORMED_CONDITION = Code("SK230", "error")
MIXED_TYPES = Code("SK231", "warning")

_OLD_MAX_BRANCH_STEPS = 20
_OPERAND_KEYS = dict.fromkeys(COMPARISONS, ("LeftValue", "RightValue")) | {
    "In": ("QueryValue", "Values"),
    "Not": ("Condition",),
    "Or": ("Conditions",),
}
_TYPE_WORDS = {
    "Boolean": "true or false",
    "Float": "a number",
    "Integer": "a number",
    "String": "text",
}


class Condition(StepType):
    branches = ("IfSteps", "ElseSteps")
    needs_arguments = True
    retries = "unsupported"
    exception_types = frozenset()
    is_cacheable = False
    does_work = False

    def key_problems(self, step: Json) -> Iterator[Problem]:
        for problem in self._branch_problems(mapping_at(step, "Arguments")):
            yield problem.under(("Arguments",))

    def _branch_problems(self, arguments: Json) -> Iterator[Problem]:
        known = ("Conditions", *self.branches)
        yield from key_problems(arguments, known, "A Condition step's Arguments")
        for branch in self.branches:
            yield from object_list_problems(arguments, branch)
            count = len(list(items_at(arguments, branch)))
            if count > _OLD_MAX_BRANCH_STEPS:
                finding = f"{branch} has {count} steps"
                yield over_old_limit((branch,), finding, str(_OLD_MAX_BRANCH_STEPS))

    def request_problems(
        self, request: Json, declarations: Declarations = NO_DECLARATIONS
    ) -> Iterator[Problem]:
        return _list_problems(request.get("Conditions"), ("Conditions",), declarations)

    @property
    def property_shapes(self) -> Mapping[str, Shape | None]:
        return {"Outcome": None}

    def metadata(self, report: StepReport) -> dict[str, Any]:
        if "Outcome" not in report.properties:
            return {}
        return {self.name: {"Outcome": str(report.properties["Outcome"])}}

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        """It calls nothing."""

    def start(self, arguments: Json) -> Start:
        return EvaluateConditions(arguments.get("Conditions", []))


def _list_problems(conditions: object, path: Path, declarations: Declarations) -> Iterator[Problem]:
    if not isinstance(conditions, list):
        message = f"Conditions is {shown(conditions)}; it must be a list of conditions."
        yield MALFORMED_CONDITION.at(path, message)
        return
    for index, condition in enumerate(conditions):
        yield from _condition_problems(condition, (*path, index), declarations)


def _condition_problems(
    condition: Any, path: Path, declarations: Declarations
) -> Iterator[Problem]:
    kind = condition.get("Type") if isinstance(condition, dict) else None
    if not isinstance(kind, str) or kind not in _OPERAND_KEYS:
        hint = did_you_mean(str(kind), _OPERAND_KEYS)
        hint = hint or f" The types are {', '.join(_OPERAND_KEYS)}."
        yield MALFORMED_CONDITION.at(path, f"A condition's Type is {shown(kind)}.{hint}")
        return
    given_keys = set(condition) - {"Type"}
    if given_keys != set(_OPERAND_KEYS[kind]):
        takes = " and ".join(_OPERAND_KEYS[kind])
        has = ", ".join(sorted(map(shown, given_keys))) or "nothing"
        message = f"A condition of type {kind} takes {takes}, but has {has}."
        yield MALFORMED_CONDITION.at(path, message)
    elif kind == "Not":
        yield from _condition_problems(condition["Condition"], (*path, "Condition"), declarations)
    elif kind == "Or":
        yield from _list_problems(condition["Conditions"], (*path, "Conditions"), declarations)
    elif kind != "In":
        operands = [condition["LeftValue"], condition["RightValue"]]
        yield from _operand_problems(operands, path, declarations)
    elif isinstance(condition["Values"], list):
        operands = [condition["QueryValue"], *condition["Values"]]
        yield from _operand_problems(operands, path, declarations)
    else:
        message = f"Values is {shown(condition['Values'])}; it must be a list."
        yield MALFORMED_CONDITION.at((*path, "Values"), message)


def _operand_problems(
    operands: list[Any], path: Path, declarations: Declarations
) -> Iterator[Problem]:
    types = set()
    for operand in operands:
        if is_expression(operand):
            types.add(declarations.parameter_type(operand))
        elif not is_unresolved(operand):
            matching = {kind for kind in _TYPE_WORDS if is_kind(operand, kind)}
            types |= matching
            if not matching:
                yield MALFORMED_CONDITION.at(
                    path,
                    f"A condition compares {shown(operand)}; "
                    "it takes text, numbers, true and false.",
                )
    words = dict.fromkeys(word for kind, word in _TYPE_WORDS.items() if kind in types)
    if len(words) > 1:
        message = f"A condition compares {' with '.join(words)}. Give both sides one type."
        yield MIXED_TYPES.at(path, message)


STEP_TYPE = Condition("Condition")
