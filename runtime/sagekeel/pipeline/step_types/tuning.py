"""Tuning: a hyperparameter tuning job."""

from collections.abc import Mapping
from typing import Any

from sagekeel.pipeline.shapes import Shape, response_shape
from sagekeel.pipeline.step_type import ALL_ERRORS, Json
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.resources import TUNING_JOB
from sagekeel.retry.policy import ExceptionType


class Tuning(RequestStepType):
    resource = TUNING_JOB
    retries = "documented"
    exception_types = ALL_ERRORS - {ExceptionType.JOB_INTERNAL_ERROR}
    cache_keys = (
        ("Arguments", "HyperParameterTuningJobConfig"),
        ("Arguments", "TrainingJobDefinitions"),
        ("Arguments", "TrainingJobDefinition", "AlgorithmSpecification"),
        ("Arguments", "TrainingJobDefinition", "HyperParameterRanges"),
        ("Arguments", "TrainingJobDefinition", "InputDataConfig"),
        ("Arguments", "TrainingJobDefinition", "StaticHyperParameters"),
        ("Arguments", "TrainingJobDefinition", "TuningObjective"),
    )

    def more_property_shapes(self) -> Mapping[str, Shape | None]:
        return response_shape("ListTrainingJobsForHyperParameterTuningJob").members

    def more_properties(self, client: Any, job: Json, options: Json) -> dict[str, Any]:
        listed = client.list_training_jobs_for_hyper_parameter_tuning_job(
            HyperParameterTuningJobName=job["HyperParameterTuningJobName"]
        )
        return {"TrainingJobSummaries": listed["TrainingJobSummaries"]}


STEP_TYPE = Tuning("Tuning")
