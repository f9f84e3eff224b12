"""EMR: a step on an EMR cluster, which may be made for it."""

from sagekeel.pipeline.fields import (
    Fields,
    Problems,
    at_most_one,
)
from sagekeel.pipeline.step_type import CALL_ERRORS, StepType


class Emr(StepType):
    exception_types = CALL_ERRORS
    cache_keys = (("Arguments", "ClusterId"), ("Arguments", "StepConfig"))

    def step_rules(self, step: Fields) -> Problems:
        return at_most_one(step["Arguments"], "ClusterId", "ClusterConfig")


STEP_TYPE = Emr("EMR")
