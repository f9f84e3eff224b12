"""The pipelines and manifests in what `terraform show -json` prints for a plan or a state."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sagekeel.nested import mapping_at, value_at
from sagekeel.sources.collector import Collector
from sagekeel.sources.parsed import Parsed
from sagekeel.tokens import is_unresolved, token_for

_TOP_LEVEL_KEYS = frozenset({"terraform_version", "planned_values", "resource_changes"})
_FIX_FOR_TOKENS = (
    "It uses a value that is known after apply, such as a new role's ARN. Build that value from "
    "names that the plan knows, or create its resource first with `terraform apply -target`."
)


def is_terraform(value: object) -> bool:
    return isinstance(value, dict) and not _TOP_LEVEL_KEYS.isdisjoint(value)


def collect_terraform(plan: Parsed, into: Collector) -> None:
    resources: dict[str, tuple[Parsed, Parsed]] = {}  # By address: the resource, and its values.
    for section in ("values", "planned_values"):
        for resource in _resources(plan.part(section, "root_module")):
            resources[_address(resource)] = (resource, resource.part("values"))
    # Only a plan's changes say which values come after apply, so they replace the planned values.
    for change in plan.part("resource_changes").items():
        if mapping_at(change.value, "change", "after"):
            resources[_address(change)] = (change, change.part("change", "after"))

    for address, (resource, values) in resources.items():
        read = _READERS.get(str(value_at(resource.value, "type")))
        if read and value_at(resource.value, "mode") != "data":
            after_unknown = value_at(resource.value, "change", "after_unknown")
            with_tokens = replace(values, value=_with_tokens(values.value, after_unknown, address))
            read(with_tokens, into.within(address, address=address, fix_for_tokens=_FIX_FOR_TOKENS))


def _address(resource: Parsed) -> str:
    return str(value_at(resource.value, "address"))


def _resources(module: Parsed) -> Iterator[Parsed]:
    yield from module.part("resources").items()
    for child in module.part("child_modules").items():
        yield from _resources(child)


def _with_tokens(value: Any, after_unknown: Any, label: str) -> Any:
    """`after_unknown` has the shape of `value`, with true where that is known only after apply."""
    match value, after_unknown:
        case _, True:
            return token_for(label)
        case dict(), dict():
            return value | {
                key: _with_tokens(value.get(key), marks, label)
                for key, marks in after_unknown.items()
                if marks is True or key in value
            }
        case list(), list() if len(value) == len(after_unknown):
            pairs = zip(value, after_unknown, strict=True)
            return [_with_tokens(item, marks, label) for item, marks in pairs]
    return value


def _pipeline(resource: Parsed, into: Collector) -> None:
    definition = resource.part("pipeline_definition")
    if definition.value:
        into.pipeline_text(definition, definition.value, _pipeline_properties(resource.value))
    elif value_at(resource.value, "pipeline_definition_s3_location"):
        into.skip_s3_definition(resource)
    else:  # In a plan with no list of changes, what is known only after apply is left out.
        into.skip_token(definition, "definition")


def _pipeline_properties(values: Any) -> dict[str, Any]:
    limit = value_at(values, "parallelism_configuration", 0, "max_parallel_execution_steps")
    return {
        "PipelineName": values.get("pipeline_name"),
        "PipelineDisplayName": values.get("pipeline_display_name") or None,
        "PipelineDescription": values.get("pipeline_description") or None,
        "RoleArn": values.get("role_arn") or None,
        "ParallelismConfiguration": None if limit is None else {"MaxParallelExecutionSteps": limit},
    }


def _manifest(resource: Parsed, into: Collector) -> None:
    manifest = resource.part("manifest")
    if manifest.value is None or is_unresolved(manifest.value):
        into.skip_token(resource, "manifest")
    else:
        as_sent = _as_sent(manifest.value, value_at(resource.value, "object"))
        into.manifests(replace(manifest, value=as_sent))


def _as_sent(written: Any, typed: Any) -> Any:
    """The provider gives each value the type in the server's schema, such as 4 for "4".

    It shows the result as `object`, with the server's defaults added.
    """
    match written, typed:
        case dict(), dict():
            return {key: _as_sent(value, typed.get(key)) for key, value in written.items()}
        case list(), list() if len(written) == len(typed):
            return list(map(_as_sent, written, typed, strict=True))
        case str(), int() | float() if written == json.dumps(typed):
            return typed
        case int() | float(), str() if json.dumps(written) == typed:
            return typed
    return written


def _yaml_manifest(resource: Parsed, into: Collector) -> None:
    body = resource.part("yaml_body")
    if not body.value:
        into.skip_token(body, "manifest")
        return
    for parsed in into.embedded(body, body.value, "manifest", ".yaml"):
        into.manifests(parsed)


_READERS = {
    "aws_sagemaker_pipeline": _pipeline,
    "kubernetes_manifest": _manifest,
    "kubectl_manifest": _yaml_manifest,
}
