"""Parameters' types, and the values that one execution gives them."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sagekeel.pipeline.expressions import as_text
from sagekeel.problems import did_you_mean, shown

KINDS = ("String", "Integer", "Float", "Boolean")


def declared_type(parameter: Mapping[str, Any]) -> Any:
    """A parameter with no Type is a String."""
    return parameter.get("Type", "String")


def is_kind(value: object, kind: str) -> bool:
    """Whether a JSON value is a String, Integer, Float or Boolean."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return kind == (
            "Boolean" if isinstance(value, bool) else "String" if isinstance(value, str) else None
        )
    if isinstance(value, float) and not math.isfinite(value):
        return False
    return kind == "Float" or (kind == "Integer" and value == int(value))


def as_kind(value: object, kind: str) -> Any:
    """`value` as a String, Integer, Float or Boolean. Text is read as the API reads it. Raises ValueError."""
    if kind == "String":
        return as_text(value)
    read: Any = value
    if isinstance(value, str):
        with suppress(ValueError, KeyError):
            text = value.strip().lower()
            read = (
                {"true": True, "false": False}[text] if kind == "Boolean" else _NUMBERS[kind](text)
            )
    if not is_kind(read, kind):
        raise ValueError(f"{shown(value)} is not of type {kind}")
    return int(read) if kind == "Integer" else read


_NUMBERS = {"Integer": int, "Float": float}


def bind_parameters(definition: Mapping[str, Any], given: Mapping[str, object]) -> dict[str, Any]:
    """Every parameter's value for one execution. Raises ValueError for one that is unknown, missing or wrong."""
    declared = {parameter["Name"]: parameter for parameter in definition.get("Parameters") or []}
    for name in given:
        if name not in declared:
            hint = did_you_mean(name, declared) or f" It has {', '.join(declared) or 'none'}."
            raise ValueError(f"The pipeline has no parameter {shown(name)}.{hint}")
    values = {}
    for name, parameter in declared.items():
        value = given.get(name, parameter.get("DefaultValue"))
        if value is None:
            raise ValueError(f"The parameter {name} has no default; give it a value.")
        try:
            values[name] = as_kind(value, declared_type(parameter))
        except ValueError as error:
            raise ValueError(f"The parameter {name}: {error}.") from None
        if (allowed := parameter.get("EnumValues")) and values[name] not in allowed:
            raise ValueError(
                f"The parameter {name} is {shown(value)}; it must be one of {shown(allowed)}."
            )
    return values
