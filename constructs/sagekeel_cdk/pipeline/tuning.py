"""The Tuning step."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from sagekeel.problems import counted, shown
from sagekeel_cdk.images import Image
from sagekeel_cdk.pipeline.expressions import Expression, Join, Number, Text, as_text
from sagekeel_cdk.pipeline.locations import OUTPUT_ROOT, Location, s3_uri
from sagekeel_cdk.pipeline.options import listed
from sagekeel_cdk.pipeline.render_context import Deferred, RenderContext
from sagekeel_cdk.pipeline.request import InstanceTypes, RequestStep
from sagekeel_cdk.pipeline.training_job import (
    TRAINING_DEFAULTS,
    TRAINING_PATHS,
    TrainingJob,
    TrainingOptions,
)

type Scaling = Literal["Auto", "Linear", "Logarithmic", "ReverseLogarithmic"]

_MODELS_KEPT = 50
_CONFIG = "HyperParameterTuningJobConfig"
_JOB = "TrainingJobDefinition"
_RESOURCES = "HyperParameterTuningResourceConfig"
_PATHS = {
    option: f"{_JOB}.{path.replace('ResourceConfig', _RESOURCES)}"
    for option, path in TRAINING_PATHS.items()
} | {
    "instance_types": f"{_JOB}.{_RESOURCES}.InstanceConfigs",
    "hyperparameters": f"{_JOB}.StaticHyperParameters",
    "objective": f"{_CONFIG}.HyperParameterTuningJobObjective",
    "ranges": f"{_CONFIG}.ParameterRanges",
    "strategy": f"{_CONFIG}.Strategy",
    "max_jobs": f"{_CONFIG}.ResourceLimits.MaxNumberOfTrainingJobs",
    "max_parallel_jobs": f"{_CONFIG}.ResourceLimits.MaxParallelTrainingJobs",
    "tags": "Tags",
}


class Range:
    """The values to try for one hyperparameter. Make it with the methods below."""

    def __init__(self, kind: str, **source: Any) -> None:
        self.kind = f"{kind}ParameterRanges"
        self.source = source

    @classmethod
    def continuous(cls, low: Number, high: Number, scaling: Scaling = "Auto") -> Range:
        return cls("Continuous", MinValue=as_text(low), MaxValue=as_text(high), ScalingType=scaling)

    @classmethod
    def integer(cls, low: Number, high: Number, scaling: Scaling = "Auto") -> Range:
        return cls("Integer", MinValue=as_text(low), MaxValue=as_text(high), ScalingType=scaling)

    @classmethod
    def categorical(cls, values: Sequence[Any]) -> Range:
        return cls("Categorical", Values=listed("values", values, object))


class TuningStep(RequestStep):
    """Trains many models to find the best hyperparameters, each with a Training step's options.

    Args:
        minimize: The metric to make small. Give this or `maximize`.
        max_jobs: How many models to train; a Grid search works that out itself.
    """

    _TYPE = "Tuning"
    _PATHS = _PATHS
    _DEFAULTS = TRAINING_DEFAULTS

    def __init__(
        self,
        name: str,
        *,
        image: Image | Expression,
        instance_type: InstanceTypes,
        ranges: Mapping[str, Range],
        minimize: Text | None = None,
        maximize: Text | None = None,
        max_jobs: Number | None = None,
        max_parallel_jobs: Number = 1,
        strategy: Literal["Bayesian", "Random", "Hyperband", "Grid"] = "Bayesian",
        **options: Unpack[TrainingOptions],
    ) -> None:
        if (minimize is None) == (maximize is None):
            raise ValueError(
                f"{name}: name the metric to tune for with minimize or with maximize, but not both."
            )
        job = TrainingJob(name, image, options)
        if job.code and not job.uses_toolkit:
            raise ValueError(
                f"{name}: a tuning job cannot set an entry point, so only SageMaker's training "
                "toolkit can start code. If the image has it, set script_mode=True; if not, build "
                "the code into the image."
            )
        job.check_metric(minimize or maximize)
        self._max_jobs = max_jobs
        self._output = _output_uri(name, options.get("output"))
        values = {
            **job.request_values(instance_type),
            "output": self._output,
            "objective": {
                "Type": "Maximize" if minimize is None else "Minimize",
                "MetricName": minimize or maximize,
            },
            "ranges": _parameter_ranges(name, ranges, job),
            "strategy": strategy,
            "max_jobs": max_jobs,
            "max_parallel_jobs": max_parallel_jobs,
        }
        super().__init__(name, values, **job.job_options())

    def top_model_artifacts(self, rank: int = 0) -> Join:
        """The S3 URI of the best model.tar.gz, or with `rank` (up to 49) of a runner-up."""
        if rank not in range(_MODELS_KEPT):
            raise ValueError(f"rank is {shown(rank)}; SageMaker keeps the best 50 models, 0 to 49.")
        if isinstance(self._max_jobs, int) and 0 < self._max_jobs <= rank:
            raise ValueError(
                f"rank is {rank}, but {self.name} trains only {counted(self._max_jobs, 'model')}. "
                "The best has rank 0."
            )
        job_name = self.get(f"TrainingJobSummaries[{rank}].TrainingJobName")
        return Join("/", [Deferred(self._output_folder), job_name, "output/model.tar.gz"])

    def _output_folder(self, context: RenderContext) -> Any:
        uri = context.resolve(self._output)
        return uri.rstrip("/") if isinstance(uri, str) else uri

    def _take_instance_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {
            "InstanceCount": settings.pop("instance_count"),
            "VolumeSizeInGB": settings.pop("volume_size_gb"),
        }


def _output_uri(step_name: str, given: Location | None) -> Any:
    if given is not None:
        return s3_uri(given)
    # Not by execution, so that a later one finds a cached step's models. Each job has a folder.
    return Deferred(lambda context: f"{OUTPUT_ROOT.resolve(context)}/{step_name}")


def _parameter_ranges(
    step_name: str, ranges: Mapping[str, Range], job: TrainingJob
) -> dict[str, Any]:
    given = ranges.values() if isinstance(ranges, Mapping) else ()
    if not given or not all(isinstance(each, Range) for each in given):
        raise ValueError(
            f"{step_name}: ranges must map one or more names to ranges, as in "
            '{"depth": Range.integer(3, 9)}.'
        )
    by_kind: dict[str, Any] = {}
    for name, values in ranges.items():
        entry = {"Name": name, **values.source}
        if "Values" in entry:
            entry["Values"] = [job.sent_value(name, value) for value in entry["Values"]]
        by_kind.setdefault(values.kind, []).append(entry)
    return by_kind
