"""Transform: a batch transform job."""

from sagekeel.permissions.grants import Grants
from sagekeel.permissions.role_policy import RolePolicy
from sagekeel.pipeline.declarations import Declarations, steps_behind
from sagekeel.pipeline.fields import Fields, Problems, at_most
from sagekeel.pipeline.request_codes import DOUBTFUL, NOT_ALLOWED
from sagekeel.pipeline.step_type import Json
from sagekeel.pipeline.step_types._container_rules import model_source_problems
from sagekeel.pipeline.step_types._instance_rules import (
    local_storage_problems,
)
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.resources import TRANSFORM_JOB

_MAX_INSTANCES = 100
_MAX_MEGABYTES_IN_FLIGHT = 100


class Transform(RequestStepType):
    resource = TRANSFORM_JOB
    retries = "documented"
    runs_locally = True
    cache_keys = (
        ("Arguments", "DataProcessing"),
        ("Arguments", "Environment"),
        ("Arguments", "ModelName"),
        ("Arguments", "TransformInput"),
    )

    def request_rules(self, request: Fields, declarations: Declarations) -> Problems:
        resources = request["TransformResources"]
        yield from at_most(resources, "InstanceCount", _MAX_INSTANCES)
        yield from local_storage_problems(resources, "VolumeKmsKeyId")
        yield from _payload_problems(request)
        yield from model_source_problems(request, declarations, "batch transform")
        is_unsplit = request["TransformInput"].text("SplitType", default="None") == "None"
        if is_unsplit and request.value("BatchStrategy") == "MultiRecord":
            complaint = "has no effect without a SplitType: each object is sent whole."
            yield request.problem(DOUBTFUL, "BatchStrategy", complaint)

    def acting_roles(self, name: str, request: Json, grants: Grants) -> list[RolePolicy]:
        """The job runs as its model's role."""
        model_step = next(steps_behind(request.get("ModelName")), "")
        return list(grants.job_roles(model_step).values())


def _payload_problems(request: Fields) -> Problems:
    payload = request.number("MaxPayloadInMB") or 0
    concurrency = request.number("MaxConcurrentTransforms") or 1
    if payload > _MAX_MEGABYTES_IN_FLIGHT:
        yield from at_most(request, "MaxPayloadInMB", _MAX_MEGABYTES_IN_FLIGHT)
    elif payload * concurrency > _MAX_MEGABYTES_IN_FLIGHT:
        yield request.problem(
            NOT_ALLOWED,
            "MaxPayloadInMB",
            f"times MaxConcurrentTransforms is {payload * concurrency}; SageMaker allows at most "
            f"{_MAX_MEGABYTES_IN_FLIGHT}. Lower one of them.",
        )


STEP_TYPE = Transform("Transform")
