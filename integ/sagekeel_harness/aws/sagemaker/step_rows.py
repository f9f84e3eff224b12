"""One step as ListPipelineExecutionSteps reports it."""

from typing import Any

from sagekeel.pipeline.expressions import as_text
from sagekeel.pipeline.runs import StepRun
from sagekeel.pipeline.shapes import named_shape
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.protocol import arn_of
from sagekeel_harness.aws.sagemaker.world import LocalWorld


def step_row(run: StepRun, world: LocalWorld, clock: VirtualClock) -> dict[str, Any]:
    row = {
        "StepName": run.step.name,
        "StepDisplayName": run.step.data.get("DisplayName"),
        "StepDescription": run.step.data.get("Description"),
        "StepStatus": run.status,
        "StartTime": clock.date(world.started + run.attempts[0].started),
        "EndTime": None if run.ended is None else clock.date(world.started + run.ended),
        "AttemptCount": run.attempt_count,
        "FailureReason": run.failure_reason,
        "Metadata": _metadata(run, world),
    }
    return {key: value for key, value in row.items() if value is not None}


def _metadata(run: StepRun, world: LocalWorld) -> dict[str, Any]:
    step, kind, resource = run.step, run.step.type.name, run.step.type.resource
    outputs = [
        {"Name": k, "Value": as_text(v)}
        for k, v in run.properties.get("OutputParameters", {}).items()
    ]
    if kind in ("QualityCheck", "ClarifyCheck"):
        keys = named_shape(f"{kind}StepMetadata").members
        return {kind: {key: value for key, value in run.properties.items() if key in keys}}
    if resource and resource.is_job:
        name = next(
            (attempt.job_name for attempt in reversed(run.attempts) if attempt.job_name), None
        )
        region = world.execution.arn.split(":")[3]
        return (
            {f"{kind}Job": {"Arn": arn_of(region, f"{resource.arn_type}/{name}")}} if name else {}
        )
    if resource and resource.arn_key in run.properties:
        return {kind: {"Arn": run.properties[resource.arn_key]}}
    if kind == "Condition" and "Outcome" in run.properties:
        return {kind: {"Outcome": str(run.properties["Outcome"])}}
    if kind == "Fail":
        return {kind: {"ErrorMessage": run.failure_reason}}
    if kind == "Lambda":
        return {kind: {"Arn": step.data["FunctionArn"], "OutputParameters": outputs}}
    if kind == "Callback":
        token = next(
            (token for token, sender in reversed(world.callbacks.items()) if sender is run), None
        )
        return {
            kind: {
                "CallbackToken": token,
                "SqsQueueUrl": step.data["SqsQueueUrl"],
                "OutputParameters": outputs,
            }
        }
    return {}
