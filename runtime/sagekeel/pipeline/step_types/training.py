"""Training: a training job."""

from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.resources import TRAINING_JOB


class Training(RequestStepType):
    resource = TRAINING_JOB
    retries = "documented"
    cache_keys = (
        ("Arguments", "AlgorithmSpecification"),
        ("Arguments", "CheckpointConfig"),
        ("Arguments", "DebugHookConfig"),
        ("Arguments", "DebugRuleConfigurations"),
        ("Arguments", "Environment"),
        ("Arguments", "HyperParameters"),
        ("Arguments", "InputDataConfig"),
    )


STEP_TYPE = Training("Training")
