"""AutoML: an Autopilot job."""

from collections.abc import Mapping
from typing import Any

from sagekeel.nested import mapping_at
from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.fields import Fields, Problems, refused, required
from sagekeel.pipeline.request_codes import CONFLICT, NOT_ALLOWED
from sagekeel.pipeline.shapes import Shape
from sagekeel.pipeline.step_type import ALL_ERRORS, Json
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.problems import shown
from sagekeel.resources import AUTO_ML_JOB
from sagekeel.retry.policy import ExceptionType
from sagekeel.tokens import is_unresolved
lazy from sagekeel.permissions.grants import ANY_IMAGE, Grants

_MODEL_OPERATIONS = ("CreateModel", "DeleteModel", "DescribeModel", "AddTags", "ListTags")

_ALGORITHMS_BY_MODE = {
    "ENSEMBLING": (
        "catboost",
        "extra-trees",
        "fastai",
        "lightgbm",
        "linear-learner",
        "nn-torch",
        "randomforest",
        "xgboost",
    ),
    "HYPERPARAMETER_TUNING": ("linear-learner", "mlp", "xgboost"),
}


class AutoML(RequestStepType):
    resource = AUTO_ML_JOB
    retries = "documented"
    exception_types = ALL_ERRORS - {ExceptionType.JOB_INTERNAL_ERROR}
    cache_keys = (
        ("Arguments", "AutoMLJobObjective"),
        ("Arguments", "InputDataConfig"),
        ("Arguments", "ProblemType"),
        ("Arguments", "AutoMLJobConfig", "CandidateGenerationConfig"),
        ("Arguments", "AutoMLJobConfig", "CompletionCriteria"),
        ("Arguments", "AutoMLJobConfig", "DataSplitConfig"),
        ("Arguments", "AutoMLJobConfig", "Mode"),
    )

    def step_rules(self, step: Fields) -> Problems:
        config = step["Arguments"]["AutoMLJobConfig"]
        mode = config.text("Mode", default="AUTO")
        if step["Arguments"] and mode not in (None, "ENSEMBLING"):
            complaint = f"is {mode}; an AutoML step takes only ENSEMBLING."
            yield config.problem(NOT_ALLOWED, "Mode", complaint)

    def request_rules(self, request: Fields, declarations: Declarations) -> Problems:
        config = request["AutoMLJobConfig"]
        mode = config.text("Mode", default="AUTO")
        if request.has("ProblemType"):
            yield from required(request, "AutoMLJobObjective", "with a ProblemType")
        if request.has("AutoMLJobObjective"):
            yield from required(request, "ProblemType", "with an AutoMLJobObjective")
        yield from _channel_problems(request.each("InputDataConfig"), mode)
        yield from _algorithm_problems(config["CandidateGenerationConfig"], mode)
        split = config["DataSplitConfig"]
        if split.number("ValidationFraction") in (0, 1):
            yield split.problem(NOT_ALLOWED, "ValidationFraction", "must be above 0 and below 1.")
        deployment = request["ModelDeployConfig"]
        if deployment.is_on("AutoGenerateEndpointName"):
            yield from refused(deployment, "EndpointName", "with AutoGenerateEndpointName")
        elif deployment.value("AutoGenerateEndpointName") is False:
            yield from required(deployment, "EndpointName", "without AutoGenerateEndpointName")

    def more_property_shapes(self) -> Mapping[str, Shape | None]:
        return {"BestCandidateProperties": None}

    def more_properties(self, client: Any, job: Json, options: Json) -> dict[str, Any]:
        folders = mapping_at(
            job, "BestCandidate", "CandidateProperties", "CandidateArtifactLocations"
        )
        if "ModelInsights" not in folders or "Explainability" not in folders:
            return {}
        reports = {
            "ModelInsightsJsonReportPath": f"{folders['ModelInsights']}/statistics.json",
            "ExplainabilityJsonReportPath": f"{folders['Explainability']}/analysis.json",
        }
        return {"BestCandidateProperties": reports}

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        """Autopilot tries its candidates out as the job's role, with images of AWS's choosing."""
        super().grant(name, step, grants)
        grants.pipeline.allow_on_all(["DescribeAutoMLJobV2"], "automl-job")
        for arn, role in grants.job_roles(name).items():
            role.pass_role(arn)
            role.images[ANY_IMAGE] = None
            grants.allow_temporary_endpoints(role, "*")
            role.allow_on_all(_MODEL_OPERATIONS, "model")


def _channel_problems(channels: list[Fields], mode: str | None) -> Problems:
    for channel in channels:
        for key in ("ContentType", "TargetAttributeName"):
            own = channel.text(key)
            first = channels[0].text(key)
            if own and first and own != first:
                complaint = f"is {shown(own)}; it must be {shown(first)}, as in the first channel."
                yield channel.problem(CONFLICT, key, complaint)
        if mode == "HYPERPARAMETER_TUNING":
            yield from refused(channel, "SampleWeightAttributeName", "outside ENSEMBLING mode")
        source = channel["DataSource"]["S3DataSource"]
        if source.value("S3DataType") == "AugmentedManifestFile":
            complaint = "is AugmentedManifestFile, which only CreateAutoMLJobV2 takes."
            yield source.problem(NOT_ALLOWED, "S3DataType", complaint)


def _algorithm_problems(generation: Fields, mode: str | None) -> Problems:
    if mode == "AUTO":
        yield from refused(generation, "AlgorithmsConfig", "in AUTO mode")
    if mode not in _ALGORITHMS_BY_MODE:
        return
    allowed = _ALGORITHMS_BY_MODE[mode]
    for choice in generation.each("AlgorithmsConfig"):
        for name in choice.values("AutoMLAlgorithms"):
            if name and name not in allowed and not is_unresolved(name):
                complaint = f"holds {shown(name)}; {mode} mode takes {', '.join(allowed)}."
                yield choice.problem(NOT_ALLOWED, "AutoMLAlgorithms", complaint)


STEP_TYPE = AutoML("AutoML")
