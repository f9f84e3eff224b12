"""The QualityCheck and ClarifyCheck steps, which compare data or a model with a baseline."""

import json
from collections.abc import Mapping
from typing import Any, Literal, Unpack

from sagekeel.tokens import is_unresolved, token_for
from sagekeel_cdk.images import Image
from sagekeel_cdk.pipeline.expressions import Expression, Flag, Get, Text
from sagekeel_cdk.pipeline.locations import Input, Location, optional_s3_uri, output_uri
from sagekeel_cdk.pipeline.models import ModelStep, model_name
from sagekeel_cdk.pipeline.processing import (
    INPUTS,
    OUTPUTS,
    PROCESSING_DEFAULTS,
    PROCESSING_PATHS,
    processing_input,
    processing_output,
)
from sagekeel_cdk.pipeline.render_context import image_value, upload_value
from sagekeel_cdk.pipeline.request import InstanceTypes, JobOptions, RequestStep
from sagekeel_cdk.pipeline.uploads import Upload

type ProblemType = Literal["Regression", "BinaryClassification", "MulticlassClassification"]

_BASELINE_SOURCES = (
    "ModelPackageGroupName",
    "SuppliedBaselineConstraints",
    "SuppliedBaselineStatistics",
)
_CSV_WITH_HEADER = {"csv": {"header": True, "output_columns_position": "START"}}


class CheckOptions(JobOptions, total=False):
    """A check needs `group` or a baseline to compare with, unless it is skipped."""

    output: Location | None
    """Where the new baseline and the report go. By default that is the pipeline's bucket."""
    group: Text | None
    """The model package group whose last approved version holds the baseline."""
    baseline_constraints: Location | None
    """A baseline to use in place of the group's."""
    skip_check: Flag
    """Only work out a new baseline, as a first run must. False by default."""
    fail_on_violation: Flag
    """True by default."""
    register_new_baseline: Flag
    """Make the new baseline the one for later checks. By default, only if there is no other."""


class CheckStep(RequestStep):
    _PATHS = PROCESSING_PATHS
    _DEFAULTS = PROCESSING_DEFAULTS

    def __init__(
        self,
        name: str,
        values: dict[str, Any],
        fields: dict[str, Any],
        output_name: str,
        options: CheckOptions,
    ) -> None:
        self.check_type: str = fields["CheckType"]
        rest: dict[str, Any] = dict(options)
        uri = output_uri(rest.pop("output", None), name)
        values["outputs"] = [processing_output(output_name, uri, OUTPUTS)]
        fields |= {
            "ModelPackageGroupName": rest.pop("group", None),
            "SuppliedBaselineConstraints": optional_s3_uri(rest.pop("baseline_constraints", None)),
            "SkipCheck": rest.pop("skip_check", False),
            "FailOnViolation": rest.pop("fail_on_violation", True),
        }
        has_baseline = any(fields.get(key) for key in _BASELINE_SOURCES)
        fields["RegisterNewBaseline"] = rest.pop("register_new_baseline", not has_baseline)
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
        image: Usually `ContainerImage.model_monitor()`.
        dataset_format: In Model Monitor's form. By default CSV with a header.
        inference_attribute: With `ground_truth_attribute` and `probability_attribute`, the
            columns of the predictions.
    """

    _TYPE = "QualityCheck"

    def __init__(
        self,
        name: str,
        *,
        image: Image | Expression,
        instance_type: InstanceTypes,
        data: Location,
        dataset_format: Mapping[str, Any] | None = None,
        problem_type: ProblemType | None = None,
        inference_attribute: Text | None = None,
        probability_attribute: Text | None = None,
        ground_truth_attribute: Text | None = None,
        baseline_statistics: Location | None = None,
        **options: Unpack[CheckOptions],
    ) -> None:
        columns = {
            "inference_attribute": inference_attribute,
            "probability_attribute": probability_attribute,
            "ground_truth_attribute": ground_truth_attribute,
        }
        if problem_type is None and any(columns.values()):
            raise ValueError(
                f"{name}: the columns of predictions have no effect without problem_type."
            )
        dataset = "baseline_dataset_input"
        options["environment"] = {
            "output_path": OUTPUTS,
            "publish_cloudwatch_metrics": "Disabled",
            "dataset_format": dataset_format or _CSV_WITH_HEADER,
            "dataset_source": f"{INPUTS}/{dataset}",
            "analysis_type": "MODEL_QUALITY" if problem_type else None,
            "problem_type": problem_type,
            **columns,
            **(options.get("environment") or {}),
        }
        values = {
            "image": image_value(image),
            "instance_type": instance_type,
            "inputs": [processing_input(dataset, Input(data))],
        }
        fields = {
            "CheckType": "MODEL_QUALITY" if problem_type else "DATA_QUALITY",
            "SuppliedBaselineStatistics": optional_s3_uri(baseline_statistics),
        }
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
        image: Usually `ContainerImage.clarify()`.
        analysis_config: Clarify's configuration, to upload; or an analysis_config.json in S3.
        model: The model to check. DATA_BIAS takes none.
    """

    _TYPE = "ClarifyCheck"

    def __init__(
        self,
        name: str,
        *,
        check_type: Literal["DATA_BIAS", "MODEL_BIAS", "MODEL_EXPLAINABILITY"],
        image: Image | Expression,
        instance_type: InstanceTypes,
        data: Location,
        analysis_config: Mapping[str, Any] | Location,
        model: ModelStep | Text | None = None,
        **options: Unpack[CheckOptions],
    ) -> None:
        if check_type == "DATA_BIAS" and model is not None:
            raise ValueError(f"{name}: a DATA_BIAS check takes no model.")
        if check_type in ("MODEL_BIAS", "MODEL_EXPLAINABILITY") and model is None:
            raise ValueError(f"{name}: a {check_type} check needs a model.")
        config = _config_location(name, analysis_config)
        values = {
            "image": image_value(image),
            "instance_type": instance_type,
            "inputs": [
                processing_input("analysis_config", Input(config, path=f"{INPUTS}/config")),
                processing_input("dataset", Input(data, path=f"{INPUTS}/data")),
            ],
        }
        fields = {"CheckType": check_type, "ModelName": model_name(model)}
        super().__init__(name, values, fields, "analysis_result", options)


def _config_location(step_name: str, config: Mapping[str, Any] | Location) -> Any:
    if not isinstance(config, Mapping):
        return config
    text = json.dumps(dict(config), default=lambda _: token_for("expression"))
    if is_unresolved(text):
        raise ValueError(
            f"{step_name}: analysis_config is uploaded as a file, so it can hold no token or "
            "expression."
        )
    return upload_value(Upload("analysis_config.json", text.encode()))
