"""Faults: how they are written, and what each kind does."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from sagekeel.durations import parse_duration
from sagekeel.pipeline.step_type import StepType
from sagekeel.problems import did_you_mean, shown
from sagekeel.retry.policy import ExceptionType
from sagekeel_harness.aws.sagemaker.protocol import Refusal

ANY_STEP = "*"
ALGORITHM_ERROR = "ALGORITHM_ERROR"
CAPACITY_ERROR = "CAPACITY_ERROR"
JOB_INTERNAL_ERROR = "JOB_INTERNAL_ERROR"
SPOT_INTERRUPTION = "SPOT_INTERRUPTION"

_REFUSALS = {
    "SERVICE_FAULT": ("InternalFailure", "The request failed because of an internal error.", 500),
    "THROTTLING": ("ThrottlingException", "Rate exceeded", 400),
    "RESOURCE_LIMIT": (
        "ResourceLimitExceeded",
        "The account-level service limit for this job is used up.",
        400,
    ),
}
_FAILURE_REASONS = {
    JOB_INTERNAL_ERROR: "InternalServerError: We encountered an internal error. Please try again.",
    CAPACITY_ERROR: "CapacityError: Unable to provision requested ML compute capacity.",
    ALGORITHM_ERROR: "AlgorithmError: The job's own code exited with an error.",
}
_KINDS = (*_REFUSALS, *_FAILURE_REASONS, SPOT_INTERRUPTION)
_WHILE_RUNNING = (JOB_INTERNAL_ERROR, ALGORITHM_ERROR, SPOT_INTERRUPTION)
_FORMS = (
    "Write STEP:TYPE, STEP:TYPE:3 or STEP:TYPE:45m. Add @3h if each attempt takes that long to "
    "fail, or @/pattern/ to strike when a line of the code's output matches."
)


@dataclass(frozen=True, eq=False)
class Fault:
    text: str
    target: str
    """A step's name, the start of a job's name, "*", or a pattern of instance types."""
    kind: str
    count: float = math.inf
    """How often it strikes."""
    window: float = math.inf
    """For how many seconds it strikes."""
    takes: float = 0.0
    """The seconds from an attempt's start to the strike."""
    pattern: re.Pattern[str] | None = None
    """It strikes only when a line of the code's output matches this."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError."""
        if not isinstance(text, str):
            raise ValueError(
                f"{shown(text)} is not a fault. Give each as text, in an argument of its own."
            )
        body, has_moment, moment = text.partition("@")
        parts = [part.strip() for part in body.split(":")]
        if len(parts) not in (2, 3) or not all(parts):
            raise ValueError(f"{shown(text)} is not a fault. {_FORMS}")
        target, written_kind, *extent = parts
        kind = re.sub(r"^(STEP|SAGEMAKER)\.", "", written_kind.upper())
        if kind not in _KINDS:
            hint = did_you_mean(kind, _KINDS) or f" The types are {', '.join(_KINDS)}."
            raise ValueError(f"The fault {shown(text)} has no type that sagekeel knows.{hint}")
        count = window = math.inf
        takes = 0.0
        pattern = None
        try:
            if extent and re.fullmatch("[0-9]{1,15}", extent[0]):
                count = int(extent[0])
            elif extent:
                window = parse_duration(extent[0])
            if moment.strip().startswith("/"):
                pattern = _parse_pattern(moment.strip(), kind)
            elif has_moment:
                takes = parse_duration(moment.strip())
        except ValueError as error:
            raise ValueError(f"In the fault {shown(text)}, {error} {_FORMS}") from None
        return cls(text, target, kind, count, window, takes, pattern)

    @property
    def targets_instances(self) -> bool:
        return self.target.lower().startswith("ml.")

    @property
    def strikes_while_running(self) -> bool:
        return self.kind in _WHILE_RUNNING

    @property
    def failure_reason(self) -> str:
        """The FailureReason of a job that it fails."""
        return _FAILURE_REASONS[self.kind]

    @property
    def refusal(self) -> Refusal | None:
        """The API's error, if it fails the call itself."""
        if self.kind in _REFUSALS:
            return Refusal(*_REFUSALS[self.kind])
        return None

    def is_aimed_at(self, name: str, instance_types: Iterable[str]) -> bool:
        if self.targets_instances:
            return any(fnmatchcase(each, self.target.lower()) for each in instance_types)
        return self.target in (name, ANY_STEP)

    def can_strike(self, step_type: StepType) -> bool:
        if step_type.resource and step_type.resource.is_job:
            return True
        if self.kind == SPOT_INTERRUPTION or self.pattern:
            return False
        if self.kind == ALGORITHM_ERROR:
            return step_type.has_output_parameters
        return ExceptionType[self.kind] in step_type.exception_types


def _parse_pattern(moment: str, kind: str) -> re.Pattern[str]:
    if len(moment) < 3 or not moment.endswith("/"):
        raise ValueError("the pattern must stand between two slashes.")
    if kind not in _WHILE_RUNNING:
        raise ValueError(
            f"{kind} strikes before any code runs, so it takes no pattern. "
            f"These do: {', '.join(_WHILE_RUNNING)}."
        )
    try:
        return re.compile(moment[1:-1])
    except (re.PatternError, OverflowError) as error:
        raise ValueError(f"the pattern is not a regular expression: {error}.") from None
