"""The SageMaker calls that the executor makes for a step, and how their failures read."""

from collections.abc import Mapping
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from sagekeel.pipeline.definition import DeclaredStep
from sagekeel.pipeline.runs import Failure
from sagekeel.resources import Resource
from sagekeel.retry.classify import classify, classify_reason

EXECUTION_TAG = "sagemaker:pipeline-execution-arn"
STEP_TAG = "sagemaker:pipeline-step-name"


def name_for(step: DeclaredStep, resource: Resource, execution_id: str) -> str:
    """A new name for each attempt. A name that the step gives is kept as the prefix."""
    given = step.arguments.get(resource.name_key)
    if isinstance(given, str):
        return resource.fresh_name(f"{given}-{execution_id}")
    if resource.has_room_for_prefix:
        return resource.fresh_name(f"pipelines-{execution_id}-{step.name}")
    return resource.fresh_name(f"{execution_id}-{step.name}")


def create(
    client: Any, step: DeclaredStep, request: dict[str, Any], name: str, execution_arn: str
) -> str:
    """Create the step's resource, and return the name to describe it by."""
    tags = [
        *request.get("Tags", []),
        {"Key": EXECUTION_TAG, "Value": execution_arn},
        {"Key": STEP_TAG, "Value": step.name},
    ]
    return step.type.create(client, {**request, "Tags": tags}, name)


def describe(client: Any, resource: Resource, name: str) -> dict[str, Any]:
    description = resource.call(client, "describe", **{resource.name_key: name})
    del description["ResponseMetadata"]
    return description


def job_failure(resource: Resource, description: Mapping[str, Any]) -> Failure | None:
    """How a step reports its job, if that did not complete."""
    reason = resource.failure_in(description)
    if reason is None:
        return None
    if description[resource.status_key] == "Stopped":
        return Failure(reason)
    # Pipelines puts this prefix before every job's reason, even one that has it already.
    reported = f"ClientError: {reason}"
    if exception_type := classify_reason(reason):
        return Failure(reported, exception_type)
    if reason.startswith("AlgorithmError:"):
        return Failure(reported, "ALGORITHM_ERROR")
    if reason.startswith("ClientError:"):
        return Failure(reported, "CLIENT_ERROR")
    return Failure(reported)


def call_failure(step: DeclaredStep, error: BotoCoreError | ClientError) -> Failure:
    """How a step reports a call that was refused."""
    reason = f"ClientError: {error}"
    if isinstance(error, ClientError) and step.type.resource:
        details = error.response.get("Error", {})
        reason = (
            f"ClientError: Failed to invoke sagemaker:{error.operation_name}. "
            f"Error Details: {details.get('Message')} ({details.get('Code')})"
        )
    return Failure(reason, classify(error) or "CLIENT_ERROR")
