"""The one mechanism behind each step whose Arguments are a SageMaker request: options go where a table says."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar, Unpack

from aws_cdk import aws_iam as iam

from sagekeel.lint.pipeline.arguments import value_problems
from sagekeel.nested import merged
from sagekeel.pipeline.expressions import is_expression
from sagekeel.pipeline.shapes import Shape, request_shape
from sagekeel.pipeline.step_types import STEP_TYPES
from sagekeel.problems import Problem, shown
from sagekeel.tokens import token_for
from sagekeel_cdk.objects import refuse_names
from sagekeel_cdk.pipeline.expressions import Number, Text, as_text
from sagekeel_cdk.pipeline.placement import Placement, given_placement, placed
from sagekeel_cdk.pipeline.step import Step, StepOptions, present, refuse_unknown
from sagekeel_cdk.pipeline.supplies import Supplied, Supplies, unfilled


class RequestOptions(StepOptions, Placement, total=False):
    role: iam.IRole | None
    """Runs the container, and is granted what it needs. By default the pipeline's `job_role` does."""
    environment: Mapping[str, Any] | None
    arguments: Mapping[str, Any] | None
    """More of the API's request, merged over the options: objects key by key, and None removes a key."""


class JobOptions(RequestOptions, total=False):
    instance_count: Number
    """1 by default."""
    volume_size_gb: Number
    """30 by default."""
    max_runtime_seconds: Number
    """A day by default."""


_NEEDS_VPC = ("vpc_subnets", "security_groups")


class RequestStep(Step):
    _TYPE: ClassVar[str]
    _PATHS: ClassVar[Mapping[str, str]]
    """Where each option goes in the request. A step takes only the shared options that are here."""
    _DEFAULTS: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self,
        name: str,
        values: Mapping[str, Any],
        fields: Mapping[str, Any] | None = None,
        **options: Unpack[JobOptions],
    ) -> None:
        """`values` are the subclass's own options in the API's form; `fields` go beside Arguments."""
        given: dict[str, Any] = present(options)
        refuse_unknown(type(self).__name__, given, self._option_names(), self._PATHS)
        refuse_names(given)
        common = {
            option: given.pop(option) for option in StepOptions.__annotations__ if option in given
        }
        self._placement, self._raw = given_placement(given), given.pop("arguments", {})
        role = given.pop("role", None)
        given = {option: value for option, value in given.items() if option not in self._placement}
        given["environment"] = texts("environment", given.get("environment"))
        settings = {**self._DEFAULTS, **present(given), **present(values)}

        request = self._with(
            {}, {**settings, "role": Supplied(lambda supplies: supplies.role_arn(role))}
        )
        super().__init__(name, self._TYPE, request, fields or {}, **common)
        for option, value in settings.items():
            text = json.dumps(value if isinstance(value, str | int) else unfilled(value))
            self._refuse(_option_problems(self._TYPE, self._PATHS[option], option, text))
        if (
            settings.get("instance_count") == 0
        ):  # The API's model allows it, for a job that has instance groups.
            raise ValueError(f"{name}: instance_count is 0; SageMaker needs 1 or more.")
        if self._raw != {}:
            self._refuse(
                _request_problems(
                    self._TYPE, unfilled(merged(request, self._raw, replaces=is_expression))
                )
            )

    def render(self, supplies: Supplies) -> dict[str, Any]:
        request, placement = self._json["Arguments"], placed(self._placement, supplies, self._PATHS)
        if (
            "encryption_key" in placement
            and self._PATHS["encryption_key"].partition(".")[0] not in request
        ):
            del placement["encryption_key"]  # There are no outputs to encrypt.
        return {
            **self._json,
            "Arguments": merged(self._with(request, placement), self._raw, replaces=is_expression),
        }

    def _option_names(self) -> list[str]:
        shared = [option for option in JobOptions.__annotations__ if option in self._PATHS]
        return [
            *StepOptions.__annotations__,
            "arguments",
            *shared,
            *(_NEEDS_VPC if "vpc" in shared else ()),
        ]

    def _with(self, request: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of `request` with each setting at its path."""
        result = dict(request)
        for option, value in settings.items():
            if option in self._PATHS:
                *parents, key = self._PATHS[option].split(".")
                holder = result
                for parent in parents:
                    holder[parent] = child = dict(holder.get(parent, ()))
                    holder = child
                holder[key] = value
        return result


def texts(option: str, values: Mapping[str, Any] | None) -> dict[str, Text] | None:
    """A mapping whose values the API takes only as strings. One that is None is left out."""
    if not isinstance(values, Mapping | None):
        raise ValueError(f"{option} is {shown(values)}; it must be a mapping of names to values.")
    return {name: as_text(value) for name, value in present(values or {}).items()} or None


def _shape(step_type: str) -> tuple[Shape, str]:
    """The request's shape, and the key of the name that SageMaker gives each run."""
    resource = STEP_TYPES[step_type].resource
    assert resource
    return request_shape(resource.create), resource.name_key


@lru_cache(maxsize=1024)  # Most steps of a pipeline repeat most options.
def _option_problems(step_type: str, path: str, option: str, value: str) -> list[Problem]:
    shape, _ = _shape(step_type)
    for key in path.split("."):
        shape = shape.members[key]
    return value_problems(json.loads(value), shape, option)


def _request_problems(step_type: str, request: Any) -> list[Problem]:
    shape, name_key = _shape(step_type)
    named = {name_key: token_for("name"), **request} if isinstance(request, dict) else request
    return value_problems(named, shape, "arguments")
