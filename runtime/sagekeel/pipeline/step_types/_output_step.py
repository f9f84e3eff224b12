"""What Lambda and Callback share: the user's code runs elsewhere, and returns named outputs."""

from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.nested import items_at
from sagekeel.pipeline.expressions import as_text
from sagekeel.pipeline.key_checks import MALFORMED, object_list_problems, unknown_name
from sagekeel.pipeline.parameters import KINDS
from sagekeel.pipeline.shapes import Shape
from sagekeel.pipeline.step_type import CALL_ERRORS, Json, StepReport, StepType
from sagekeel.problems import Path, Problem


class OutputStepType(StepType):
    retries = "unsupported"
    exception_types = CALL_ERRORS
    has_output_parameters = True

    def key_problems(self, step: Json) -> Iterator[Problem]:
        yield from object_list_problems(step, "OutputParameters")
        for path, output in _declared_outputs(step):
            has_name = isinstance(output.get("OutputName"), str)
            if not has_name or output.get("OutputType", "String") not in KINDS:
                needs = f"an OutputName, and an OutputType of {', '.join(KINDS)}"
                yield MALFORMED.at(path, f"An output parameter needs {needs}.")

    @property
    def property_shapes(self) -> Mapping[str, Shape | None]:
        return {"OutputParameters": None}

    def property_complaint(self, step: Json, path: Path) -> str | None:
        if path[0] != "OutputParameters":
            return super().property_complaint(step, path)
        declared = [str(output.get("OutputName")) for _, output in _declared_outputs(step)]
        name = ".".join(map(str, path[1:]))
        return unknown_name(f"output parameter of {step.get('Name')} called", name, declared)


def reported_outputs(report: StepReport) -> list[dict[str, Any]]:
    outputs = report.properties.get("OutputParameters", {})
    return [{"Name": name, "Value": as_text(value)} for name, value in outputs.items()]


def _declared_outputs(step: Json) -> list[tuple[Path, Json]]:
    outputs = items_at(step, "OutputParameters")
    return [(path, output) for path, output in outputs if isinstance(output, dict)]
