"""The pipelines and manifests in a CloudFormation template and its nested stacks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.nested import mapping_at, value_at
from sagekeel.sources.collector import Collector
from sagekeel.sources.document import suppressions_in
from sagekeel.sources.intrinsics import Resolver
from sagekeel.sources.parsed import Parsed, ParseError

MAX_NESTED_STACKS = 500
MAX_STACK_DEPTH = 20

_INHERITED = ("AWS::AccountId", "AWS::Region")
_REHEARSED_PROPERTIES = ("PipelineDefinition", "PipelineName", "ParallelismConfiguration")


@dataclass(frozen=True)
class DeployContext:
    """What a template is deployed with."""

    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The parameters and pseudo parameters that are known."""
    assets: Mapping[str, Path] = field(default_factory=dict)
    """The local files that will be uploaded, by their S3 key."""
    parents: tuple[Path, ...] = ()
    opened: list[Path] = field(default_factory=list)
    """Every nested template so far, shared by all the stacks under one root."""

    def asset_at(self, url: object) -> Path | None:
        """The local file that will be uploaded to this S3 URL or key."""
        for key, path in self.assets.items():
            if f"/{url}".endswith(f"/{key}"):
                return path
        return None


def is_template(value: object) -> bool:
    resources = mapping_at(value, "Resources").values()
    return any(isinstance(value_at(resource, "Type"), str) for resource in resources)


def collect_template(template: Parsed, into: Collector, context: DeployContext) -> None:
    resolver = Resolver(template.value, context.parameters, guess=into.uses_stand_ins)
    for name, resource in mapping_at(template.value, "Resources").items():
        if read := _READERS.get(str(value_at(resource, "Type"))):
            place = template.part("Resources", name)
            resolver.stand_ins = dict(into.stand_ins)
            suppressions = suppressions_in(resource.get("Metadata"))
            collector = into.within(name, suppressions=suppressions, stand_ins=resolver.stand_ins)
            for problem in place.problems:
                collector.error(place.part(*problem.path), problem.message)
            try:
                read(place, resolver, collector, context)
            except ParseError as error:
                collector.error(place, str(error))
            except SagekeelError as error:
                into.loaded.errors.append(str(error))
        elif name.startswith("Fn::ForEach::") and any(kind in str(resource) for kind in _READERS):
            into.within(name).skip(
                template.part("Resources", name),
                "sagekeel does not expand Fn::ForEach.",
                "Write each resource out, or check the processed template.",
            )


def _pipeline(
    resource: Parsed, resolver: Resolver, into: Collector, context: DeployContext
) -> None:
    written = mapping_at(resource.value, "Properties")
    place = resource.part("Properties", "PipelineDefinition")
    properties = {key: resolver.resolve(written.get(key)) for key in _REHEARSED_PROPERTIES}
    # A stand-in for any other property changes no rehearsal, so the user is not told of it.
    resolver.stand_ins = {}
    for key, value in written.items():
        if key not in properties:
            properties[key] = resolver.resolve(value)

    definition = properties["PipelineDefinition"]
    body = value_at(definition, "PipelineDefinitionBody")
    location = value_at(definition, "PipelineDefinitionS3Location")
    if body is not None:
        into.pipeline_text(place.part("PipelineDefinitionBody"), body, properties)
    elif location is not None:
        if asset := context.asset_at(value_at(location, "Key")):
            for parsed in into.parse_file(str(asset)):
                replace(into, file=str(asset)).pipeline_text(parsed, parsed.value, properties)
        else:
            into.skip_s3_definition(resource)
    elif isinstance(definition, str):
        into.pipeline_text(place, definition, properties)
    else:
        into.error(
            resource,
            "Its PipelineDefinition needs the key PipelineDefinitionBody or "
            "PipelineDefinitionS3Location, in exactly that spelling.",
        )


def _manifests(
    resource: Parsed, resolver: Resolver, into: Collector, context: DeployContext
) -> None:
    place = resource.part("Properties", "Manifest")
    for parsed in into.embedded(place, resolver.resolve(place.value), "manifest", ".json"):
        into.manifests(parsed)


def _nested_stack(
    resource: Parsed, resolver: Resolver, into: Collector, context: DeployContext
) -> None:
    properties = mapping_at(resource.value, "Properties")
    parameters = mapping_at(resolver.resolve(properties.get("Parameters")))
    resolver.stand_ins = {}  # Those in the template's address change no rehearsal.
    url = resolver.resolve(properties.get("TemplateURL") or properties.get("Location"))
    # `aws cloudformation package` and SAM look for a template beside its parent.
    local_name = value_at(resource.value, "Metadata", "aws:asset:path") or url
    path = context.asset_at(url) or Path(into.file).parent / str(local_name)
    if not path.is_file():
        reason = "The nested stack's template is not a local file."
        into.skip(resource, reason, "Give its local path, or check a local copy.")
        return
    if path.resolve() in context.parents:
        raise ParseError(f"{path} is nested in itself.")
    context.opened.append(path.resolve())
    if len(context.opened) > MAX_NESTED_STACKS or len(context.parents) > MAX_STACK_DEPTH:
        raise ParseError(
            f"There are over {MAX_NESTED_STACKS} nested stacks, or {MAX_STACK_DEPTH} levels of "
            "them, which is the limit."
        )
    inherited = {name: value for name, value in context.parameters.items() if name in _INHERITED}
    parents = (*context.parents, path.resolve())
    inner_context = replace(context, parameters=inherited | parameters, parents=parents)
    for template in into.parse_file(str(path)):
        collect_template(template, replace(into, file=str(path)), inner_context)


_READERS = {
    "AWS::SageMaker::Pipeline": _pipeline,
    "Custom::AWSCDK-EKS-KubernetesResource": _manifests,
    "AWS::CloudFormation::Stack": _nested_stack,
    "AWS::Serverless::Application": _nested_stack,
}
