"""YAML text as the JSON values that kubectl would send, with CloudFormation's short tags.

Values are built straight from libyaml's events, so a limit is met before anything expands.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from sagekeel.problems import Path, Problem, shown
from sagekeel.sources.parsed import (
    MAX_DEPTH,
    MAX_DOCUMENTS,
    MAX_DUPLICATE_KEYS,
    TOO_DEEP,
    TOO_MANY_DOCUMENTS,
    Parsed,
    ParseError,
    duplicate_key,
    is_too_deep,
)
from sagekeel.sources.yaml_scalars import read_scalar

MAX_VALUES = 1_000_000
"""Keys and values in one file. Each costs far more time and memory than in JSON."""
MAX_ALIASED = 2_000_000
"""How many characters a file's aliases may add to it."""
_COST_OF_A_VALUE = 8

_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_FUNCTIONS = (
    *("And", "Base64", "Cidr", "Equals", "FindInMap", "GetAZs", "GetAtt", "If", "ImportValue"),
    *("Join", "Length", "Not", "Or", "Select", "Split", "Sub", "ToJsonString", "Transform"),
)
_SHORT_TAGS = {
    "!Ref": "Ref",
    "!Condition": "Condition",
    **{f"!{name}": f"Fn::{name}" for name in _FUNCTIONS},
}
_WIDE_SPACES = ("\u00a0", "\u3000")
_HINTS = {
    r"^ *\t": "Indent with spaces, not tabs.",
    r"^ *```": "Remove the Markdown fence.",
    r"^(@@|<<<<<<<|diff )": "Remove what a diff or a merge left here.",
    r"\{\{": "If this is a Helm or Jinja template, render it first.",
    r"(^[ -]*|:)[\u00a0\u3000]": (
        "Replace the no-break or full-width space (from a web page?) with a plain one."
    ),
    r"^[ -]*[\w.]+\uff1a": "Replace the full-width colon with a plain one.",
}

type _Place = tuple[int, int | None]
"""A member's line, and the line on which its text starts if it is a `|` block."""


def parse_yaml(text: str) -> list[Parsed]:
    """Each document that is not empty."""
    data = text.encode(errors="replace")
    try:
        return _Builder(yaml.parse(data, yaml.CSafeLoader)).documents()
    except yaml.MarkedYAMLError as error:
        raise _explained(text, error) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise ParseError(f"This is not valid YAML: {error.reason}.", line) from None


def _explained(text: str, error: yaml.MarkedYAMLError) -> ParseError:
    mark = error.problem_mark
    if "simple key" in (error.context or ""):  # A key with no colon is noticed on a later line.
        mark = error.context_mark
    line = mark.line + 1 if mark else 1
    if "nesting depth" in str(error.problem):  # libyaml's own limit, which it can meet first.
        return ParseError(TOO_DEEP, line)
    lines = ["", *text.splitlines(), "", ""]  # Numbered from 1, and with a line past the end.
    hint = _hint(lines[line]) or _hint(lines[line - 1])
    source = shown(lines[line].strip())
    return ParseError(f"This is not valid YAML: {error.problem}, in {source}.{hint}", line)


def _hint(source: str) -> str:
    for pattern, hint in _HINTS.items():
        if re.search(pattern, source):
            return f" {hint}"
    return ""


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[object, int]] = {}
        self._problems: list[Problem] = []
        self._value_count = 0
        self._size = 0
        self._aliased_size = 0
        # By the id of a list or mapping: itself, so that the id stays its own, and its members.
        self._places: dict[int, tuple[object, dict[str | int, _Place]]] = {}

    def documents(self) -> list[Parsed]:
        documents: list[Parsed] = []
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            self._anchors = {}
            self._problems = []
            first = next(self._events)
            value = self._value(first, ())
            if value is not None:
                documents.append(self._parsed(value, _line(first)))
            if len(documents) > MAX_DOCUMENTS:
                raise ParseError(TOO_MANY_DOCUMENTS)
        return documents

    def _parsed(self, root: object, first_line: int) -> Parsed:
        if self._aliased_size and is_too_deep(root):
            raise ParseError(TOO_DEEP, first_line)

        def place_of(path: Path) -> _Place:
            value: Any = root
            line = first_line
            block_line = None
            for key in path:
                _, members = self._places.get(id(value), (value, {}))
                if key not in members:
                    return line, None
                line, block_line = members[key]
                value = value[key]
            return line, block_line

        return Parsed(
            root,
            line_of=lambda path: place_of(path)[0],
            problems=tuple(self._problems),
            block_line=lambda path: place_of(path)[1],
        )

    def _value(self, event: Any, path: Path) -> Any:
        self._value_count += 1
        if self._value_count > MAX_VALUES:
            message = f"It holds over {MAX_VALUES:,} keys and values, which is the limit for YAML."
            raise ParseError(message, _line(event))
        if type(event) is yaml.AliasEvent:
            return self._alias(event)
        size_before = self._size
        self._size += _COST_OF_A_VALUE
        function = _SHORT_TAGS.get(event.tag)
        if function:
            path = (*path, function)

        value: object
        if type(event) is yaml.ScalarEvent:
            self._size += len(event.value)
            value = event.value
            if event.tag in _TYPED_TAGS or not (event.tag or event.style):
                value = read_scalar(event.value, _line(event))
        elif len(path) >= MAX_DEPTH:
            raise ParseError(TOO_DEEP, _line(event))
        elif type(event) is yaml.MappingStartEvent:
            value = self._mapping(path)
        else:
            value = self._list(path)

        if function:
            value = {function: value}
            self._places[id(value)] = (value, {function: (_line(event), _block_line(event))})
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size_before)
        return value

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            message = f"The alias *{event.anchor} has no finished anchor before it in its document."
            raise ParseError(message, _line(event))
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased_size += size
        if self._aliased_size > MAX_ALIASED:
            message = f"Its aliases expand to over {MAX_ALIASED:,} characters, which is the limit."
            raise ParseError(message, _line(event))
        return value

    def _list(self, path: Path) -> list[object]:
        items: list[object] = []
        places: dict[str | int, _Place] = {}
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            places[len(items)] = (_line(event), _block_line(event))
            items.append(self._value(event, (*path, len(items))))
        self._places[id(items)] = (items, places)
        return items

    def _mapping(self, path: Path) -> dict[str, object]:
        built: dict[str, object] = {}
        places: dict[str | int, _Place] = {}
        written_keys = set()
        while type(key_event := next(self._events)) is not yaml.MappingEndEvent:
            key = self._key(key_event, path)
            value_event = next(self._events)
            value = self._value(value_event, (*path, key))
            if key == "<<" and not _is_quoted(key_event):
                for source in _merge_sources(value, _line(key_event)):
                    built.update(source)
                    places.update(self._places[id(source)][1])
                continue
            if key in written_keys and len(self._problems) < MAX_DUPLICATE_KEYS:
                self._problems.append(duplicate_key((*path, key)))
            written_keys.add(key)
            built[key] = value
            places[key] = (_line(key_event), _block_line(value_event))
        self._places[id(built)] = (built, places)
        return built

    def _key(self, event: Any, path: Path) -> str:
        key = self._value(event, (*path, "?"))
        if key is None or isinstance(key, dict | list):
            hint = _hint("{{") if isinstance(key, dict) else ""
            raise ParseError(f"A key is {shown(key)}; it must be text.{hint}", _line(event))
        if not isinstance(key, str):
            return json.dumps(key)
        if key.startswith(_WIDE_SPACES) and not _is_quoted(event):
            message = f"The key {shown(key.strip())} is not indented.{_hint(key)}"
            raise ParseError(message, _line(event))
        return key


def _merge_sources(value: object, line: int) -> Iterator[dict[str, object]]:
    """As in kubectl, a merge replaces the keys above it, and the first of several sources wins."""
    for source in reversed(value if isinstance(value, list) else [value]):
        if not isinstance(source, dict):
            message = f"<< merges {shown(source)}; it needs a mapping or a list of them."
            raise ParseError(message, line)
        yield source


def _is_quoted(event: Any) -> bool:
    return bool(getattr(event, "style", None))


def _line(event: Any) -> int:
    line: int = event.start_mark.line + 1
    return line


def _block_line(event: Any) -> int | None:
    if type(event) is yaml.ScalarEvent and event.style == "|":
        return _line(event) + 1
    return None
