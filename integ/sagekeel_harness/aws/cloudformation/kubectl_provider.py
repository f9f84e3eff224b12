"""The custom resources of CDK's kubectl provider. Each makes the call that CDK's handler makes."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.nested import value_at
from sagekeel_harness.aws.cloudformation.resource import Declared, Made
from sagekeel_harness.kubernetes.clusters import Clusters
from sagekeel_harness.kubernetes.objects import Cluster, Manifest, Query

MANIFEST_TYPE = "Custom::AWSCDK-EKS-KubernetesResource"
PATCH_TYPE = "Custom::AWSCDK-EKS-KubernetesPatch"
OBJECT_VALUE_TYPE = "Custom::AWSCDK-EKS-KubernetesObjectValue"


@dataclass(frozen=True)
class Manifests:
    """KubernetesManifest. A call that fails part-way leaves what it did."""

    clusters: Clusters

    def put(self, declared: Declared, old: Made | None) -> Made:
        cluster = _cluster_of(declared, self.clusters)
        manifests = _manifests(declared)
        validate = not declared.is_true("SkipValidation")
        if old:
            cluster.apply(manifests, validate, declared.properties.get("PruneLabel"))
        elif declared.is_true("Overwrite"):
            cluster.apply(manifests, validate, None)
        else:
            cluster.create(manifests, validate)
        return Made(declared, _physical_id(declared))

    def delete(self, made: Made) -> None:
        """Deletes whatever the manifest names, whoever made it. CDK's handler ignores errors."""
        with suppress(SagekeelError):
            _cluster_of(made.declared, self.clusters).delete(_manifests(made.declared))


@dataclass(frozen=True)
class Patches:
    """KubernetesPatch."""

    clusters: Clusters

    def put(self, declared: Declared, old: Made | None) -> Made:
        self._patch(declared, declared.required("ApplyPatchJson"))
        return Made(declared, _physical_id(declared))

    def delete(self, made: Made) -> None:
        self._patch(made.declared, made.declared.required("RestorePatchJson"))

    def _patch(self, declared: Declared, patch: str) -> None:
        _cluster_of(declared, self.clusters).patch(
            declared.required("ResourceName"),
            declared.required("ResourceNamespace"),
            patch,
            declared.required("PatchType"),
        )


@dataclass(frozen=True)
class ObjectValues:
    """KubernetesObjectValue, which waits until `kubectl get` prints something."""

    clusters: Clusters
    note: Callable[[str], None]

    def put(self, declared: Declared, old: Made | None) -> Made:
        query = Query(
            types=declared.required("ObjectType"),
            name=declared.required("ObjectName"),
            namespace=declared.required("ObjectNamespace"),
            template=f"{{{declared.required('JsonPath')}}}",
        )
        timeout = int(declared.required("TimeoutSeconds"))
        value = _cluster_of(declared, self.clusters).get(query, timeout)
        if value:
            return Made(declared, _physical_id(declared), {"Value": value})
        self.note(
            f"{declared.stack}: the deploy did not wait for {query.types}: no controller runs."
        )
        return Made(declared, _physical_id(declared))

    def delete(self, made: Made) -> None:
        pass


def _cluster_of(declared: Declared, clusters: Clusters) -> Cluster:
    name = declared.properties.get("ClusterName")
    return clusters.named(f"{declared.account}/{declared.region}/{name}")


def _physical_id(declared: Declared) -> str:
    """It never changes, so CloudFormation never replaces one of these resources."""
    return declared.name("Name")


def _manifests(declared: Declared) -> list[Manifest]:
    try:
        entries = json.loads(declared.required("Manifest"))
    except ValueError as error:
        raise SagekeelError(f"Its Manifest is not JSON: {error}") from None
    if not isinstance(entries, list):
        entries = [entries]
    manifests: list[Any] = []
    for entry in entries:
        if value_at(entry, "kind") == "List":
            manifests.extend(entry.get("items", []))
        else:
            manifests.append(entry)
    for manifest in manifests:
        match manifest:
            case {"apiVersion": str(), "kind": str(), "metadata": {"name": str()}}:
                continue
        raise SagekeelError("Each object of a manifest needs apiVersion, kind and metadata.name.")
    return manifests
