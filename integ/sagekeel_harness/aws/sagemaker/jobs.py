"""SageMaker's jobs over time. moto takes the create call, but there every job is born complete; here it runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from sagekeel.pipeline.definition import max_runtime
from sagekeel.pipeline.shapes import request_shape
from sagekeel.resources import AUTO_ML_JOB, JOBS, TRAINING_JOB, TUNING_JOB, Resource
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.products import deliver, products, trials_of
from sagekeel_harness.aws.sagemaker.protocol import (
    Call,
    Refusal,
    Reply,
    arn_of,
    created_within,
    page,
)
from sagekeel_harness.aws.sagemaker.scenario import Scenario, Subject

DEFAULT_SECONDS = 300

Owner = tuple[Subject, Callable[[], None]]
"""Whom a create call is for, and how to tell it that its job has ended."""


@dataclass
class Job:
    resource: Resource
    region: str
    description: dict[str, Any]
    on_end: Callable[[], None]

    @property
    def status(self) -> str:
        return str(self.description[self.resource.status_key])


class Jobs:
    def __init__(
        self,
        clock: VirtualClock,
        scenario: Scenario,
        owner_of: Callable[[Resource, Call], Owner],
        client: Callable[[str, str], Any],
    ) -> None:
        self._clock, self._scenario, self._owner_of, self._client = (
            clock,
            scenario,
            owner_of,
            client,
        )
        self._jobs: dict[tuple[Resource, str, str], Job] = {}

    def handlers(self) -> Iterator[tuple[str, Callable[[Call], Reply]]]:
        for resource in JOBS:
            yield resource.create, partial(self._create, resource)
            yield resource.describe, partial(self._describe, resource)
            yield resource.stop, partial(self._stop, resource)
            yield f"List{resource.noun}s", partial(self._list, resource)
        yield "ListTrainingJobsForHyperParameterTuningJob", self._list_trials

    def _create(self, resource: Resource, call: Call) -> Reply:
        name, now = call[resource.name_key], self._clock.now()
        arn = arn_of(call.region, f"{resource.arn_type}/{name}")
        if (resource, call.region, name) in self._jobs:
            raise Refusal(
                "ResourceInUse",
                f"Job names must be unique within an account and region, and {arn} exists.",
            )
        subject, on_end = self._owner_of(resource, call)
        fault = self._scenario.strike(subject, now)
        if fault and fault.refusal:
            raise fault.refusal
        job = self._jobs[resource, call.region, name] = Job(
            resource, call.region, dict(call.body), on_end
        )
        job.description |= {resource.arn_key: arn, "CreationTime": self._clock.date()}
        self._set(job, "InProgress", "StartTime")

        limit = max_runtime(call.body) or float("inf")
        seconds = self._scenario.script_for(subject.name).duration
        seconds = min(DEFAULT_SECONDS, limit) if seconds is None else seconds
        # The time that a job waits for capacity is not running time.
        runs_for = (
            seconds if fault is None else 0 if fault.kind == "CAPACITY_ERROR" else fault.takes
        )
        if runs_for > limit:
            self._clock.call_at(
                now + limit, partial(self._end, job, "Stopped", "MaxRuntimeExceeded")
            )
        elif fault:
            self._clock.call_at(
                now + fault.takes, partial(self._end, job, "Failed", fault.job_failure)
            )
        else:
            self._clock.call_at(now + seconds, partial(self._work, job, subject, call.body))
        return None if _moto_takes(resource, call) else {resource.arn_key: arn}

    def _work(self, job: Job, subject: Subject, request: dict[str, Any]) -> None:
        if job.status != "InProgress":
            return
        outputs, failure = self._scenario.script_for(subject.name).perform(request)
        if failure is None:
            job.description |= products(job.resource, job.description)
        if outputs:
            step = subject.step.data if subject.step else {}
            job.description |= deliver(
                outputs, job.resource, job.description, step, self._client("s3", job.region)
            )
        self._end(job, "Failed" if failure else "Completed", failure)

    def _end(self, job: Job, status: str, reason: str | None) -> None:
        if job.status == "InProgress" or (job.status, status) == ("Stopping", "Stopped"):
            job.description |= {"FailureReason": reason} if reason else {}
            self._set(job, status, "EndTime")
            job.on_end()

    def _set(self, job: Job, status: str, event: str | None = None) -> None:
        resource, date = job.resource, self._clock.date()
        job.description |= {resource.status_key: status, "LastModifiedTime": date}
        if event:  # TrainingEndTime and its like; an AutoML job has a plain EndTime.
            job.description[
                event if resource is AUTO_ML_JOB else resource.noun.removesuffix("Job") + event
            ] = date
        if resource is TRAINING_JOB:
            job.description["SecondaryStatus"] = "Training" if status == "InProgress" else status

    def _describe(self, resource: Resource, call: Call) -> Reply:
        self._clock.catch_up()
        return self._find(resource, call).description

    def _stop(self, resource: Resource, call: Call) -> Reply:
        job = self._find(resource, call)
        if job.status not in ("InProgress", "Stopping"):
            raise Refusal(
                "ValidationException",
                f"The request was rejected because the job is in status {job.status}.",
            )
        self._set(job, "Stopping")
        self._clock.call_at(self._clock.now(), partial(self._end, job, "Stopped", None))
        return {}

    def _list(self, resource: Resource, call: Call) -> Reply:
        self._clock.catch_up()
        rows = [
            job.description
            for (kind, region, name), job in self._jobs.items()
            if (kind, region) == (resource, call.region)
            and call.body.get("NameContains", "") in name
            and call.body.get("StatusEquals", job.status) == job.status
            and created_within(
                call, job.description["CreationTime"], "CreationTimeAfter", "CreationTimeBefore"
            )
            and created_within(
                call,
                job.description["LastModifiedTime"],
                "LastModifiedTimeAfter",
                "LastModifiedTimeBefore",
            )
        ]
        key = {"Name": resource.name_key, "Status": resource.status_key}.get(
            call.body.get("SortBy", "")
        )
        ordered = sorted(rows, key=lambda row: row[key or "CreationTime"])
        return page(call, f"{resource.noun}Summaries", ordered)

    def _list_trials(self, call: Call) -> Reply:
        self._clock.catch_up()
        job = self._find(TUNING_JOB, call)
        trials = trials_of(job.description) if job.status == "Completed" else []
        return page(call, "TrainingJobSummaries", trials, default_order="Ascending")

    def _find(self, resource: Resource, call: Call) -> Job:
        job = self._jobs.get((resource, call.region, call[resource.name_key]))
        if job is None:
            raise Refusal(
                "ValidationException",
                f"Could not find requested job with name {call[resource.name_key]}.",
            )
        return job


def _moto_takes(resource: Resource, call: Call) -> bool:
    """moto has no CreateAutoMLJob, and breaks on a request that lacks a part that it reads."""
    needed = request_shape(resource.create).required + ["AlgorithmSpecification"] * (
        resource is TRAINING_JOB
    )
    return resource is not AUTO_ML_JOB and all(key in call.body for key in needed)
