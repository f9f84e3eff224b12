"""Custom resource definitions: those that follow from our models, and a user's own."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from os import PathLike
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.inference.kinds import ENDPOINT_CONFIG, GROUP, JUMPSTART
from sagekeel.inference.manifest.endpoint_config import EndpointConfig, EndpointConfigV1alpha1
from sagekeel.inference.manifest.jumpstart import JumpStart, JumpStartV1alpha1
from sagekeel.inference.manifest.openapi import LIST_KEYS, Schema, schema_of
from sagekeel.nested import items_at, value_at
from sagekeel.sources import read_values

type Crd = dict[str, Any]

_MODELS: dict[str, dict[str, object]] = {
    ENDPOINT_CONFIG: {"v1": EndpointConfig, "v1alpha1": EndpointConfigV1alpha1},
    JUMPSTART: {"v1": JumpStart, "v1alpha1": JumpStartV1alpha1},
}
_KEYWORD_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("type", "format", "pattern", "description"), str),
    **dict.fromkeys(
        ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"), (int, float)
    ),
    **dict.fromkeys(("enum", "required", LIST_KEYS), list),
    **dict.fromkeys(("properties", "items", "propertyNames"), dict),
    "additionalProperties": (dict, bool),
}


def generated_crds() -> list[Crd]:
    """CRDs for what the constructs write: the operator's kinds, and KEDA's with any spec."""
    anything = {"v1alpha1": schema_of(object)}
    return [
        *(_crd(GROUP, kind, spec_schemas(kind)) for kind in _MODELS),
        *(_crd("keda.sh", kind, anything) for kind in ("ScaledObject", "TriggerAuthentication")),
    ]


@cache
def spec_schemas(kind: str) -> dict[str, Schema]:
    """Our schema of a kind's spec for each version, newest first."""
    return {version: schema_of(model) for version, model in _MODELS[kind].items()}


def spec_schemas_in(crds: Sequence[Crd], kind: str) -> dict[str, Schema]:
    """The schema of a kind's spec for each version that `crds` serve, if they define the kind."""
    schemas = {}
    for crd in crds:
        if (
            value_at(crd, "spec", "group") != GROUP
            or value_at(crd, "spec", "names", "kind") != kind
        ):
            continue
        for _, version in items_at(crd, "spec", "versions"):
            if value_at(version, "served"):
                spec = value_at(version, "schema", "openAPIV3Schema", "properties", "spec")
                schemas[str(value_at(version, "name"))] = spec or {}
    return schemas


def read_crds(path: str | PathLike[str]) -> list[Crd]:
    """The CRDs in a file: a chart's, or what `kubectl get crd -o yaml` prints."""
    values = read_values(path)
    listed = [item for value in values for _, item in items_at(value, "items")]
    crds = [
        data for data in values + listed if value_at(data, "kind") == "CustomResourceDefinition"
    ]
    if not crds:
        raise SagekeelError(
            f"{path} holds no CustomResourceDefinition. "
            f"Get yours with: kubectl get crd inferenceendpointconfigs.{GROUP} -o yaml"
        )
    for kind in _MODELS:
        for version, schema in spec_schemas_in(crds, kind).items():
            if fault := next(_faults(schema, "spec"), None):
                raise SagekeelError(
                    f"{path}: the schema of {kind} {version} cannot be used: {fault}."
                )
    return crds


def _faults(schema: object, place: str) -> Iterator[str]:
    if not isinstance(schema, dict):
        yield f"{place} is not a mapping"
        return
    for keyword, expected in _KEYWORD_TYPES.items():
        if keyword in schema and not isinstance(schema[keyword], expected):
            yield f"the {keyword} of {place} has the wrong type"
    if not all(
        isinstance(name, str) for name in (*schema.get("required", ()), *schema.get(LIST_KEYS, ()))
    ):
        yield f"{place} lists a field whose name is not text"
    try:
        re.compile(schema.get("pattern", ""))
    except re.error as error:
        yield f"the pattern of {place} is not understood ({error})"
    for name, field in schema.get("properties", {}).items():
        yield from _faults(field, f"{place}.{name}")
    for keyword in ("items", "additionalProperties", "propertyNames"):
        if isinstance(schema.get(keyword), dict):
            yield from _faults(schema[keyword], f"{place}[]")


def _crd(group: str, kind: str, specs: dict[str, Schema]) -> Crd:
    plural = f"{kind.lower()}s"
    versions = [
        {
            "name": version,
            "served": True,
            "storage": index == 0,
            "subresources": {"status": {}},
            "schema": {
                "openAPIV3Schema": {
                    "type": "object",
                    "properties": {"spec": spec, "status": schema_of(object)},
                }
            },
        }
        for index, (version, spec) in enumerate(specs.items())
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    }
