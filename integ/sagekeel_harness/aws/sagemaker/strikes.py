"""Which fault each attempt meets, and which faults never struck."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from sagekeel.pipeline.step_type import StepType
from sagekeel.retry.policy import ExceptionType
from sagekeel.retry.schedule import Outage
from sagekeel_harness.aws.sagemaker.faults import ANY_STEP, Fault


@dataclass(frozen=True)
class Subject:
    """What faults strike: one step of one execution, or the jobs of one name outside pipelines."""

    name: str
    type: StepType
    execution_arn: str | None = None


@dataclass
class _Timeline:
    """One step, or one execution for the faults that all of its steps share."""

    since: float
    strikes: Counter[Fault] = field(default_factory=Counter)


@dataclass
class _LatestAttempt:
    started: float
    strikes: Counter[Fault] = field(default_factory=Counter)
    last_start: float = 0.0
    """The seconds into the attempt at which its job last started, by itself, and was struck."""


class Strikes:
    """A step's faults strike in the order given: each takes the attempts that reach it."""

    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self._timelines: dict[Subject | str | None, _Timeline] = {}
        self._latest: dict[Subject, _LatestAttempt] = {}
        self._struck: set[Fault] = set()
        self._why_missed: dict[Fault, str] = {}
        self._attempt_count = 0
        self._added_at: dict[Fault, tuple[float, int]] = {}
        self._cleared: list[Fault] = []

    def add(self, fault: Fault, now: float) -> None:
        self.faults.append(fault)
        self._added_at[fault] = (now, self._attempt_count)

    def clear(self, now: float) -> None:
        """End all faults. One is only withdrawn if nothing has happened since it was added."""
        present = (now, self._attempt_count)
        self._cleared += [fault for fault in self.faults if self._added_at[fault] != present]
        self.faults = []

    def start_execution(self, arn: str, now: float) -> None:
        self._timelines[arn] = _Timeline(now)

    def start_attempt(self, subject: Subject, now: float) -> None:
        self._timelines.setdefault(subject, _Timeline(now))
        self._timelines.setdefault(subject.execution_arn, _Timeline(now))
        self._latest[subject] = _LatestAttempt(now)
        self._attempt_count += 1
        for fault in self.faults:
            if fault.targets_instances:
                self._why_missed.setdefault(fault, "no job asked for such an instance in that time")
            elif fault.is_aimed_at(subject.name, ()) and fault.can_strike(subject.type):
                self._why_missed.setdefault(fault, "its count or time ran out before an attempt")

    def next_fault(
        self,
        subject: Subject,
        now: float,
        instance_types: Sequence[str] = (),
        among: Callable[[Fault], bool] = lambda fault: True,
    ) -> Fault | None:
        """The first fault that is in force for `subject`, of those that `among` picks."""
        for fault in self.faults:
            if (
                fault.is_aimed_at(subject.name, instance_types)
                and fault.can_strike(subject.type)
                and self._strikes_left(fault, subject) > 0
                and now < self.end_of(fault, subject)
                and among(fault)
            ):
                return fault
        return None

    def end_of(self, fault: Fault, subject: Subject) -> float:
        return self._timeline(fault, subject).since + fault.window

    def strike(self, fault: Fault, subject: Subject, started: float) -> None:
        """Count a strike on the attempt, or on the restart of its job, that began at `started`."""
        self._struck.add(fault)
        self._timeline(fault, subject).strikes[fault] += 1
        attempt = self._latest[subject]
        attempt.strikes[fault] += 1
        attempt.last_start = started - attempt.started
        for other in self.faults:
            is_waiting = other.count > 0 and other.is_aimed_at(subject.name, ())
            if is_waiting and other.can_strike(subject.type) and other not in self._struck:
                self.miss(other, f"faults strike in the order given, and {fault.text} hid it")

    def miss(self, fault: Fault, why: str) -> None:
        """Take note of why a fault could not strike, in case it never does."""
        self._why_missed[fault] = why

    def miss_all(self, subject: Subject, why: str) -> None:
        """Like `miss`, for each fault that is aimed at a step which made no attempt."""
        for fault in self.faults:
            if fault.is_aimed_at(subject.name, ()) and fault.can_strike(subject.type):
                self._why_missed.setdefault(fault, why)

    def refusal_seconds(self, subject: Subject) -> float:
        """How long the latest attempt takes to be refused."""
        attempt = self._latest.get(subject)
        if attempt is None:
            return 0.0
        return sum(fault.takes for fault in attempt.strikes if fault.refusal)

    def outage(
        self,
        subject: Subject,
        error: ExceptionType | None,
        takes: float,
        now: float,
        horizon: float,
    ) -> Outage | None:
        """For how long attempts will fare as the latest did.

        That is known only as far as `horizon`, where a test may change the faults.
        """
        attempt = self._latest[subject]
        if not attempt.strikes or any(fault not in self.faults for fault in attempt.strikes):
            return None
        attempts = math.inf
        seconds = math.nextafter(horizon - now, math.inf)
        for fault, times in attempt.strikes.items():
            if fault.count < math.inf:
                attempts = min(attempts, self._strikes_left(fault, subject) // times)
            seconds = min(seconds, self.end_of(fault, subject) - now - attempt.last_start)
        return Outage(error, takes, attempts, seconds)

    def repeat_latest(self, subject: Subject, attempts: int) -> None:
        """Count that many more attempts like the latest as made."""
        for fault, times in self._latest[subject].strikes.items():
            self._timeline(fault, subject).strikes[fault] += times * attempts

    def never_struck(self) -> Iterator[tuple[Fault, str]]:
        """Each such fault, with the reason."""
        for fault in self._cleared:
            if fault not in self._struck:
                yield fault, self._why_missed.get(fault, "it was cleared first")
        for fault in self.faults:
            if fault not in self._struck:
                yield fault, self._why_missed.get(fault) or self._why_never_met(fault)

    def _why_never_met(self, fault: Fault) -> str:
        attempted = [
            subject
            for subject in self._latest
            if fault.targets_instances or fault.is_aimed_at(subject.name, ())
        ]
        if any(fault.can_strike(subject.type) for subject in attempted):
            return "it was added after the last attempt"
        if fault.targets_instances or fault.target == ANY_STEP:
            return "no step that it can strike made an attempt"
        return f"{fault.target} made no attempt"

    def _strikes_left(self, fault: Fault, subject: Subject) -> float:
        return fault.count - self._timeline(fault, subject).strikes[fault]

    def _timeline(self, fault: Fault, subject: Subject) -> _Timeline:
        if fault.targets_instances:
            return self._timelines[subject.execution_arn]
        return self._timelines[subject]
