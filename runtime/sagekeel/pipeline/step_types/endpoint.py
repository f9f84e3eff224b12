"""Endpoint: creates an endpoint, or updates the one of that name."""

from sagekeel.nested import mapping_at
from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.fields import Fields, Problems, at_most_one
from sagekeel.pipeline.request_codes import NOT_ALLOWED
from sagekeel.pipeline.step_type import CALL_ERRORS, Json
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.resources import ENDPOINT
lazy from sagekeel.permissions.grants import Grants

_MAX_PERCENT = 50


class Endpoint(RequestStepType):
    resource = ENDPOINT
    exception_types = CALL_ERRORS
    keeps_given_name = True

    def request_rules(self, request: Fields, declarations: Declarations) -> Problems:
        deployment = request["DeploymentConfig"]
        yield from at_most_one(deployment, "BlueGreenUpdatePolicy", "RollingUpdatePolicy")
        blue_green = deployment["BlueGreenUpdatePolicy"]
        routing = blue_green["TrafficRoutingConfiguration"]
        yield from _share_problems(routing["CanarySize"], lowest=1)
        yield from _share_problems(routing["LinearStepSize"], lowest=10)
        yield from _share_problems(deployment["RollingUpdatePolicy"]["MaximumBatchSize"], lowest=5)
        waits = blue_green.number("TerminationWaitInSeconds") or 0
        waits += routing.number("WaitIntervalInSeconds") or 0
        timeout = blue_green.number("MaximumExecutionTimeoutInSeconds")
        if timeout and timeout <= waits:
            complaint = f"is {timeout}; it must be above the policy's waits, {waits} in all."
            yield blue_green.problem(NOT_ALLOWED, "MaximumExecutionTimeoutInSeconds", complaint)

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        super().grant(name, step, grants)
        grants.pipeline.allow_on_all(["CreateEndpoint", "UpdateEndpoint"], "endpoint-config")
        endpoints = self.resource_arns(mapping_at(step, "Arguments"), grants)
        grants.pipeline.allow_sagemaker(["UpdateEndpoint"], endpoints)


def _share_problems(size: Fields, lowest: int) -> Problems:
    """`size` is how much of the fleet one stage of an update takes."""
    percent = size.number("Value") if size.value("Type") == "CAPACITY_PERCENT" else None
    if percent is not None and not lowest <= percent <= _MAX_PERCENT:
        complaint = f"is {percent}; SageMaker allows {lowest} to {_MAX_PERCENT} percent."
        yield size.problem(NOT_ALLOWED, "Value", complaint)


STEP_TYPE = Endpoint("Endpoint")
