"""What QualityCheck and ClarifyCheck share: a job whose result is compared with a baseline."""

from collections.abc import Mapping
from typing import Any

from sagekeel.nested import value_at
from sagekeel.permissions.grants import Grants
from sagekeel.pipeline.shapes import Shape, named_shape
from sagekeel.pipeline.step_type import Json, StepReport
from sagekeel.pipeline.step_types._model_groups import group_arns
from sagekeel.pipeline.step_types._processing_job import OUTPUTS, ProcessingJobStepType

CHECK_KEYS = (
    "CheckType",
    "ModelPackageGroupName",
    "SkipCheck",
    "FailOnViolation",
    "RegisterNewBaseline",
    "SuppliedBaselineConstraints",
)


class CheckStepType(ProcessingJobStepType):
    required_keys = ("CheckType",)
    baseline_files: Mapping[str, str]
    """The file that the job writes for each part of the baseline, such as Constraints."""
    pipeline_reads_inputs = False
    """Whether the pipeline's role reads the job's inputs, and not only the baseline."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.cache_keys = tuple((key,) for key in ("Arguments", *self.keys))

    def more_property_shapes(self) -> Mapping[str, Shape | None]:
        return named_shape(f"{self.name}StepMetadata").members

    def more_properties(self, client: Any, job: Json, options: Json) -> dict[str, Any]:
        folder = value_at(job, *OUTPUTS, 0, "S3Output", "S3Uri")
        if folder is None:
            return {}
        properties = {**options, "CheckJobArn": job["ProcessingJobArn"]}
        for part, file in self.baseline_files.items():
            calculated = f"{folder.rstrip('/')}/{file}"
            used = options.get(f"SuppliedBaseline{part}")
            if not used or options.get("RegisterNewBaseline"):
                used = calculated
            properties[f"CalculatedBaseline{part}"] = calculated
            properties[f"BaselineUsedForDriftCheck{part}"] = used
        return properties

    def metadata(self, report: StepReport) -> dict[str, Any]:
        keys = self.more_property_shapes()
        return {self.name: {key: value for key, value in report.properties.items() if key in keys}}

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        """The pipeline itself finds the baseline, compares, and writes the violations."""
        super().grant(name, step, grants)
        pipeline = grants.pipeline
        baselines = [step.get(f"SuppliedBaseline{part}") for part in self.baseline_files]
        for use in grants.uses[name]:
            is_read = self.pipeline_reads_inputs or use.value in baselines
            if use.access == "write" or (use.access == "read" and is_read):
                grants.allow(pipeline, name, use)
        if group := step.get("ModelPackageGroupName"):
            arns = group_arns(group, grants.account)
            describe = ["DescribeModelPackage", "DescribeModelPackageGroup"]
            pipeline.allow_sagemaker(describe, arns.packages + arns.group)
            pipeline.allow_sagemaker(["ListModelPackages"], ["*"])
