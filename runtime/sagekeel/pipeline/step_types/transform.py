"""Transform: a batch transform job."""

from sagekeel.permissions.grants import Grants
from sagekeel.permissions.role_policy import RolePolicy
from sagekeel.pipeline.declarations import steps_behind
from sagekeel.pipeline.step_type import Json
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.resources import TRANSFORM_JOB


class Transform(RequestStepType):
    resource = TRANSFORM_JOB
    retries = "documented"
    cache_keys = (
        ("Arguments", "DataProcessing"),
        ("Arguments", "Environment"),
        ("Arguments", "ModelName"),
        ("Arguments", "TransformInput"),
    )

    def acting_roles(self, name: str, request: Json, grants: Grants) -> list[RolePolicy]:
        """The job runs as its model's role."""
        model_step = next(steps_behind(request.get("ModelName")), "")
        return list(grants.job_roles(model_step).values())


STEP_TYPE = Transform("Transform")
