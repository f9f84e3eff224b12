"""A cluster in memory, for deploys that have no API server.

It follows kubectl in what is created, merged, pruned and deleted. It checks no schema.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.nested import mapping_at, merged, value_at
from sagekeel_harness.kubernetes import jsonpath
from sagekeel_harness.kubernetes.objects import Identity, Manifest, Query
from sagekeel_harness.kubernetes.patches import patched, three_way_merge

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# `kubectl apply --prune` looks at no other kinds.
_PRUNED_IN_NAMESPACES = {
    *("ConfigMap", "CronJob", "DaemonSet", "Deployment", "Endpoints", "Ingress", "Job", "Pod"),
    *("PersistentVolumeClaim", "ReplicaSet", "ReplicationController", "Secret", "Service"),
    "StatefulSet",
}
_PRUNED_EVERYWHERE = {"Namespace", "PersistentVolume"}
_ONE_REPLICA_BY_DEFAULT = {"Deployment", "ReplicaSet", "StatefulSet"}
_REQUIREMENT = re.compile(r"(?:\([^)]*\)|[^,])+")
_SET_REQUIREMENT = re.compile(r"(?P<key>\S+) +(?P<operator>in|notin) *\((?P<values>.*)\)")


class MemoryCluster:
    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._objects: dict[Identity, Manifest] = {}

    def __contains__(self, identity: Identity) -> bool:
        return identity in self._objects

    def objects(self) -> list[Manifest]:
        """Each as it stands, without the annotation that kubectl adds."""
        manifests = deepcopy(list(self._objects.values()))
        for manifest in manifests:
            annotations = mapping_at(manifest, "metadata", "annotations")
            annotations.pop(_LAST_APPLIED, None)
            if not annotations:
                manifest["metadata"].pop("annotations", None)
        return manifests

    def create(self, manifests: Sequence[Manifest], validate: bool) -> None:
        errors = []
        for manifest in manifests:
            identity = Identity.of(manifest)
            if identity in self._objects:
                errors.append(
                    f'Error from server (AlreadyExists): {identity.kind} "{identity.name}" '
                    "already exists"
                )
            else:
                self._apply(manifest)
        if errors:
            raise SagekeelError("\n".join(errors))

    def apply(self, manifests: Sequence[Manifest], validate: bool, prune_label: str | None) -> None:
        if prune_label:
            manifests = [each for each in manifests if _matches_labels(each, prune_label)]
        if not manifests:
            raise SagekeelError("error: no objects passed to apply")
        for manifest in manifests:
            self._apply(manifest)
        if prune_label:
            self._prune(prune_label, {Identity.of(manifest) for manifest in manifests})

    def delete(self, manifests: Sequence[Manifest]) -> None:
        for manifest in manifests:
            self._objects.pop(Identity.of(manifest), None)

    def patch(self, resource: str, namespace: str, patch: str, patch_type: str) -> None:
        if resource == "--help":  # How a stack says that there is nothing to patch.
            return
        types, _, name = resource.partition("/")
        found = self._select(types, name, namespace)
        if not found:
            self._note(f"{resource} was not patched: no manifest made it. On AWS it must exist.")
        for manifest in found:
            self._objects[Identity.of(manifest)] = patched(manifest, patch, patch_type)

    def get(self, query: Query, timeout: float) -> str:
        found = self._select(query.types, query.name, query.namespace)
        if query.name.startswith("-"):
            return jsonpath.render(query.template, {"kind": "List", "items": found})
        return jsonpath.render(query.template, found[0]) if found else ""

    def _apply(self, manifest: Manifest) -> None:
        identity = Identity.of(manifest)
        live = self._objects.get(identity, {})
        last = json.loads(value_at(live, "metadata", "annotations", _LAST_APPLIED) or "{}")
        result = three_way_merge(last, manifest, live)
        had_count = "replicas" in mapping_at(live, "spec")
        if identity.kind in _ONE_REPLICA_BY_DEFAULT and had_count:
            result.setdefault("spec", {}).setdefault("replicas", 1)
        record = {"metadata": {"annotations": {_LAST_APPLIED: json.dumps(manifest)}}}
        self._objects[identity] = merged(result, record)

    def _prune(self, label: str, applied: set[Identity]) -> None:
        namespaces = {each.namespace for each in applied if each.kind not in _PRUNED_EVERYWHERE}
        for identity, manifest in list(self._objects.items()):
            is_in_reach = identity.kind in _PRUNED_EVERYWHERE or (
                identity.kind in _PRUNED_IN_NAMESPACES and identity.namespace in namespaces
            )
            if is_in_reach and identity not in applied and _matches_labels(manifest, label):
                del self._objects[identity]

    def _select(self, types: str, name: str, namespace: str) -> list[Manifest]:
        return [
            manifest
            for type_name in types.split(",")
            for identity, manifest in self._objects.items()
            if _is_kind(type_name, identity.kind)
            and (identity.namespace == namespace or identity.kind in _PRUNED_EVERYWHERE)
            and _is_selected(manifest, name)
        ]


def _is_kind(type_name: str, kind: str) -> bool:
    """Whether a name such as "deployment" or "ingresses.networking.k8s.io" means this kind."""
    singular = kind.lower()
    names = (singular, f"{singular}s", f"{singular}es", f"{singular.removesuffix('y')}ies")
    return type_name.lower().partition(".")[0] in names


def _is_selected(manifest: Manifest, name_or_flag: str) -> bool:
    flag, _, selector = name_or_flag.partition("=")
    if flag in ("--selector", "-l"):
        return _matches_labels(manifest, selector)
    if flag == "--field-selector":
        fields = {f"metadata.{key}": value for key, value in manifest["metadata"].items()}
        return _matches(fields, selector)
    return bool(manifest["metadata"]["name"] == name_or_flag)


def _matches_labels(manifest: Manifest, selector: str) -> bool:
    return _matches(mapping_at(manifest, "metadata", "labels"), selector)


def _matches(values: Mapping[str, Any], selector: str) -> bool:
    return all(_meets(values, requirement) for requirement in _REQUIREMENT.findall(selector))


def _meets(values: Mapping[str, Any], requirement: str) -> bool:
    requirement = requirement.strip()
    if among := _SET_REQUIREMENT.fullmatch(requirement):
        is_listed = values.get(among["key"]) in among["values"].replace(" ", "").split(",")
        return is_listed == (among["operator"] == "in")
    if "!=" in requirement:
        return not _meets(values, requirement.replace("!=", "="))
    if "=" in requirement:
        key, _, wanted = requirement.replace("==", "=").partition("=")
        return values.get(key) == wanted
    if requirement.startswith("!"):
        return requirement.removeprefix("!") not in values
    return requirement in values
