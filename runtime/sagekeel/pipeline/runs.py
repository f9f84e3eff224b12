"""The record of what one step did in one execution."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from sagekeel.pipeline.definition import DeclaredStep
from sagekeel.ranges import python_name
from sagekeel.retry.policy import ExceptionType

Status = Literal["Executing", "Stopping", "Stopped", "Failed", "Succeeded"]


@dataclass
class Attempt:
    """Times are seconds from the start of the execution."""

    number: int
    started: float
    ended: float | None = None
    job_name: str | None = None
    exception_type: ExceptionType | None = None
    failure_reason: str | None = None

    @property
    def error(self) -> str | None:
        """The exception type; or, for what no policy retries, a like word such as ALGORITHM_ERROR."""
        if self.exception_type or self.failure_reason is None:
            return self.exception_type and self.exception_type.value
        prefix = re.match("[A-Z][a-z]+Error(?=:)", self.failure_reason)
        return python_name(prefix[0]).upper() if prefix else "FAILED"


@dataclass
class Skipped:
    """Failed attempts that were computed and not made."""

    count: int
    first: float
    until: float


@dataclass
class StepRun:
    step: DeclaredStep = field(repr=False)
    status: Status = "Executing"
    attempts: list[Attempt] = field(default_factory=list, repr=False)
    """Those that were really made; `attempt_count` also counts those that were fast-forwarded."""
    attempt_count: int = 0
    skipped: Skipped | None = field(default=None, repr=False)
    failure_reason: str | None = None
    """As SageMaker would report it."""
    notes: list[str] = field(default_factory=list, repr=False)
    """What was assumed or not simulated, and why a failure was not retried."""
    properties: dict[str, Any] = field(default_factory=dict, repr=False)
    """What a Get can read: the Describe response, or the step's outputs."""
    was_answered: bool = field(default=False, repr=False)
    """Its callback's own consumer gave its outputs, so one that is missing is a mistake."""
    ended: float | None = field(default=None, repr=False)
    history: Counter[ExceptionType] = field(default_factory=Counter, repr=False)
    since: float = field(default=0.0, repr=False)
    """When the policies began to count: the step's start, or the execution's last retry."""

    @property
    def waits(self) -> list[float]:
        """The seconds between each failed attempt and the next one."""
        pairs = zip(self.attempts, self.attempts[1:], strict=False)
        return [
            b.started - a.ended
            for a, b in pairs
            if a.ended is not None and b.number == a.number + 1
        ]

    @property
    def in_attempt(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].ended is None

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def skip(self, count: int, first: float, until: float) -> None:
        earlier = self.skipped or Skipped(0, first, until)
        self.skipped = Skipped(earlier.count + count, earlier.first, until)
        self.attempt_count += count
