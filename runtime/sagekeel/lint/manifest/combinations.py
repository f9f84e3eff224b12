"""Rules across fields. The CRDs have none, so the API server takes these mistakes and the endpoint fails later."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from sagekeel.inference.crd import spec_schemas
from sagekeel.inference.kinds import ENDPOINT_CONFIG
from sagekeel.lint.findings import dotted
from sagekeel.lint.manifest.schema import BAD_VALUE, is_number
from sagekeel.nested import items_at, value_at
from sagekeel.problems import Code, Path, Problem, shown
from sagekeel.tokens import is_unresolved

NEEDS = Code("SK430", "error")
CONTRADICTS = Code("SK431", "error")
NO_EFFECT = Code("SK432", "warning")
NO_NODES_CHOSEN = Code("SK433", "warning")
PORT_TAKEN = Code("SK434", "warning")

_SECTIONS = {
    "s3": "s3Storage",
    "fsx": "fsxStorage",
    "huggingface": "huggingFaceModel",
    "kubernetesVolume": None,
}
_SCALERS: tuple[Path, ...] = (
    ("spec", "autoScalingSpec"),
    ("spec", "intelligentRoutingSpec", "autoScalingSpec"),
    ("spec", "pdSpec", "autoScalingSpec", "prefillAutoScaling"),
    ("spec", "pdSpec", "autoScalingSpec", "decodingAutoScaling"),
)
_RESOURCE = re.compile(r"(cpu|memory|ephemeral-storage)$|hugepages-|.*/")
_AWS_SIDECAR_PORTS = (8081, 9113)
_MULTIPLES = {
    unit: Decimal(1000) ** power
    for power, unit in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)
} | {f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", start=1)}


def combination_problems(manifest: Mapping[str, Any], kind: str) -> Iterator[Problem]:
    if not isinstance(spec := manifest.get("spec"), Mapping):
        return
    if is_number(replicas := spec.get("replicas")) and spec["replicas"] < 0:
        yield BAD_VALUE.at(
            ("spec", "replicas"), f"spec.replicas is {shown(replicas)}; it must be 0 or more."
        )
    for path in _SCALERS:
        yield from _scaling_problems(value_at(manifest, *path), path)
    yield from _needs(
        manifest, ("spec", "dnsConfig"), ("spec", "tlsConfig", "customCertificateConfig")
    )
    cache = ("spec", "kvCacheSpec", "l2CacheSpec")
    yield from _needs(manifest, cache, (*cache, "l2CacheBackend"))
    if kind == ENDPOINT_CONFIG:
        yield from _source_problems(spec)
        yield from _placement_problems(spec)
        yield from resource_problems(manifest, ("spec", "worker", "resources"))
        yield from _port_problems(manifest)


def resource_problems(manifest: Mapping[str, Any], path: Path) -> Iterator[Problem]:
    """Requests and limits for which Kubernetes would make no pod."""
    for side in ("requests", "limits"):
        yield from _amount_problems(value_at(manifest, *path, side), (*path, side))
    requests = value_at(manifest, *path, "requests")
    for name, request in requests.items() if isinstance(requests, Mapping) else ():
        limit = value_at(manifest, *path, "limits", name)
        asked, allowed, place = _amount(request), _amount(limit), (*path, "requests", name)
        if (
            asked is None
            or (allowed is None and limit is not None)
            or is_unresolved(value_at(manifest, *path, "limits"))
        ):
            continue
        subject = f"{dotted(place)} is {shown(request)}"
        if _is_device(str(name)) and asked != allowed:
            yield CONTRADICTS.at(
                place,
                f"{subject}; a device's request needs an equal limit. Set it under limits too.",
            )
        elif allowed is not None and asked > allowed:
            yield CONTRADICTS.at(
                place, f"{subject}, which is above its limit of {shown(limit)}. Raise the limit."
            )


def lacks_volume(pod: object, name: object) -> bool:
    """Whether none of `pod`'s volumes is called `name`, or may be at deploy time."""
    volumes = [value_at(volume, "name") for _, volume in items_at(pod, "volumes")]
    return (
        isinstance(name, str)
        and name not in volumes
        and not any(map(is_unresolved, [name, *volumes]))
    )


def _amount_problems(amounts: object, path: Path) -> Iterator[Problem]:
    for name, quantity in amounts.items() if isinstance(amounts, Mapping) else ():
        place, amount = (*path, name), _amount(quantity)
        if not (_RESOURCE.match(str(name)) or is_unresolved(name)):
            message = "is no resource. There are cpu, memory, ephemeral-storage, and devices such as nvidia.com/gpu."
            yield BAD_VALUE.at(place, f"{dotted(place)} {message}")
        elif _is_device(str(name)) and amount and amount != amount.to_integral_value():
            yield BAD_VALUE.at(
                place, f"{dotted(place)} is {shown(quantity)}; Kubernetes gives only whole devices."
            )


def _is_device(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def _amount(quantity: object) -> Decimal | None:
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?)([a-zA-Z]{0,2})", str(quantity))
    return Decimal(match[1]) * _MULTIPLES[match[2]] if match and match[2] in _MULTIPLES else None


def _needs(manifest: Mapping[str, Any], given: Path, needed: Path) -> Iterator[Problem]:
    hidden = any(
        is_unresolved(value_at(manifest, *needed[:length])) for length in range(len(needed))
    )
    if (
        value_at(manifest, *given) is not None
        and value_at(manifest, *needed) is None
        and not hidden
    ):
        yield NEEDS.at(given, f"{dotted(given)} needs {dotted(needed)}, which is missing.")


def _scaling_problems(scaling: object, path: Path) -> Iterator[Problem]:
    if not isinstance(scaling, Mapping):
        return
    fields = spec_schemas(ENDPOINT_CONFIG)["v1"]["properties"]["autoScalingSpec"]["properties"]
    low, high = (
        fields[key]["default"] if scaling.get(key) is None else scaling[key]
        for key in ("minReplicaCount", "maxReplicaCount")
    )
    if is_number(low) and is_number(high) and low > high:
        message = f"minReplicaCount is {shown(low)}, which is above maxReplicaCount, {shown(high)}. Raise the maximum."
        yield CONTRADICTS.at((*path, "minReplicaCount"), f"{dotted(path)}.{message}")
    for trigger in ("cloudWatchTrigger", "prometheusTrigger"):
        if scaling.get(trigger) and scaling.get(f"{trigger}List"):
            message = f"{dotted(path)}.{trigger} has no effect beside {trigger}List. Move it into the list."
            yield NO_EFFECT.at((*path, trigger), message)


def _source_problems(spec: Mapping[str, Any]) -> Iterator[Problem]:
    source, path = spec.get("modelSourceConfig"), ("spec", "modelSourceConfig")
    kind = value_at(source, "modelSourceType")
    if not isinstance(kind, str) or kind not in _SECTIONS:
        return
    for section in filter(None, _SECTIONS.values()):
        given = value_at(source, section) is not None
        if section == _SECTIONS[kind] and not given:
            yield NEEDS.at(
                (*path, "modelSourceType"),
                f"modelSourceType is {kind}, so {dotted(path)} needs {section}.",
            )
        elif section != _SECTIONS[kind] and given:
            yield NO_EFFECT.at(
                (*path, section), f"{section} has no effect, since modelSourceType is {kind}."
            )
    if isinstance(bucket := value_at(source, "s3Storage", "bucketName"), str) and bucket.startswith(
        "s3://"
    ):
        place = (*path, "s3Storage", "bucketName")
        yield BAD_VALUE.at(
            place,
            f"bucketName is {shown(bucket)}. Give the bare name, and the folder as modelLocation.",
        )
    if kind == "kubernetesVolume":
        mount = value_at(spec, "worker", "modelVolumeMount", "name")
        if lacks_volume(spec.get("kubernetes"), mount):
            yield NEEDS.at(
                ("spec", "worker", "modelVolumeMount", "name"),
                f"modelSourceType is {kind}, so spec.kubernetes.volumes needs a volume named {shown(mount)}.",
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


def _port_problems(manifest: Mapping[str, Any]) -> Iterator[Problem]:
    path = ("spec", "worker", "modelInvocationPort", "containerPort")
    port = value_at(manifest, *path)
    if port in _AWS_SIDECAR_PORTS and value_at(manifest, "spec", "metrics", "enabled") is not False:
        yield PORT_TAKEN.at(
            path,
            f"{dotted(path)} is {port}, where AWS's sidecar listens. Move the model to another.",
        )
