"""The SageMaker calls that the executor makes for a step."""

from typing import Any

from sagekeel.pipeline.definition import DeclaredStep
from sagekeel.resources import Resource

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
