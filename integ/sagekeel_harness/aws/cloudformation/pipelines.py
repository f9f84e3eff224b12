"""AWS::SageMaker::Pipeline."""

from dataclasses import dataclass
from typing import Any

from moto.backends import get_backend
from moto.core.utils import utcnow
from moto.utilities.utils import get_partition

from sagekeel.errors import SagekeelError
from sagekeel_harness.aws.cloudformation.resource import Clients, Declared, Made
from sagekeel_harness.aws.isolation import ACCOUNT_ID
from sagekeel_harness.aws.storage import read_text


@dataclass(frozen=True)
class Pipelines:
    client: Clients

    def put(self, declared: Declared, old: Made | None) -> Made:
        sagemaker = self.client("sagemaker", declared.region)
        request, tags = _request(declared), declared.tags
        name = request["PipelineName"]
        if old is None or old.ref != name:
            sagemaker.create_pipeline(**request, Tags=_listed(tags))
            return Made(declared, name)

        arn = sagemaker.update_pipeline(**request)["PipelineArn"]
        # The API keeps whatever a call leaves out, but a template that leaves a value out removes it.
        stored = get_backend("sagemaker")[ACCOUNT_ID][declared.region].pipelines[name]
        stored.pipeline_display_name = request.get("PipelineDisplayName", name)
        stored.pipeline_description = request.get("PipelineDescription", "")
        stored.parallelism_configuration = request.get("ParallelismConfiguration")  # type: ignore[assignment]
        stored.last_modified_time = utcnow()
        if stale := [*old.declared.tags, *tags]:  # moto would keep both values of a changed tag.
            sagemaker.delete_tags(ResourceArn=arn, TagKeys=stale)
            sagemaker.add_tags(ResourceArn=arn, Tags=_listed(tags))
        return Made(declared, name)

    def delete(self, made: Made) -> None:
        if made.ref in get_backend("sagemaker")[ACCOUNT_ID][made.declared.region].pipelines:
            self.client("sagemaker", made.declared.region).delete_pipeline(PipelineName=made.ref)


def _request(declared: Declared) -> dict[str, Any]:
    properties = declared.properties
    request = {name: declared.required(name) for name in ("PipelineName", "RoleArn")}
    request |= {
        name: properties[name]
        for name in ("PipelineDisplayName", "PipelineDescription")
        if name in properties
    }
    match declared.required("PipelineDefinition"):
        case {"PipelineDefinitionBody": body}:
            request["PipelineDefinition"] = body
        case {"PipelineDefinitionS3Location": {"Bucket": bucket, "Key": key}}:
            request["PipelineDefinition"] = read_text(bucket, key, get_partition(declared.region))
        case _:
            raise SagekeelError(
                "PipelineDefinition needs the key PipelineDefinitionBody or PipelineDefinitionS3Location, "
                "in exactly that spelling."
            )
    match properties.get("ParallelismConfiguration"):
        case {"MaxParallelExecutionSteps": limit} if str(
            limit
        ).isdecimal():  # A parameter's value is text.
            request["ParallelismConfiguration"] = {"MaxParallelExecutionSteps": int(limit)}
        case None:
            pass
        case _:
            raise SagekeelError(
                "ParallelismConfiguration needs the key MaxParallelExecutionSteps, a whole number."
            )
    return request


def _listed(tags: dict[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]
