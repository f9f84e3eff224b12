"""A cluster on a real API server, reached with the kubectl commands that CDK's provider runs."""

import json
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from sagekeel.errors import SagekeelError
from sagekeel_harness.kubernetes.memory import MemoryCluster
from sagekeel_harness.kubernetes.objects import (
    Identity,
    Manifest,
    Query,
    without_conversion_webhook,
)
from sagekeel_harness.kubernetes.programs import find_program

# A HyperPod cluster's add-ons bring these API groups. We have no CRD of theirs to check against.
_ADD_ON_GROUPS = {"cert-manager.io", "elbv2.k8s.aws", "kubeflow.org"}
_LAMBDA_TIMEOUT = 15 * 60
_POLL_SECONDS = 1


class Server(Protocol):
    kubeconfig: Path
    runs_controllers: bool


def kubectl(server: Server, *arguments: str, stdin: str = "") -> str:
    """Gives its output. Raises SagekeelError with its message."""
    command = [
        str(find_program("kubectl")),
        f"--kubeconfig={server.kubeconfig}",
        f"--cache-dir={server.kubeconfig.with_name('kubectl-cache')}",
        *arguments,
    ]
    try:
        # With no environment it reads no kuberc file, whose defaults could change a command.
        done = subprocess.run(
            command, input=stdin.encode(), env={}, capture_output=True, timeout=_LAMBDA_TIMEOUT
        )
    except subprocess.TimeoutExpired:
        raise SagekeelError(f"kubectl {arguments[0]} did not end in {_LAMBDA_TIMEOUT} s.") from None
    if done.returncode:
        raise SagekeelError(done.stderr.decode(errors="replace").strip())
    return done.stdout.decode()


class ServerCluster:
    """One of the clusters that share the server.

    Args:
        own: The record of this cluster's objects, which follows each command that succeeds.
        others: The other clusters' records. They may use the same names, as on AWS.
    """

    def __init__(
        self,
        server: Server,
        own: MemoryCluster,
        others: Sequence[MemoryCluster],
        note: Callable[[str], None],
    ) -> None:
        self._server = server
        self._own = own
        self._others = others
        self._note = note

    def create(self, manifests: Sequence[Manifest], validate: bool) -> None:
        if any(map(self._is_in_another_cluster, manifests)):
            self._own.create(manifests, validate)  # Only this can tell whether a name is free.
            self._send("apply", manifests, validate)
        else:
            self._send("create", manifests, validate, "--save-config")
            self._own.apply(manifests, validate, None)

    def apply(self, manifests: Sequence[Manifest], validate: bool, prune_label: str | None) -> None:
        pruning = ["--prune", "-l", prune_label] if prune_label else []
        self._send("apply", manifests, validate, *pruning)
        self._own.apply(manifests, validate, prune_label)

    def delete(self, manifests: Sequence[Manifest]) -> None:
        self._own.delete(manifests)
        unshared = [each for each in manifests if not self._is_in_another_cluster(each)]
        if self._server.runs_controllers:
            self._kubectl("delete", "-f", "-", stdin=_stream(unshared))
            return
        try:  # Nothing here would remove a finalizer.
            self._kubectl("delete", "-f", "-", "--wait=false", stdin=_stream(unshared))
        finally:
            for manifest in unshared:
                if manifest["kind"] == "Namespace":
                    self._finalize_namespace(manifest)

    def patch(self, resource: str, namespace: str, patch: str, patch_type: str) -> None:
        # A bare server lacks what EKS, add-ons and charts would have made.
        if self._server.runs_controllers or self._exists(resource, namespace):
            self._kubectl("patch", resource, "-n", namespace, "-p", patch, "--type", patch_type)
        with suppress(SagekeelError):  # It may name a field that only the server has filled in.
            self._own.patch(resource, namespace, patch, patch_type)

    def get(self, query: Query, timeout: float) -> str:
        output_flag = f"-o=jsonpath='{query.template}'"
        deadline = time.monotonic() + timeout
        last_error = None
        while True:
            try:
                quoted = self._kubectl(
                    "get", "-n", query.namespace, query.types, query.name, output_flag
                )
                output = quoted[1:-1]
            except (SagekeelError, UnicodeDecodeError) as error:  # CDK's handler waits on for both.
                output = ""
                last_error = error
            if output or not self._server.runs_controllers:
                return output
            if time.monotonic() > deadline:
                raise SagekeelError(
                    f"Timeout waiting for output from kubectl get {query.types} {query.name} "
                    f"{output_flag} (last_error={last_error})"
                )
            time.sleep(_POLL_SECONDS)

    def _send(self, verb: str, manifests: Sequence[Manifest], validate: bool, *flags: str) -> None:
        sendable = []
        crds = []
        for manifest in manifests:
            if manifest["kind"] == "CustomResourceDefinition":
                sendable.append(without_conversion_webhook(manifest))
                crds.append(f"crd/{manifest['metadata']['name']}")
            elif self._can_check(manifest):
                sendable.append(manifest)
        if not sendable:
            return
        self._make_up_namespaces(sendable)
        validation = [] if validate else ["--validate=false"]
        self._kubectl(verb, "-f", "-", *validation, *flags, stdin=_stream(sendable))
        if crds:  # On AWS, seconds pass before the next resource.
            self._kubectl("wait", "--for=condition=Established", *crds)

    def _can_check(self, manifest: Manifest) -> bool:
        identity = Identity.of(manifest)
        if identity.group not in _ADD_ON_GROUPS:
            return True
        if manifest["apiVersion"] in self._kubectl("api-versions").split():
            return True
        self._note(
            f'{identity.kind} "{identity.name}" was not checked: the server has no CRD for it.'
        )
        return False

    def _make_up_namespaces(self, manifests: Sequence[Manifest]) -> None:
        identities = [Identity.of(manifest) for manifest in manifests]
        given = {"default", *(each.name for each in identities if each.kind == "Namespace")}
        for namespace in sorted({each.namespace for each in identities} - given):
            if not self._exists(f"namespace/{namespace}", namespace):
                made_up = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
                self._kubectl("create", "-f", "-", stdin=json.dumps(made_up))
                self._note(
                    f'The namespace "{namespace}" was made up. '
                    "On AWS it must exist before the deploy."
                )

    def _finalize_namespace(self, namespace: Manifest) -> None:
        path = f"/api/v1/namespaces/{namespace['metadata']['name']}"
        stored = json.loads(self._kubectl("get", "--raw", path))
        finalized = json.dumps(stored | {"spec": {"finalizers": []}})
        self._kubectl("replace", "--raw", f"{path}/finalize", "-f", "-", stdin=finalized)

    def _exists(self, resource: str, namespace: str) -> bool:
        try:
            self._kubectl("get", resource, "-n", namespace, "-o=name")
        except SagekeelError:
            return False
        return True

    def _is_in_another_cluster(self, manifest: Manifest) -> bool:
        return any(Identity.of(manifest) in cluster for cluster in self._others)

    def _kubectl(self, *arguments: str, stdin: str = "") -> str:
        return kubectl(self._server, *arguments, stdin=stdin)


def _stream(manifests: Sequence[Manifest]) -> str:
    return "".join(json.dumps(manifest) for manifest in manifests)
