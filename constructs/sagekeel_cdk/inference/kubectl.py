"""Runs kubectl during a deploy, through CDK's provider: one step after another."""

from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any

from aws_cdk import Duration, Fn, RemovalPolicy, Stack, aws_eks, aws_eks_v2
from constructs import Construct, IDependable, Node

from sagekeel.inference.kinds import Manifest
from sagekeel_cdk.cluster.orchestrator import is_eks_v1
from sagekeel_cdk.tokens import TokenJson

# A wait runs in one call of CDK's kubectl function, which Lambda ends after 15 minutes.
_LONGEST_WAIT_MINUTES = 14
# CDK's provider always runs `kubectl patch`. With this in place of an object, that does nothing.
_NO_OBJECT = "--help"
# CDK's provider waits until kubectl prints text. This byte is no UTF-8, so it keeps it waiting.
_NOT_TEXT = r'"\xff"'


class Kubectl:
    """Each method adds one resource to `scope`, which depends on the one before.

    CDK's provider gives `kubectl get` one argument and a JSONPath. So `which` is one --selector or
    --field-selector, and `items` is a JSONPath into the list that it selects.

    Nothing reads a step's property `Spec`. When it changes, CloudFormation runs the step again.
    """

    def __init__(self, scope: Construct, subject: str, stack: Stack, eks: Any) -> None:
        self._scope = scope
        self._stack = stack
        self._eks = eks
        self._cdk = _module_for(subject, eks)
        self._prerequisites: list[IDependable] = []

    def after(self, *prerequisites: IDependable) -> None:
        """Hold the next step until these are deployed."""
        self._prerequisites += prerequisites

    def apply(
        self,
        id: str,
        manifests: Sequence[Manifest],
        *,
        overwrite: bool,
        removal_policy: RemovalPolicy | None = None,
    ) -> None:
        """Create or update objects, and delete them when the resource goes.

        Args:
            overwrite: Whether a create takes over objects that exist.
        """
        self.add_manifest(id, removal_policy).set(
            Manifest=self.json_text(manifests), Overwrite=overwrite
        )

    def add_manifest(
        self, id: str, removal_policy: RemovalPolicy | None = None
    ) -> ManifestResource:
        """As `apply`, with the properties left for the caller to set."""
        step = self._cdk.KubernetesManifest(
            self._scope,
            id,
            cluster=self._eks,
            manifest=[],
            prune=False,
            removal_policy=removal_policy,
        )
        return ManifestResource(self._add(step))

    def json_text(self, value: object) -> str:
        return TokenJson(self._stack, value).text()

    def look_up(
        self,
        id: str,
        *,
        types: str,
        namespace: str,
        which: str,
        json_path: str,
        again_for: object = None,
    ) -> aws_eks.KubernetesObjectValue:
        """The deploy waits until `kubectl get` prints anything. That is the step's `value`.

        Args:
            json_path: Without its outer braces.
            again_for: Look again whenever this changes.
        """
        step: aws_eks.KubernetesObjectValue = self._cdk.KubernetesObjectValue(
            self._scope,
            id,
            cluster=self._eks,
            object_type=types,
            object_namespace=namespace,
            object_name=which,
            json_path=json_path,
            timeout=_longest_wait(),
        )
        node = self._add(step)
        if again_for:
            _set_properties(_custom_resource(node), Spec=self.json_text(again_for))
        return step

    def wait_until(self, id: str, manifest: Manifest, condition: str) -> None:
        """After each change to an object, wait until a JSONPath comparison holds for it."""
        # A JSONPath can filter only a list, so ask for a list of one.
        self.look_up(
            id,
            types=resource_type(manifest),
            namespace=namespace_of(manifest),
            which=named(manifest),
            json_path=f".items[?({condition})].metadata.name",
            again_for=manifest["spec"],
        )

    def wait_until_none(
        self,
        id: str,
        *,
        types: str,
        namespace: str,
        which: str,
        items: Sequence[str],
        goal: str,
        again_for: object = None,
    ) -> None:
        """Wait until each JSONPath in `items` finds nothing. A time-out's message holds `goal`."""
        self.look_up(
            id,
            types=types,
            namespace=namespace,
            which=which,
            json_path=_for_each(items, f"{{{_NOT_TEXT}}}", then=goal),
            again_for=again_for,
        )

    def choose(
        self,
        id: str,
        manifest: Manifest,
        *,
        which: str,
        items: Sequence[str],
        if_found: str,
        otherwise: str,
        again_for: object,
    ) -> str:
        """A token: `if_found` if any JSONPath in `items` finds something, else `otherwise`."""
        candidates = self.look_up(
            id,
            types=resource_type(manifest),
            namespace=namespace_of(manifest),
            which=which,
            json_path=_for_each(items, f"{if_found},", then=otherwise),
            again_for=again_for,
        )
        return Fn.select(0, Fn.split(",", candidates.value))

    def patch_if(
        self, id: str, manifest: Manifest, *, which: str, items: str, patch: list[Any]
    ) -> None:
        """At each change to an object, send it a JSON patch if the JSONPath `items` finds any."""
        reference = self.choose(
            f"{id}Needed",
            manifest,
            which=which,
            items=[items],
            if_found=f"{resource_type(manifest)}/{manifest['metadata']['name']}",
            otherwise=_NO_OBJECT,
            again_for=manifest["spec"],
        )
        step = self._cdk.KubernetesPatch(
            self._scope,
            id,
            cluster=self._eks,
            resource_name=reference,
            resource_namespace=namespace_of(manifest),
            patch_type=self._cdk.PatchType.JSON,
            apply_patch={},
            restore_patch={},
            removal_policy=RemovalPolicy.RETAIN,  # There is nothing to restore.
        )
        _set_properties(
            _custom_resource(self._add(step)),
            ApplyPatchJson=self.json_text(patch),
            Spec=self.json_text(manifest["spec"]),
        )

    def _add(self, step: Construct) -> Node:
        node = step.node
        if self._prerequisites:
            node.add_dependency(*self._prerequisites)
        self._prerequisites = [step]
        return node


class ManifestResource:
    """The CloudFormation resource of one `Kubectl.add_manifest`."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def prune_label(self) -> str:
        """The label that CDK would put on its objects."""
        return f"aws.cdk.eks/prune-{self._node.addr}"

    def set(self, **properties: object) -> None:
        """Call this once, with all of them."""
        _set_properties(self._node.default_child, **properties)


def namespace_of(manifest: Manifest) -> str:
    return str(manifest["metadata"].get("namespace") or "default")


def named(manifest: Manifest) -> str:
    """The argument that narrows a list to this object."""
    return f"--field-selector=metadata.name={manifest['metadata']['name']}"


def resource_type(manifest: Manifest) -> str:
    """Such as services, or ingresses.networking.k8s.io."""
    kind = manifest["kind"].lower()
    plural = f"{kind}es" if kind.endswith("s") else f"{kind}s"
    group, _, _ = manifest["apiVersion"].rpartition("/")
    return f"{plural}.{group}" if group else plural


def _for_each(items: Sequence[str], printed: str, *, then: str) -> str:
    """A JSONPath template, without its outer braces: `printed` for each item, and `then` once."""
    loops = "".join(f"{{range {path}}}{printed}{{end}}" for path in items)
    return f'{loops}{{"{then}"}}'[1:-1]


@cache
def _longest_wait() -> Duration:
    return Duration.minutes(_LONGEST_WAIT_MINUTES)


def _custom_resource(step: Node) -> Any:
    return step.find_child("Resource").node.default_child


def _set_properties(resource: Any, **properties: object) -> None:
    """CDK merges these into its own. Each call into Node is slow, so one call sets them all."""
    resource.add_override("Properties", properties)


def _module_for(subject: str, cluster: Any) -> ModuleType:
    if not hasattr(cluster, "add_manifest"):
        raise ValueError(
            f"{subject}: cluster is {cluster!r}; "
            "it must be a cluster of aws_eks or aws_eks_v2, or a HyperPodCluster."
        )
    if is_eks_v1(cluster):
        return aws_eks
    if cluster.kubectl_provider is None:
        raise ValueError(
            f"{subject}: the cluster has no kubectl provider, so nothing can apply a manifest to "
            "it. Give it kubectl_provider_options, or kubectl_provider if it is imported."
        )
    return aws_eks_v2
