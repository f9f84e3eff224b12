"""The record of what one step did in one execution."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

from sagekeel.pipeline.definition import DeclaredStep
from sagekeel.retry.policy import ExceptionType

type Status = Literal["Executing", "Stopping", "Stopped", "Failed", "Succeeded"]


@dataclass(frozen=True)
class Failure:
    reason: str
    """The step's FailureReason."""
    error: ExceptionType | Literal["ALGORITHM_ERROR", "CLIENT_ERROR", "FAILED"] = "FAILED"
    """The exception type, or a like word for what no policy retries."""


@dataclass(frozen=True)
class Restart:
    """A job started again by itself, under the same name."""

    at: float
    cause: str
    """SPOT_INTERRUPTION, or the JOB_INTERNAL_ERROR that its RetryStrategy retried."""


@dataclass
class Attempt:
    """Times are seconds from the start of the execution."""

    number: int
    started: float
    ended: float | None = None
    job_name: str | None = None
    failure: Failure | None = None
    instance_type: str | None = None
    """What the job ran on, once it had capacity."""
    capacity_waits: list[tuple[float, float]] = field(default_factory=list)
    """From when to when the job waited for capacity."""
    restarts: list[Restart] = field(default_factory=list)
    exit_code: int | None = None
    log: str | None = field(default=None, repr=False)
    """The end of the output of the step's own code. None if no code ran."""

    @property
    def error(self) -> str | None:
        return str(self.failure.error) if self.failure else None

    @property
    def exception_type(self) -> ExceptionType | None:
        if self.failure and isinstance(self.failure.error, ExceptionType):
            return self.failure.error
        return None

    @property
    def failure_reason(self) -> str | None:
        return self.failure.reason if self.failure else None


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
    cached_from: str | None = field(default=None, repr=False)
    """After a cache hit: the ARN of the execution whose result it took."""
    has_real_outputs: bool = field(default=False, repr=False)
    """Its code, its work or its callback's consumer has run, so no output gets a stand-in."""
    ran_code: bool = field(default=False, repr=False)
    """Its own code made its outputs, so one that is not in S3 does not exist."""
    used_stand_ins: bool = field(default=False, repr=False)
    ended: float | None = field(default=None, repr=False)
    history: Counter[ExceptionType] = field(default_factory=Counter, repr=False)
    since: float = field(default=0.0, repr=False)
    """When the policies began to count: the step's start, or the execution's last retry."""

    @property
    def waits(self) -> list[float]:
        """The seconds between each failed attempt and the next one."""
        return [
            following.started - failed.ended
            for failed, following in pairwise(self.attempts)
            if failed.ended is not None and following.number == failed.number + 1
        ]

    @property
    def metrics(self) -> dict[str, float]:
        """The last value of each of its job's metrics."""
        final = self.properties.get("FinalMetricDataList") or []
        return {metric.get("MetricName"): metric.get("Value") for metric in final}

    @property
    def in_attempt(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].ended is None

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def begin(self, now: float) -> None:
        """Start, or start again after the execution was retried. The policies count afresh."""
        self.status = "Executing"
        self.since = now
        self.ended = None
        self.failure_reason = None
        self.history.clear()

    def skip(self, count: int, first: float, until: float) -> None:
        earlier = self.skipped or Skipped(0, first, until)
        self.skipped = Skipped(earlier.count + count, earlier.first, until)
        self.attempt_count += count
