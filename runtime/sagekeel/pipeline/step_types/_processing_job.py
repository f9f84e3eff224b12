"""What the types share that run a processing job: Processing, QualityCheck and ClarifyCheck."""

from sagekeel.nested import entry_name, items_at
from sagekeel.pipeline.key_checks import unknown_name
from sagekeel.pipeline.step_type import Json
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.problems import Path
from sagekeel.resources import PROCESSING_JOB
from sagekeel.tokens import is_unresolved

OUTPUTS = ("ProcessingOutputConfig", "Outputs")


class ProcessingJobStepType(RequestStepType):
    resource = PROCESSING_JOB

    def property_complaint(self, step: Json, path: Path) -> str | None:
        match path:
            case ("ProcessingOutputConfig", "Outputs", str(output), *_):
                names = output_names(step)
                what = f"output of {step.get('Name')} called"
                if names is not None and (complaint := unknown_name(what, output, names)):
                    return complaint
        return super().property_complaint(step, path)


def output_names(step: Json) -> list[str] | None:
    """The names of the job's outputs. None if some are not plain text."""
    names = [entry_name(output) for _, output in items_at(step, "Arguments", *OUTPUTS)]
    if all(isinstance(name, str) and not is_unresolved(name) for name in names):
        return names
    return None
