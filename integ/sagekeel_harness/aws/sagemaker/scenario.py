"""What a test or a rehearsal has said will happen: faults, and each step's work, duration and outputs."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sagekeel.pipeline.definition import Step
from sagekeel.pipeline.step_types import StepType
from sagekeel.problems import did_you_mean, shown
from sagekeel_harness.aws.sagemaker.faults import ANY_STEP, Exposure, Fault

Work = Callable[[dict[str, Any]], Mapping[str, Any] | None]


@dataclass(frozen=True)
class Script:
    duration: float | None = None
    outputs: Mapping[str, Any] | None = None
    work: Work | None = None
    assume: bool | None = None

    def perform(self, request: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
        """The outputs, and the reason if the work failed."""
        try:
            return {
                **(self.outputs or {}),
                **((self.work(request) if self.work else None) or {}),
            }, None
        except Exception as error:  # noqa: BLE001 - the work stands for a container, whose crash fails its job
            return {}, f"AlgorithmError: {type(error).__name__}: {error}"


@dataclass(frozen=True)
class Subject:
    """What faults and scripts are looked up for: one step of one execution, or the jobs of one name."""

    name: str
    type: StepType
    scope: Hashable = None
    step: Step | None = field(default=None, compare=False)


class Scenario:
    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.scripts: dict[str, Script] = {}
        self._exposures: dict[Subject, Exposure] = {}
        self._known: dict[str, list[StepType]] = {}

    def script_for(self, name: str) -> Script:
        return self.scripts.get(name) or self.scripts.get(ANY_STEP) or Script()

    def name_for_job(self, job_name: str) -> str:
        """A job outside any pipeline answers to its name, or to the start of it up to a hyphen."""
        names = [name for name in self._named() if f"{job_name}-".startswith(f"{name}-")]
        return max(names, key=len, default=ANY_STEP)

    def exposure(self, subject: Subject, now: float) -> Exposure:
        return self._exposures.get(subject) or self._exposures.setdefault(subject, Exposure(now))

    def ahead(self, subject: Subject, now: float) -> Fault | None:
        aimed = [
            f
            for f in self.faults
            if f.step in (subject.name, ANY_STEP) and f.can_strike(subject.type)
        ]
        return self.exposure(subject, now).ahead(aimed, now)

    def strike(self, subject: Subject, now: float, attempts: int = 1) -> Fault | None:
        """The fault that strikes an attempt that starts now, which counts against it."""
        if fault := self.ahead(subject, now):
            self.exposure(subject, now).struck[fault] += attempts
        return fault

    def idle_faults(self) -> list[Fault]:
        struck = {fault for exposure in self._exposures.values() for fault in exposure.struck}
        return [fault for fault in self.faults if fault not in struck]

    def meet(self, name: str, kind: StepType) -> None:
        """Take note of a step or job that exists."""
        if kind not in self._known.setdefault(name, []):
            self._known[name].append(kind)

    def mistakes(self) -> list[str]:
        """What was aimed at nothing that exists. Left unsaid, it would let a test pass that rehearsed nothing."""
        if not self._known:
            return [
                f"No execution or job was started, so nothing met {shown(name)}."
                for name in self._named()
            ]
        found = [
            f"There is no step or job {shown(name)}.{did_you_mean(name, self._known) or self._listing()}"
            for name in self._named()
            if name not in self._known
        ]
        for fault in self.faults:
            kinds = self._known.get(fault.step)
            if kinds and fault.step != ANY_STEP and not any(map(fault.can_strike, kinds)):
                found.append(
                    f"{fault.step} is a {kinds[0].name} step, which cannot fail with {fault.kind}."
                )
        for name, script in self.scripts.items():
            others = [kind.name for kind in self._known.get(name, []) if name != ANY_STEP]
            if script.assume is not None and others and "Condition" not in others:
                found.append(
                    f"{name} is a {others[0]} step; only a Condition step's outcome can be assumed."
                )
            if (script.outputs or script.work) and others and {*others} <= {"Condition", "Fail"}:
                found.append(
                    f"{name} is a {others[0]} step, which has no work or outputs. Give them to an earlier one."
                )
        return found

    def _named(self) -> list[str]:
        names = dict.fromkeys([*(fault.step for fault in self.faults), *self.scripts])
        return [name for name in names if name != ANY_STEP]

    def _listing(self) -> str:
        names = [name for name in self._known if name != ANY_STEP]
        return (
            f" The steps are {', '.join(names[:12])}{', ...' * (len(names) > 12)}." if names else ""
        )
