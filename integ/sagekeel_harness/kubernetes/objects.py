"""Kubernetes objects, and the kubectl commands that a deploy runs on them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

from sagekeel.nested import mapping_at

type Manifest = dict[str, Any]


class Identity(NamedTuple):
    """What tells one object of a cluster from another."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> Self:
        metadata = manifest["metadata"]
        group = manifest["apiVersion"].rpartition("/")[0]
        namespace = metadata.get("namespace") or "default"
        return cls(group, manifest["kind"], namespace, metadata["name"])


def without_conversion_webhook(crd: Mapping[str, Any]) -> Manifest:
    """A conversion webhook is a pod, which does not run here."""
    return {**crd, "spec": mapping_at(crd, "spec") | {"conversion": {"strategy": "None"}}}


class Query(NamedTuple):
    """The arguments of `kubectl get -n NAMESPACE TYPES NAME -o=jsonpath=TEMPLATE`."""

    types: str
    name: str
    """An object's name, or a flag that selects several."""
    namespace: str
    template: str


class Cluster(Protocol):
    """Each method is the kubectl command of its name, and raises SagekeelError if that fails."""

    def create(self, manifests: Sequence[Manifest], validate: bool) -> None: ...

    def apply(
        self, manifests: Sequence[Manifest], validate: bool, prune_label: str | None
    ) -> None: ...

    def delete(self, manifests: Sequence[Manifest]) -> None: ...

    def patch(self, resource: str, namespace: str, patch: str, patch_type: str) -> None: ...

    def get(self, query: Query, timeout: float) -> str:
        """Waits for output. Where no controller runs, none can come, so it may give "" at once."""
