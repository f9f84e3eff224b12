"""Each value of a SageMaker request against botocore's shape for it: type, range and pattern."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

lazy import regex  # AWS's patterns use \p{…}, which re lacks.

from sagekeel.pipeline.declarations import NO_DECLARATIONS, Declarations
from sagekeel.pipeline.expressions import is_expression
from sagekeel.pipeline.parameters import is_kind
from sagekeel.pipeline.request_codes import (
    BAD_DEFAULT,
    BAD_VALUE,
    MISSING_ARGUMENT,
    NEWER_VALUE,
    NOT_TEXT,
    REFUSED_AS_TEXT,
    UNKNOWN_ARGUMENT,
    WRONG_TYPE,
)
from sagekeel.pipeline.shapes import Shape
from sagekeel.problems import Code, Path, Problem, did_you_mean, shown
from sagekeel.tokens import is_unresolved

_INSTANCE_TYPE = re.compile(r"ml\.[a-z][a-z0-9-]*\.([0-9]*xlarge|large|medium|metal.*)")
_CONTAINERS = {"structure": dict, "map": dict, "list": list}
_NOUNS = {
    "String": "text",
    "Integer": "a whole number",
    "Float": "a number",
    "Boolean": "true or false",
    "list": "a list",
}
_MOST_CHOICES_LISTED = 9


class _Complaint(NamedTuple):
    code: Code
    text: str
    """The rest of a sentence that has just quoted the value."""


def shape_problems(
    request: Mapping[str, Any],
    shape: Shape,
    declarations: Declarations,
    optional: Collection[str] = (),
) -> list[Problem]:
    """`optional` names the required members that a pipeline fills in."""
    checker = _Checker(declarations)
    checker.check_structure(request, shape, (), optional)
    return checker.problems


def value_problems(value: object, shape: Shape, name: str) -> list[Problem]:
    """Check one value, which the user knows as `name`."""
    checker = _Checker(NO_DECLARATIONS)
    checker.check_value(value, shape, (name,))
    return [problem.code.at(problem.path[1:], problem.message) for problem in checker.problems]


def member_name(path: Path) -> str:
    """A member of a request as a message names it: InputDataConfig[0].ChannelName."""
    parts = [f"[{part}]" if isinstance(part, int) else f".{str(part)[:80]}" for part in path]
    return "".join(parts).removeprefix(".")


class _Checker:
    """Collects into a list: this visits every value, and nested generators would cost double."""

    def __init__(self, declarations: Declarations) -> None:
        self.declarations = declarations
        self.problems: list[Problem] = []

    def report(self, code: Code, path: Path, complaint: str) -> None:
        self.problems.append(code.at(path, f"{member_name(path)} {complaint}"))

    def check_value(self, value: Any, shape: Shape, path: Path) -> None:
        if shape.is_free:
            return
        container = _CONTAINERS.get(shape.type_name)
        if is_expression(value):
            self.check_expression(value, shape, path)
        elif container is None:
            if complaint := _scalar_complaint(value, shape):
                self.report(complaint.code, path, f"is {shown(value)}{complaint.text}")
        elif not isinstance(value, container):
            if not is_unresolved(value):
                self.report(WRONG_TYPE, path, f"is {shown(value)}; it must be {_noun(shape)}.")
        elif shape.type_name == "structure":
            self.check_structure(value, shape, path)
        elif shape.type_name == "map":
            self.check_map(value, shape, path)
        else:
            self.check_list(value, shape, path)

    def check_structure(
        self, value: Mapping[str, Any], shape: Shape, path: Path, optional: Collection[str] = ()
    ) -> None:
        members = shape.members
        for key, member in value.items():
            if key not in members:
                hint = did_you_mean(str(key), members) or " If it is new, upgrade boto3."
                self.report(UNKNOWN_ARGUMENT, (*path, key), f"is not in SageMaker's API.{hint}")
            elif member is not None:
                self.check_value(member, members[key], (*path, key))
        for key in shape.required:
            if value.get(key) is None and key not in optional:
                self.report(MISSING_ARGUMENT, (*path, key), "is missing; SageMaker requires it.")

    def check_map(self, value: Mapping[str, Any], shape: Shape, path: Path) -> None:
        self.check_count(len(value), shape, path)
        for key, member in value.items():
            if complaint := _scalar_complaint(key, shape.key):
                self.report(complaint.code, path, f"has the key {shown(key)}{complaint.text}")
            self.check_value(member, shape.member, (*path, key))

    def check_list(self, value: list[Any], shape: Shape, path: Path) -> None:
        if not any(map(is_unresolved, value)):  # A token may stand for any number of entries.
            self.check_count(len(value), shape, path)
        for index, entry in enumerate(value):
            self.check_value(entry, shape.member, (*path, index))

    def check_count(self, count: int, shape: Shape, path: Path) -> None:
        if span := _span_if_outside(count, shape):
            self.report(BAD_VALUE, path, f"has {count} entries; SageMaker allows {span}.")

    def check_expression(self, value: dict[str, Any], shape: Shape, path: Path) -> None:
        if shape.type_name in _CONTAINERS:
            # A step's property can be a whole list or object; nothing else can.
            if not str(value.get("Get")).startswith("Steps."):
                complaint = f"must be {_noun(shape)}; an expression stands for one value inside it."
                self.report(WRONG_TYPE, path, complaint)
            return
        given = "String" if "Std:Join" in value else self.declarations.parameter_type(value)
        if given is None:
            return
        if given == shape.kind or (given == "Integer" and shape.kind == "Float"):
            self.check_default(value, shape, path)
        elif shape.kind == "String":
            complaint = f"takes text, but is a parameter of type {given}. Wrap it in Std:Join."
            # AWS's refusal is on record for other text, but not for a hyperparameter.
            is_hyperparameter = shape.name == "HyperParameterValue"
            self.report(NOT_TEXT if is_hyperparameter else REFUSED_AS_TEXT, path, complaint)
        else:
            complaint = f"must be {_noun(shape)}, but is an expression of type {given}."
            self.report(WRONG_TYPE, path, complaint)

    def check_default(self, value: dict[str, Any], shape: Shape, path: Path) -> None:
        default = self.declarations.defaults.get(str(value.get("Get")))
        if default in (None, ""):  # An empty default is how people say "must be given".
            return
        complaint = _scalar_complaint(default, shape)
        if complaint and complaint.code == BAD_VALUE:
            self.report(BAD_DEFAULT, path, f"is by default {shown(default)}{complaint.text}")


def _scalar_complaint(value: Any, shape: Shape) -> _Complaint | None:
    if isinstance(value, str):
        return _text_complaint(value, shape)
    if shape.type_name == "timestamp" or is_unresolved(value):
        return None
    if not is_kind(value, shape.kind):
        return _Complaint(WRONG_TYPE, f"; it must be {_noun(shape)}.")
    if span := _span_if_outside(value, shape):
        return _Complaint(BAD_VALUE, f"; SageMaker allows {span}.")
    return None


@lru_cache(maxsize=4096)
def _text_complaint(text: str, shape: Shape) -> _Complaint | None:
    if shape.type_name == "timestamp" or is_unresolved(text):
        return None
    if shape.kind != "String":
        return _Complaint(WRONG_TYPE, f"; it must be {_noun(shape)}.")
    if shape.enum:
        return _choice_complaint(text, shape)
    if span := _span_if_outside(len(text), shape):
        return _Complaint(BAD_VALUE, f", {len(text)} characters long; SageMaker allows {span}.")
    if shape.pattern and not _matches(shape.pattern, text):
        return _Complaint(BAD_VALUE, f"; it must match {shape.pattern}")
    return None


def _choice_complaint(text: str, shape: Shape) -> _Complaint | None:
    if text in shape.enum:
        return None
    if "InstanceType" in shape.name and _INSTANCE_TYPE.fullmatch(text):
        hint = did_you_mean(text, shape.enum)
        return _Complaint(NEWER_VALUE, f", which this boto3 does not list for such a job.{hint}")
    meant = f"ml.{text}" if f"ml.{text}" in shape.enum else text
    hint = did_you_mean(meant, shape.enum)
    if not hint and len(shape.enum) <= _MOST_CHOICES_LISTED:
        hint = f" It allows {', '.join(shape.enum)}."
    return _Complaint(BAD_VALUE, f", which SageMaker does not allow.{hint}")


def _matches(pattern: str, text: str) -> bool:
    # Java writes the characters past U+FFFF as surrogate pairs.
    pattern = pattern.replace(r"\uD800\uDC00-\uDBFF\uDFFF", r"\U00010000-\U0010FFFF")
    try:
        return regex.fullmatch(pattern, text, timeout=0.5) is not None
    except TimeoutError:
        return False  # Only a failing match backtracks for that long.


def _span_if_outside(size: float, shape: Shape) -> str | None:
    """The allowed span in words, if `size` is outside it."""
    is_too_low = shape.min is not None and size < shape.min
    is_too_high = shape.max is not None and size > shape.max
    if not is_too_low and not is_too_high:
        return None
    if shape.max is None:
        return f"{shape.min} or more"
    if not shape.min:
        return f"at most {shape.max}"
    return f"{shape.min} to {shape.max}"


def _noun(shape: Shape) -> str:
    return _NOUNS.get(shape.kind, "an object")
