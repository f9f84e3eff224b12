"""The SageMaker calls that a step makes, and the properties that it has afterwards."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from botocore.exceptions import ClientError

from sagekeel.nested import required_at
from sagekeel.pipeline.definition import Step
from sagekeel.resources import ENDPOINT, ENDPOINT_CONFIG, MODEL_PACKAGE, Resource
from sagekeel.retry.classify import classify

EXECUTION_TAG = "sagemaker:pipeline-execution-arn"
STEP_TAG = "sagemaker:pipeline-step-name"


def name_for(step: Step, resource: Resource, execution_id: str) -> str:
    """A new name for each attempt. A name that the step gives is kept as the prefix."""
    if isinstance(given := step.arguments.get(resource.name_key), str):
        return resource.fresh_name(f"{given}-{execution_id}")
    return resource.fresh_name(
        f"{'pipelines-' if resource.name_limit > 32 else ''}{execution_id}-{step.name}"
    )


def create(
    client: Any,
    step: Step,
    resource: Resource,
    request: dict[str, Any],
    name: str,
    execution_arn: str,
) -> str:
    """Create the step's resource, and return what it is described by."""
    tags = [{"Key": EXECUTION_TAG, "Value": execution_arn}, {"Key": STEP_TAG, "Value": step.name}]
    request = {**request, "Tags": [*request.get("Tags", []), *tags]}
    if resource is MODEL_PACKAGE and (group := request.get("ModelPackageGroupName")):
        _ensure_group(client, group)
        return str(resource.call(client, "create", **request)[resource.arn_key])
    if resource in (
        ENDPOINT,
        ENDPOINT_CONFIG,
        MODEL_PACKAGE,
    ):  # These are known to others by the name given.
        name = request.get(resource.name_key, name)
    resource.call(client, "create", **{**request, resource.name_key: name})
    return name


def describe(client: Any, resource: Resource, name: str) -> dict[str, Any]:
    description = resource.call(client, "describe", **{resource.name_key: name})
    del description["ResponseMetadata"]
    return description


def more_properties(
    client: Any, step: Step, job: Mapping[str, Any], options: Mapping[str, Any]
) -> dict[str, Any]:
    """What a step offers beyond its completed job's description. `options` are its keys beside Arguments."""
    if step.type.name == "Tuning":
        name = job["HyperParameterTuningJobName"]
        listed = client.list_training_jobs_for_hyper_parameter_tuning_job(
            HyperParameterTuningJobName=name
        )
        return {"TrainingJobSummaries": listed["TrainingJobSummaries"]}
    with suppress(LookupError):
        if step.type.name == "AutoML":
            found = required_at(
                job, ("BestCandidate", "CandidateProperties", "CandidateArtifactLocations")
            )
            reports = {
                "ModelInsightsJsonReportPath": f"{found['ModelInsights']}/statistics.json",
                "ExplainabilityJsonReportPath": f"{found['Explainability']}/analysis.json",
            }
            return {"BestCandidateProperties": reports}
        if step.type.name in ("QualityCheck", "ClarifyCheck"):
            return _baselines(step, job, options)
    return {}


def _baselines(step: Step, job: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    folder = required_at(job, ("ProcessingOutputConfig", "Outputs", 0, "S3Output", "S3Uri")).rstrip(
        "/"
    )
    files = {"Statistics": "statistics.json", "Constraints": "constraints.json"}
    if step.type.name == "ClarifyCheck":
        files = {"Constraints": "analysis.json"}
    properties = {**options, "CheckJobArn": job["ProcessingJobArn"]}
    for part, file in files.items():
        supplied = (
            None if options.get("RegisterNewBaseline") else options.get(f"SuppliedBaseline{part}")
        )
        properties[f"CalculatedBaseline{part}"] = f"{folder}/{file}"
        properties[f"BaselineUsedForDriftCheck{part}"] = supplied or f"{folder}/{file}"
    return properties


def _ensure_group(client: Any, group: str) -> None:
    try:
        client.describe_model_package_group(ModelPackageGroupName=group)
    except ClientError as error:
        if classify(error):
            raise
        client.create_model_package_group(ModelPackageGroupName=group)
