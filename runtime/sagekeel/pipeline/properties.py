"""What a Get can read: the execution's variables, and each type of step's properties."""

from collections.abc import Mapping
from functools import cache

from sagekeel.pipeline.shapes import Shape, named_shape, response_shape
from sagekeel.pipeline.step_types import StepType

EXECUTION_VARIABLES = (
    "StartDateTime",
    "CurrentDateTime",
    "PipelineName",
    "PipelineArn",
    "PipelineExecutionId",
    "PipelineExecutionArn",
    "TrainingJobName",
    "ProcessingJobName",
)
EXPERIMENT_VARIABLES = ("ExperimentName", "TrialName")

_OWN = {
    "Condition": ["Outcome"],
    "Lambda": ["OutputParameters"],
    "Callback": ["OutputParameters"],
    "Fail": [],
}


@cache
def property_shapes(kind: StepType) -> Mapping[str, Shape | None] | None:
    """A step's properties, each with its shape where the API has one. None if we do not know them."""
    if kind.resource is None:
        return dict.fromkeys(_OWN[kind.name]) if kind.name in _OWN else None
    members: dict[str, Shape | None] = dict(response_shape(kind.resource.describe).members)
    if kind.name == "Tuning":
        members |= response_shape("ListTrainingJobsForHyperParameterTuningJob").members
    elif kind.name == "AutoML":
        members["BestCandidateProperties"] = None
    elif kind.name in ("QualityCheck", "ClarifyCheck"):
        members |= named_shape(f"{kind.name}StepMetadata").members
    return members
