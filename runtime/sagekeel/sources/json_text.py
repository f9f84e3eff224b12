"""JSON text as values. Lines are worked out only when asked for, so a clean file reads quickly."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NoReturn

from sagekeel.problems import Path, Problem
from sagekeel.sources.json_positions import Positions
from sagekeel.sources.parsed import (
    MAX_DOCUMENTS,
    MAX_DUPLICATE_KEYS,
    TOO_DEEP,
    TOO_MANY_DOCUMENTS,
    Parsed,
    ParseError,
    duplicate_key,
    is_too_deep,
)

MAX_VALUES = 4_000_000
"""Counted as commas and opening brackets, so that it is known before anything is built."""

STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
"""A JSON string. An unclosed one matches too, or a search would restart at each quote inside it."""
_NOT_SPACE = re.compile(r"[^ \t\r\n]")


def parse_json(text: str) -> list[Parsed]:
    """Each top-level value; as for kubectl and jq, there may be several."""
    if len(text) > MAX_VALUES and sum(map(text.count, ",{[")) > MAX_VALUES:
        raise ParseError(f"It holds over {MAX_VALUES:,} values, which is the limit for JSON.")
    reader = _Reader(text)
    values: list[Parsed] = []
    end = 0
    while first_character := _NOT_SPACE.search(text, end):
        if len(values) == MAX_DOCUMENTS:
            raise ParseError(TOO_MANY_DOCUMENTS)
        parsed, end = reader.read(first_character.start())
        values.append(parsed)
    return values


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._positions = Positions(text)
        self._decoder = json.JSONDecoder(
            object_pairs_hook=self._build_object, parse_constant=self._refuse_constant
        )
        # By an object's id: the object itself, so that the id stays its own, and its repeated keys.
        self._repeated: dict[int, tuple[object, list[str]]] = {}

    def read(self, start: int) -> tuple[Parsed, int]:
        """The value that starts at `start`, and where it ends."""
        line_at = self._positions.line_at
        try:
            value, end = self._decoder.raw_decode(self._text, start)
        except json.JSONDecodeError as error:
            raise _explained(self._text, error) from None
        except RecursionError:
            raise ParseError(TOO_DEEP, line_at(start)) from None
        except ValueError:
            message = "It holds a number with thousands of digits."
            raise ParseError(message, line_at(start)) from None
        if is_too_deep(value):
            raise ParseError(TOO_DEEP, line_at(start))
        problems: tuple[Problem, ...] = ()
        if self._repeated:
            problems = tuple(islice(self._duplicates(value, ()), MAX_DUPLICATE_KEYS))
        line_of = partial(self._positions.line_of, start)
        return Parsed(value, line_of, problems, json_text=self._text[start:end]), end

    def _build_object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        built = dict(pairs)
        if len(built) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            self._repeated[id(built)] = (built, [key for key in built if counts[key] > 1])
        return built

    def _refuse_constant(self, name: str) -> NoReturn:
        matches = re.finditer(f"{STRING}|({name})", self._text)
        outside_strings = next(match for match in matches if match[1])
        message = f"JSON has no {name}; give a finite number"
        raise json.JSONDecodeError(message, self._text, outside_strings.start())

    def _duplicates(self, value: object, path: Path) -> Iterator[Problem]:
        if isinstance(value, dict):
            _, repeated_keys = self._repeated.get(id(value), (value, []))
            for key in repeated_keys:
                yield duplicate_key((*path, key))
            for key, child in value.items():
                yield from self._duplicates(child, (*path, key))
        elif isinstance(value, list):
            for index, child in enumerate(value):
                yield from self._duplicates(child, (*path, index))


def _explained(text: str, error: json.JSONDecodeError) -> ParseError:
    """Name the cause as a person would. Python says only what it expected."""
    rest = text[error.pos : error.pos + 200]
    if re.match(r"//|/\*|#", rest):
        cause = "JSON allows no comments. Remove this one"
    elif re.match(r",\s*[\]}]", rest):
        cause = "JSON allows no trailing comma. Remove it"
    elif rest.startswith("```"):
        cause = "it has a Markdown fence. Remove it"
    elif not rest:
        cause = "the text ends before the value does. The file may have been cut short"
    elif re.match(r"'|(True|False|None)\b", rest):
        cause = (
            "it has single quotes, True, False or None, as Python prints a dict. "
            "Write it with json.dumps"
        )
    elif error.msg.startswith("Invalid control"):
        cause = (
            "a string holds a line break or a control character. "
            "Close the string, or escape the character"
        )
    elif not rest[0].isascii() or not rest[0].isprintable():
        character = f"U+{ord(rest[0]):04X} ({unicodedata.name(rest[0], 'a control character')})"
        cause = f"it has {character} outside a string. Type the plain ASCII character"
    else:
        cause = f"{error.msg.removesuffix(' starting at')} at column {error.colno}"
    return ParseError(f"This is not valid JSON: {cause}.", error.lineno)
