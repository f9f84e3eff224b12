"""Job: SageMaker's general job. Only its name is known here, so the defaults apply."""

from sagekeel.pipeline.step_type import StepType

STEP_TYPE = StepType("Job")
