"""AWS::SageMaker::Pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from moto.backends import get_backend
from moto.core.utils import utcnow
from moto.utilities.utils import get_partition

from sagekeel.errors import SagekeelError
from sagekeel.nested import value_at
from sagekeel_harness.aws.cloudformation.resource import Clients, Declared, Made
from sagekeel_harness.aws.isolation import ACCOUNT_ID
from sagekeel_harness.aws.storage import read_text

PIPELINE_TYPE = "AWS::SageMaker::Pipeline"


@dataclass(frozen=True)
class Pipelines:
    client: Clients

    def put(self, declared: Declared, old: Made | None) -> Made:
        request = pipeline_request(declared)
        name = request["PipelineName"]
        if old and old.ref == name:
            self._update(declared, old, request)
        else:
            sagemaker = self.client("sagemaker", declared.region)
            sagemaker.create_pipeline(**request, Tags=_tag_list(declared.tags))
        return Made(declared, name)

    def delete(self, made: Made) -> None:
        region = made.declared.region
        if made.ref in _stored_pipelines(region):
            self.client("sagemaker", region).delete_pipeline(PipelineName=made.ref)

    def _update(self, declared: Declared, old: Made, request: Mapping[str, Any]) -> None:
        sagemaker = self.client("sagemaker", declared.region)
        arn = sagemaker.update_pipeline(**request)["PipelineArn"]
        # The API keeps whatever a call leaves out, but a template removes what it leaves out.
        stored = _stored_pipelines(declared.region)[old.ref]
        stored.pipeline_display_name = request.get("PipelineDisplayName", old.ref)
        stored.pipeline_description = request.get("PipelineDescription", "")
        stored.parallelism_configuration = request.get("ParallelismConfiguration")
        stored.last_modified_time = utcnow()
        # moto would keep both values of a changed tag.
        if tag_keys := [*old.declared.tags, *declared.tags]:
            sagemaker.delete_tags(ResourceArn=arn, TagKeys=tag_keys)
            sagemaker.add_tags(ResourceArn=arn, Tags=_tag_list(declared.tags))


def pipeline_request(declared: Declared) -> dict[str, Any]:
    """The arguments of CreatePipeline, without the tags."""
    declared.required("PipelineName")
    request = {
        "PipelineName": declared.name("PipelineName"),
        "RoleArn": declared.required("RoleArn"),
        "PipelineDefinition": _definition(declared),
    }
    for name in ("PipelineDisplayName", "PipelineDescription"):
        if name in declared.properties:
            request[name] = declared.properties[name]
    parallelism = declared.properties.get("ParallelismConfiguration")
    if parallelism is not None:
        # A template parameter's value is text.
        limit = str(value_at(parallelism, "MaxParallelExecutionSteps"))
        if not limit.isdecimal():
            raise SagekeelError(
                "ParallelismConfiguration needs the key MaxParallelExecutionSteps, a whole number."
            )
        request["ParallelismConfiguration"] = {"MaxParallelExecutionSteps": int(limit)}
    return request


def _definition(declared: Declared) -> Any:
    match declared.required("PipelineDefinition"):
        case {"PipelineDefinitionBody": body}:
            return body
        case {"PipelineDefinitionS3Location": {"Bucket": bucket, "Key": key}}:
            return read_text(bucket, key, get_partition(declared.region))
    raise SagekeelError(
        "PipelineDefinition needs the key PipelineDefinitionBody or PipelineDefinitionS3Location, "
        "in exactly that spelling."
    )


def _stored_pipelines(region: str) -> Mapping[str, Any]:
    return get_backend("sagemaker")[ACCOUNT_ID][region].pipelines


def _tag_list(tags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]
