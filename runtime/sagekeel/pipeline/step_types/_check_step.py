"""What QualityCheck and ClarifyCheck share: a job whose result is compared with a baseline."""

from collections.abc import Mapping
from typing import Any

from sagekeel.nested import value_at
from sagekeel.pipeline.fields import Fields, Problems
from sagekeel.pipeline.request_codes import NO_BASELINE, NOT_ALLOWED
from sagekeel.pipeline.shapes import Shape, named_shape
from sagekeel.pipeline.step_type import Json, StepReport
from sagekeel.pipeline.step_types._model_groups import group_arns
from sagekeel.pipeline.step_types._processing_job import OUTPUTS, ProcessingJobStepType
from sagekeel.problems import shown
lazy from sagekeel.permissions.grants import Grants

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
    check_types: tuple[str, ...]
    baseline_files: Mapping[str, str]
    """The file that the job writes for each part of the baseline, such as Constraints."""
    pipeline_reads_inputs = False
    """Whether the pipeline's role reads the job's inputs, and not only the baseline."""

    def step_rules(self, step: Fields) -> Problems:
        check_type = step.text("CheckType")
        if check_type and check_type not in self.check_types:
            complaint = f"is {shown(check_type)}; use one of {', '.join(self.check_types)}."
            yield step.problem(NOT_ALLOWED, "CheckType", complaint)
        sources = ["ModelPackageGroupName"]
        sources += [f"SuppliedBaseline{part}" for part in self.baseline_files]
        has_baseline = any(step.data.get(key) for key in sources)
        needs_baseline = step.is_off("SkipCheck") or step.value("RegisterNewBaseline") is False
        if needs_baseline and not has_baseline:
            yield NO_BASELINE.at(
                (),
                "The check has no baseline to compare with. Name a model package group or supply "
                "a baseline; or, for a first run, skip the check and register a new baseline.",
            )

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
            arns = group_arns(group, grants)
            describe = ["DescribeModelPackage", "DescribeModelPackageGroup"]
            pipeline.allow_sagemaker(describe, arns.packages + arns.group)
            pipeline.allow_sagemaker(["ListModelPackages"], ["*"])
