"""A step's Arguments against botocore's shape of the request that they become."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any

from sagekeel.pipeline.expressions import is_expression
from sagekeel.pipeline.parameters import is_kind
from sagekeel.pipeline.shapes import Shape, request_shape
from sagekeel.pipeline.step_types import step_type
from sagekeel.problems import Code, Path, Problem, did_you_mean, shown
from sagekeel.tokens import is_unresolved

UNKNOWN_ARGUMENT = Code("SK220", "error")
MISSING_ARGUMENT = Code("SK221", "error")
WRONG_TYPE = Code("SK222", "error")
BAD_VALUE = Code("SK223", "error")
NEWER_VALUE = Code("SK224", "warning")
NOT_TEXT = Code("SK225", "warning")
BAD_DEFAULT = Code("SK226", "warning")
ARGUMENT_CODES = (UNKNOWN_ARGUMENT, MISSING_ARGUMENT, WRONG_TYPE, BAD_VALUE)

_INSTANCE_TYPE = re.compile(r"ml\.[a-z][a-z0-9-]*\.([0-9]*xlarge|large|medium|metal.*)")
_CONTAINERS = {"structure": dict, "map": dict, "list": list}


def argument_problems(
    step: Mapping[str, Any], parameters: Mapping[str, str], defaults: Mapping[str, Any]
) -> Iterator[Problem]:
    """`parameters` gives each declared parameter's type, and `defaults` their defaults by Get path."""
    resource, arguments = step_type(str(step.get("Type"))).resource, step.get("Arguments")
    if resource and isinstance(arguments, dict):
        check = _Check(parameters, defaults)
        check.structure(
            arguments, request_shape(resource.create), ("Arguments",), optional=(resource.name_key,)
        )
        yield from check.problems


def value_problems(value: object, shape: Shape, name: str) -> list[Problem]:
    """Check one value, which the user knows as `name`."""
    check = _Check({}, {})
    check.value(value, shape, (name,))
    return [problem.code.at(problem.path[1:], problem.message) for problem in check.problems]


def parameter_kind(value: object, parameters: Mapping[str, str]) -> str | None:
    """The type of the parameter that `value` stands for, if it stands for one."""
    target = value.get("Get") if is_expression(value) else None
    return (
        (parameters.get(target.removeprefix("Parameters.")) or None)
        if isinstance(target, str)
        else None
    )


class _Check:
    """Collects into a list: this walk visits every value of a definition, and nested generators cost double."""

    def __init__(self, parameters: Mapping[str, str], defaults: Mapping[str, Any]) -> None:
        self.parameters, self.defaults = parameters, defaults
        self.problems: list[Problem] = []

    def report(self, code: Code, path: Path, complaint: str) -> None:
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in path)
        self.problems.append(code.at(path, f"{name[1:].removeprefix('Arguments.')} {complaint}"))

    def value(self, value: Any, shape: Shape, path: Path) -> None:
        container = _CONTAINERS.get(shape.type_name)
        if shape.is_free:
            return
        if is_expression(value):
            self.expression(value, shape, path)
        elif container is None:
            if not is_unresolved(value) and (verdict := _scalar_verdict(value, shape)):
                self.report(verdict[0], path, f"is {shown(value)}{verdict[1]}")
        elif not isinstance(value, container):
            if not is_unresolved(value):
                self.report(WRONG_TYPE, path, f"is {shown(value)}; it must be {_noun(shape)}.")
        elif shape.type_name == "structure":
            self.structure(value, shape, path)
        else:
            self.collection(value, shape, path)

    def structure(
        self, value: Mapping[str, Any], shape: Shape, path: Path, optional: Collection[str] = ()
    ) -> None:
        members = shape.members
        for key, member in value.items():
            if key not in members:
                hint = did_you_mean(str(key), members) or " If it is new, upgrade boto3."
                self.report(UNKNOWN_ARGUMENT, (*path, key), f"is not in SageMaker's API.{hint}")
            elif member is not None:
                self.value(member, members[key], (*path, key))
        for key in shape.required:
            if value.get(key) is None and key not in optional:
                self.report(MISSING_ARGUMENT, (*path, key), "is missing; SageMaker requires it.")

    def collection(self, value: Any, shape: Shape, path: Path) -> None:
        is_map = isinstance(value, dict)
        if (span := _outside(len(value), shape)) and (is_map or not any(map(is_unresolved, value))):
            self.report(BAD_VALUE, path, f"has {len(value)} entries; SageMaker allows {span}.")
        for key, member in value.items() if is_map else enumerate(value):
            if is_map and not is_unresolved(key) and (verdict := _scalar_verdict(key, shape.key)):
                self.report(verdict[0], path, f"has the key {shown(key)}{verdict[1]}")
            self.value(member, shape.member, (*path, key))

    def expression(self, value: dict[str, Any], shape: Shape, path: Path) -> None:
        given = "String" if "Std:Join" in value else parameter_kind(value, self.parameters)
        if shape.type_name in _CONTAINERS:
            # A step's property can be a whole list or object; nothing else can.
            if not str(value.get("Get")).startswith("Steps."):
                self.report(
                    WRONG_TYPE,
                    path,
                    f"must be {_noun(shape)}; an expression stands for one value inside it.",
                )
        elif given is None:
            return
        elif given == shape.kind or (given, shape.kind) == ("Integer", "Float"):
            default = self.defaults.get(
                str(value.get("Get"))
            )  # An empty one is how people say "must be given".
            verdict = (
                default not in (None, "")
                and not is_unresolved(default)
                and _scalar_verdict(default, shape)
            )
            if verdict and verdict[0] == BAD_VALUE:
                self.report(BAD_DEFAULT, path, f"is by default {shown(default)}{verdict[1]}")
        elif shape.kind == "String":
            self.report(
                NOT_TEXT,
                path,
                f"takes text, but is a parameter of type {given}. Wrap it in Std:Join.",
            )
        else:
            self.report(
                WRONG_TYPE, path, f"must be {_noun(shape)}, but is an expression of type {given}."
            )


def _scalar_verdict(value: Any, shape: Shape) -> tuple[Code, str] | None:
    """What is wrong, as the rest of a sentence that has quoted the value."""
    if shape.type_name == "timestamp":
        return None
    if not is_kind(value, shape.kind):
        return WRONG_TYPE, f"; it must be {_noun(shape)}."
    if isinstance(value, str):
        return _text_verdict(value, shape)
    span = _outside(value, shape)
    return (BAD_VALUE, f"; SageMaker allows {span}.") if span else None


@lru_cache(maxsize=4096)
def _text_verdict(text: str, shape: Shape) -> tuple[Code, str] | None:
    if shape.enum:
        if text in shape.enum:
            return None
        if "InstanceType" in shape.name and _INSTANCE_TYPE.fullmatch(text):
            return (
                NEWER_VALUE,
                f", which this boto3 does not list for such a job.{did_you_mean(text, shape.enum)}",
            )
        meant = f"ml.{text}" if f"ml.{text}" in shape.enum else text
        choices = f" It allows {', '.join(shape.enum)}." if len(shape.enum) < 10 else ""
        return (
            BAD_VALUE,
            f", which SageMaker does not allow.{did_you_mean(meant, shape.enum) or choices}",
        )
    if span := _outside(len(text), shape):
        return BAD_VALUE, f", {len(text)} characters long; SageMaker allows {span}."
    if shape.pattern and not _matches(shape.pattern, text):
        return BAD_VALUE, f"; it must match {shape.pattern}"
    return None


def _matches(pattern: str, text: str) -> bool:
    import regex  # AWS's patterns use \p{…}, which re lacks.

    pattern = pattern.replace(
        r"\uD800\uDC00-\uDBFF\uDFFF", r"\U00010000-\U0010FFFF"
    )  # Java's surrogate pairs.
    try:
        return regex.fullmatch(pattern, text, timeout=0.5) is not None
    except TimeoutError:
        return False  # Only a failing match backtracks for that long.


def _outside(size: float, shape: Shape) -> str | None:
    """The allowed span, if `size` is outside it."""
    low, high = shape.min, shape.max
    if (low is None or size >= low) and (high is None or size <= high):
        return None
    return (
        f"{low} or more" if high is None else f"at most {high}" if not low else f"{low} to {high}"
    )


def _noun(shape: Shape) -> str:
    nouns = {
        "String": "text",
        "Integer": "a whole number",
        "Float": "a number",
        "Boolean": "true or false",
    }
    return nouns.get(shape.kind, "a list" if shape.type_name == "list" else "an object")
