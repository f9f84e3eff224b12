"""The pipelines and manifests in a CloudFormation template and its nested stacks."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.nested import mapping_at, value_at
from sagekeel.sources.collector import Collector
from sagekeel.sources.document import suppressions_in
from sagekeel.sources.files import parse_file
from sagekeel.sources.intrinsics import Resolver
from sagekeel.sources.parsed import Parsed, ParseError

MAX_NESTED_STACKS = 500


@dataclass(frozen=True)
class Surroundings:
    """What a template is deployed with."""

    given: Mapping[str, Any] = field(default_factory=dict)
    """The parameters and pseudo parameters that are known."""
    assets: Mapping[str, Path] = field(default_factory=dict)
    """The local files that will be uploaded, by their S3 key."""
    parents: tuple[Path, ...] = ()
    opened: list[Path] = field(default_factory=list)
    """Every nested template so far, shared by the whole family."""


def is_template(value: object) -> bool:
    return any(
        isinstance(value_at(resource, "Type"), str)
        for resource in mapping_at(value, "Resources").values()
    )


def collect_template(template: Parsed, into: Collector, around: Surroundings) -> None:
    resolver = Resolver(template.value, around.given, guess=into.uses_stand_ins)
    for name, resource in mapping_at(template.value, "Resources").items():
        if read := _READERS.get(str(value_at(resource, "Type"))):
            place = template.part("Resources", name)
            resolver.guessed = guessed = dict(into.guessed)
            reasons = suppressions_in(resource.get("Metadata"))
            collector = replace(into, name=name, suppressions=reasons, guessed=guessed)
            for problem in place.problems:
                collector.error(place.part(*problem.path), problem.message)
            try:
                read(place, resolver, collector, around)
            except ParseError as error:
                collector.error(place, str(error))
            except SagekeelError as error:
                into.loaded.errors.append(str(error))
        elif name.startswith("Fn::ForEach::") and any(kind in str(resource) for kind in _READERS):
            replace(into, name=name).skip(
                template.part("Resources", name), "sagekeel does not expand Fn::ForEach."
            )


def _pipeline(resource: Parsed, resolver: Resolver, into: Collector, around: Surroundings) -> None:
    definition, name, limits = (
        resolver.resolve(value_at(resource.value, "Properties", key))
        for key in ("PipelineDefinition", "PipelineName", "ParallelismConfiguration")
    )
    parallelism = value_at(limits, "MaxParallelExecutionSteps")
    if (body := value_at(definition, "PipelineDefinitionBody")) is not None:
        place = resource.part("Properties", "PipelineDefinition", "PipelineDefinitionBody")
        into.pipeline_text(place, body, name, parallelism)
    elif (location := value_at(definition, "PipelineDefinitionS3Location")) is not None:
        if not (asset := _asset(value_at(location, "Key"), around)):
            into.skip_s3_definition(resource)
            return
        for parsed in parse_file(str(asset)):
            replace(into, file=str(asset)).pipeline_text(parsed, parsed.value, name, parallelism)
    elif isinstance(definition, str):
        into.pipeline_text(
            resource.part("Properties", "PipelineDefinition"), definition, name, parallelism
        )
    else:
        keys = "PipelineDefinitionBody or PipelineDefinitionS3Location"
        into.error(
            resource, f"Its PipelineDefinition needs the key {keys}, in exactly that spelling."
        )


def _manifests(resource: Parsed, resolver: Resolver, into: Collector, around: Surroundings) -> None:
    text = resolver.resolve(value_at(resource.value, "Properties", "Manifest"))
    for parsed in into.embedded(resource.part("Properties", "Manifest"), text, "manifest", ".json"):
        into.manifests(parsed)


def _nested_stack(
    resource: Parsed, resolver: Resolver, into: Collector, around: Surroundings
) -> None:
    properties = mapping_at(resource.value, "Properties")
    parameters = resolver.resolve(properties.get("Parameters"))
    guessed = dict(into.guessed)  # The guesses in the template's address are no news to anyone.
    url = resolver.resolve(properties.get("TemplateURL") or properties.get("Location"))
    path = _asset(url, around) or _beside(
        into.file, value_at(resource.value, "Metadata", "aws:asset:path") or url
    )
    if path is None:
        into.skip(
            resource, "The nested stack's template is not a local file. Give sagekeel a copy."
        )
        return
    if path.resolve() in around.parents:
        raise ParseError(f"{path} is nested in itself.")
    around.opened.append(path.resolve())
    if len(around.opened) > MAX_NESTED_STACKS or len(around.parents) > 20:
        raise ParseError(
            f"There are over {MAX_NESTED_STACKS} nested stacks, or 20 levels of them, which is the limit."
        )
    inherited = {
        name: value
        for name, value in around.given.items()
        if name in ("AWS::AccountId", "AWS::Region")
    }
    given = inherited | mapping_at(parameters)
    inside = replace(around, given=given, parents=(*around.parents, path.resolve()))
    for template in parse_file(str(path)):
        collect_template(
            template,
            Collector(into.loaded, str(path), into.uses_stand_ins, guessed=guessed),
            inside,
        )


def _asset(url: object, around: Surroundings) -> Path | None:
    return next(
        (path for key, path in around.assets.items() if f"/{url}".endswith(f"/{key}")), None
    )


def _beside(file: str, name: object) -> Path | None:
    """The file called `name` beside `file`, as `aws cloudformation package` and SAM find it."""
    path = Path(file).parent / str(name)
    return path if os.path.isfile(path) else None  # noqa: PTH113 - Path.is_file raises on a name that is too long


_READERS = {
    "AWS::SageMaker::Pipeline": _pipeline,
    "Custom::AWSCDK-EKS-KubernetesResource": _manifests,
    "AWS::CloudFormation::Stack": _nested_stack,
    "AWS::Serverless::Application": _nested_stack,
}
