"""What a test or a rehearsal has said will happen: faults, and what each step does."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from sagekeel.pipeline.step_type import StepType
from sagekeel.problems import did_you_mean, shown
from sagekeel_harness.aws.sagemaker.faults import ANY_STEP
from sagekeel_harness.aws.sagemaker.strikes import Strikes

type Work = Callable[[dict[str, Any]], Mapping[str, Any] | None]
type Runtime = Literal["process", "container"]

_MOST_NAMES_LISTED = 12


@dataclass(frozen=True)
class Performance:
    """What a step's script came to."""

    outputs: dict[str, Any]
    failure_reason: str | None = None


@dataclass(frozen=True)
class Script:
    """The options of `LocalAws.step`."""

    duration: float | None = None
    outputs: Mapping[str, Any] | None = None
    work: Work | None = None
    assume: bool | None = None
    run: Runtime | None = None
    image: str | None = None

    @property
    def gives_outputs(self) -> bool:
        return self.work is not None or self.outputs is not None

    def perform(self, request: dict[str, Any]) -> Performance:
        outputs = dict(self.outputs or {})
        try:
            if self.work:
                outputs.update(self.work(request) or {})
        except Exception as error:  # noqa: BLE001 - as a container's crash fails its job
            return Performance({}, f"AlgorithmError: {type(error).__name__}: {error}")
        return Performance(outputs)


class Scenario:
    def __init__(self) -> None:
        self.strikes = Strikes()
        self.scripts: dict[str, Script] = {}
        self._types_by_name: dict[str, list[StepType]] = {}

    def script_for(self, name: str) -> Script:
        shared = self.scripts.get(ANY_STEP, Script())
        own = self.scripts.get(name)
        if own is None:
            return shared
        if own.gives_outputs and own.run is None:
            return own  # They take the place of its code.
        return replace(own, run=own.run or shared.run, image=own.image or shared.image)

    def name_for_job(self, job_name: str) -> str:
        """A job outside any pipeline answers to its name, or to its start up to a hyphen."""
        names = [name for name in self._names_used() if f"{job_name}-".startswith(f"{name}-")]
        return max(names, key=len, default=ANY_STEP)

    def register(self, name: str, step_type: StepType) -> None:
        """Take note of a step or job that exists."""
        types = self._types_by_name.setdefault(name, [])
        if step_type not in types:
            types.append(step_type)

    def mistakes(self) -> list[str]:
        """What was asked for and never happened. It must not leave a test passing."""
        return self.wrong_targets() or self._unused_images() or self.idle_faults()

    def idle_faults(self) -> list[str]:
        return [
            f"The fault {fault.text} never struck: {why}."
            for fault, why in self.strikes.never_struck()
        ]

    def wrong_targets(self) -> list[str]:
        """The faults and scripts that name no step, or one that they do not fit."""
        if not self._types_by_name:
            return [
                f"No execution or job was started, so nothing met {shown(name)}."
                for name in self._names_used()
            ]
        return [*self._unknown_names(), *self._unfit_faults(), *self._unfit_scripts()]

    def _unused_images(self) -> list[str]:
        """A test that names an image, and runs no code, has not tested that image."""

        def runs_code(name: str) -> bool:
            if name == ANY_STEP:
                return any(script.run for script in self.scripts.values())
            return self.script_for(name).run is not None

        return [
            f'{shown(name)} was given an image, but ran no code. Add run="container".'
            for name, script in self.scripts.items()
            if script.image and not runs_code(name)
        ]

    def _names_used(self) -> list[str]:
        targets = [fault.target for fault in self.strikes.faults if not fault.targets_instances]
        return [name for name in dict.fromkeys([*targets, *self.scripts]) if name != ANY_STEP]

    def _types_of(self, name: str) -> list[StepType]:
        """Several pipelines may each have a step of one name."""
        if name == ANY_STEP:
            return []
        return self._types_by_name.get(name, [])

    def _unknown_names(self) -> Iterator[str]:
        known = [name for name in self._types_by_name if name != ANY_STEP]
        for name in self._names_used():
            if name not in self._types_by_name:
                hint = did_you_mean(name, known) or _listing(known)
                yield f"There is no step or job {shown(name)}.{hint}"

    def _unfit_faults(self) -> Iterator[str]:
        for fault in self.strikes.faults:
            types = self._types_of(fault.target)
            if types and not any(map(fault.can_strike, types)):
                step = f"{fault.target} is a {types[0].name} step"
                if fault.pattern:
                    yield f"{step}, which has no output for a pattern to match."
                else:
                    yield f"{step}, which cannot fail with {fault.kind}."

    def _unfit_scripts(self) -> Iterator[str]:
        for name, script in self.scripts.items():
            types = self._types_of(name)
            if not types:
                continue
            step = f"{name} is a {types[0].name} step"
            if script.assume is not None and not any(each.branches for each in types):
                yield f"{step}; only a Condition step's outcome can be assumed."
            if (script.outputs or script.work) and not any(each.does_work for each in types):
                yield f"{step}, which has no work or outputs. Give them to an earlier one."
            if (script.run or script.image) and not any(each.runs_locally for each in types):
                yield f"{step}; only Processing, Training and Transform steps run their code."


def _listing(names: list[str]) -> str:
    if not names:
        return ""
    listed = names[:_MOST_NAMES_LISTED]
    if len(names) > len(listed):
        listed.append("...")
    return f" The steps are {', '.join(listed)}."
