"""Faults: how they are written, and which attempt each one strikes."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

from sagekeel.durations import parse_duration
from sagekeel.pipeline.step_types import StepType
from sagekeel.problems import did_you_mean, shown
from sagekeel.retry.policy import ExceptionType
from sagekeel.retry.schedule import Outage
from sagekeel_harness.aws.sagemaker.protocol import Refusal

ALGORITHM_ERROR = "ALGORITHM_ERROR"
ANY_STEP = "*"

_TYPES = (*ExceptionType.__members__, ALGORITHM_ERROR)
_FORMS = "Write STEP:TYPE, STEP:TYPE:3 or STEP:TYPE:45m, and add @3h if each attempt takes that long to fail."
_REFUSALS = {
    "THROTTLING": ("ThrottlingException", "Rate exceeded", 400),
    "SERVICE_FAULT": ("InternalFailure", "The request failed because of an internal error.", 500),
    "RESOURCE_LIMIT": (
        "ResourceLimitExceeded",
        "The account-level service limit for this job is used up.",
        400,
    ),
}
_JOB_FAILURES = {
    "CAPACITY_ERROR": "CapacityError: Unable to provision requested ML compute capacity.",
    "JOB_INTERNAL_ERROR": "InternalServerError: We encountered an internal error. Please try again.",
    ALGORITHM_ERROR: "AlgorithmError: The job's own code exited with an error.",
}


@dataclass(frozen=True, eq=False)
class Fault:
    text: str
    step: str
    kind: str
    attempts: float = math.inf
    window: float = math.inf
    takes: float = 0.0

    @classmethod
    def parse(cls, text: str) -> "Fault":
        """Raises ValueError."""
        if not isinstance(text, str):
            raise ValueError(
                f"{shown(text)} is not a fault. Give each as text, in an argument of its own."
            )
        body, has_duration, duration = text.partition("@")
        parts = [part.strip() for part in body.split(":")]
        if len(parts) not in (2, 3) or not all(parts):
            raise ValueError(f"{shown(text)} is not a fault. {_FORMS}")
        kind = re.sub(r"^(STEP|SAGEMAKER)\.", "", parts[1].upper())
        if kind not in _TYPES:
            hint = did_you_mean(kind, _TYPES) or f" The types are {', '.join(_TYPES)}."
            raise ValueError(f"The fault {shown(text)} has no type that sagekeel knows.{hint}")
        attempts = window = math.inf
        try:
            if parts[2:] and re.fullmatch("[0-9]{1,15}", parts[2]):
                attempts = int(parts[2])
            elif parts[2:]:
                window = parse_duration(parts[2])
            takes = parse_duration(duration.strip()) if has_duration else 0.0
        except ValueError as error:
            raise ValueError(f"In the fault {shown(text)}, {error} {_FORMS}") from None
        return cls(text, parts[0], kind, attempts, window, takes)

    @property
    def job_failure(self) -> str | None:
        """The FailureReason, if this fails a job that was created."""
        return _JOB_FAILURES.get(self.kind)

    @property
    def refusal(self) -> Refusal | None:
        """The API's error, if this fails the call."""
        return Refusal(*_REFUSALS[self.kind]) if self.kind in _REFUSALS else None

    def can_strike(self, kind: StepType) -> bool:
        if kind.resource and kind.resource.is_job:
            return True
        if self.kind == ALGORITHM_ERROR:
            return kind.name in ("Lambda", "Callback")
        return ExceptionType[self.kind] in kind.exception_types


@dataclass
class Exposure:
    """What one step has met so far. Its faults strike in the order given: each takes the attempts that reach it."""

    since: float
    struck: Counter[Fault] = field(default_factory=Counter)

    def ahead(self, faults: list[Fault], now: float) -> Fault | None:
        """The fault that an attempt that starts now would meet."""
        return next(
            (f for f in faults if self.struck[f] < f.attempts and now - self.since < f.window), None
        )

    def outage(self, fault: Fault, now: float, horizon: float) -> Outage:
        """It is known only as far as `horizon`, where a test may change the faults."""
        seconds = min(self.since + fault.window - now, math.nextafter(horizon - now, math.inf))
        error = ExceptionType.__members__.get(fault.kind)
        return Outage(error, fault.takes, fault.attempts - self.struck[fault], seconds)
