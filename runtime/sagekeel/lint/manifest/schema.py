"""Checks a value against a CRD's schema as the API server does. Our models and a user's CRD both come through here."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from sagekeel.inference.manifest.openapi import INT_OR_STRING, LIST_KEYS, LIST_TYPE, OPEN, Schema
from sagekeel.lint.findings import dotted
from sagekeel.nested import value_at
from sagekeel.problems import Code, Path, Problem, did_you_mean, shown
from sagekeel.tokens import is_unresolved

MISSING = Code("SK402", "error")
WRONG_TYPE = Code("SK403", "error")
BAD_VALUE = Code("SK404", "error")
PLACEHOLDER = Code("SK405", "error")
REPEATED = Code("SK406", "error")

Stranger = Callable[[Path, Schema], Problem]
"""Says what is wrong with the field at a path, which the schema of its parent lacks."""

_PLACEHOLDER = re.compile(r"<[\w -]+>|\$\{?[A-Za-z_]\w*\}?|\{\{[^{}]*\}\}")
_LONGEST_PATTERNED = (
    4096  # Python takes quadratic time over some of the patterns that Go takes linear time over.
)


def is_number(value: object) -> bool:
    """Whether `value` is a number that JSON can carry, and is known now."""
    return (
        type(value) is int or (type(value) is float and math.isfinite(value))
    ) and not is_unresolved(value)


def _is_whole(value: Any) -> bool:
    return is_number(value) and value == int(value)


_TYPES: dict[str | None, tuple[str, Callable[[object], bool]]] = {
    "object": ("a mapping", lambda value: isinstance(value, Mapping)),
    "array": ("a list", lambda value: isinstance(value, list)),
    "string": ("text", lambda value: isinstance(value, str)),
    "boolean": ("true or false", lambda value: isinstance(value, bool)),
    "integer": ("a whole number", _is_whole),
    "number": ("a number", is_number),
    INT_OR_STRING: (
        "a whole number or text",
        lambda value: isinstance(value, str) or _is_whole(value),
    ),
}


def schema_problems(
    value: Any, schema: Schema, path: Path, stranger: Stranger
) -> Iterator[Problem]:
    if is_unresolved(value):
        return
    kind = INT_OR_STRING if schema.get(INT_OR_STRING) else schema.get("type")
    if kind in _TYPES and not _TYPES[kind][1](value):
        yield _refusal(
            WRONG_TYPE, path, value, f"it must be {_TYPES[kind][0]}.{_quoting_hint(value, kind)}"
        )
    elif isinstance(value, Mapping):
        yield from _field_problems(value, schema, path, stranger) if kind == "object" else ()
    elif isinstance(value, list):
        yield from _list_problems(value, schema, path, stranger)
    elif complaint := _scalar_complaint(value, schema):
        yield _refusal(BAD_VALUE, path, value, complaint)


def _refusal(code: Code, path: Path, value: object, complaint: str) -> Problem:
    if isinstance(value, str) and (found := _PLACEHOLDER.search(value, endpos=_LONGEST_PATTERNED)):
        return PLACEHOLDER.at(
            path, f"{dotted(path)} holds the placeholder {shown(found[0])}. Fill it in: {complaint}"
        )
    return code.at(path, f"{dotted(path)} is {shown(value)}; {complaint}")


def _quoting_hint(value: object, kind: str | None) -> str:
    if kind in ("string", INT_OR_STRING):
        return " Put it in quotes." if isinstance(value, int | float) else ""
    quoted = isinstance(value, str) and re.fullmatch(r"(?i)-?[0-9.]+|true|false", value)
    return " Take the quotes off." if quoted and kind not in ("object", "array") else ""


def _field_problems(
    value: Mapping[Any, Any], schema: Schema, path: Path, stranger: Stranger
) -> Iterator[Problem]:
    properties, others = schema.get("properties", {}), schema.get("additionalProperties")
    for name in schema.get("required", ()):
        # The server drops a null and fills in defaults before it validates.
        if value.get(name) is None and "default" not in properties.get(name, {}):
            yield MISSING.at((*path, name), f"{dotted((*path, name))} is missing, and is required.")
    for name, item in value.items():
        if not is_unresolved(name) and (
            complaint := _scalar_complaint(name, schema.get("propertyNames", {}))
        ):
            yield BAD_VALUE.at(
                (*path, name), f"{dotted(path)} has the key {shown(name)}; {complaint}"
            )
        field = properties.get(name, others)
        if isinstance(field, dict):
            if item is not None:
                yield from schema_problems(item, field, (*path, name), stranger)
        elif not (field or schema.get(OPEN) or is_unresolved(name)):
            yield stranger((*path, name), schema)


def _list_problems(
    items: list[Any], schema: Schema, path: Path, stranger: Stranger
) -> Iterator[Problem]:
    if span := _missed_span(len(items), schema.get("minItems"), schema.get("maxItems")):
        yield BAD_VALUE.at(path, f"{dotted(path)} has {len(items)} items; it must have {span}.")
    seen = set()
    for index, item in enumerate(items):
        yield from schema_problems(item, schema.get("items", {}), (*path, index), stranger)
        if schema.get(LIST_TYPE) in ("map", "set"):
            keys = [value_at(item, key) for key in schema.get(LIST_KEYS, ())] or [item]
            identity = json.dumps(keys, default=repr, skipkeys=True)
            if identity in seen and None not in keys and not any(map(is_unresolved, keys)):
                yield REPEATED.at(
                    (*path, index), f"{dotted(path)} has {shown(keys[0])} twice. Keep one."
                )
            seen.add(identity)


def _scalar_complaint(value: Any, schema: Schema) -> str | None:
    if "enum" in schema and value not in schema["enum"]:
        choices = [str(choice) for choice in schema["enum"]]
        return f"it must be one of {', '.join(choices)}.{did_you_mean(str(value), choices)}"
    if isinstance(value, str):
        longest = schema.get("maxLength", _LONGEST_PATTERNED if "pattern" in schema else None)
        if span := _missed_span(len(value), schema.get("minLength"), longest):
            return f"it has {len(value)} characters, and must have {span}."
        if "pattern" in schema and not _compiled(schema["pattern"]).search(value):
            words = schema.get("description", "")
            # Our descriptions continue the sentence; a CRD's are sentences about the field.
            return (
                f"it must be {words}."
                if words[:1].islower()
                else f"it must match {schema['pattern']}."
            )
    elif is_number(value):
        span = _missed_span(value, schema.get("minimum"), schema.get("maximum"))
        if not span and schema.get("type") != "number":
            bound = 2**31 if schema.get("format") == "int32" else 2**63
            span = _missed_span(value, -bound, bound - 1)
        return span and f"it must be {span}."
    return None


def _missed_span(value: float, low: float | None, high: float | None) -> str | None:
    if (low is None or value >= low) and (high is None or value <= high):
        return None
    return (
        f"{low} or more"
        if high is None
        else f"at most {high}"
        if low is None
        else f"{low} to {high}"
    )


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """The pattern as Go reads it, where $ does not match before a final line break and \\d is ASCII."""
    strict_end = re.sub(
        r"\\.|\[(?:\\.|[^\]\\])*\]|\$", lambda part: r"\Z" if part[0] == "$" else part[0], pattern
    )
    return re.compile(strict_end, re.ASCII)
