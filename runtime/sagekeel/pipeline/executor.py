"""One execution of a pipeline: a state machine that its host advances, event by event."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Protocol

from botocore.exceptions import BotoCoreError, ClientError

from sagekeel.pipeline import calls
from sagekeel.pipeline.definition import DeclaredStep, read_steps
from sagekeel.pipeline.expressions import EvaluationError, Unsettled, all_hold, as_text
from sagekeel.pipeline.parameters import bind_parameters
from sagekeel.pipeline.runs import Attempt, Failure, Status, StepRun
from sagekeel.pipeline.scope import ExecutionScope
from sagekeel.pipeline.shapes import request_shape
from sagekeel.pipeline.step_cache import CachedRun, StepCache, asks_for_caching, cache_key
from sagekeel.pipeline.step_type import CreateResource, EvaluateConditions, FailWith, RunElsewhere
from sagekeel.resources import Resource
from sagekeel.retry.decision import Stop, decide
from sagekeel.retry.schedule import ATTEMPTS_ONE_BY_ONE, Outage, fast_forward

STEP_FAILURE = "Step failure: One or multiple steps failed."


class Host(Protocol):
    """What runs an execution. It reports back through `job_ended`, `complete` and `fail`."""

    cache: StepCache
    """The results of the pipeline's earlier executions."""

    def now(self) -> float: ...

    def timestamp(self) -> datetime: ...

    def call_at(self, when: float, action: Callable[[], None]) -> None: ...

    def client(self, service: str) -> Any:
        """A boto3 client that makes no retries of its own."""

    def begin(self, run: StepRun, inputs: dict[str, Any]) -> None:
        """Start work that is not a SageMaker resource, such as a Lambda or a callback."""

    def halt(self, run: StepRun) -> None:
        """Ask that work to end."""

    def assumed_outcome(self, step: DeclaredStep) -> bool | None:
        """What a Condition step should come to if its values are unsettled."""

    def accept_cache_hit(self, run: StepRun, earlier: StepRun) -> bool:
        """Whether `run` takes the result of `earlier`, which has the same cache key."""

    def refusal_seconds(self, run: StepRun) -> float:
        """How long the call took that has just been refused."""

    def outage(self, run: StepRun) -> Outage | None:
        """For how long a step's last failure will repeat, from an attempt that starts now."""

    def pass_over(self, run: StepRun, attempts: int) -> None:
        """Count that many attempts of the outage as made."""


class Execution:
    """Runs a definition in which lint found no error.

    A failed step holds back only the steps that wait for it.
    """

    def __init__(
        self,
        definition: Mapping[str, Any],
        arn: str,
        host: Host,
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
        self.active: dict[str, StepRun] = {}
        """Those of them that have not ended."""
        self.not_judged: list[str] = []
        """The permissions that the host could not judge, and why."""
        self.ended: float | None = None
        self._host = host
        self._origin = host.now()
        self._scope = ExecutionScope(
            definition, self.parameters, arn, self.steps, host.timestamp, host.client
        )
        self.variables = self._scope.variables
        """The values of `Execution.*`."""
        self._ready = deque(step for step in self.declared.values() if not step.needs)
        self._unmet = {name: set(step.needs) for name, step in self.declared.items()}
        self._dependents: dict[str, list[DeclaredStep]] = {name: [] for name in self.declared}
        for step in self.declared.values():
            for name in step.needs:
                self._dependents[name].append(step)
        self._cache_keys: dict[str, str] = {}
        self._stop_count = 0

    def __repr__(self) -> str:
        return f"<Execution of {self.name}: {self.status}>"

    @property
    def name(self) -> str:
        return self.variables["PipelineName"]

    @property
    def elapsed(self) -> float:
        """Seconds since the execution started."""
        return self._host.now() - self._origin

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
        self._stop_count += 1
        for run in list(self.active.values()):
            run.status = "Stopping"
            resource = run.step.type.resource
            if not run.in_attempt:
                self._end(run, "Stopped")
            elif resource is None:
                self._host.halt(run)
            elif job_name := run.attempts[-1].job_name:
                resource.call(self._sagemaker, "stop", **{resource.name_key: job_name})
        self._after(0, self._start_ready)

    def retry(self) -> None:
        """Run the failed and stopped steps again, and then the rest."""
        self.status = "Executing"
        self.ended = None
        queued = {step.name for step in self._ready}
        again = [
            run.step
            for name, run in self.steps.items()
            if run.status != "Succeeded" and name not in queued
        ]
        self._ready.extendleft(reversed(again))
        self.start()

    def job_ended(self, run: StepRun) -> None:
        resource = run.step.type.resource
        job_name = run.attempts[-1].job_name
        assert resource
        assert job_name
        run.properties = calls.describe(self._sagemaker, resource, job_name)
        if failure := calls.job_failure(resource, run.properties):
            self.fail(run, failure)
        else:
            self._failing_on_error(run, self._complete_job)

    def complete(self, run: StepRun, properties: Mapping[str, Any]) -> None:
        """End the current attempt in success."""
        run.attempts[-1].ended = self.elapsed
        run.properties.update(properties)
        if key := self._cache_keys.get(run.step.name):
            self._host.cache.store(key, CachedRun(run, self.arn, self._host.now()))
        self._end(run, "Succeeded")

    def fail(self, run: StepRun, failure: Failure) -> None:
        """End the current attempt in failure, and retry it if a policy says so."""
        attempt = run.attempts[-1]
        attempt.ended = self.elapsed
        if run.status == "Stopping":
            self._end(run, "Stopped")
            return
        attempt.failure = failure
        error = attempt.exception_type
        decision = decide(run.step.policies, error, run.history, self.elapsed - run.since)
        if isinstance(decision, Stop):
            self._give_up(run, decision)
        elif error:
            run.history[error] += 1
            self._unless_stopped(decision.seconds, lambda: self._retry_step(run))

    @property
    def _sagemaker(self) -> Any:
        return self._host.client("sagemaker")

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._host.call_at(self._host.now() + seconds, action)

    def _unless_stopped(self, seconds: float, action: Callable[[], None]) -> None:
        stops_before = self._stop_count

        def act() -> None:
            if self._stop_count == stops_before:
                action()

        self._after(seconds, act)

    def _start_ready(self) -> None:
        limit = self.parallelism or math.inf
        while self._ready and self.status == "Executing" and len(self.active) < limit:
            step = self._ready.popleft()
            run = self.steps.setdefault(step.name, StepRun(step))
            self.active[step.name] = run
            run.begin(self.elapsed)
            self._attempt(run)
        if not self.active and self.ended is None:
            self.status = self._final_status()
            self.ended = self.elapsed

    def _final_status(self) -> Status:
        if self.status == "Stopping":
            return "Stopped"
        if any(run.status == "Failed" for run in self.steps.values()):
            return "Failed"
        return "Succeeded"

    def _end(self, run: StepRun, status: Status) -> None:
        run.status = status
        run.ended = self.elapsed
        del self.active[run.step.name]
        if status == "Succeeded":
            self._release_dependents(run)
        self._after(0, self._start_ready)

    def _release_dependents(self, run: StepRun) -> None:
        name = run.step.name
        for step in self._dependents[name]:
            is_on_other_branch = step.branch == (name, not run.properties.get("Outcome"))
            if not is_on_other_branch:
                self._unmet[step.name].remove(name)
                if not self._unmet[step.name]:
                    self._ready.append(step)

    def _give_up(self, run: StepRun, stop: Stop) -> None:
        run.failure_reason = run.attempts[-1].failure_reason
        if run.step.policies:
            run.note(f"Not retried: {stop.reason}.")
        self._end(run, "Failed")

    def _retry_step(self, run: StepRun) -> None:
        """Make the next attempt. After very many, first skip those that are sure to fail."""
        outage = None
        if len(run.attempts) >= ATTEMPTS_ONE_BY_ONE:
            outage = self._host.outage(run)
        if outage is None or outage.error is None:
            self._attempt(run)
            return
        skip = fast_forward(run.step.policies, outage, run.history, self.elapsed - run.since)
        if isinstance(skip, Stop):
            self._give_up(run, skip)
        elif skip.attempts:
            self._host.pass_over(run, skip.attempts)
            run.history[outage.error] += skip.attempts
            run.skip(skip.attempts, self.elapsed, self.elapsed + skip.seconds)
            self._unless_stopped(skip.seconds, lambda: self._attempt(run))
        else:
            self._attempt(run)

    def _attempt(self, run: StepRun) -> None:
        run.attempt_count += 1
        run.attempts.append(Attempt(run.attempt_count, self.elapsed))
        self._failing_on_error(run, self._start_step)

    def _failing_on_error(self, run: StepRun, action: Callable[[StepRun], None]) -> None:
        try:
            action(run)
        except EvaluationError as error:
            self.fail(run, Failure(f"ClientError: {error}", "CLIENT_ERROR"))
        except (BotoCoreError, ClientError) as error:
            failure = calls.call_failure(run.step, error)
            run.attempts[-1].job_name = None
            self._after(self._host.refusal_seconds(run), lambda: self.fail(run, failure))

    def _start_step(self, run: StepRun) -> None:
        match run.step.type.start(run.step.arguments):
            case CreateResource(resource):
                self._create(run, resource)
            case EvaluateConditions(conditions):
                self.complete(run, {"Outcome": self._outcome(run, conditions)})
            case FailWith(message):
                self.fail(run, Failure(as_text(self._scope.resolve(message, None, run))))
            case RunElsewhere(inputs):
                resolved = self._scope.resolve(inputs, None, run)
                if not self._complete_from_cache(run, resolved):
                    self._host.begin(run, resolved)

    def _create(self, run: StepRun, resource: Resource) -> None:
        name = calls.name_for(run.step, resource, self.variables["PipelineExecutionId"])
        self.variables[resource.name_key] = name
        request = self._scope.resolve(dict(run.step.arguments), request_shape(resource.create), run)
        if self._complete_from_cache(run, request):
            return
        name = calls.create(self._sagemaker, run.step, request, name, self.arn)
        if resource.is_job:
            run.attempts[-1].job_name = name
        else:
            self.complete(run, calls.describe(self._sagemaker, resource, name))

    def _complete_from_cache(self, run: StepRun, arguments: Mapping[str, Any]) -> bool:
        if not asks_for_caching(run.step):
            return False
        key = cache_key(run.step, self._resolved_options(run) | {"Arguments": arguments})
        cached = self._host.cache.find(key, run.step, self._host.now())
        if cached is None or not self._host.accept_cache_hit(run, cached.run):
            # Only a real run is stored: a hit does not put off the expiry.
            self._cache_keys[run.step.name] = key
            return False
        self._cache_keys.pop(run.step.name, None)
        run.cached_from = cached.execution_arn
        run.has_real_outputs = cached.run.has_real_outputs
        run.ran_code = cached.run.ran_code
        self.complete(run, cached.run.properties)
        return True

    def _complete_job(self, run: StepRun) -> None:
        options = self._resolved_options(run)
        self.complete(run, run.step.type.more_properties(self._sagemaker, run.properties, options))

    def _resolved_options(self, run: StepRun) -> dict[str, Any]:
        """The step's keys beside Arguments."""
        options = {key: value for key, value in run.step.data.items() if key != "Arguments"}
        return dict(self._scope.resolve(options, None, run))

    def _outcome(self, run: StepRun, conditions: list[Any]) -> bool:
        asked = self._host.assumed_outcome(run.step)
        try:
            outcome = all_hold(conditions, self._scope)
        except Unsettled as what:
            if asked is None:
                run.note(f"Assumed true: nobody gave {what}.")
                return True
            run.note(f"Assumed {as_text(asked)}, as asked: nobody gave {what}.")
            return asked
        if asked not in (None, outcome):
            run.note(
                f"Not assumed {as_text(asked)}: its values are known, and it is {as_text(outcome)}."
            )
        return outcome
