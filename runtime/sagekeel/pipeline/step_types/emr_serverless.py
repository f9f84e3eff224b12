"""EMRServerless: a job run on an EMR Serverless application."""

from sagekeel.pipeline.fields import Fields, Problems, exactly_one, required
from sagekeel.pipeline.step_type import CALL_ERRORS, StepType


class EmrServerless(StepType):
    needs_arguments = True
    exception_types = CALL_ERRORS

    def step_rules(self, step: Fields) -> Problems:
        if arguments := step["Arguments"]:
            yield from exactly_one(arguments, "ApplicationId", "ApplicationConfig")
            yield from required(arguments, "JobConfig", "to know what to run")


STEP_TYPE = EmrServerless("EMRServerless")
