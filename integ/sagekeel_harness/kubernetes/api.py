"""A Kubernetes API server of our own, with a small client for tests. Deploys use kubectl."""

import json
import ssl
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx

from sagekeel.errors import SagekeelError
from sagekeel.nested import mapping_at, merged, value_at
from sagekeel_harness.kubernetes.control_plane import control_plane
from sagekeel_harness.kubernetes.objects import without_conversion_webhook
from sagekeel_harness.pods.waiting import wait_until

type Manifest = Mapping[str, Any]
_PATIENCE = 120  # Seconds. It takes about three on an idle machine.


class ManifestRejected(SagekeelError):
    """The API server refused an object. The message is the server's."""


class ApiServer:
    """A real kube-apiserver and etcd, from PATH, that run for a `with` block and hold these CRDs.

    It validates and stores objects. No controller and no pod runs.
    """

    runs_controllers = False
    kubeconfig: Path
    """For kubectl and other clients, while the block lasts."""

    def __init__(self, crds: Iterable[Manifest] = ()) -> None:
        self._crds = list(crds)
        self._open = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            plane = stack.enter_context(control_plane())
            self._plane = plane
            self._collections: dict[tuple[str, str], Manifest] = {}
            trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._http = stack.enter_context(
                httpx.Client(
                    base_url=plane.url,
                    headers={"Authorization": f"Bearer {plane.token}"},
                    verify=trust,
                    trust_env=False,
                    timeout=_PATIENCE,
                )
            )
            # It writes the key after the certificate.
            self._wait("write its certificate", (plane.folder / "apiserver.key").exists)
            trust.load_verify_locations(plane.certificate)
            self._wait("get ready", self._ready)
            self.kubeconfig = self._write_kubeconfig()
            for crd in self._crds:
                self.apply(crd)
            self._open = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()

    def apply(
        self, manifest: Manifest, dry_run: bool = False, strict: bool = True
    ) -> dict[str, Any]:
        """Creates or replaces an object, and gives it as stored. Raises ManifestRejected.

        Unless `strict`, unknown fields are dropped and not refused.
        """
        is_crd = manifest.get("kind") == "CustomResourceDefinition"
        if is_crd:
            manifest = without_conversion_webhook(manifest)
        options = {"fieldValidation": "Strict" if strict else "Ignore"}
        if dry_run:
            options["dryRun"] = "All"
        if existing := self.get(manifest):
            version = existing["metadata"]["resourceVersion"]
            manifest = merged(manifest, {"metadata": {"resourceVersion": version}})
            stored = self._call("PUT", self._address(manifest), manifest, options)
        else:
            stored = self._call("POST", self._collection(manifest), manifest, options)
        if is_crd and not dry_run:
            name = stored["metadata"]["name"]
            self._wait(f"serve {name}", lambda: self._established(stored["spec"]))
        return stored

    def get(self, manifest: Manifest) -> dict[str, Any] | None:
        """The stored object with this one's apiVersion, kind, namespace and name, if any."""
        if not value_at(manifest, "metadata", "name"):
            return None
        response = self._send("GET", self._address(manifest))
        return None if response.status_code == httpx.codes.NOT_FOUND else _body(response)

    def delete(self, manifest: Manifest) -> None:
        """Deletes that object, if it exists."""
        if self.get(manifest) is None:
            return
        address = self._address(manifest)
        left = self._call("DELETE", address, {"propagationPolicy": "Background"})
        if manifest["kind"] == "Namespace":  # Its controller would do this.
            self._call("PUT", f"{address}/finalize", {**left, "spec": {"finalizers": []}})

    def serves(self, manifest: Manifest) -> bool:
        """Whether the server knows this apiVersion and kind."""
        return (
            self._resource(str(manifest.get("apiVersion")), str(manifest.get("kind"))) is not None
        )

    def _address(self, manifest: Manifest) -> str:
        return f"{self._collection(manifest)}/{quote(str(manifest['metadata']['name']), safe='')}"

    def _collection(self, manifest: Manifest) -> str:
        version = str(manifest.get("apiVersion"))
        kind = str(manifest.get("kind"))
        resource = self._resource(version, kind)
        if resource is None:
            raise ManifestRejected(f'no matches for kind "{kind}" in version "{version}"')
        if not resource["namespaced"]:
            return f"{_root(version)}/{resource['name']}"
        namespace = str(mapping_at(manifest, "metadata").get("namespace") or "default")
        return f"{_root(version)}/namespaces/{quote(namespace, safe='')}/{resource['name']}"

    def _resource(self, version: str, kind: str) -> Manifest | None:
        if (version, kind) not in self._collections:
            response = self._send("GET", _root(version))
            resources = response.json().get("resources", []) if response.is_success else []
            for resource in resources:
                if "/" not in resource["name"]:  # Not a subresource, such as deployments/scale.
                    self._collections[version, resource["kind"]] = resource
        return self._collections.get((version, kind))

    def _established(self, crd: Manifest) -> bool:
        versions = [
            f"{crd['group']}/{version['name']}" for version in crd["versions"] if version["served"]
        ]
        return all(self._resource(version, crd["names"]["kind"]) for version in versions)

    def _ready(self) -> bool:
        try:
            return all(
                self._http.get(path).is_success
                for path in ("/readyz", "/api/v1/namespaces/default")
            )
        except httpx.TransportError:
            return False

    def _call(
        self, method: str, path: str, body: Manifest, options: dict[str, str] | None = None
    ) -> dict[str, Any]:
        return _body(self._send(method, path, json=body, params=options))

    def _send(self, method: str, path: str, **request: Any) -> httpx.Response:
        try:
            return self._http.request(method, path, **request)
        except httpx.TransportError as error:
            raise SagekeelError(
                f"The Kubernetes API server does not answer: {error}\n{self._plane.logs()}"
            ) from error

    def _wait(self, what: str, done: Callable[[], bool]) -> None:
        with suppress(TimeoutError):
            wait_until(lambda: self._plane.stopped() or done(), timeout=_PATIENCE)
        if stopped := self._plane.stopped():
            problem = f"did not {what}: {' and '.join(stopped)} stopped"
        elif not done():
            problem = f"did not {what} in {_PATIENCE} s"
        else:
            return
        raise SagekeelError(f"The Kubernetes API server {problem}.\n{self._plane.logs()}")

    def _write_kubeconfig(self) -> Path:
        plane = self._plane
        cluster = {"server": plane.url, "certificate-authority": str(plane.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sagekeel",
            "clusters": [{"name": "sagekeel", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": plane.token}}],
            "contexts": [{"name": "sagekeel", "context": {"cluster": "sagekeel", "user": "admin"}}],
        }
        path = plane.folder / "kubeconfig"
        path.write_text(json.dumps(config))
        return path


def _root(version: str) -> str:
    return f"/apis/{quote(version)}" if "/" in version else f"/api/{quote(version)}"


def _body(response: httpx.Response) -> dict[str, Any]:
    body: dict[str, Any] = response.json()
    if response.is_error:
        raise ManifestRejected(body["message"])
    return body
