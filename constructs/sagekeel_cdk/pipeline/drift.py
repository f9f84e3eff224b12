"""The QualityCheck and ClarifyCheck steps, which compare data or a model with a baseline."""

import json
from collections.abc import Mapping
from typing import Any, Literal, Unpack

from sagekeel.problems import shown
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.images import Image
from sagekeel_cdk.pipeline.expressions import Expression, Flag, Get, Text
from sagekeel_cdk.pipeline.locations import Input, Location, output_uri, s3_uri
from sagekeel_cdk.pipeline.models import ModelStep, model_name
from sagekeel_cdk.pipeline.processing import (
    INPUTS,
    OUTPUTS,
    PROCESSING_DEFAULTS,
    PROCESSING_PATHS,
    processing_input,
    processing_output,
)
from sagekeel_cdk.pipeline.request import JobOptions, RequestStep
from sagekeel_cdk.pipeline.supplies import Supplied, supplied_image
from sagekeel_cdk.pipeline.uploads import Upload

_CLARIFY_CHECKS = ("DATA_BIAS", "MODEL_BIAS", "MODEL_EXPLAINABILITY")


class CheckOptions(JobOptions, total=False):
    output: "Location | None"
    """Where the new baseline and the report go. By default that is the pipeline's bucket."""
    group: Text | None
    """The model package group whose last approved version holds the baseline."""
    baseline_constraints: "Location | None"
    """A baseline to use in place of the group's."""
    skip_check: Flag
    """Only work out a new baseline, as a first run must. False by default."""
    fail_on_violation: Flag
    """True by default."""
    register_new_baseline: Flag
    """Make the new baseline the one for later checks. False by default."""


class CheckStep(RequestStep):
    _PATHS, _DEFAULTS = PROCESSING_PATHS, PROCESSING_DEFAULTS

    def __init__(
        self,
        name: str,
        values: dict[str, Any],
        fields: dict[str, Any],
        output_name: str,
        options: CheckOptions,
    ) -> None:
        values["outputs"] = [
            processing_output(output_name, output_uri(options.pop("output", None), name), OUTPUTS)
        ]
        constraints = options.pop("baseline_constraints", None)
        fields |= {
            "ModelPackageGroupName": options.pop("group", None),
            "SkipCheck": options.pop("skip_check", False),
            "FailOnViolation": options.pop("fail_on_violation", True),
            "RegisterNewBaseline": options.pop("register_new_baseline", False),
            "SuppliedBaselineConstraints": None if constraints is None else s3_uri(constraints),
        }
        rest: dict[str, Any] = dict(options)
        super().__init__(name, values, fields, **rest)

    @property
    def calculated_constraints(self) -> Get:
        """The S3 URI of the constraints that this run worked out."""
        return self.get("CalculatedBaselineConstraints")

    @property
    def baseline_constraints(self) -> Get:
        """The S3 URI of the constraints to register for later checks."""
        return self.get("BaselineUsedForDriftCheckConstraints")


class QualityCheckStep(CheckStep):
    """Checks data for drift with Model Monitor or, given `problem_type`, a model's predictions.

    Args:
        image: Model Monitor's analyzer, in your region.
        dataset_format: In Model Monitor's form. By default CSV with a header.
        inference_attribute: With `ground_truth_attribute` and `probability_attribute`, the columns of the predictions.
    """

    _TYPE = "QualityCheck"

    def __init__(
        self,
        name: str,
        *,
        image: "Image | Expression",
        instance_type: Text,
        data: Location,
        dataset_format: Mapping[str, Any] | None = None,
        problem_type: Literal["Regression", "BinaryClassification", "MulticlassClassification"]
        | None = None,
        inference_attribute: Text | None = None,
        probability_attribute: Text | None = None,
        ground_truth_attribute: Text | None = None,
        baseline_statistics: "Location | None" = None,
        **options: Unpack[CheckOptions],
    ) -> None:
        if problem_type is None and (
            inference_attribute or probability_attribute or ground_truth_attribute
        ):
            raise ValueError(
                f"{name}: the columns of predictions have no effect without problem_type."
            )
        folder = f"{INPUTS}/baseline_dataset_input"
        options["environment"] = {
            "output_path": OUTPUTS,
            "publish_cloudwatch_metrics": "Disabled",
            "dataset_format": dataset_format
            or {"csv": {"header": True, "output_columns_position": "START"}},
            "dataset_source": folder,
            "analysis_type": problem_type and "MODEL_QUALITY",
            "problem_type": problem_type,
            "inference_attribute": inference_attribute,
            "probability_attribute": probability_attribute,
            "ground_truth_attribute": ground_truth_attribute,
            **(options.get("environment") or {}),
        }
        inputs = [processing_input("baseline_dataset_input", Input(data), folder)]
        fields = {
            "CheckType": "MODEL_QUALITY" if problem_type else "DATA_QUALITY",
            "SuppliedBaselineStatistics": None
            if baseline_statistics is None
            else s3_uri(baseline_statistics),
        }
        values = {"image": supplied_image(image), "instance_type": instance_type, "inputs": inputs}
        super().__init__(name, values, fields, "quality_check_output", options)

    @property
    def calculated_statistics(self) -> Get:
        return self.get("CalculatedBaselineStatistics")

    @property
    def baseline_statistics(self) -> Get:
        return self.get("BaselineUsedForDriftCheckStatistics")


class ClarifyCheckStep(CheckStep):
    """Checks data or a model for a drift in bias or in feature attribution, with Clarify.

    Args:
        image: Clarify's processing image, in your region.
        analysis_config: Clarify's analysis configuration, to upload; or where an analysis_config.json is in S3.
        model: The model to check. DATA_BIAS takes none.
    """

    _TYPE = "ClarifyCheck"

    def __init__(
        self,
        name: str,
        *,
        check_type: Literal["DATA_BIAS", "MODEL_BIAS", "MODEL_EXPLAINABILITY"],
        image: "Image | Expression",
        instance_type: Text,
        data: Location,
        analysis_config: "Mapping[str, Any] | Location",
        model: ModelStep | Text | None = None,
        **options: Unpack[CheckOptions],
    ) -> None:
        if check_type not in _CLARIFY_CHECKS:
            raise ValueError(
                f"{name}: check_type is {shown(check_type)}; use one of {', '.join(_CLARIFY_CHECKS)}."
            )
        if (check_type == "DATA_BIAS") != (model is None):
            raise ValueError(
                f"{name}: a {check_type} check {'needs a' if model is None else 'takes no'} model."
            )
        config = (
            _uploaded(name, analysis_config)
            if isinstance(analysis_config, Mapping)
            else analysis_config
        )
        inputs = [
            processing_input("analysis_config", Input(config), f"{INPUTS}/config"),
            processing_input("dataset", Input(data), f"{INPUTS}/data"),
        ]
        values = {"image": supplied_image(image), "instance_type": instance_type, "inputs": inputs}
        fields = {"CheckType": check_type, "ModelName": model_name(model)}
        super().__init__(name, values, fields, "analysis_result", options)


def _uploaded(step: str, config: Mapping[str, Any]) -> Any:
    text = json.dumps(dict(config), default=lambda _: "${Token[expression]}")
    if is_unresolved(text):
        raise ValueError(
            f"{step}: analysis_config is uploaded as a file, so it can hold no token or expression."
        )
    upload = Upload("analysis_config.json", text.encode())
    return Supplied(lambda supplies: supplies.upload_uri(upload))
