"""Where each value stands in valid JSON text."""

import json
import re
from bisect import bisect_left
from functools import cached_property
from typing import NamedTuple

from sagekeel.problems import Path

_NOT_A_SEPARATOR = re.compile(r"[^ \t\r\n,:]")
_DECODER = json.JSONDecoder()


class Member(NamedTuple):
    """An object's member or a list's item, as offsets into the text."""

    start: int
    """Of its key, if it has one."""
    value_start: int
    end: int


class Positions:
    """Finds a path, opening only the objects and lists on the way to it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._opened: dict[int, dict[str | int, Member]] = {}

    def line_at(self, offset: int) -> int:
        return bisect_left(self._line_breaks, offset) + 1

    def line_of(self, root: int, path: Path) -> int:
        """The line of the value at `path` under the one at `root`, or of its nearest parent."""
        nearest = Member(root, root, root)
        for key in path:
            member = self.members(nearest.value_start).get(key)
            if member is None:
                break
            nearest = member
        return self.line_at(nearest.start)

    def members(self, offset: int) -> dict[str | int, Member]:
        """The members of the value that starts at `offset`, by key or index."""
        if offset not in self._opened:
            self._opened[offset] = self._open(offset)
        return self._opened[offset]

    @cached_property
    def _line_breaks(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self._text)]

    def _open(self, offset: int) -> dict[str | int, Member]:
        text = self._text
        members: dict[str | int, Member] = {}
        if text[offset] not in "{[":
            return members
        start = self._past_separators(offset + 1)
        while text[start] not in "]}":
            key: str | int = len(members)
            value_start = start
            if text[offset] == "{":
                key, key_end = _DECODER.raw_decode(text, start)
                value_start = self._past_separators(key_end)
            _, end = _DECODER.raw_decode(text, value_start)
            members[key] = Member(start, value_start, end)
            start = self._past_separators(end)
        return members

    def _past_separators(self, offset: int) -> int:
        match = _NOT_A_SEPARATOR.search(self._text, offset)
        return match.start() if match else len(self._text)
