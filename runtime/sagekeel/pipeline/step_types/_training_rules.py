"""Rules on one training job, whether a Training step starts it or a tuning job does."""

from sagekeel.pipeline.fields import (
    Fields,
    Problems,
    at_most,
    at_most_one,
    exactly_one,
    refused,
    required,
)
from sagekeel.pipeline.images import algorithm_named, built_in_algorithm, can_checkpoint
from sagekeel.pipeline.instances import has_local_storage, is_cpu_only
from sagekeel.pipeline.request_codes import DOUBTFUL, NOT_ALLOWED, NOT_FOR_BUILT_IN
from sagekeel.pipeline.step_types._channel_rules import channel_problems
from sagekeel.pipeline.step_types._instance_rules import (
    cluster_problems,
    instance_types,
    volume_size_problems,
)
from sagekeel.problems import shown

_MAX_RUNTIME_SECONDS = 28 * 86_400
_MAX_WAIT_WITHOUT_CHECKPOINTS = 3_600
_SPOT = "EnableManagedSpotTraining"


def training_job_problems(job: Fields) -> Problems:
    algorithm = job["AlgorithmSpecification"]
    resources = job["ResourceConfig"]
    stopping = job["StoppingCondition"]
    yield from exactly_one(algorithm, "TrainingImage", "AlgorithmName")
    yield from _built_in_problems(algorithm, stopping)
    yield from _metric_problems(algorithm)
    yield from _resource_problems(job, resources)
    yield from _waiting_problems(job, resources, stopping)
    yield from channel_problems(job.each("InputDataConfig"), algorithm.text("TrainingInputMode"))
    yield from _output_problems(job["OutputDataConfig"])


def image_of(algorithm: Fields) -> str:
    """As much of the training image's URI as is known."""
    return str(algorithm.value("TrainingImage") or "")


def _built_in_problems(algorithm: Fields, stopping: Fields) -> Problems:
    image = image_of(algorithm)
    name = algorithm_named(image)
    if name is None:
        return
    code = NOT_FOR_BUILT_IN
    subject = f"AWS's {name} image"
    if not built_in_algorithm(image):
        code = DOUBTFUL
        subject += ", if this is that"
    if algorithm.has("MetricDefinitions"):
        complaint = f"cannot be given for {subject}. It reports its own metrics; leave these out."
        yield algorithm.problem(code, "MetricDefinitions", complaint)
    wait = stopping.number("MaxWaitTimeInSeconds") or 0
    if wait > _MAX_WAIT_WITHOUT_CHECKPOINTS and not can_checkpoint(name):
        yield stopping.problem(
            code,
            "MaxWaitTimeInSeconds",
            f"is {wait}; SageMaker allows at most {_MAX_WAIT_WITHOUT_CHECKPOINTS} for {subject}. "
            "It saves no checkpoints; lower the wait and the runtime, or do without spot.",
        )


def _metric_problems(algorithm: Fields) -> Problems:
    for metric in algorithm.each("MetricDefinitions"):
        regex = metric.text("Regex")
        if regex and ")" not in regex.partition("(")[2]:
            yield metric.problem(
                DOUBTFUL,
                "Regex",
                f"is {shown(regex)}, which captures nothing, so no value is reported. Put the "
                'number in parentheses, as in "loss=([0-9.]+)".',
            )


def _resource_problems(job: Fields, resources: Fields) -> Problems:
    if job.has("ServerlessJobConfig"):
        yield from refused(resources, "VolumeSizeInGB", "for a serverless job")
        return
    yield from exactly_one(resources, "InstanceType", "InstanceGroups", "InstancePreferences")
    yield from cluster_problems(resources)
    # AWS states this limit for processing and tuning; for training, only that the size is fixed.
    yield from volume_size_problems(resources, DOUBTFUL)
    if resources.lacks("VolumeSizeInGB"):
        on_ebs = [name for name in instance_types(resources) if name and _needs_volume(name)]
        if on_ebs:
            yield from required(resources, "VolumeSizeInGB", f"for {on_ebs[0]}, which has no disk")
    if resources.has("InstancePreferences"):
        yield from at_most_one(resources, "InstancePreferences", "InstancePlacementConfig")
        if job.is_on(_SPOT):
            yield from refused(resources, "InstancePreferences", "with spot training")
        if resources.has("TrainingPlanArn"):
            for preference in resources.each("InstancePreferences"):
                yield from refused(preference, "TrainingPlanArns", "with the job's TrainingPlanArn")
    if resources.number("KeepAlivePeriodInSeconds"):
        if job.is_on(_SPOT):
            yield from refused(resources, "KeepAlivePeriodInSeconds", "with spot training")
        yield from at_most_one(resources, "InstanceGroups", "KeepAlivePeriodInSeconds")


def _needs_volume(instance_type: str) -> bool:
    return instance_type.startswith("ml.") and not has_local_storage(instance_type)


def _waiting_problems(job: Fields, resources: Fields, stopping: Fields) -> Problems:
    yield from at_most(stopping, "MaxRuntimeInSeconds", _MAX_RUNTIME_SECONDS)
    if job.is_on(_SPOT):
        yield from required(stopping, "MaxWaitTimeInSeconds", "for spot training")
    elif job.is_off(_SPOT):
        yield from refused(stopping, "MaxWaitTimeInSeconds", f"without spot training ({_SPOT})")
    wait = stopping.number("MaxWaitTimeInSeconds")
    runtime = stopping.number("MaxRuntimeInSeconds")
    if wait and runtime and wait < runtime:
        complaint = f"is {wait}; SageMaker needs {runtime} or more, the job's runtime."
        yield stopping.problem(NOT_ALLOWED, "MaxWaitTimeInSeconds", complaint)
    if stopping.has("MaxPendingTimeInSeconds"):
        types = instance_types(resources)
        if types and all(name and is_cpu_only(name) for name in types):
            complaint = "has no effect: only a job on accelerated instances waits for capacity."
            yield stopping.problem(DOUBTFUL, "MaxPendingTimeInSeconds", complaint)


def _output_problems(output: Fields) -> Problems:
    if output.has("KmsKeyId"):
        bucket = (output.text("S3OutputPath") or "").removeprefix("s3://").partition("/")[0]
        if bucket.endswith("--x-s3"):
            yield from refused(output, "KmsKeyId", "for an S3 Express One Zone bucket")
