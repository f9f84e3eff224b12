"""Rules across the fields of the operator's kinds.

The CRDs have none, so the API server takes these mistakes and the endpoint fails later.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.inference.crd import spec_schemas
from sagekeel.inference.kinds import ENDPOINT_CONFIG
from sagekeel.lint.findings import dotted
from sagekeel.lint.manifest.codes import CONTRADICTS, NEEDS, NO_EFFECT
from sagekeel.lint.manifest.field_names import NameOf
from sagekeel.lint.manifest.model_pod import lacks_volume, probe_problems
from sagekeel.lint.manifest.resources import resource_problems
from sagekeel.lint.manifest.schema import BAD_VALUE, is_number
from sagekeel.nested import value_at
from sagekeel.problems import Code, Path, Problem, shown
from sagekeel.tokens import is_unresolved

NO_NODES_CHOSEN = Code("SK433", "warning")
PORT_TAKEN = Code("SK434", "warning")
ROUTER_REJECTS_PATH = Code("SK435", "warning")

_SOURCE = ("spec", "modelSourceConfig")
_SECTIONS = {"s3": "s3Storage", "fsx": "fsxStorage", "huggingface": "huggingFaceModel"}
_VOLUME_SOURCE = "kubernetesVolume"
_SCALERS: tuple[Path, ...] = (
    ("spec", "autoScalingSpec"),
    ("spec", "intelligentRoutingSpec", "autoScalingSpec"),
    ("spec", "pdSpec", "autoScalingSpec", "prefillAutoScaling"),
    ("spec", "pdSpec", "autoScalingSpec", "decodingAutoScaling"),
)
_L2_CACHE = ("spec", "kvCacheSpec", "l2CacheSpec")
_PREREQUISITES: dict[Path, Path] = {
    ("spec", "dnsConfig"): ("spec", "tlsConfig", "customCertificateConfig"),
    _L2_CACHE: (*_L2_CACHE, "l2CacheBackend"),
}
_AWS_SIDECAR_PORTS = (8081, 9113)


def combination_problems(
    manifest: Mapping[str, Any], kind: str, name_of: NameOf
) -> Iterator[Problem]:
    spec = manifest.get("spec")
    if not isinstance(spec, Mapping):
        return
    if is_number(spec.get("replicas")) and spec["replicas"] < 0:
        path = ("spec", "replicas")
        yield BAD_VALUE.at(path, f"{name_of(path)} is {spec['replicas']}; it must be 0 or more.")
    for scaler in _SCALERS:
        yield from _scaling_problems(value_at(manifest, *scaler), scaler, name_of)
    yield from _prerequisite_problems(manifest, name_of)
    if kind == ENDPOINT_CONFIG:
        yield from _source_problems(manifest, name_of)
        yield from _hub_problems(manifest, name_of)
        yield from _placement_problems(spec)
        yield from resource_problems(manifest, ("spec", "worker", "resources"), name_of)
        yield from probe_problems(manifest, ("spec", "worker", "probes"), name_of)
        yield from _port_problems(manifest, name_of)
        yield from _routing_problems(spec)


def _prerequisite_problems(manifest: Mapping[str, Any], name_of: NameOf) -> Iterator[Problem]:
    for given, needed in _PREREQUISITES.items():
        if value_at(manifest, *given) is None or value_at(manifest, *needed) is not None:
            continue
        parents = (value_at(manifest, *needed[:length]) for length in range(len(needed)))
        if not any(map(is_unresolved, parents)):
            yield NEEDS.at(given, f"{name_of(given)} needs {name_of(needed)}, which is missing.")


def _scaling_problems(scaling: object, path: Path, name_of: NameOf) -> Iterator[Problem]:
    if not isinstance(scaling, Mapping):
        return
    fewest = _scaling_value(scaling, "minReplicaCount")
    most = _scaling_value(scaling, "maxReplicaCount")
    if is_number(fewest) and is_number(most) and fewest > most:
        place = (*path, "minReplicaCount")
        yield CONTRADICTS.at(
            place,
            f"{name_of(place)} is {shown(fewest)}, which is above maxReplicaCount, {shown(most)}. "
            "Raise the maximum.",
        )
    for trigger in ("cloudWatchTrigger", "prometheusTrigger"):
        if scaling.get(trigger) and scaling.get(f"{trigger}List"):
            place = (*path, trigger)
            yield NO_EFFECT.at(
                place,
                f"{name_of(place)} has no effect beside {trigger}List. Move it into the list.",
            )


def _scaling_value(scaling: Mapping[str, Any], key: str) -> Any:
    if scaling.get(key) is not None:
        return scaling[key]
    schema = spec_schemas(ENDPOINT_CONFIG)["v1"]["properties"]["autoScalingSpec"]
    return schema["properties"][key]["default"]


def _source_problems(manifest: Mapping[str, Any], name_of: NameOf) -> Iterator[Problem]:
    source = value_at(manifest, *_SOURCE)
    source_type = value_at(source, "modelSourceType")
    if source_type not in (*_SECTIONS, _VOLUME_SOURCE):
        return
    for section_type, section in _SECTIONS.items():
        is_given = value_at(source, section) is not None
        if section_type == source_type and not is_given:
            yield NEEDS.at(
                (*_SOURCE, "modelSourceType"),
                f"modelSourceType is {source_type}, so {name_of(_SOURCE)} needs {section}.",
            )
        elif section_type != source_type and is_given:
            yield NO_EFFECT.at(
                (*_SOURCE, section),
                f"{section} has no effect, since modelSourceType is {source_type}.",
            )

    bucket = value_at(source, "s3Storage", "bucketName")
    if isinstance(bucket, str) and bucket.startswith("s3://"):
        yield BAD_VALUE.at(
            (*_SOURCE, "s3Storage", "bucketName"),
            f"bucketName is {shown(bucket)}. Give the bare name, and the folder as modelLocation.",
        )

    mount = ("spec", "worker", "modelVolumeMount", "name")
    volume = value_at(manifest, *mount)
    pod = value_at(manifest, "spec", "kubernetes")
    if source_type == _VOLUME_SOURCE and lacks_volume(pod, volume):
        yield NEEDS.at(
            mount,
            f"modelSourceType is {source_type}, so spec.kubernetes.volumes needs a volume named "
            f"{shown(volume)}.",
        )


def _hub_problems(manifest: Mapping[str, Any], name_of: NameOf) -> Iterator[Problem]:
    """The token and the commit go to the operator's download, which is part of the prefetch."""
    source = value_at(manifest, *_SOURCE)
    if value_at(source, "modelSourceType") != "huggingface" or value_at(source, "prefetchEnabled"):
        return
    for key in ("tokenSecretRef", "commitSHA"):
        place = (*_SOURCE, "huggingFaceModel", key)
        if value_at(manifest, *place):
            yield NO_EFFECT.at(
                place,
                f"{name_of(place)} seems to have no effect without prefetch (prefetchEnabled): "
                "only then does the operator download the model. Turn that on, or pass this to "
                "the model's server yourself.",
            )


def _placement_problems(spec: Mapping[str, Any]) -> Iterator[Problem]:
    given = [key for key in ("instanceType", "instanceTypes", "nodeAffinity") if spec.get(key)]
    if len(given) > 1:
        yield CONTRADICTS.at(
            ("spec", given[1]), f"{' and '.join(given)} exclude each other. Keep one."
        )
    elif not given:
        yield NO_NODES_CHOSEN.at(
            ("spec",), "No nodes are chosen. Set instanceType, instanceTypes or nodeAffinity."
        )


def _port_problems(manifest: Mapping[str, Any], name_of: NameOf) -> Iterator[Problem]:
    path = ("spec", "worker", "modelInvocationPort", "containerPort")
    port = value_at(manifest, *path)
    has_sidecar = value_at(manifest, "spec", "metrics", "enabled") is not False
    if has_sidecar and port in _AWS_SIDECAR_PORTS:
        yield PORT_TAKEN.at(
            path,
            f"{name_of(path)} is {port}, where AWS's sidecar listens. Move the model to another.",
        )


def _routing_problems(spec: Mapping[str, Any]) -> Iterator[Problem]:
    is_routed = value_at(spec, "intelligentRoutingSpec", "enabled") is True
    if is_routed and spec.get("invocationEndpoint") in (None, "invocations"):
        path = ("spec", "invocationEndpoint")
        yield ROUTER_REJECTS_PATH.at(
            path,
            "The operator is reported to reject the path invocations with a routing strategy. Set "
            f"invocation_path ({dotted(path)}) to an OpenAI route, such as v1/chat/completions.",
        )
