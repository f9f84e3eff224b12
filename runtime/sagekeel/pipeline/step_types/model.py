"""Model: a model, which a transform job or an endpoint can then use."""

from sagekeel.nested import value_at
from sagekeel.permissions.grants import Grants
from sagekeel.pipeline.step_type import CALL_ERRORS, Json
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.resources import MODEL


class Model(RequestStepType):
    resource = MODEL
    retries = "documented"
    exception_types = CALL_ERRORS
    is_cacheable = False

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        super().grant(name, step, grants)
        if value_at(step, "Arguments", "PrimaryContainer", "ModelPackageName"):
            grants.pipeline.allow_on_all(["CreateModel", "DescribeModelPackage"], "model-package")


STEP_TYPE = Model("Model")
