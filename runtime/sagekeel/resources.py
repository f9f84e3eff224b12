"""The SageMaker resources that steps create, and how the API names each one's calls and keys."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal
lazy import secrets

lazy from botocore import xform_name


@dataclass(frozen=True)
class Resource:
    """What a step creates through the SageMaker API."""

    noun: str
    """As in the API's operations: TrainingJob for CreateTrainingJob and DescribeTrainingJob."""
    arn_type: str
    """As in its ARN: training-job."""
    is_job: bool = False
    """A job runs for a while, can fail after it was created, and can be stopped."""
    name_limit: int = 63
    more_actions: tuple[str, ...] = ()
    max_runtime_path: tuple[str, ...] = ("StoppingCondition", "MaxRuntimeInSeconds")
    """Where its request says how long a job may run."""

    @property
    def has_room_for_prefix(self) -> bool:
        """Whether a pipeline starts the name with "pipelines-". Short names leave that out."""
        return self.name_limit > 32

    @property
    def create(self) -> str:
        return f"Create{self.noun}"

    @property
    def describe(self) -> str:
        return f"Describe{self.noun}"

    @property
    def stop(self) -> str:
        return f"Stop{self.noun}"

    @property
    def name_key(self) -> str:
        return f"{self.noun}Name"

    @property
    def arn_key(self) -> str:
        return f"{self.noun}Arn"

    @property
    def status_key(self) -> str:
        return f"{self.noun}Status"

    @property
    def actions(self) -> tuple[str, ...]:
        """The IAM actions that the pipeline's role needs on resources of `arn_type`."""
        operations = (
            self.create,
            self.describe,
            *([self.stop] if self.is_job else []),
            "AddTags",
            *self.more_actions,
        )
        return tuple(f"sagemaker:{operation}" for operation in operations)

    def call(
        self, client: Any, verb: Literal["create", "describe", "stop"], **request: Any
    ) -> dict[str, Any]:
        """Make one of this resource's calls on a boto3 client."""
        response: dict[str, Any] = getattr(client, xform_name(getattr(self, verb)))(**request)
        return response

    def fresh_name(self, stem: str) -> str:
        """A name for one attempt: as much of `stem` as fits, and a random suffix."""
        suffix = secrets.token_hex(5)
        stem = re.sub("[^A-Za-z0-9]", "-", stem)[: self.name_limit - len(suffix) - 1].strip("-")
        return f"{stem}-{suffix}" if stem else suffix

    def failure_in(self, description: Mapping[str, Any]) -> str | None:
        """Why the job in `description` did not complete; None if it did, or still runs."""
        status = description[self.status_key]
        reason = description.get("FailureReason", "")
        if status == "Failed":
            return reason or "The job failed."
        if status == "Stopped":
            return f"{_why_stopped(description)} {reason}".strip()
        return None

    def has_ended(self, description: Mapping[str, Any]) -> bool:
        return description[self.status_key] in ("Completed", "Failed", "Stopped")


def _why_stopped(description: Mapping[str, Any]) -> str:
    """A job that runs out of time has no FailureReason; only its secondary status tells."""
    status = description.get("SecondaryStatus", "")
    if status == "MaxRuntimeExceeded":
        return f"The job was stopped: it ran for its MaxRuntimeInSeconds ({status})."
    if status == "MaxWaitTimeExceeded" or "Pending" in status:
        return f"The job was stopped: its wait for capacity ran out ({status})."
    statuses = [change["Status"] for change in description.get("SecondaryStatusTransitions", [])]
    before_stopping = [name for name in statuses if name not in ("Stopping", "Stopped")]
    if before_stopping[-1:] == ["Pending"]:
        return "The job was stopped while Pending: its wait for capacity ran out, or was cut short."
    return "The job was stopped."


PROCESSING_JOB = Resource("ProcessingJob", "processing-job", is_job=True)
TRAINING_JOB = Resource("TrainingJob", "training-job", is_job=True)
TRANSFORM_JOB = Resource("TransformJob", "transform-job", is_job=True)
TUNING_JOB = Resource(
    "HyperParameterTuningJob",
    "hyper-parameter-tuning-job",
    is_job=True,
    name_limit=32,
    more_actions=("ListTrainingJobsForHyperParameterTuningJob",),
    max_runtime_path=("HyperParameterTuningJobConfig", "ResourceLimits", "MaxRuntimeInSeconds"),
)
AUTO_ML_JOB = Resource(
    "AutoMLJob",
    "automl-job",
    is_job=True,
    name_limit=32,
    max_runtime_path=("AutoMLJobConfig", "CompletionCriteria", "MaxAutoMLJobRuntimeInSeconds"),
)
MODEL = Resource("Model", "model")
MODEL_PACKAGE = Resource("ModelPackage", "model-package")
ENDPOINT_CONFIG = Resource("EndpointConfig", "endpoint-config")
ENDPOINT = Resource("Endpoint", "endpoint")

JOBS = (PROCESSING_JOB, TRAINING_JOB, TRANSFORM_JOB, TUNING_JOB, AUTO_ML_JOB)
