"""One execution of a pipeline: a state machine that its world advances, event by event."""

from collections import deque
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Protocol

from botocore.exceptions import BotoCoreError, ClientError

from sagekeel.pipeline import calls
from sagekeel.pipeline.definition import DeclaredStep, read_steps
from sagekeel.pipeline.expressions import EvaluationError, Unsettled, all_hold, as_text
from sagekeel.pipeline.parameters import bind_parameters
from sagekeel.pipeline.runs import Attempt, Status, StepRun
from sagekeel.pipeline.scope import ExecutionScope
from sagekeel.pipeline.shapes import request_shape
from sagekeel.pipeline.step_type import CreateResource, EvaluateConditions, FailWith, RunElsewhere
from sagekeel.resources import Resource
from sagekeel.retry.classify import classify, classify_reason
from sagekeel.retry.decision import Stop, decide
from sagekeel.retry.policy import ExceptionType
from sagekeel.retry.schedule import ATTEMPTS_ONE_BY_ONE, Outage, leap

STEP_FAILURE = "Step failure: One or multiple steps failed."


class World(Protocol):
    """All that an execution is given. It reports back through `job_changed`, `complete` and `fail`."""

    def now(self) -> float: ...

    def timestamp(self) -> datetime: ...

    def call_at(self, when: float, action: Callable[[], None]) -> None: ...

    def client(self, service: str) -> Any:
        """A boto3 client that makes no retries of its own."""

    def begin(self, run: StepRun, inputs: dict[str, Any]) -> None:
        """Start work that is not a SageMaker resource: a Lambda, a callback, a step of an unknown type."""

    def halt(self, run: StepRun) -> None:
        """Ask that work to end."""

    def assumed_outcome(self, step: DeclaredStep) -> bool | None:
        """What a Condition step should come to if its values are unsettled."""

    def outage(self, run: StepRun) -> Outage | None:
        """The failures that are known to lie ahead of a step, from an attempt that starts now."""

    def pass_over(self, run: StepRun, attempts: int) -> None:
        """Count that many attempts of the outage as made."""


class Execution:
    """Runs a definition in which lint found no error. A failed step holds back only the steps that wait for it."""

    def __init__(
        self,
        definition: Mapping[str, Any],
        arn: str,
        world: World,
        parameters: Mapping[str, object] | None = None,
        parallelism: int | None = None,
    ) -> None:
        self.arn = arn
        self.status: Status = "Executing"
        self.parameters = bind_parameters(definition, parameters or {})
        self.parallelism = parallelism
        self.declared = read_steps(definition)
        self.steps: dict[str, StepRun] = {}
        """The steps that have started, in that order."""
        self.ended: float | None = None
        self._world = world
        self._origin = world.now()
        self._scope = ExecutionScope(
            definition, self.parameters, arn, self.steps, world.timestamp, world.client
        )
        self._ready = deque(step for step in self.declared.values() if not step.needs)
        self._unmet = {name: set(step.needs) for name, step in self.declared.items()}
        self._dependents: dict[str, list[DeclaredStep]] = {name: [] for name in self.declared}
        self._active: dict[str, StepRun] = {}
        self._stops = 0
        for step in self.declared.values():
            for name in step.needs:
                self._dependents[name].append(step)

    def __repr__(self) -> str:
        return f"<Execution of {self.name}: {self.status}>"

    @property
    def name(self) -> str:
        return self._scope.variables["PipelineName"]

    @property
    def elapsed(self) -> float:
        """Seconds since the execution started."""
        return self._world.now() - self._origin

    @property
    def duration(self) -> float:
        return self.elapsed if self.ended is None else self.ended

    @property
    def failure_reason(self) -> str | None:
        return STEP_FAILURE if self.status == "Failed" else None

    def start(self) -> None:
        self._after(0, self._start_ready)

    def stop(self) -> None:
        """Start nothing more, and end what runs."""
        self.status = "Stopping"
        self._stops += 1
        for run in list(self._active.values()):
            run.status, resource = "Stopping", run.step.type.resource
            if not run.in_attempt:
                self._end(run, "Stopped")
            elif resource is None:
                self._world.halt(run)
            elif job_name := run.attempts[-1].job_name:
                resource.call(self._sagemaker, "stop", **{resource.name_key: job_name})
        self._after(0, self._start_ready)

    def retry(self) -> None:
        """Run the failed and stopped steps again, with their policies counting afresh, and then the rest."""
        self.status, self.ended = "Executing", None
        queued = {step.name for step in self._ready}
        again = [
            run.step
            for name, run in self.steps.items()
            if run.status != "Succeeded" and name not in queued
        ]
        self._ready.extendleft(reversed(again))
        self.start()

    def job_changed(self, step_name: str) -> None:
        """Look at a step's job."""
        run = self.steps[step_name]
        resource, job_name = run.step.type.resource, run.attempts[-1].job_name
        assert resource
        assert job_name
        run.properties = calls.describe(self._sagemaker, resource, job_name)
        if reason := resource.failure_in(run.properties):
            self.fail(run, reason, classify_reason(reason))
        elif resource.has_ended(run.properties):
            self._guarded(run, self._complete_job)

    def complete(self, run: StepRun, properties: Mapping[str, Any]) -> None:
        """End the current attempt in success."""
        run.attempts[-1].ended = self.elapsed
        run.properties.update(properties)
        self._end(run, "Succeeded")

    def fail(self, run: StepRun, reason: str, error: ExceptionType | None = None) -> None:
        """End the current attempt in failure, and retry it if a policy says so."""
        attempt = run.attempts[-1]
        attempt.ended = self.elapsed
        if run.status == "Stopping":
            self._end(run, "Stopped")
            return
        attempt.exception_type, attempt.failure_reason = error, reason
        decision = decide(run.step.policies, error, run.history, self.elapsed - run.since)
        if isinstance(decision, Stop):
            self._give_up(run, decision)
        elif error:
            run.history[error] += 1
            self._unless_stopped(decision.seconds, lambda: self._attempt_or_leap(run))

    @property
    def _sagemaker(self) -> Any:
        return self._world.client("sagemaker")

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._world.call_at(self._world.now() + seconds, action)

    def _unless_stopped(self, seconds: float, action: Callable[[], None]) -> None:
        stops = self._stops
        self._after(seconds, lambda: action() if self._stops == stops else None)

    def _start_ready(self) -> None:
        while (
            self._ready
            and self.status == "Executing"
            and len(self._active) < (self.parallelism or float("inf"))
        ):
            step = self._ready.popleft()
            run = self._active[step.name] = self.steps.setdefault(step.name, StepRun(step))
            run.status, run.since, run.ended, run.failure_reason = (
                "Executing",
                self.elapsed,
                None,
                None,
            )
            run.history.clear()
            self._attempt(run)
        if not self._active and self.ended is None:
            failed = any(run.status == "Failed" for run in self.steps.values())
            self.status = (
                "Stopped" if self.status == "Stopping" else "Failed" if failed else "Succeeded"
            )
            self.ended = self.elapsed

    def _end(self, run: StepRun, status: Status) -> None:
        name = run.step.name
        run.status, run.ended = status, self.elapsed
        del self._active[name]
        for step in self._dependents[name] if status == "Succeeded" else ():
            if (
                step.branch is None
                or step.branch[0] != name
                or step.branch[1] == run.properties["Outcome"]
            ):
                self._unmet[step.name].remove(name)
                if not self._unmet[step.name]:
                    self._ready.append(step)
        self._after(0, self._start_ready)

    def _give_up(self, run: StepRun, stop: Stop) -> None:
        run.failure_reason = run.attempts[-1].failure_reason
        if run.step.policies:
            run.note(f"Not retried: {stop.reason}.")
        self._end(run, "Failed")

    def _attempt_or_leap(self, run: StepRun) -> None:
        outage = self._world.outage(run) if len(run.attempts) >= ATTEMPTS_ONE_BY_ONE else None
        ahead = (
            leap(run.step.policies, outage, run.history, self.elapsed - run.since)
            if outage
            else None
        )
        if isinstance(ahead, Stop):
            self._give_up(run, ahead)
        elif ahead and ahead.attempts and outage and outage.error:
            self._world.pass_over(run, ahead.attempts)
            run.history[outage.error] += ahead.attempts
            run.skip(ahead.attempts, self.elapsed, self.elapsed + ahead.seconds)
            self._unless_stopped(ahead.seconds, lambda: self._attempt(run))
        else:
            self._attempt(run)

    def _attempt(self, run: StepRun) -> None:
        run.attempt_count += 1
        run.attempts.append(Attempt(run.attempt_count, self.elapsed))
        self._guarded(run, self._act)

    def _guarded(self, run: StepRun, action: Callable[[StepRun], None]) -> None:
        outage = self._world.outage(run)
        try:
            action(run)
        except EvaluationError as error:
            self.fail(run, f"ClientError: {error}")
        except (BotoCoreError, ClientError) as error:
            reason, kind = f"ClientError: {error}", classify(error)
            run.attempts[-1].job_name = None
            self._after(outage.takes if outage else 0, lambda: self.fail(run, reason, kind))

    def _act(self, run: StepRun) -> None:
        match run.step.type.start(run.step.arguments):
            case CreateResource(resource):
                self._create(run, resource)
            case EvaluateConditions(conditions):
                self.complete(run, {"Outcome": self._outcome(run, conditions)})
            case FailWith(message):
                self.fail(run, as_text(self._scope.resolve(message, None, run)))
            case RunElsewhere(inputs):
                self._world.begin(run, self._scope.resolve(inputs, None, run))

    def _create(self, run: StepRun, resource: Resource) -> None:
        variables = self._scope.variables
        name = variables[resource.name_key] = calls.name_for(
            run.step, resource, variables["PipelineExecutionId"]
        )
        request = self._scope.resolve(dict(run.step.arguments), request_shape(resource.create), run)
        name = calls.create(self._sagemaker, run.step, request, name, self.arn)
        if resource.is_job:
            run.attempts[-1].job_name = name
        else:
            self.complete(run, calls.describe(self._sagemaker, resource, name))

    def _complete_job(self, run: StepRun) -> None:
        options = {key: value for key, value in run.step.data.items() if key != "Arguments"}
        resolved = self._scope.resolve(options, None, run)
        self.complete(run, run.step.type.more_properties(self._sagemaker, run.properties, resolved))

    def _outcome(self, run: StepRun, conditions: list[Any]) -> bool:
        assumed = self._world.assumed_outcome(run.step)
        try:
            outcome = all_hold(conditions, self._scope)
        except Unsettled as what:
            outcome = assumed is not False
            run.note(
                f"Assumed {as_text(outcome)}{'' if assumed is None else ', as asked'}: nobody gave {what}."
            )
        else:
            if assumed is not None and assumed != outcome:
                run.note(
                    f"Not assumed {as_text(assumed)}: its values are known, and it is {as_text(outcome)}."
                )
        return outcome
