"""EMR: a step on an EMR cluster, which may be made for it."""

from sagekeel.pipeline.step_type import CALL_ERRORS, StepType


class Emr(StepType):
    exception_types = CALL_ERRORS
    cache_keys = (("Arguments", "ClusterId"), ("Arguments", "StepConfig"))


STEP_TYPE = Emr("EMR")
