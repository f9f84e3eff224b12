"""The pipelines and manifests in what `terraform show -json` prints for a plan or a state."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sagekeel.nested import mapping_at, value_at
from sagekeel.sources.collector import Collector
from sagekeel.sources.parsed import Parsed
from sagekeel.tokens import is_unresolved, token_for


def is_terraform(value: object) -> bool:
    return isinstance(value, dict) and not {
        "terraform_version",
        "planned_values",
        "resource_changes",
    }.isdisjoint(value)


def collect_terraform(plan: Parsed, into: Collector) -> None:
    # Only a plan's changes say which values are unknown, so they replace the same resources' planned values.
    resources: dict[str, tuple[Any, Parsed, Any]] = {}
    for top in ("values", "planned_values"):
        for resource in _resources(plan.part(top, "root_module")):
            resources[str(value_at(resource.value, "address"))] = (
                resource.value,
                resource.part("values"),
                None,
            )
    for change in _items(plan.part("resource_changes")):
        if mapping_at(change.value, "change", "after"):
            unknowns = value_at(change.value, "change", "after_unknown")
            resources[str(value_at(change.value, "address"))] = (
                change.value,
                change.part("change", "after"),
                unknowns,
            )

    for address, (header, place, unknowns) in resources.items():
        if value_at(header, "mode") != "data" and (
            read := _READERS.get(str(value_at(header, "type")))
        ):
            read(
                replace(place, value=_with_tokens(place.value, unknowns, address)),
                replace(into, name=address, address=address),
            )


def _items(parsed: Parsed) -> Iterator[Parsed]:
    return map(parsed.part, range(len(parsed.value) if isinstance(parsed.value, list) else 0))


def _resources(module: Parsed) -> Iterator[Parsed]:
    yield from _items(module.part("resources"))
    for child in _items(module.part("child_modules")):
        yield from _resources(child)


def _with_tokens(value: Any, unknowns: Any, label: str) -> Any:
    """`unknowns` has the shape of `value`, with true wherever the value is known only after apply."""
    if unknowns is True:
        return token_for(label)
    if isinstance(value, dict) and isinstance(unknowns, dict):
        marked = (key for key, marks in unknowns.items() if marks is True or key in value)
        return value | {key: _with_tokens(value.get(key), unknowns[key], label) for key in marked}
    if isinstance(value, list) and isinstance(unknowns, list) and len(value) == len(unknowns):
        return [
            _with_tokens(item, marks, label) for item, marks in zip(value, unknowns, strict=True)
        ]
    return value


def _pipeline(resource: Parsed, into: Collector) -> None:
    definition = resource.part("pipeline_definition")
    if not definition.value and value_at(resource.value, "pipeline_definition_s3_location"):
        into.skip_s3_definition(resource)
        return
    limits = (
        value_at(block.value, "max_parallel_execution_steps")
        for block in _items(resource.part("parallelism_configuration"))
    )
    # With no list of changes, an unknown value is one that is left out.
    text = definition.value or token_for("definition")
    into.pipeline_text(
        definition, text, value_at(resource.value, "pipeline_name"), next(limits, None)
    )


def _manifest(resource: Parsed, into: Collector) -> None:
    manifest = resource.part("manifest")
    if manifest.value is None or is_unresolved(manifest.value):
        into.skip(resource, "The whole manifest is known only at deploy time.")
    into.manifests(
        replace(manifest, value=_as_sent(manifest.value, value_at(resource.value, "object")))
    )


def _as_sent(written: Any, typed: Any) -> Any:
    """The provider converts each value to the type in the server's schema, "4" to 4, and shows that as `object`."""
    match written, typed:
        case dict(), dict():
            return {key: _as_sent(value, typed.get(key)) for key, value in written.items()}
        case list(), list() if len(written) == len(typed):
            return list(map(_as_sent, written, typed))
        case (str(text), int() | float() as other) | (int() | float() as other, str(text)) if (
            text == json.dumps(other)
        ):
            return typed
    return written


def _yaml_manifest(resource: Parsed, into: Collector) -> None:
    body = resource.part("yaml_body")
    for parsed in into.embedded(body, body.value or token_for("manifest"), "manifest", ".yaml"):
        into.manifests(parsed)


_READERS = {
    "aws_sagemaker_pipeline": _pipeline,
    "kubernetes_manifest": _manifest,
    "kubectl_manifest": _yaml_manifest,
}
