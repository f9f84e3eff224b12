"""Custom::AWSCDK-EKS-KubernetesResource: what CDK's kubectl provider would do with a manifest."""

import copy
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from sagekeel.errors import SagekeelError
from sagekeel.nested import value_at
from sagekeel_harness.aws.cloudformation.resource import Declared, Made

if TYPE_CHECKING:
    from sagekeel_harness.kubernetes import ApiServer

Manifest = dict[str, Any]
# A HyperPod cluster's add-ons bring these API groups. We have no CRD of theirs to check against.
_ADD_ON_GROUPS = {"cert-manager.io", "elbv2.k8s.aws", "kubeflow.org"}


class _Identity(NamedTuple):
    cluster: str
    group: str
    kind: str
    namespace: str
    name: str


class Manifests:
    """Keeps the objects, and sends them to the API server when there is one."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self.server: ApiServer | None = None
        self._note = note
        self._held: dict[_Identity, Manifest] = {}

    def held(self) -> list[Manifest]:
        return copy.deepcopy(list(self._held.values()))

    def put(self, declared: Declared, old: Made | None) -> Made:
        wanted, before = _objects(declared), dict(self._held)
        if old is None and not declared.is_true("Overwrite"):
            for identity in wanted.keys() & before.keys():
                raise SagekeelError(
                    f'{identity.kind} "{identity.name}" already exists. To adopt it, pass overwrite.'
                )
        try:
            for identity, manifest in wanted.items():
                self._apply(identity, manifest, strict=not declared.is_true("SkipValidation"))
        except SagekeelError:
            self._remove(wanted.keys() - before.keys())
            for identity in wanted.keys() & before.keys():
                self._apply(identity, before[identity], strict=False)
            raise
        if old and declared.properties.get("PruneLabel"):
            self._remove(_objects(old.declared).keys() - wanted.keys())
        return Made(declared, declared.name("Name"))

    def delete(self, made: Made) -> None:
        self._remove(_objects(made.declared))

    def _apply(self, identity: _Identity, manifest: Manifest, strict: bool) -> None:
        if self.server is not None and self._held.get(identity) != manifest:
            self._send(self.server, identity, manifest, strict)
        self._held[identity] = manifest

    def _send(
        self, server: "ApiServer", identity: _Identity, manifest: Manifest, strict: bool
    ) -> None:
        if identity.group in _ADD_ON_GROUPS and not server.serves(manifest):
            self._note(
                f'{identity.kind} "{identity.name}" was not checked: the server has no CRD for it.'
            )
            return
        namespace = {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": identity.namespace},
        }
        if server.get(namespace) is None:
            server.apply(namespace)
            self._note(
                f'The namespace "{identity.namespace}" was made up. On AWS it must exist before the deploy.'
            )
        server.apply(manifest, strict=strict)

    def _remove(self, identities: Iterable[_Identity]) -> None:
        for identity in identities:
            manifest = self._held.pop(identity, None)
            # All clusters share the one server, so another may still hold an object of this name there.
            if (
                manifest
                and self.server
                and not any(other[1:] == identity[1:] for other in self._held)
            ):
                with suppress(
                    SagekeelError
                ):  # As CDK's provider does, so that a stack can always be deleted.
                    self.server.delete(manifest)


def _objects(declared: Declared) -> dict[_Identity, Manifest]:
    cluster = f"{declared.region}/{declared.properties.get('ClusterName')}"
    try:
        listed = json.loads(declared.required("Manifest"))
    except ValueError as error:
        raise SagekeelError(f"Its Manifest is not JSON: {error}") from None
    objects = {}
    for entry in listed if isinstance(listed, list) else [listed]:
        for manifest in entry.get("items", []) if value_at(entry, "kind") == "List" else [entry]:
            match manifest:
                case {
                    "apiVersion": str(version),
                    "kind": str(kind),
                    "metadata": {"name": str(name)} as metadata,
                }:
                    namespace = metadata.get("namespace") or "default"
                    objects[
                        _Identity(cluster, version.rpartition("/")[0], kind, namespace, name)
                    ] = manifest
                case _:
                    raise SagekeelError(
                        "Each object of a manifest needs apiVersion, kind and metadata.name."
                    )
    return objects
