"""SageMaker's calls about jobs. In moto every job is born complete; here it runs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from sagekeel.pipeline.shapes import request_shape
from sagekeel.pipeline.step_types import STEP_TYPES
from sagekeel.resources import AUTO_ML_JOB, TRAINING_JOB, TRANSFORM_JOB, TUNING_JOB, Resource
from sagekeel_harness.aws.sagemaker.admission import Admission
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.job import Job
from sagekeel_harness.aws.sagemaker.job_code import JobCode
from sagekeel_harness.aws.sagemaker.job_lifecycle import JobLifecycle
from sagekeel_harness.aws.sagemaker.job_outputs import trials_of
from sagekeel_harness.aws.sagemaker.protocol import (
    ApiCall,
    HasEnded,
    Operation,
    Refusal,
    Reply,
    arn_of,
    page,
)
from sagekeel_harness.aws.sagemaker.scenario import Scenario


class Jobs:
    """`executions_rest` tells whether every execution has ended or waits for a callback."""

    def __init__(
        self,
        clock: VirtualClock,
        scenario: Scenario,
        admission: Admission,
        code: JobCode,
        client: Callable[[str, str], Any],
        executions_rest: HasEnded,
    ) -> None:
        self._clock = clock
        self._scenario = scenario
        self._admission = admission
        self._code = code
        self._client = client
        self._executions_rest = executions_rest
        self._lifecycles: dict[tuple[Resource, str, str], JobLifecycle] = {}

    def operations(self) -> Iterator[tuple[str, Operation]]:
        resources = {kind.resource for kind in STEP_TYPES.values() if kind.resource}
        for resource in resources:
            if not resource.is_job:
                continue
            create = partial(self._create, resource)
            yield resource.create, Operation(create, is_copied=partial(_moto_can_create, resource))
            yield resource.stop, Operation(partial(self._stop, resource))
            describe = partial(self._describe, resource)
            yield resource.describe, Operation(describe, partial(self._watch, resource))
            listing = Operation(partial(self._list, resource), partial(self._watch_list, resource))
            yield f"List{resource.noun}s", listing
        trials = Operation(self._list_trials, partial(self._watch, TUNING_JOB))
        yield "ListTrainingJobsForHyperParameterTuningJob", trials

    def look_for_capacity(self) -> None:
        for lifecycle in self._lifecycles.values():
            lifecycle.look_for_capacity()

    def _create(self, resource: Resource, call: ApiCall) -> Reply:
        name = call[resource.name_key]
        arn = arn_of(call.region, f"{resource.arn_type}/{name}")
        if (resource, call.region, name) in self._lifecycles:
            message = f"Job names must be unique within an account and region, and {arn} exists."
            raise Refusal("ResourceInUse", message)
        owner = self._admission.admit(resource, call)
        job = Job(resource, call.region, call.body, owner, self._clock.date, call.is_from_job)
        job.description[resource.arn_key] = arn
        if resource is TRANSFORM_JOB:
            job.model = self._model_of(call)
        session = self._admission.session(job.role_arn, call.region, owner)
        lifecycle = JobLifecycle(job, self._clock, self._scenario, self._code, session)
        self._lifecycles[resource, call.region, name] = lifecycle
        lifecycle.start()
        return {resource.arn_key: arn}

    def _model_of(self, call: ApiCall) -> dict[str, Any] | None:
        """None for a model that was made outside local AWS."""
        try:
            sagemaker = self._client("sagemaker", call.region)
            return dict(sagemaker.describe_model(ModelName=call.body.get("ModelName", "")))
        except ClientError:
            return None

    def _describe(self, resource: Resource, call: ApiCall) -> Reply:
        return self._find(resource, call).job.description

    def _stop(self, resource: Resource, call: ApiCall) -> Reply:
        lifecycle = self._find(resource, call)
        if lifecycle.job.has_ended():
            status = lifecycle.job.status
            message = f"The request was rejected because the job is in status {status}."
            raise Refusal("ValidationException", message)
        lifecycle.stop()
        return {}

    def _list(self, resource: Resource, call: ApiCall) -> Reply:
        def is_wanted(job: Job) -> bool:
            created = job.description["CreationTime"]
            modified = job.description["LastModifiedTime"]
            return (
                call.body.get("StatusEquals", job.status) == job.status
                and call.is_between(created, "CreationTimeAfter", "CreationTimeBefore")
                and call.is_between(modified, "LastModifiedTimeAfter", "LastModifiedTimeBefore")
            )

        sort_keys = {"Name": resource.name_key, "Status": resource.status_key}
        sort_key = sort_keys.get(call.body.get("SortBy", ""), "CreationTime")
        rows = [job.description for job in self._named_like(resource, call) if is_wanted(job)]
        rows.sort(key=lambda row: row[sort_key])
        return page(call, f"{resource.noun}Summaries", rows)

    def _list_trials(self, call: ApiCall) -> Reply:
        job = self._find(TUNING_JOB, call).job
        trials = trials_of(job.description) if job.status == "Completed" else []
        return page(call, "TrainingJobSummaries", trials, default_order="Ascending")

    def _watch(self, resource: Resource, call: ApiCall) -> HasEnded:
        job = self._find(resource, call).job
        if call.is_from_job and not job.is_from_job:
            return lambda: True  # A job that looks at itself, or at another step, moves no time.
        return job.has_ended

    def _watch_list(self, resource: Resource, call: ApiCall) -> HasEnded:
        jobs = self._named_like(resource, call)
        if call.is_from_job:
            return lambda: all(job.has_ended() for job in jobs if job.is_from_job)
        is_about_own_jobs = "NameContains" in call.body and any(not job.owner.run for job in jobs)

        def has_ended() -> bool:
            # An execution that still runs may start more of the jobs that are asked for.
            may_start_more = not is_about_own_jobs and not self._executions_rest()
            return not may_start_more and all(job.has_ended() for job in jobs)

        return has_ended

    def _named_like(self, resource: Resource, call: ApiCall) -> list[Job]:
        part = call.body.get("NameContains", "")
        return [
            lifecycle.job
            for (kind, region, name), lifecycle in self._lifecycles.items()
            if kind is resource and region == call.region and part in name
        ]

    def _find(self, resource: Resource, call: ApiCall) -> JobLifecycle:
        name = call[resource.name_key]
        lifecycle = self._lifecycles.get((resource, call.region, name))
        if lifecycle is None:
            raise Refusal("ValidationException", f"Could not find requested job with name {name}.")
        return lifecycle


def _moto_can_create(resource: Resource, call: ApiCall) -> bool:
    """moto has no CreateAutoMLJob, and breaks on a request that lacks a part that it reads."""
    needed = list(request_shape(resource.create).required)
    if resource is TRAINING_JOB:
        needed.append("AlgorithmSpecification")
    return resource is not AUTO_ML_JOB and all(key in call.body for key in needed)
