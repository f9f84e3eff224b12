"""A job's output: its last lines, and the metrics in it."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from threading import Lock

from sagekeel.problems import shown
from sagekeel_harness.jobs.spec import JobFailure

KEPT_CHARACTERS = 256 * 1024
_LONGEST_LINE_BYTES = 64 * 1024


class JobLog:
    def __init__(self, on_line: Callable[[str], None] | None) -> None:
        self.metrics: dict[str, float] = {}
        self._on_line = on_line
        self._patterns: dict[str, re.Pattern[str]] = {}
        self._lines: deque[str] = deque()
        self._characters = 0
        self._lock = Lock()

    def watch_metrics(self, definitions: Iterable[Mapping[str, str]]) -> None:
        for definition in definitions:
            try:
                self._patterns[definition["Name"]] = re.compile(definition["Regex"])
            except re.PatternError as error:
                raise JobFailure(
                    f"ClientError: The metric {definition['Name']} has the regular expression "
                    f"{shown(definition['Regex'])}, which is not valid: {error}."
                ) from None

    def add(self, line: str, label: str = "") -> None:
        with self._lock:
            self._read_metrics(line)
            self._lines.append(f"{label}{line}\n")
            self._characters += len(self._lines[-1])
            while self._characters > KEPT_CHARACTERS:
                self._characters -= len(self._lines.popleft())
            if self._on_line:
                self._on_line(label + line)

    def text(self) -> str:
        with self._lock:
            return "".join(self._lines)

    def _read_metrics(self, line: str) -> None:
        for name, pattern in self._patterns.items():
            match = pattern.search(line)
            if match and match.lastindex:
                with suppress(ValueError, TypeError):  # Only a number is a value.
                    self.metrics[name] = float(match[1])


def lines_of(chunks: Iterable[bytes]) -> Iterator[str]:
    """Cuts output into lines. A lone carriage return ends one too, as in a progress bar."""
    pending = b""
    ended_with_return = False
    for chunk in chunks:
        is_rest_of_crlf = ended_with_return and chunk.startswith(b"\n")
        ended_with_return = chunk.endswith(b"\r")
        pieces = (pending + (chunk[1:] if is_rest_of_crlf else chunk)).splitlines(keepends=True)
        pending = b""
        for piece in pieces:
            if piece.endswith((b"\n", b"\r")) or len(piece) >= _LONGEST_LINE_BYTES:
                yield piece.rstrip(b"\r\n").decode(errors="replace")
            else:
                pending = piece
    if pending:
        yield pending.decode(errors="replace")
