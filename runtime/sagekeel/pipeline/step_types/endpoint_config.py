"""EndpointConfig: the models and instances that an endpoint will serve."""

from sagekeel.pipeline.step_type import CALL_ERRORS
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.resources import ENDPOINT_CONFIG


class EndpointConfig(RequestStepType):
    resource = ENDPOINT_CONFIG
    exception_types = CALL_ERRORS
    keeps_given_name = True


STEP_TYPE = EndpointConfig("EndpointConfig")
