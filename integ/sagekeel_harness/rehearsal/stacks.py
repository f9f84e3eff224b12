"""Deploys the stacks around a rehearsal's pipelines, for their roles, buckets and code."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sagekeel.errors import SagekeelError
from sagekeel.sources import Document, assembly
from sagekeel_harness.aws.cloudformation import kubectl_provider
from sagekeel_harness.aws.cloudformation.assembly import deploy_stack
from sagekeel_harness.aws.cloudformation.cloud import Cloud
from sagekeel_harness.aws.cloudformation.pipelines import PIPELINE_TYPE, pipeline_request
from sagekeel_harness.aws.cloudformation.resource import Declared, Made, ResourceType
from sagekeel_harness.aws.cloudformation.resource_types import DeclaredOnly
from sagekeel_harness.aws.local import LocalAws

_KUBERNETES_TYPES = (
    kubectl_provider.MANIFEST_TYPE,
    kubectl_provider.OBJECT_VALUE_TYPE,
    kubectl_provider.PATCH_TYPE,
)
_ASSET_HASH = re.compile("[0-9a-f]{64}")


@dataclass(frozen=True)
class DeployedPipeline:
    declared: Declared
    definition_text: str
    role_arn: str


class RehearsalAws(LocalAws):
    """Local AWS for one `sagekeel rehearse`. It deploys only as much as a rehearsal reads."""

    def __init__(self) -> None:
        super().__init__()
        self._sources: dict[Path, assembly.Stack] = {}
        self._failures: dict[Path, str] = {}

    def deploy_around(self, documents: Sequence[Document], with_code: bool) -> None:
        """Deploy each template that holds one of the pipelines, with the rest of its cdk.out."""
        named_assets = set()
        if with_code:
            named_assets = set(_ASSET_HASH.findall(json.dumps([each.data for each in documents])))

        def is_needed(asset: assembly.FileAsset) -> bool:
            is_template_or_definition = asset.key.endswith(".json")
            return is_template_or_definition or any(name in asset.key for name in named_assets)

        for document in documents:
            template = _template_of(document)
            if template is None or template in self._sources:
                continue
            for source in self._stacks_with(template):
                self._sources[source.template.resolve()] = source
                try:
                    deploy_stack(self._cloud, source, source.region or self.region, is_needed)
                except SagekeelError as error:
                    self._failures[source.template.resolve()] = str(error)

    def why_not_deployed(self, document: Document) -> str | None:
        template = _template_of(document)
        return self._failures.get(template) if template else None

    def deployed(self, document: Document) -> DeployedPipeline | None:
        template = _template_of(document)
        source = self._sources.get(template) if template else None
        if source is None:
            return None
        account = source.account or self.account_id
        region = source.region or self.region
        made = None
        stack_name = source.name
        for logical_id in document.origin[1:]:  # Each but the last is a nested stack.
            stack = self._cloud.stacks.find(account, region, stack_name)
            made = stack.resources.get(logical_id) if stack else None
            if made is None:
                return None
            stack_name = made.ref
        assert made
        request = pipeline_request(made.declared)
        return DeployedPipeline(made.declared, request["PipelineDefinition"], request["RoleArn"])

    def _stacks_with(self, template: Path) -> list[assembly.Stack]:
        folder = template.parent
        # A stage has a cdk.out of its own inside the app's.
        while assembly.is_assembly(folder.parent) and folder.parent != folder:
            folder = folder.parent
        stacks = assembly.stacks(folder) if assembly.is_assembly(folder) else []
        if any(stack.template.resolve() == template for stack in stacks):
            self.assemblies.append(folder)
            return stacks
        name = f"stack{len(self._sources) or ''}"
        return [assembly.Stack(name, template, None, None, (), (), {}, {})]

    def _make_cloud(self) -> Cloud:
        # The loader has told of the stand-ins that matter.
        return _LightCloud(self.client, note=lambda sentence: None)


class _LightCloud(Cloud):
    """Pipelines and roles are only recorded: to make them in moto would slow every rehearsal."""

    def type_of(self, name: str) -> ResourceType:
        if name == PIPELINE_TYPE:
            return _RecordedPipelines()
        if name == "AWS::IAM::Role":
            return _RecordedRoles()
        if name in _KUBERNETES_TYPES:
            return DeclaredOnly()
        return super().type_of(name)


class _RecordedPipelines(DeclaredOnly):
    def put(self, declared: Declared, old: Made | None) -> Made:
        return Made(declared, pipeline_request(declared)["PipelineName"])


class _RecordedRoles(DeclaredOnly):
    def put(self, declared: Declared, old: Made | None) -> Made:
        name = declared.name("RoleName", longest=64)
        path = declared.properties.get("Path", "/")
        return Made(declared, name, {"Arn": declared.arn("iam", f"role{path}{name}")})


def _template_of(document: Document) -> Path | None:
    """None for a pipeline that is in no CloudFormation template, or came on standard input."""
    if len(document.origin) < 2 or document.address:
        return None
    file = Path(document.origin[0])
    return file.resolve() if file.is_file() else None
