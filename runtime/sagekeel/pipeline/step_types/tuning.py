"""Tuning: a hyperparameter tuning job."""

from collections.abc import Mapping
from typing import Any

from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.fields import (
    Fields,
    Problems,
    at_most,
    distinct,
    exactly_one,
    refused,
    required,
)
from sagekeel.pipeline.images import algorithm_named, repository_of
from sagekeel.pipeline.key_checks import unknown_name
from sagekeel.pipeline.request_codes import CONFLICT, DOUBTFUL, NEEDS_ANOTHER, NOT_ALLOWED
from sagekeel.pipeline.shapes import Shape, response_shape
from sagekeel.pipeline.step_type import ALL_ERRORS, Json
from sagekeel.pipeline.step_types._image_rules import ecr_image_problems
from sagekeel.pipeline.step_types._instance_rules import (
    local_storage_problems,
    volume_size_problems,
)
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.pipeline.step_types._training_rules import image_of, training_job_problems
from sagekeel.pipeline.step_types._tuning_ranges import range_problems, search_size_problems
from sagekeel.problems import shown
from sagekeel.resources import TUNING_JOB
from sagekeel.retry.policy import ExceptionType
from sagekeel.tokens import is_unresolved

_MAX_VARIABLES = 48
_MAX_EPOCHS = 20_000


class Tuning(RequestStepType):
    resource = TUNING_JOB
    retries = "documented"
    exception_types = ALL_ERRORS - {ExceptionType.JOB_INTERNAL_ERROR}
    cache_keys = (
        ("Arguments", "HyperParameterTuningJobConfig"),
        ("Arguments", "TrainingJobDefinitions"),
        ("Arguments", "TrainingJobDefinition", "AlgorithmSpecification"),
        ("Arguments", "TrainingJobDefinition", "HyperParameterRanges"),
        ("Arguments", "TrainingJobDefinition", "InputDataConfig"),
        ("Arguments", "TrainingJobDefinition", "StaticHyperParameters"),
        ("Arguments", "TrainingJobDefinition", "TuningObjective"),
    )

    def request_rules(self, request: Fields, declarations: Declarations) -> Problems:
        config = request["HyperParameterTuningJobConfig"]
        yield from exactly_one(request, "TrainingJobDefinition", "TrainingJobDefinitions")
        yield from _strategy_problems(request, config)
        if job := request["TrainingJobDefinition"]:
            ranges = config["ParameterRanges"] or job["HyperParameterRanges"]
            objective = config["HyperParameterTuningJobObjective"] or job["TuningObjective"]
            yield from _job_problems(job, objective)
            yield from range_problems(ranges, job, config)
            yield from search_size_problems(ranges, config)
            if job.lacks("TuningObjective"):
                yield from required(config, "HyperParameterTuningJobObjective", "to compare jobs")
        yield from _several_jobs_problems(request, config)

    def more_property_shapes(self) -> Mapping[str, Shape | None]:
        return response_shape("ListTrainingJobsForHyperParameterTuningJob").members

    def more_properties(self, client: Any, job: Json, options: Json) -> dict[str, Any]:
        listed = client.list_training_jobs_for_hyper_parameter_tuning_job(
            HyperParameterTuningJobName=job["HyperParameterTuningJobName"]
        )
        return {"TrainingJobSummaries": listed["TrainingJobSummaries"]}


def _strategy_problems(request: Fields, config: Fields) -> Problems:
    strategy = config.text("Strategy")
    limits = config["ResourceLimits"]
    if strategy == "Hyperband":
        yield from _hyperband_problems(request, config)
    elif strategy:
        yield from refused(config, "StrategyConfig", f"for a {strategy} search")
    if limits and strategy not in (None, "Grid") and request.lacks("Autotune"):
        yield from required(limits, "MaxNumberOfTrainingJobs", f"for a {strategy} search")
    total = limits.number("MaxNumberOfTrainingJobs")
    parallel = limits.number("MaxParallelTrainingJobs")
    if total and parallel and parallel > total:
        complaint = f"is {parallel}, more than the {total} jobs in all. SageMaker may refuse that."
        yield limits.problem(DOUBTFUL, "MaxParallelTrainingJobs", complaint)


def _hyperband_problems(request: Fields, config: Fields) -> Problems:
    if config.value("TrainingJobEarlyStoppingType") == "Auto":
        complaint = "must be Off for Hyperband, which stops jobs early by itself."
        yield config.problem(CONFLICT, "TrainingJobEarlyStoppingType", complaint)
    hyperband = config["StrategyConfig"]["HyperbandStrategyConfig"]
    yield from at_most(hyperband, "MaxResource", _MAX_EPOCHS)
    job = request["TrainingJobDefinition"]
    # AWS lists five spellings, one with a slip in it. Any such name gets the benefit of the doubt.
    may_name_epochs = job["StaticHyperParameters"].is_opaque or any(
        "epoch" in str(name).lower() for name in job["StaticHyperParameters"].data
    )
    if job and not may_name_epochs and request.lacks("Autotune"):
        when = "unless a static hyperparameter, such as epochs, gives it"
        yield from required(hyperband, "MaxResource", when)


def _job_problems(job: Fields, objective: Fields) -> Problems:
    algorithm = job["AlgorithmSpecification"]
    yield from training_job_problems(job)
    yield from ecr_image_problems(algorithm, "TrainingImage")
    yield from _objective_problems(algorithm, objective)
    resources = job["HyperParameterTuningResourceConfig"]
    yield from local_storage_problems(resources, "VolumeKmsKeyId")
    for holder in (resources, *resources.each("InstanceConfigs")):
        yield from volume_size_problems(holder)
    if resources.has("InstanceConfigs"):
        for key in ("InstanceType", "InstanceCount", "VolumeSizeInGB"):
            yield from refused(resources, key, "with InstanceConfigs")


def _objective_problems(algorithm: Fields, objective: Fields) -> Problems:
    """The objective is read from the job's log, by a metric definition or by AWS's algorithm."""
    image = image_of(algorithm)
    repository = repository_of(image)
    wanted = objective.text("MetricName")
    if name := algorithm_named(image):
        if wanted and ":" not in wanted and algorithm.lacks("MetricDefinitions"):
            yield objective.problem(
                DOUBTFUL,
                "MetricName",
                f"is {shown(wanted)}; AWS's {name} image names the channel too, as in "
                f"{shown(f'validation:{wanted}')}.",
            )
        return
    if not repository or is_unresolved(repository):
        return
    yield from required(algorithm, "MetricDefinitions", "to read the objective from your image")
    names = [metric.text("Name") for metric in algorithm.each("MetricDefinitions")]
    if not wanted or not names or None in names:
        return
    if complaint := unknown_name("metric definition", wanted, [str(name) for name in names]):
        yield objective.problem(NEEDS_ANOTHER, "MetricName", f"is not defined. {complaint}")


def _several_jobs_problems(request: Fields, config: Fields) -> Problems:
    jobs = request.each("TrainingJobDefinitions")
    yield from distinct(jobs, "DefinitionName")
    for job in jobs:
        yield from _job_problems(job, job["TuningObjective"])
        yield from range_problems(job["HyperParameterRanges"], job, config)
    if len(jobs) < 2:
        return
    variables = sum(len(job["Environment"].data) for job in jobs)
    if variables > _MAX_VARIABLES:
        complaint = f"have {variables} environment variables; SageMaker allows {_MAX_VARIABLES}."
        yield request.problem(NOT_ALLOWED, "TrainingJobDefinitions", complaint)
    when = "when several algorithms are tuned"
    for job in jobs:
        yield from required(job, "DefinitionName", when)
        yield from required(job, "TuningObjective", when)
    yield from refused(request, "WarmStartConfig", when)
    if config.value("TrainingJobEarlyStoppingType") == "Auto":
        yield config.problem(CONFLICT, "TrainingJobEarlyStoppingType", f"must be Off {when}.")


STEP_TYPE = Tuning("Tuning")
