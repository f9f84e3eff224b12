"""Parameters' types, and the values that one execution gives them."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sagekeel.pipeline.expressions import as_text
from sagekeel.problems import did_you_mean, shown

KINDS = ("String", "Integer", "Float", "Boolean")

_MAX_VALUE_LENGTH = 1024


def declared_type(parameter: Mapping[str, Any]) -> Any:
    """A parameter with no Type is a String."""
    return parameter.get("Type", "String")


def is_kind(value: object, kind: str) -> bool:
    """Whether a JSON value is a String, Integer, Float or Boolean."""
    match value:
        case str():
            return kind == "String"
        case bool():
            return kind == "Boolean"
        case int():
            return kind in ("Integer", "Float")
        case float() if math.isfinite(value):
            return kind == "Float" or (kind == "Integer" and value.is_integer())
    return False


def as_kind(value: object, kind: str) -> Any:
    """`value` as one of KINDS. Text is read as the API reads it. Raises ValueError."""
    if kind == "String":
        return as_text(value)
    typed: Any = _parse(value, kind) if isinstance(value, str) else value
    if not is_kind(typed, kind):
        raise ValueError(f"{shown(value)} is not of type {kind}")
    return int(typed) if kind == "Integer" else typed


def _parse(text: str, kind: str) -> Any:
    """None if `text` is no value of that kind."""
    if kind == "Boolean":
        return {"true": True, "false": False}.get(text.strip().lower())
    with suppress(ValueError):
        return int(text) if kind == "Integer" else float(text)
    return None


def bind_parameters(definition: Mapping[str, Any], given: Mapping[str, object]) -> dict[str, Any]:
    """Every parameter's value for one execution.

    Raises ValueError for one that is not declared, is missing or is wrong.
    """
    declared = {parameter["Name"]: parameter for parameter in definition.get("Parameters") or []}
    for name, value in given.items():
        if name not in declared:
            hint = did_you_mean(name, declared) or f" It has {', '.join(declared) or 'none'}."
            raise ValueError(f"The pipeline has no parameter {shown(name)}.{hint}")
        if value == "":
            raise ValueError(
                f"The parameter {name} is empty, which SageMaker refuses. "
                "Give it a value, or leave it out to use its default."
            )
        if isinstance(value, str) and len(value) > _MAX_VALUE_LENGTH:
            raise ValueError(
                f"The parameter {name} has {len(value):,} characters; "
                f"SageMaker allows {_MAX_VALUE_LENGTH:,}."
            )
    return {name: _bound_value(parameter, given) for name, parameter in declared.items()}


def _bound_value(parameter: Mapping[str, Any], given: Mapping[str, object]) -> Any:
    name = parameter["Name"]
    value = given.get(name, parameter.get("DefaultValue"))
    if value is None:
        raise ValueError(f"The parameter {name} has no default; give it a value.")
    try:
        typed = as_kind(value, declared_type(parameter))
    except ValueError as error:
        raise ValueError(f"The parameter {name}: {error}.") from None
    choices = parameter.get("EnumValues")
    if choices and typed not in choices:
        raise ValueError(
            f"The parameter {name} is {shown(value)}; it must be one of {shown(choices)}."
        )
    return typed
