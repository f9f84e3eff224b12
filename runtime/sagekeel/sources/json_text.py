"""JSON text as values. Lines are worked out only when one is asked for, so a clean file is read at C speed."""

import json
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NoReturn

from sagekeel.problems import Path, Problem
from sagekeel.sources.parsed import TOO_DEEP, Parsed, ParseError, duplicate_key, is_too_deep

STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
"""A JSON string. One that is never closed matches too, or a search would start again at each quote inside it."""
_SPACE = re.compile(r"[ \t\r\n]*")
_PUNCTUATION = re.compile(r"[ \t\r\n,:]*")
_SKIPPER = json.JSONDecoder()


def parse_json(text: str) -> list[Parsed]:
    """Each top-level value; as for kubectl and jq, there may be several."""
    repeated: dict[int, tuple[object, list[str]]] = {}

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        built = dict(pairs)
        if len(built) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            repeated[id(built)] = (
                built,
                [key for key in built if counts[key] > 1],
            )  # Held, so that the id stays its own.
        return built

    def refuse_constant(name: str) -> NoReturn:
        found = (match for match in re.finditer(f"{STRING}|({name})", text) if match[1])
        raise json.JSONDecodeError(
            f"JSON has no {name}; give a finite number", text, next(found).start()
        )

    decoder = json.JSONDecoder(object_pairs_hook=build_object, parse_constant=refuse_constant)
    lines = _Lines(text)
    values = []
    start = _after(_SPACE, text, 0)
    while start < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _explained(text, error) from None
        except RecursionError:
            raise ParseError(TOO_DEEP, lines.at(start)) from None
        except ValueError:
            raise ParseError(
                "It holds a number with thousands of digits.", lines.at(start)
            ) from None
        if is_too_deep(value):
            raise ParseError(TOO_DEEP, lines.at(start))
        problems = tuple(_duplicates(value, (), repeated)) if repeated else ()
        values.append(Parsed(value, partial(lines.of, start), problems))
        start = _after(_SPACE, text, end)
    return values


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _duplicates(
    value: object, path: Path, repeated: dict[int, tuple[object, list[str]]]
) -> Iterator[Problem]:
    if id(value) in repeated:
        yield from (duplicate_key((*path, key)) for key in repeated[id(value)][1])
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _duplicates(child, (*path, key), repeated)


def _explained(text: str, error: json.JSONDecodeError) -> ParseError:
    """Name the cause as a person would: Python says only what it expected, in words that vary by version."""
    position, rest = error.pos, text[error.pos : error.pos + 200]
    before = text[:position].rstrip()
    if re.match(r"//|/\*|#", rest):
        cause = "JSON allows no comments. Remove this one"
    elif re.match(r",\s*[\]}]", rest):
        cause = "JSON allows no trailing comma. Remove it"
    elif rest[:1] in ("]", "}") and before.endswith(","):
        cause, position = "JSON allows no trailing comma. Remove it", len(before) - 1
    elif rest.startswith("```"):
        cause = "it has a Markdown fence. Remove it"
    elif not rest:
        cause = "the text ends before the value does. The file may have been cut short"
    elif re.match(r"'|(True|False|None)\b", rest):
        cause = "it has single quotes, True, False or None, as Python prints a dict. Write it with json.dumps"
    elif error.msg.startswith("Invalid control"):
        cause = "a string holds a line break or a control character. Close the string, or escape the character"
    elif not rest[0].isascii() or not rest[0].isprintable():
        name = unicodedata.name(rest[0], "a control character")
        cause = (
            f"it has U+{ord(rest[0]):04X} ({name}) outside a string. Type the plain ASCII character"
        )
    else:
        cause = f"{error.msg.removesuffix(' starting at')} at column {error.colno}"
    return ParseError(f"This is not valid JSON: {cause}.", text.count("\n", 0, position) + 1)


class _Lines:
    """Finds a path in valid JSON, opening only the objects and lists on the way to it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._opened: dict[int, dict[str | int, tuple[int, int]]] = {}

    @cached_property
    def _breaks(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self._text)]

    def at(self, position: int) -> int:
        return bisect_left(self._breaks, position) + 1

    def of(self, start: int, path: Path) -> int:
        label = start
        for key in path:
            if start not in self._opened:
                self._opened[start] = self._members(start)
            if key not in self._opened[start]:
                break
            label, start = self._opened[start][key]
        return self.at(label)

    def _members(self, start: int) -> dict[str | int, tuple[int, int]]:
        """Where each member of the value at `start` begins, and where its value does."""
        text = self._text
        members: dict[str | int, tuple[int, int]] = {}
        position = start + 1
        while (
            text[start] in "{[" and text[label := _after(_PUNCTUATION, text, position)] not in "]}"
        ):
            key, position = len(members), label
            if text[start] == "{":
                key, position = _SKIPPER.raw_decode(text, label)
                position = _after(_PUNCTUATION, text, position)
            members[key] = (label, position)
            position = _SKIPPER.raw_decode(text, position)[1]
        return members
