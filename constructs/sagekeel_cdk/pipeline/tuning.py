"""The Tuning step."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from sagekeel.problems import shown
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.images import Image
from sagekeel_cdk.pipeline.expressions import Expression, Join, Number, Text, as_text
from sagekeel_cdk.pipeline.locations import OUTPUT_ROOT, s3_uri
from sagekeel_cdk.pipeline.request import RequestStep
from sagekeel_cdk.pipeline.step import listed
from sagekeel_cdk.pipeline.supplies import Supplied
from sagekeel_cdk.pipeline.training import (
    TRAINING_DEFAULTS,
    TRAINING_PATHS,
    TrainingOptions,
    check_metric,
    training_job,
)

Scaling = Literal["Auto", "Linear", "Logarithmic", "ReverseLogarithmic"]

_CONFIG = "HyperParameterTuningJobConfig"
_PATHS = {
    option: "TrainingJobDefinition."
    + path.replace("ResourceConfig", "HyperParameterTuningResourceConfig")
    for option, path in TRAINING_PATHS.items()
} | {
    "hyperparameters": "TrainingJobDefinition.StaticHyperParameters",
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
        self.kind, self.source = f"{kind}ParameterRanges", source

    @classmethod
    def continuous(cls, low: Number, high: Number, scaling: Scaling = "Auto") -> "Range":
        return cls._between("Continuous", low, high, scaling)

    @classmethod
    def integer(cls, low: Number, high: Number, scaling: Scaling = "Auto") -> "Range":
        return cls._between("Integer", low, high, scaling)

    @classmethod
    def categorical(cls, values: Sequence[Any]) -> "Range":
        return cls(
            "Categorical", Values=[as_text(value) for value in listed("values", values, object)]
        )

    @classmethod
    def _between(cls, kind: str, low: Number, high: Number, scaling: Scaling) -> "Range":
        numbers = [
            end for end in (low, high) if isinstance(end, int | float) and not is_unresolved(end)
        ]
        if numbers != sorted(numbers):
            raise ValueError(f"low is {low}, which is above high, {high}. Swap them.")
        return cls(kind, MinValue=as_text(low), MaxValue=as_text(high), ScalingType=scaling)


class TuningStep(RequestStep):
    """Trains many models to find the best hyperparameters. It takes a Training step's options for each of them.

    Args:
        minimize: The metric to make small. Give this or `maximize`.
        max_jobs: How many models to train; a Grid search works that out itself.
    """

    _TYPE, _PATHS, _DEFAULTS = "Tuning", _PATHS, TRAINING_DEFAULTS

    def __init__(
        self,
        name: str,
        *,
        image: "Image | Expression",
        instance_type: Text,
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
        if max_jobs is None and strategy != "Grid":
            raise ValueError(
                f"{name}: max_jobs is missing; a {strategy} search needs to know how many jobs to run."
            )
        check_metric(name, minimize or maximize, options)
        values, script, rest = training_job(name, image, instance_type, options)
        if script:
            raise ValueError(
                f"{name}: a tuning job cannot set an entry point, so only SageMaker's training toolkit can start code. "
                "If the image has it, set script_mode=True; if not, build the code into the image."
            )
        # Each job writes under its own name. A cached step's models must be found from any later execution.
        given = options.get("output")
        self._output = (
            Supplied(lambda s: f"{OUTPUT_ROOT.get(s)}/{name}") if given is None else s3_uri(given)
        )
        values |= {
            "output": self._output,
            "objective": {
                "Type": "Maximize" if minimize is None else "Minimize",
                "MetricName": minimize or maximize,
            },
            "ranges": _parameter_ranges(name, ranges, values["hyperparameters"] or {}),
            "strategy": strategy,
            "max_jobs": max_jobs,
            "max_parallel_jobs": max_parallel_jobs,
        }
        super().__init__(name, values, **rest)

    def top_model_artifacts(self, rank: int = 0) -> Join:
        """The S3 URI of the best model.tar.gz, or with `rank` (up to 49) of a runner-up."""
        if rank not in range(50):
            raise ValueError(f"rank is {shown(rank)}; SageMaker keeps the best 50 models, 0 to 49.")
        root = Supplied(lambda supplies: _without_slash(supplies.filled(self._output)))
        return Join(
            "/",
            [
                root,
                self.get(f"TrainingJobSummaries[{rank}].TrainingJobName"),
                "output/model.tar.gz",
            ],
        )


def _without_slash(uri: Any) -> Any:
    return uri.rstrip("/") if isinstance(uri, str) else uri


def _parameter_ranges(
    step: str, ranges: Mapping[str, Range], fixed: Mapping[str, Any]
) -> dict[str, Any]:
    if (
        not isinstance(ranges, Mapping)
        or not ranges
        or not all(isinstance(r, Range) for r in ranges.values())
    ):
        raise ValueError(
            f'{step}: ranges must map one or more names to ranges, as in {{"depth": Range.integer(3, 9)}}.'
        )
    by_kind: dict[str, Any] = {}
    for name, values in ranges.items():
        if name in fixed:
            raise ValueError(f"{step}: {name} is in both hyperparameters and ranges. Keep one.")
        by_kind.setdefault(values.kind, []).append({"Name": name, **values.source})
    return by_kind
