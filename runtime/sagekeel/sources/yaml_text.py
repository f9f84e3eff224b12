"""YAML text as the JSON values that kubectl would send, with CloudFormation's short tags.

Values are built straight from libyaml's events, so a limit is met before anything recurses or expands.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from sagekeel.problems import Path, Problem, shown
from sagekeel.sources.parsed import (
    MAX_DEPTH,
    TOO_DEEP,
    Parsed,
    ParseError,
    duplicate_key,
    is_too_deep,
)

MAX_ALIASED = 2_000_000
"""How many characters a file's aliases may add to it."""
_COST_OF_A_VALUE = 8

# kubectl's go-yaml has YAML 1.1's words, but neither its timestamps nor its base-60 numbers.
_WORDS = {
    spelling: value
    for words, value in (("y yes on true", True), ("n no off false", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(
    r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]{0,19})"
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_FUNCTIONS = "And Base64 Cidr Equals FindInMap GetAZs GetAtt If ImportValue Join Length Not Or Select Split Sub"
_SHORT_TAGS = {
    f"!{name}": f"Fn::{name}" for name in [*_FUNCTIONS.split(), "ToJsonString", "Transform"]
}
_SHORT_TAGS |= {"!Ref": "Ref", "!Condition": "Condition"}
_HINTS = {
    r"^ *\t": "Indent with spaces, not tabs.",
    r"^ *```": "Remove the Markdown fence.",
    r"^(@@|<<<<<<<|diff )": "Remove what a diff or a merge left here.",
    r"\{\{": "If this is a Helm or Jinja template, render it first.",
    r"(^[ -]*|:)[\u00a0\u3000]": "Replace the no-break or full-width space (from a web page?) with a plain one.",
    r"^[ -]*[\w.]+\uff1a": "Replace the full-width colon with a plain one.",
}


def parse_yaml(text: str) -> list[Parsed]:
    """Each document that is not empty."""
    try:
        return list(
            _Builder(yaml.parse(text.encode(errors="replace"), yaml.CSafeLoader)).documents()
        )
    except yaml.MarkedYAMLError as error:
        # A key with no colon is noticed only on a later line.
        mark = error.context_mark if "simple key" in (error.context or "") else error.problem_mark
        line = mark.line if mark else 0
        if "nesting depth" in str(
            error.problem
        ):  # Newer libyaml has a limit too, which it can meet first.
            raise ParseError(TOO_DEEP, line + 1) from None
        lines = dict(enumerate(text.splitlines()))
        before, source = lines.get(line - 1, ""), lines.get(line, "")
        hint = _hint(source) or _hint(before)
        raise ParseError(
            f"This is not valid YAML: {error.problem}, in {shown(source.strip())}.{hint}", line + 1
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.encode(errors="replace").count(b"\n", 0, error.position) + 1
        raise ParseError(f"This is not valid YAML: {error.reason}.", line) from None


def _hint(source: str) -> str:
    return next((f" {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, source)), "")


def _scalar(text: str, line: int) -> object:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ParseError(
            f"{text} has no JSON form, so kubectl refuses it. Quote it, or give a finite number.",
            line,
        )
    digits = text if text[0] == "." else text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match[1] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return (
            int(number) if number.is_integer() and abs(number) < 2**63 else number
        )  # Go writes 10.0 as 10.
    return text


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[object, int]] = {}
        self._problems: list[Problem] = []
        self._size = self._aliased = 0
        # By the id of a list or mapping: itself, and for each member its line and that of its `|` text.
        self._places: dict[int, tuple[object, dict[str | int, tuple[int, int | None]]]] = {}

    def documents(self) -> Iterator[Parsed]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors, self._problems = {}, []
                first = next(self._events)
                if (value := self._value(first, ())) is not None:
                    yield self._parsed(value, _line(first))

    def _parsed(self, root: object, first_line: int) -> Parsed:
        if self._aliased and is_too_deep(root):
            raise ParseError(TOO_DEEP, first_line)

        def place(path: Path) -> tuple[int, int | None]:
            value: Any = root
            found: tuple[int, int | None] = (first_line, None)
            for key in path:
                if id(value) not in self._places or key not in self._places[id(value)][1]:
                    return found[0], None
                found, value = self._places[id(value)][1][key], value[key]
            return found

        return Parsed(
            root, lambda path: place(path)[0], tuple(self._problems), lambda path: place(path)[1]
        )

    def _value(self, event: Any, path: Path) -> Any:
        if type(event) is yaml.AliasEvent:
            return self._alias(event)
        size_before = self._size
        self._size += _COST_OF_A_VALUE
        function = _SHORT_TAGS.get(event.tag)
        path = (*path, function) if function else path
        value: object
        if type(event) is yaml.ScalarEvent:
            self._size += len(event.value)
            typed = event.tag in _TYPED or not (event.tag or event.style)
            value = _scalar(event.value, _line(event)) if typed else event.value
        elif len(path) >= MAX_DEPTH:
            raise ParseError(TOO_DEEP, _line(event))
        else:
            value = (
                self._mapping(path) if type(event) is yaml.MappingStartEvent else self._list(path)
            )
        if function:
            value = {function: value}
            self._places[id(value)] = (value, {function: (_line(event), _block_line(event))})
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size_before)
        return value

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            raise ParseError(
                f"The alias *{event.anchor} has no finished anchor before it in its document.",
                _line(event),
            )
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise ParseError(
                f"Its aliases expand to over {MAX_ALIASED:,} characters, which is the limit.",
                _line(event),
            )
        return value

    def _list(self, path: Path) -> list[object]:
        items: list[object] = []
        places: dict[str | int, tuple[int, int | None]] = {}
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            places[len(items)] = (_line(event), _block_line(event))
            items.append(self._value(event, (*path, len(items))))
        self._places[id(items)] = (items, places)
        return items

    def _mapping(self, path: Path) -> dict[str, object]:
        built: dict[str, object] = {}
        places: dict[str | int, tuple[int, int | None]] = {}
        written = set()
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            key, line = self._key(event, path), _line(event)
            member = next(self._events)
            value = self._value(member, (*path, key))
            if key == "<<" and not getattr(event, "style", None):
                # As in kubectl, a merge also replaces the keys above it, and the first of several sources wins.
                for source in reversed(value if isinstance(value, list) else [value]):
                    if not isinstance(source, dict):
                        raise ParseError(
                            f"<< merges {shown(source)}; it needs a mapping or a list of them.",
                            line,
                        )
                    built.update(source)
                    places.update(self._places[id(source)][1])
                continue
            if key in written:
                self._problems.append(duplicate_key((*path, key)))
            written.add(key)
            built[key], places[key] = value, (line, _block_line(member))
        self._places[id(built)] = (built, places)
        return built

    def _key(self, event: Any, path: Path) -> str:
        key = self._value(event, (*path, "?"))
        if key is None or isinstance(key, dict | list):
            hint = _hint("{{") if isinstance(key, dict) else ""
            raise ParseError(f"A key is {shown(key)}; it must be text.{hint}", _line(event))
        if (
            isinstance(key, str)
            and key[:1] in ("\u00a0", "\u3000")
            and not getattr(event, "style", None)
        ):
            raise ParseError(
                f"The key {shown(key.strip())} is not indented.{_hint(key)}", _line(event)
            )
        return key if isinstance(key, str) else json.dumps(key)


def _line(event: Any) -> int:
    line: int = event.start_mark.line + 1
    return line


def _block_line(event: Any) -> int | None:
    return _line(event) + 1 if type(event) is yaml.ScalarEvent and event.style == "|" else None
