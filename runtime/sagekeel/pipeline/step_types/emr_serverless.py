"""EMRServerless: a job run on an EMR Serverless application."""

from sagekeel.pipeline.step_type import CALL_ERRORS, StepType


class EmrServerless(StepType):
    exception_types = CALL_ERRORS


STEP_TYPE = EmrServerless("EMRServerless")
