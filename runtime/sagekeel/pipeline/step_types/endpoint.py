"""Endpoint: creates an endpoint, or updates the one of that name."""

from sagekeel.nested import mapping_at
from sagekeel.permissions.grants import Grants
from sagekeel.pipeline.step_type import CALL_ERRORS, Json
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.resources import ENDPOINT


class Endpoint(RequestStepType):
    resource = ENDPOINT
    exception_types = CALL_ERRORS
    keeps_given_name = True

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        super().grant(name, step, grants)
        grants.pipeline.allow_on_all(["CreateEndpoint", "UpdateEndpoint"], "endpoint-config")
        endpoints = self.resource_arns(mapping_at(step, "Arguments"), grants)
        grants.pipeline.allow_sagemaker(["UpdateEndpoint"], endpoints)


STEP_TYPE = Endpoint("Endpoint")
