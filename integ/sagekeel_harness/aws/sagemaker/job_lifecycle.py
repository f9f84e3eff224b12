"""One job from its creation to its end: waiting for capacity, running, and starting again."""

import math
from collections.abc import Generator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from sagekeel.durations import format_duration
from sagekeel.errors import SagekeelError
from sagekeel.pipeline.definition import max_runtime
from sagekeel.pipeline.runs import Restart
from sagekeel.resources import TRAINING_JOB
from sagekeel.retry.capacity import job_plan
from sagekeel_harness.aws.iam.role_session import RoleSession
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.faults import (
    CAPACITY_ERROR,
    JOB_INTERNAL_ERROR,
    SPOT_INTERRUPTION,
    Fault,
)
from sagekeel_harness.aws.sagemaker.job import Job
from sagekeel_harness.aws.sagemaker.job_code import JobCode, RunningCode
from sagekeel_harness.aws.sagemaker.job_outputs import deliver, result_keys
from sagekeel_harness.aws.sagemaker.scenario import Performance, Scenario, Script
lazy from sagekeel_harness.jobs import JobResult

DEFAULT_SECONDS = 300
_MOST_INTERRUPTIONS = 100

type Waits[T] = Generator[float | Future[Any], None, T]
"""Yields each thing that it waits for: a time on the clock, or real work."""


@dataclass(frozen=True)
class Ending:
    status: Literal["Completed", "Failed", "Stopped"]
    reason: str | None = None
    """The FailureReason; or, for a job that was stopped, the limit that it reached."""


_OUT_OF_RUNTIME = Ending("Stopped", "MaxRuntimeExceeded")
_OUT_OF_WAIT = Ending("Stopped", "MaxWaitTimeExceeded")


class JobLifecycle:
    """`session` is the job's role, if the request names one."""

    def __init__(
        self,
        job: Job,
        clock: VirtualClock,
        scenario: Scenario,
        code: JobCode,
        session: RoleSession | None,
    ) -> None:
        self.job = job
        self._clock = clock
        self._strikes = scenario.strikes
        self._scenario = scenario
        self._code = code
        self._session = session
        self._subject = job.owner.subject
        self._plan = job_plan(job.request)
        self._created = clock.now()
        self._runtime_left = max_runtime(job.request) or math.inf
        self._checkpointed_seconds = 0.0
        self._instance_types: tuple[str, ...] = ()
        self._running: RunningCode | None = None
        self._is_waiting_for_capacity = False
        self._wait_number = 0
        self._waits = self._live()

    def start(self) -> None:
        self.job.set_status("InProgress", "Starting")
        self._resume_after(self._clock.now())

    def stop(self) -> None:
        self.job.set_status("Stopping")
        self._is_waiting_for_capacity = False
        self._waits = self._wind_down()
        self._resume_after(self._clock.now())

    def look_for_capacity(self) -> None:
        """The faults have changed."""
        if self._is_waiting_for_capacity:
            self._resume_after(self._clock.now())

    # Driving the generator.

    def _resume_after(self, awaited: float | Future[Any]) -> None:
        """Any earlier wait is called off."""
        self._wait_number += 1
        resume = partial(self._resume, self._wait_number)
        if isinstance(awaited, Future):
            self._clock.hold_for(awaited, resume)
        else:
            self._clock.call_at(awaited, resume)

    def _resume(self, wait_number: int) -> None:
        if wait_number != self._wait_number:
            return
        try:
            self._resume_after(next(self._waits))
        except StopIteration as done:
            self._end(done.value)
        except SagekeelError as error:
            self._end(Ending("Failed", str(error)))
            raise

    def _end(self, ending: Ending) -> None:
        job = self.job
        job.set_time("EndTime")
        if ending.status == "Stopped" and job.resource is TRAINING_JOB:
            job.set_status("Stopped", ending.reason)
        else:
            job.set_status(ending.status)
            if ending.reason:
                job.description["FailureReason"] = ending.reason
        if job.owner.execution and job.owner.run:
            job.owner.execution.job_ended(job.owner.run)

    # The job's life.

    def _live(self) -> Waits[Ending]:
        while True:
            if ending := (yield from self._get_capacity()):
                return ending
            if reason := self._why_it_cannot_start():
                return Ending("Failed", f"ClientError: {reason}")
            outcome = yield from self._run_once()
            if isinstance(outcome, Ending):
                return outcome
            if ending := (yield from self._recover_from(outcome)):
                return ending

    def _wind_down(self) -> Waits[Ending]:
        if self._running:
            self._running.stop.set()
            yield from self._result_of(self._running)
        return Ending("Stopped")

    def _get_capacity(self) -> Waits[Ending | None]:
        """Take the first of its instance choices that no outage covers, waiting if it may."""
        asked = self._clock.now()
        deadline = (self._created if self._plan.is_spot else asked) + self._plan.wait
        while True:
            outages: list[Fault] = []
            for choice in self._plan.choices:
                outage = self._outage_of(choice)
                if outage is None:
                    self._take(choice, outages)
                    return None
                outages.append(outage)
            self._count_strikes(outages)
            if not self._plan.wait:
                return (yield from self._fail_without_waiting(outages[-1]))
            ends = min(self._strikes.end_of(outage, self._subject) for outage in outages)
            if ending := (yield from self._wait_for_capacity(ends, deadline)):
                return ending

    def _outage_of(self, instance_types: tuple[str, ...]) -> Fault | None:
        now = self._clock.now()
        # A step's own faults take turns, but an outage of its instance type waits for none.
        own = self._strikes.next_fault(self._subject, now, among=lambda fault: not fault.refusal)
        if own and own.kind == CAPACITY_ERROR:
            return own
        return self._strikes.next_fault(
            self._subject,
            now,
            instance_types,
            among=lambda fault: fault.targets_instances and fault.kind == CAPACITY_ERROR,
        )

    def _count_strikes(self, faults: list[Fault]) -> None:
        for fault in dict.fromkeys(faults):
            self._strikes.strike(fault, self._subject, self._clock.now())

    def _take(self, choice: tuple[str, ...], passed_over: list[Fault]) -> None:
        self._count_strikes(passed_over)
        self._instance_types = choice
        if choice:
            self.job.select_instance(choice[0])
        if passed_over:
            first_choice = self._plan.choices[0][0]
            self.job.owner.note(f"Ran on {choice[0]}, as {first_choice} had no capacity.")

    def _fail_without_waiting(self, outage: Fault) -> Waits[Ending]:
        if outage.takes:
            yield from self._pend(self._clock.now() + outage.takes)
        else:
            self.job.owner.note(
                "The job states no wait for capacity, so it was taken to fail at once. "
                "That is the worst case."
            )
        return Ending("Failed", outage.failure_reason)

    def _wait_for_capacity(self, outage_ends: float, deadline: float) -> Waits[Ending | None]:
        self._is_waiting_for_capacity = True
        yield from self._pend(min(outage_ends, deadline))
        self._is_waiting_for_capacity = False
        if self._clock.now() < deadline:
            return None
        waited = f"The job waited {format_duration(self._plan.wait)} for capacity in vain"
        if self.job.resource is not TRAINING_JOB:
            return Ending("Failed", f"No training job succeeded. {waited}.")
        if self._plan.is_spot:
            self.job.owner.note(f"{waited}, and so was stopped.")
            return _OUT_OF_WAIT
        self.job.owner.note(
            f"{waited}. AWS's sources differ on whether it then fails or is stopped; "
            "stopped is the worse case."
        )
        return Ending("Stopped")

    def _pend(self, until: float) -> Waits[None]:
        """A wait for capacity is not runtime."""
        self.job.set_status("InProgress", "Starting" if self._plan.is_spot else "Pending")
        since = self._elapsed()
        yield until
        self.job.attempt.capacity_waits.append((since, self._elapsed()))

    def _why_it_cannot_start(self) -> str | None:
        job = self.job
        for request in (job.request, job.model or {}):
            if self._session and (denied := self._session.check_start(request)):
                return f"AccessDenied: {denied.message}"
        return job.owner.missing_input(job.request)

    def _run_once(self) -> Waits[Ending | Fault]:
        """Run from the start to an ending, or to the fault that cuts the run short."""
        job = self.job
        script = self._scenario.script_for(self._subject.name)
        runs_code = self._runs_code(script)
        started = self._clock.now()
        job.set_status("InProgress", "Training")
        job.set_time("StartTime")

        fault = self._fault_while_running(runs_code)
        kill_on = fault.pattern if fault else None
        struck = None
        seconds = self._seconds_to_finish(script.duration)
        if fault and not kill_on:
            struck = fault
            seconds = fault.takes
            self._count_strikes([fault])
        seconds, overrun = self._within_limits(seconds)
        denied = self._session and self._session.check_uploads(job.request)
        if runs_code:
            keep_outputs = not (struck or denied)
            self._running = self._code.start(job, script, self._session, kill_on, keep_outputs)

        yield started + seconds
        self._runtime_left -= seconds
        result = None
        if self._running:
            result = yield from self._result_of(self._running)
            if fault and self._struck_code(fault, result, started):
                struck = fault
        performance = yield from self._perform()

        if overrun:
            return overrun
        if result and result.ending == "timed_out":
            return _OUT_OF_RUNTIME
        if struck:
            self._keep_progress(seconds, script.duration)
            return struck
        if reason := (result and result.failure_reason) or performance.failure_reason:
            return Ending("Failed", reason)
        if denied:
            return Ending("Failed", f"ClientError: AccessDenied: {denied.message}")
        self._deliver(performance, result, has_work=script.work is not None)
        return Ending("Completed")

    def _runs_code(self, script: Script) -> bool:
        step_type = self._subject.type
        if script.run and not step_type.runs_locally:
            self.job.owner.note(
                f"No code ran, and it made no files: a {step_type.name} job is only simulated."
            )
        return script.run is not None and step_type.runs_locally

    def _struck_code(self, fault: Fault, result: JobResult, started: float) -> bool:
        """Whether a pattern strikes is known only when the code has ended."""
        if not fault.pattern:
            self.job.owner.note(
                f"{fault.text} gives no pattern, so it struck as the code ended: the code's "
                "checkpoints and own writes were kept, and its other outputs lost."
            )
            return True
        if result.ending == "killed":
            self._strikes.strike(fault, self._subject, started)
            return True
        self._strikes.miss(fault, f"no line of {self._subject.name}'s output matched")
        return False

    def _fault_while_running(self, runs_code: bool) -> Fault | None:
        def can_strike_now(fault: Fault) -> bool:
            if fault.kind == SPOT_INTERRUPTION and not self._plan.is_spot:
                self._strikes.miss(fault, f"{self._subject.name} does not run on spot capacity")
                return False
            if fault.pattern and not runs_code:
                self._strikes.miss(fault, f"{self._subject.name} ran no code for it to match")
                return False
            return fault.strikes_while_running

        now = self._clock.now()
        return self._strikes.next_fault(self._subject, now, self._instance_types, can_strike_now)

    def _seconds_to_finish(self, duration: float | None) -> float:
        if duration is None:
            return min(DEFAULT_SECONDS, max_runtime(self.job.request) or math.inf)
        return duration - self._checkpointed_seconds

    def _keep_progress(self, seconds: float, duration: float | None) -> None:
        """A job with checkpoints is taken to go on from where it was cut short."""
        is_partway = duration is not None and self._checkpointed_seconds + seconds < duration
        if is_partway and "CheckpointConfig" in self.job.request:
            self._checkpointed_seconds += seconds

    def _within_limits(self, seconds: float) -> tuple[float, Ending | None]:
        """How long a run of `seconds` really lasts, and the limit that stops it, if one does."""
        allowed = self._runtime_left
        ending = _OUT_OF_RUNTIME
        if self._plan.is_spot and self._plan.wait and self.job.resource is TRAINING_JOB:
            wait_left = self._created + self._plan.wait - self._clock.now()
            if wait_left < allowed:
                allowed = wait_left
                ending = _OUT_OF_WAIT
        if seconds > allowed:
            return allowed, ending
        return seconds, None

    def _result_of(self, running: RunningCode) -> Waits[JobResult]:
        yield running.result
        self._running = None
        result = running.result.result()
        job = self.job
        job.attempt.exit_code = result.exit_code
        job.attempt.log = (job.attempt.log or "") + result.log
        if result.ending == "failed" and result.exit_code is None:
            job.owner.note_simulated_inputs(job.request)
            job.owner.note_simulated_inputs(job.model or {})
        if result.exit_message:
            job.description["ExitMessage"] = result.exit_message
        if result.metrics:
            job.description["FinalMetricDataList"] = [
                {"MetricName": name, "Value": value, "Timestamp": self._clock.date()}
                for name, value in result.metrics.items()
            ]
        return result

    def _perform(self) -> Waits[Performance]:
        """The test's `work` also runs on an attempt that fails: its side effects are real."""
        script = self._scenario.script_for(self._subject.name)
        if script.work is None:
            return script.perform(self.job.request)
        performance = self._clock.work(partial(script.perform, self.job.request))
        yield performance
        return performance.result()

    def _deliver(self, performance: Performance, result: JobResult | None, has_work: bool) -> None:
        job = self.job
        run = job.owner.run
        job.description |= result_keys(job.resource, job.description)
        if result and result.model_uri:
            job.description["ModelArtifacts"] = {"S3ModelArtifacts": result.model_uri}
        if performance.outputs:
            step = run.step.data if run else {}
            job.description |= deliver(
                performance.outputs, job.resource, job.description, step, job.region
            )
        if run:
            run.ran_code = result is not None
            run.has_real_outputs = run.ran_code or has_work

    def _recover_from(self, fault: Fault) -> Waits[Ending | None]:
        """Start again as the same job, if SageMaker would."""
        restarts = self.job.attempt.restarts
        so_far = sum(restart.cause == fault.kind for restart in restarts)
        may_retry = fault.kind == JOB_INTERNAL_ERROR and so_far < self._plan.own_retries
        if fault.kind != SPOT_INTERRUPTION and not may_retry:
            return Ending("Failed", fault.failure_reason)
        restarts.append(Restart(self._elapsed(), fault.kind))
        if may_retry:
            return None
        self.job.set_status("InProgress", "Interrupted")
        takes_no_time = not fault.takes and not fault.pattern and fault.count == math.inf
        if takes_no_time or so_far >= _MOST_INTERRUPTIONS:
            # To be interrupted without end is to have no capacity.
            ends = self._strikes.end_of(fault, self._subject)
            return (yield from self._wait_for_capacity(ends, self._created + self._plan.wait))
        return None

    def _elapsed(self) -> float:
        """The time as the owner's record counts it."""
        return self.job.attempt.started + self._clock.now() - self._created
