"""AutoML: an Autopilot job."""

from collections.abc import Mapping
from typing import Any

from sagekeel.nested import mapping_at
from sagekeel.permissions.grants import ANY_IMAGE, Grants
from sagekeel.pipeline.shapes import Shape
from sagekeel.pipeline.step_type import ALL_ERRORS, Json
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.resources import AUTO_ML_JOB
from sagekeel.retry.policy import ExceptionType

_MODEL_OPERATIONS = ("CreateModel", "DeleteModel", "DescribeModel", "AddTags", "ListTags")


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


STEP_TYPE = AutoML("AutoML")
