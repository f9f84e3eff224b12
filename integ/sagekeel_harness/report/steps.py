"""A rehearsed step, with the waits between its attempts worked out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Attempt:
    number: int
    started: float
    ended: float
    error: str | None
    job_name: str | None
    wait: float | None
    """How long after the attempt before it this one started; None for the first, and after a fast-forward."""
    skipped_before: int
    """How many attempts just before it were fast-forwarded."""
    finished: bool


@dataclass(frozen=True)
class StepRow:
    step: Mapping[str, Any]
    attempts: tuple[Attempt, ...]

    @classmethod
    def of(cls, step: Mapping[str, Any]) -> "StepRow":
        attempts: list[Attempt] = []
        for given in step["attempts"]:
            last = attempts[-1] if attempts else None
            expected = last.number + 1 if last else 1
            number, started, finished = (
                given.get("number", expected),
                given["started"],
                given["ended"] is not None,
            )
            wait = started - last.ended if last and number == expected else None
            ended = given["ended"] if finished else started
            error, job_name = given["error"], given.get("job_name")
            attempts.append(
                Attempt(number, started, ended, error, job_name, wait, number - expected, finished)
            )
        return cls(step, tuple(attempts))

    @property
    def attempt_count(self) -> int:
        count: int = self.step.get("attempt_count", len(self.attempts))
        return count

    @property
    def retries(self) -> int:
        return max(self.attempt_count - 1, 0)

    @property
    def ended(self) -> float:
        return self.attempts[-1].ended if self.attempts else 0

    @property
    def retried_for(self) -> float:
        """From the start of the first attempt to the start of the last."""
        return self.attempts[-1].started - self.attempts[0].started if self.attempts else 0

    @property
    def errors(self) -> list[str]:
        return list(dict.fromkeys(attempt.error for attempt in self.attempts if attempt.error))
