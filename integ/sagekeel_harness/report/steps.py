"""A rehearsed step as the page shows it, with the waits between its attempts worked out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

type Json = Mapping[str, Any]


@dataclass(frozen=True)
class AttemptRow:
    attempt: Json
    number: int
    wait: float | None
    """The seconds since the attempt before. None for the first, and after a fast-forward."""
    skipped_before: int
    """How many attempts just before it were fast-forwarded."""

    @classmethod
    def following(cls, previous: Self | None, attempt: Json) -> Self:
        next_number = previous.number + 1 if previous else 1
        number = attempt.get("number", next_number)
        wait = None
        if previous and number == next_number:
            wait = attempt["started"] - previous.ended
        return cls(attempt, number, wait, skipped_before=number - next_number)

    @property
    def started(self) -> float:
        return float(self.attempt["started"])

    @property
    def finished(self) -> bool:
        return self.attempt["ended"] is not None

    @property
    def ended(self) -> float:
        return float(self.attempt["ended"]) if self.finished else self.started

    @property
    def error(self) -> str | None:
        return self.attempt["error"] or None

    @property
    def capacity_waits(self) -> list[tuple[float, float]]:
        return [(wait["from"], wait["to"]) for wait in self.attempt.get("capacity_waits", ())]

    @property
    def waited_for_capacity(self) -> float:
        return sum(end - start for start, end in self.capacity_waits)

    @property
    def restarts(self) -> list[Json]:
        return list(self.attempt.get("restarts", ()))


@dataclass(frozen=True)
class StepRow:
    step: Json
    attempts: tuple[AttemptRow, ...]

    @classmethod
    def of(cls, step: Json) -> Self:
        rows: list[AttemptRow] = []
        for attempt in step["attempts"]:
            previous = rows[-1] if rows else None
            rows.append(AttemptRow.following(previous, attempt))
        return cls(step, tuple(rows))

    @property
    def attempt_count(self) -> int:
        return int(self.step.get("attempt_count", len(self.attempts)))

    @property
    def retries(self) -> int:
        return self.attempt_count - 1

    @property
    def ended(self) -> float:
        return self.attempts[-1].ended

    @property
    def retried_for(self) -> float:
        """From the start of the first attempt to the start of the last."""
        return self.attempts[-1].started - self.attempts[0].started

    @property
    def waited_for_capacity(self) -> float:
        return sum(attempt.waited_for_capacity for attempt in self.attempts)

    @property
    def restarts(self) -> list[Json]:
        return [restart for attempt in self.attempts for restart in attempt.restarts]

    @property
    def errors(self) -> list[str]:
        return list(dict.fromkeys(attempt.error for attempt in self.attempts if attempt.error))
