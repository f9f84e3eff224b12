"""Lambda: invokes a function with the step's Arguments."""

from typing import Any

from sagekeel.pipeline.expressions import is_expression
from sagekeel.pipeline.fields import Fields, Problems
from sagekeel.pipeline.request_codes import NOT_ALLOWED
from sagekeel.pipeline.step_type import Json, StepReport
from sagekeel.pipeline.step_types._output_step import OutputStepType, reported_outputs
from sagekeel.problems import shown
lazy from sagekeel.permissions.grants import Grants


class Lambda(OutputStepType):
    keys = ("FunctionArn", "OutputParameters")
    required_keys = ("FunctionArn",)
    why_not_simulated = "the function was not run"

    def step_rules(self, step: Fields) -> Problems:
        function = step.text("FunctionArn")
        if function and not function.startswith("arn:"):
            complaint = f"is {shown(function)}; it must be the function's whole ARN."
            yield step.problem(NOT_ALLOWED, "FunctionArn", complaint)
        inputs = step["Arguments"]
        for name, value in inputs.data.items():
            if isinstance(value, dict | list) and not is_expression(value):
                complaint = (
                    "is nested; a Lambda step takes only single values. Pass it as JSON text."
                )
                yield inputs.problem(NOT_ALLOWED, name, complaint)

    def metadata(self, report: StepReport) -> dict[str, Any]:
        outputs = reported_outputs(report)
        return {self.name: {"Arn": report.step["FunctionArn"], "OutputParameters": outputs}}

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        arn = grants.text_or_gap(grants.pipeline, name, "its function", step.get("FunctionArn"))
        if arn:
            grants.pipeline.allow(["lambda:InvokeFunction"], [arn])


STEP_TYPE = Lambda("Lambda")
