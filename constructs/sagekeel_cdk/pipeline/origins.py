"""What can be told of a definition's values before it runs, so that grants can name what its steps will use."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from sagekeel.pipeline.definition import parameter_defaults, walk_steps
from sagekeel.pipeline.expressions import expressions_in, is_expression
from sagekeel.pipeline.step_types import step_type

Kind = Literal["read", "write", "image", "key", "role", "vpc"]

_KINDS: dict[str, Kind] = {
    "S3Uri": "read",
    "ModelDataUrl": "read",
    "FeatureSpecificationS3Uri": "read",
    "SuppliedBaselineStatistics": "read",
    "SuppliedBaselineConstraints": "read",
    "S3OutputPath": "write",
    "DestinationS3Uri": "write",
    "Image": "image",
    "ImageUri": "image",
    "TrainingImage": "image",
    "RuleEvaluatorImage": "image",
    "KmsKeyId": "key",
    "VolumeKmsKeyId": "key",
    "RoleArn": "role",
    "ExecutionRoleArn": "role",
    "VpcConfig": "vpc",
}
_WRITTEN = ("S3Output", "CheckpointConfig")
_USERS_OWN_KEYS = (
    "Environment",
    "HyperParameters",
    "StaticHyperParameters",
    "CustomerMetadataProperties",
)
_HAS_BUCKET = re.compile(r"s3://[^/]+/")


class Start(NamedTuple):
    """How a value's text begins."""

    text: str
    is_whole: bool


class Origins:
    """Any JSON may be given: lint reports what is malformed, at synth."""

    def __init__(self, definition: Mapping[str, Any]) -> None:
        self.steps = {str(step.get("Name")): step for _, step in walk_steps(definition)}
        self.uses = {name: _uses(step) for name, step in self.steps.items()}
        """For each step, the things outside the pipeline that its request names."""
        self._defaults = parameter_defaults(definition)

    def start(self, value: Any) -> Start:
        """A parameter is taken at its default."""
        match value:
            case {"Get": str(path)} if path in self._defaults:
                return Start(str(self._defaults[path]), True)
            case {"Std:Join": {"Values": list(values)} as join}:
                parts: list[Start] = []
                for part in values:
                    parts.append(self.start(part))
                    if not parts[-1].is_whole:
                        break
                text = str(join.get("On", "")).join(part.text for part in parts)
                return Start(text, all(part.is_whole for part in parts))
        return Start("", False) if isinstance(value, dict) else Start(str(value), True)

    def whole(self, value: Any) -> str | None:
        text, is_whole = self.start(value)
        return text if is_whole and value is not None else None

    def prefixes(self, value: Any, followed: tuple[str, ...] = ()) -> list[str] | None:
        """The S3 URIs that a location begins with, or that the step behind it writes to. None if not known."""
        text, is_whole = self.start(value)
        if (
            _HAS_BUCKET.match(text)
            or text.startswith("${Token[")
            or (is_whole and text.startswith("s3://"))
        ):
            return [text]
        if is_whole:
            return []  # An empty default means "none".
        step = next(self.steps_behind(value), "")
        uses = [] if step in followed else self.uses.get(step, [])
        written = [
            self.prefixes(place, (*followed, step)) for kind, place in uses if kind == "write"
        ]
        return [prefix for found in written for prefix in found or ()] or None

    def steps_behind(self, value: Any) -> Iterator[str]:
        """The steps whose properties `value` reads."""
        for _, expression in expressions_in(value):
            if (path := str(expression.get("Get"))).startswith("Steps."):
                yield path.split(".")[1]


def _uses(step: Mapping[str, Any]) -> list[tuple[Kind, Any]]:
    found: list[tuple[Kind, Any]] = []

    def walk(holder: Any, holder_key: str) -> None:
        for key, value in holder.items():
            if value is None or key in _USERS_OWN_KEYS:
                continue
            if kind := _KINDS.get(key):
                found.append(
                    ("write" if key == "S3Uri" and holder_key in _WRITTEN else kind, value)
                )
            elif isinstance(value, dict | list):
                for child in value if isinstance(value, list) else (value,):
                    if isinstance(child, dict) and not is_expression(child):
                        walk(child, key)

    if step_type(str(step.get("Type"))).resource:
        walk(step, "")
    return found
