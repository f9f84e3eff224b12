"""The steps whose Arguments are a SageMaker request. Each option goes where a table says."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar, Unpack

from aws_cdk import aws_iam as iam

from sagekeel.nested import merged
from sagekeel.pipeline.expressions import is_expression
from sagekeel.pipeline.instances import has_local_storage
from sagekeel.pipeline.shape_checks import value_problems
from sagekeel.pipeline.shapes import request_shape
from sagekeel.pipeline.step_types import STEP_TYPES
from sagekeel.problems import Problem
from sagekeel.resources import Resource
from sagekeel.tokens import token_for
from sagekeel_cdk.objects import refuse_names
from sagekeel_cdk.pipeline.expressions import Number, Text, texts
from sagekeel_cdk.pipeline.options import present, refuse_unknown
from sagekeel_cdk.pipeline.placement import Placement, given_placement, placement_values
from sagekeel_cdk.pipeline.render_context import Deferred, RenderContext, preview
from sagekeel_cdk.pipeline.step import Step, StepOptions

type InstanceTypes = Text | list[Text] | list[str] | tuple[Text, ...]
"""One type, or several in order of preference: the first that has capacity is used."""


class RequestOptions(StepOptions, Placement, total=False):
    role: iam.IRole | None
    """Runs the container, and is granted what it needs. By default the pipeline's `job_role`."""
    environment: Mapping[str, Any] | None
    arguments: Mapping[str, Any] | None
    """More of the API's request, merged over the options key by key. None removes a key."""


class JobOptions(RequestOptions, total=False):
    instance_count: Number
    """1 by default."""
    volume_size_gb: Number
    """30 by default."""
    max_runtime_seconds: Number
    """A day by default."""


class RequestStep(Step):
    _TYPE: ClassVar[str]
    _PATHS: ClassVar[Mapping[str, str]]
    """Where each option goes in the request. A step takes only the shared options listed here."""
    _DEFAULTS: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self,
        name: str,
        values: Mapping[str, Any],
        fields: Mapping[str, Any] | None = None,
        **options: Unpack[JobOptions],
    ) -> None:
        """`values` are the subclass's options in the API's form; `fields` go beside Arguments."""
        given: dict[str, Any] = present(options)
        refuse_unknown(type(self).__name__, given, self._option_names(), self._PATHS)
        refuse_names(given)
        step_options = {key: given.pop(key) for key in StepOptions.__optional_keys__ & set(given)}
        self._placement = given_placement(given)
        self._raw_arguments = given.pop("arguments", {})
        role = given.pop("role", None)
        given["environment"] = texts("environment", given.get("environment"))
        given = {option: given[option] for option in given if option not in self._placement}
        settings = {**self._DEFAULTS, **present(given), **present(values)}
        self._has_volume = _has_volume(settings.get("instance_type"))
        self._arrange_instance_types(settings)

        role_arn = Deferred(lambda context: context.role_arn(role))
        request = self._with_settings({}, {**settings, "role": role_arn})
        super().__init__(name, self._TYPE, request, fields or {}, **step_options)
        self._check_each_value(settings, request)

    def render(self, context: RenderContext) -> list[dict[str, Any]]:
        request = self._json["Arguments"]
        placement = placement_values(self._placement, context, self._PATHS)
        if "encryption_key" in placement and not self._has_outputs(request):
            del placement["encryption_key"]
        if not self._has_volume and "volume_encryption_key" not in self._placement:
            # SageMaker would refuse the pipeline's key. These disks encrypt themselves.
            placement.pop("volume_encryption_key", None)
        request = self._with_raw_arguments(self._with_settings(request, placement))
        return [{**self._json, "Arguments": request}]

    def _option_names(self) -> set[str]:
        names = {*StepOptions.__optional_keys__, "arguments"}
        names |= JobOptions.__optional_keys__ & self._PATHS.keys()
        if "vpc" in names:
            names |= {"vpc_subnets", "security_groups"}
        return names

    def _arrange_instance_types(self, settings: dict[str, Any]) -> None:
        """Move a list of instance types to the member that takes several."""
        types = settings.get("instance_type")
        if not isinstance(types, list | tuple):
            return
        if len(types) == 1:
            settings["instance_type"] = types[0]
        elif "instance_types" in self._PATHS:
            del settings["instance_type"]
            shared = self._take_instance_settings(settings)
            settings["instance_types"] = [{"InstanceType": name, **shared} for name in types]

    def _take_instance_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Remove from `settings` what the API wants repeated beside each of several types."""
        return {}

    def _check_each_value(self, settings: Mapping[str, Any], request: Mapping[str, Any]) -> None:
        """The rules across fields wait for synth, when the request is whole."""
        for option, value in settings.items():
            path = self._PATHS[option]
            self._refuse(_option_problems(self._TYPE, path, option, self._as_json(option, value)))
        if self._raw_arguments != {}:
            self._refuse(_request_problems(self._TYPE, preview(self._with_raw_arguments(request))))

    def _as_json(self, option: str, value: Any) -> str:
        try:
            return json.dumps(value if isinstance(value, str | int) else preview(value))
        except ValueError as error:
            raise ValueError(f"{self.name}: {option}: {error}") from None

    def _has_outputs(self, request: Mapping[str, Any]) -> bool:
        output_config = self._PATHS["encryption_key"].partition(".")[0]
        return output_config in request

    def _with_raw_arguments(self, request: Mapping[str, Any]) -> Any:
        return merged(request, self._raw_arguments, replaces=is_expression)

    def _with_settings(
        self, request: Mapping[str, Any], settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        """A copy of `request` with each setting at its path."""
        result = dict(request)
        for option, value in settings.items():
            if option in self._PATHS:
                *parents, key = self._PATHS[option].split(".")
                holder = result
                for parent in parents:
                    holder[parent] = dict(holder.get(parent, ()))
                    holder = holder[parent]
                holder[key] = value
        return result


def _has_volume(instance_type: Any) -> bool:
    """Whether the job may get an EBS volume, and not only an instance's own disks."""
    types = instance_type if isinstance(instance_type, list | tuple) else [instance_type]
    return not all(isinstance(name, str) and has_local_storage(name) for name in types)


def _resource_of(step_type: str) -> Resource:
    resource = STEP_TYPES[step_type].resource
    assert resource
    return resource


@lru_cache(maxsize=1024)  # Most steps of a pipeline repeat most options.
def _option_problems(step_type: str, path: str, option: str, value_json: str) -> list[Problem]:
    shape = request_shape(_resource_of(step_type).create)
    for key in path.split("."):
        shape = shape.members[key]
    return value_problems(json.loads(value_json), shape, option)


def _request_problems(step_type: str, request: Any) -> list[Problem]:
    resource = _resource_of(step_type)
    if isinstance(request, dict):  # SageMaker names each run.
        request = {resource.name_key: token_for("name"), **request}
    return value_problems(request, request_shape(resource.create), "arguments")
