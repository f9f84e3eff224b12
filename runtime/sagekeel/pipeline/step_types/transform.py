"""Transform: a batch transform job."""

from sagekeel.pipeline.declarations import Declarations, steps_behind
from sagekeel.pipeline.fields import Fields, Problems, at_most
from sagekeel.pipeline.images import runs_only_aws_code
from sagekeel.pipeline.request_codes import CONFLICT, DOUBTFUL, NOT_ALLOWED
from sagekeel.pipeline.step_type import Json
from sagekeel.pipeline.step_types._channel_rules import wildcard_problems
from sagekeel.pipeline.step_types._container_rules import (
    containers_of,
    model_source_problems,
    models_behind,
    unfit_model,
)
from sagekeel.pipeline.step_types._instance_rules import local_storage_problems
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.problems import shown
from sagekeel.resources import TRANSFORM_JOB
lazy from sagekeel.permissions.grants import Grants
lazy from sagekeel.permissions.role_policy import RolePolicy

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
        yield from wildcard_problems(request["TransformInput"]["DataSource"]["S3DataSource"])
        yield from _payload_problems(request)
        yield from model_source_problems(request, declarations, "batch transform")
        if request.number("MaxPayloadInMB") == 0:
            yield from _streaming_problems(request, declarations)
        if request["DataProcessing"].value("JoinSource") == "Input":
            yield from _join_problems(request["TransformInput"], request["TransformOutput"])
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


def _streaming_problems(request: Fields, declarations: Declarations) -> Problems:
    for step_name, model in models_behind(request, declarations):
        images = [str(container.value("Image")) for container in containers_of(model)]
        if any(map(runs_only_aws_code, images)):
            complaint = "is a built-in algorithm and takes no stream. Set MaxPayloadInMB above 0."
            yield unfit_model(request, step_name, complaint)


def _join_problems(source: Fields, target: Fields) -> Problems:
    """Records that are joined with their results must come and go in one format."""
    for source_key, target_key in (("ContentType", "Accept"), ("SplitType", "AssembleWith")):
        coming = source.text(source_key)
        going = target.text(target_key)
        if coming is None or coming == "None":
            continue
        fix = f"to join the input, set it to {shown(coming)}, as {source_key} is."
        if target.lacks(target_key):
            yield target.problem(DOUBTFUL, target_key, f"is missing; {fix}")
        elif going and _without_parameters(going) != _without_parameters(coming):
            yield target.problem(CONFLICT, target_key, f"is {shown(going)}; {fix}")


def _without_parameters(media_type: str) -> str:
    """Such as "text/csv" for "text/CSV; header=present"."""
    return media_type.partition(";")[0].strip().lower()


STEP_TYPE = Transform("Transform")
