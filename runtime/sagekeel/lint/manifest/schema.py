"""Checks a value against a CRD's schema as the API server does: our models, or a user's own CRD."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from sagekeel.inference.manifest.openapi import INT_OR_STRING, LIST_KEYS, LIST_TYPE, OPEN, Schema
from sagekeel.lint.findings import dotted
from sagekeel.lint.manifest.field_names import NameOf
from sagekeel.nested import value_at
from sagekeel.problems import Code, Path, Problem, did_you_mean, shown
from sagekeel.ranges import Range
from sagekeel.tokens import is_unresolved

MISSING = Code("SK402", "error")
WRONG_TYPE = Code("SK403", "error")
BAD_VALUE = Code("SK404", "error")
PLACEHOLDER = Code("SK405", "error")
REPEATED = Code("SK406", "error")

PLACEHOLDER_TEXT = re.compile(r"<[\w -]+>|\$\{?[A-Za-z_]\w*\}?|\{\{[^{}]*\}\}")

# Python takes quadratic time over some of the patterns that Go takes linear time over.
_LONGEST_PATTERNED = 4096
_INT32 = Range(-(2**31), 2**31 - 1)
_INT64 = Range(-(2**63), 2**63 - 1)


def is_number(value: object) -> bool:
    """Whether `value` is a number that JSON can carry, and no token."""
    is_finite = type(value) is int or (type(value) is float and math.isfinite(value))
    return is_finite and not is_unresolved(value)


def _is_whole(value: Any) -> bool:
    return is_number(value) and value == int(value)


@dataclass(frozen=True)
class _Type:
    in_words: str
    holds: Callable[[object], bool]


_TYPES: dict[str | None, _Type] = {
    "object": _Type("a mapping", lambda value: isinstance(value, Mapping)),
    "array": _Type("a list", lambda value: isinstance(value, list)),
    "string": _Type("text", lambda value: isinstance(value, str)),
    "boolean": _Type("true or false", lambda value: isinstance(value, bool)),
    "integer": _Type("a whole number", _is_whole),
    "number": _Type("a number", is_number),
    INT_OR_STRING: _Type(
        "a whole number or text", lambda value: isinstance(value, str) or _is_whole(value)
    ),
}


@dataclass(frozen=True)
class Validator:
    extra_field: Callable[[Path, Schema], Problem]
    """Says what is wrong with the field at a path, which the schema of its parent lacks."""
    name_of: NameOf = dotted

    def problems(self, value: Any, schema: Schema, path: Path) -> Iterator[Problem]:
        if is_unresolved(value):
            return
        kind = INT_OR_STRING if schema.get(INT_OR_STRING) else schema.get("type")
        expected = _TYPES.get(kind)
        if expected and not expected.holds(value):
            complaint = f"it must be {expected.in_words}.{_quoting_hint(value, kind)}"
            yield self._refusal(WRONG_TYPE, path, value, complaint)
        elif isinstance(value, Mapping):
            if kind == "object":
                yield from self._field_problems(value, schema, path)
        elif isinstance(value, list):
            yield from self._list_problems(value, schema, path)
        elif scalar_complaint := _scalar_complaint(value, schema):
            yield self._refusal(BAD_VALUE, path, value, scalar_complaint)

    def _refusal(self, code: Code, path: Path, value: object, complaint: str) -> Problem:
        name = self.name_of(path)
        text = value[:_LONGEST_PATTERNED] if isinstance(value, str) else ""
        if placeholder := PLACEHOLDER_TEXT.search(text):
            message = f"{name} holds the placeholder {shown(placeholder[0])}. Fill it in"
            return PLACEHOLDER.at(path, f"{message}: {complaint}")
        return code.at(path, f"{name} is {shown(value)}; {complaint}")

    def _field_problems(
        self, fields: Mapping[Any, Any], schema: Schema, path: Path
    ) -> Iterator[Problem]:
        properties = schema.get("properties", {})
        for name in schema.get("required", ()):
            # The server drops a null and fills in defaults before it validates.
            if fields.get(name) is None and "default" not in properties.get(name, {}):
                place = (*path, name)
                yield MISSING.at(place, f"{self.name_of(place)} is missing, and is required.")
        for name, value in fields.items():
            place = (*path, name)
            complaint = _scalar_complaint(name, schema.get("propertyNames", {}))
            if complaint and not is_unresolved(name):
                message = f"{self.name_of(path)} has the key {shown(name)}; {complaint}"
                yield BAD_VALUE.at(place, message)
            field_schema = properties.get(name, schema.get("additionalProperties"))
            if isinstance(field_schema, dict):
                if value is not None:
                    yield from self.problems(value, field_schema, place)
            elif not (field_schema or schema.get(OPEN) or is_unresolved(name)):
                yield self.extra_field(place, schema)

    def _list_problems(self, items: list[Any], schema: Schema, path: Path) -> Iterator[Problem]:
        lengths = _range(schema.get("minItems"), schema.get("maxItems"))
        if len(items) not in lengths:
            message = f"{self.name_of(path)} has {len(items)} items; it must have {lengths}."
            yield BAD_VALUE.at(path, message)
        seen = set()
        for index, item in enumerate(items):
            yield from self.problems(item, schema.get("items", {}), (*path, index))
            if schema.get(LIST_TYPE) not in ("map", "set"):
                continue
            keys = [value_at(item, key) for key in schema.get(LIST_KEYS, ())] or [item]
            identity = json.dumps(keys, default=repr, skipkeys=True)
            if identity in seen and None not in keys and not any(map(is_unresolved, keys)):
                message = f"{self.name_of(path)} has {shown(keys[0])} twice. Keep one."
                yield REPEATED.at((*path, index), message)
            seen.add(identity)


def _quoting_hint(value: object, kind: str | None) -> str:
    if kind in ("string", INT_OR_STRING):
        return " Put it in quotes." if isinstance(value, int | float) else ""
    is_quoted = isinstance(value, str) and re.fullmatch(r"(?i)-?[0-9.]+|true|false", value)
    if is_quoted and kind not in ("object", "array"):
        return " Take the quotes off."
    return ""


def _scalar_complaint(value: Any, schema: Schema) -> str | None:
    if "enum" in schema and value not in schema["enum"]:
        choices = [str(choice) for choice in schema["enum"]]
        return f"it must be one of {', '.join(choices)}.{did_you_mean(str(value), choices)}"
    if isinstance(value, str):
        return _text_complaint(value, schema)
    if is_number(value):
        return _number_complaint(value, schema)
    return None


def _text_complaint(text: str, schema: Schema) -> str | None:
    pattern = schema.get("pattern")
    longest = schema.get("maxLength", _LONGEST_PATTERNED if pattern else None)
    lengths = _range(schema.get("minLength"), longest)
    if len(text) not in lengths:
        return f"it has {len(text)} characters, and must have {lengths}."
    if not pattern or _compiled(pattern).search(text):
        return None
    # Our descriptions continue the sentence. A CRD's are sentences about the field.
    description = schema.get("description", "")
    if description[:1].islower():
        return f"it must be {description}."
    return f"it must match {pattern}."


def _number_complaint(number: float, schema: Schema) -> str | None:
    bounds = []
    if "minimum" in schema or "maximum" in schema:
        bounds.append(_range(schema.get("minimum"), schema.get("maximum")))
    if schema.get("type") != "number":
        bounds.append(_INT32 if schema.get("format") == "int32" else _INT64)
    for allowed in bounds:
        if number not in allowed:
            return f"it must be {allowed}."
    return None


@cache
def _range(low: float | None, high: float | None) -> Range:
    return Range(-math.inf if low is None else low, high)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """The pattern as Go reads it: $ does not match before a final line break, and \\d is ASCII."""

    def strict_end(part: re.Match[str]) -> str:
        return r"\Z" if part[0] == "$" else part[0]

    # An escape and a character class are matched whole, so that a $ in them is left alone.
    return re.compile(re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]|\$", strict_end, pattern), re.ASCII)
