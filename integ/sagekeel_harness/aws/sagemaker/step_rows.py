"""One step as ListPipelineExecutionSteps reports it."""

from typing import Any

from sagekeel.pipeline.runs import StepRun
from sagekeel.pipeline.step_type import StepReport
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.execution_host import ExecutionHost
from sagekeel_harness.aws.sagemaker.protocol import arn_of


def step_row(run: StepRun, host: ExecutionHost, clock: VirtualClock) -> dict[str, Any]:
    tokens = [token for token, callback in host.callbacks.items() if callback.run is run]
    report = StepReport(
        step=run.step.data,
        properties=run.properties,
        job_arn=_job_arn(run, region=host.execution.arn.split(":")[3]),
        failure_reason=run.failure_reason,
        callback_token=tokens[-1] if tokens else None,
    )
    row = {
        "StepName": run.step.name,
        "StepDisplayName": run.step.data.get("DisplayName"),
        "StepDescription": run.step.data.get("Description"),
        "StepStatus": run.status,
        "StartTime": clock.date(host.started + run.attempts[0].started),
        "AttemptCount": run.attempt_count,
        "FailureReason": run.failure_reason,
        "Metadata": run.step.type.metadata(report),
    }
    if run.ended is not None:
        row["EndTime"] = clock.date(host.started + run.ended)
    if run.cached_from:
        row["CacheHitResult"] = {"SourcePipelineExecutionArn": run.cached_from}
    return {key: value for key, value in row.items() if value is not None}


def _job_arn(run: StepRun, region: str) -> str | None:
    """The step's latest job; after a cache hit, the job whose result it took."""
    resource = run.step.type.resource
    if resource is None or not resource.is_job:
        return None
    if run.cached_from:
        return run.properties.get(resource.arn_key)
    for attempt in reversed(run.attempts):
        if attempt.job_name:
            return arn_of(region, f"{resource.arn_type}/{attempt.job_name}")
    return None
