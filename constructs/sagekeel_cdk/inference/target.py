"""The cluster that a construct's manifests go to: naming them, checking them and applying them."""

import json
import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from types import ModuleType
from typing import Any, TypeAlias

from aws_cdk import Annotations, Duration, Stack, aws_eks, aws_eks_v2
from aws_cdk import aws_s3 as s3
from constructs import Construct, IDependable

from sagekeel.inference.kinds import GROUP
from sagekeel.lint.manifest import check_manifest
from sagekeel.nested import merged, value_at
from sagekeel.problems import Problem
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.checks import check_at_synth, suppression_entries
from sagekeel_cdk.cluster import HyperPodCluster
from sagekeel_cdk.cluster.instance_groups import instance_type_complaint
from sagekeel_cdk.cluster.orchestrator import EksCluster, is_eks_v1
from sagekeel_cdk.inference.option_checks import expect
from sagekeel_cdk.tokens import TokenJson

Cluster: TypeAlias = EksCluster | HyperPodCluster
Manifest: TypeAlias = dict[str, Any]

# The wait runs in one call of CDK's kubectl function, which Lambda ends after 15 minutes.
_LONGEST_WAIT_MINUTES = 14


class Target:
    """One construct's view of its cluster."""

    def __init__(self, scope: Construct, cluster: Cluster) -> None:
        self.scope = scope
        self.subject = scope.node.id
        self._hyperpod = cluster if isinstance(cluster, HyperPodCluster) else None
        self._eks: Any = self._hyperpod.eks_cluster if self._hyperpod else cluster
        self._cdk = _module_for(self.subject, self._eks)
        self._prerequisites: list[IDependable] = (
            [self._hyperpod.inference_ready] if self._hyperpod else []
        )

    def check_nodes(self, instance_types: Sequence[str]) -> None:
        if complaints := [
            complaint for name in instance_types if (complaint := instance_type_complaint(name))
        ]:
            raise ValueError("\n".join(f"{self.subject}: {complaint}" for complaint in complaints))
        held = self._hyperpod.instance_types if self._hyperpod else ()
        known = held and instance_types and not any(map(is_unresolved, [*held, *instance_types]))
        if known and set(held).isdisjoint(instance_types):
            Annotations.of(self.scope).add_warning_v2(
                "sagekeel:no-such-nodes",
                f"No pod can start: the cluster has no {' or '.join(instance_types)} nodes, only {', '.join(held)}.",
            )

    def default_name(self, kind: str) -> str:
        """Readable, the same at every synth, and different for each stack and path."""
        slug = (
            re.sub(r"[^a-z0-9]+", "-", self.subject.lower()).lstrip("0123456789-")[:32].rstrip("-")
        )
        return f"{slug or 'model'}-{self.digest(kind, Stack.of(self.scope).stack_name, self.scope.node.path)}"

    def digest(self, *values: object) -> str:
        """Changes when the values do. Tokens are resolved first, since their text differs from run to run."""
        resolved = Stack.of(self.scope).resolve(json.dumps(values, sort_keys=True))
        return sha256(json.dumps(resolved, sort_keys=True).encode()).hexdigest()[:8]

    def grant_model_read(self, config: Mapping[str, Any], bucket: s3.IBucket | None = None) -> None:
        """Let a HyperPodCluster read the model of a modelSourceConfig. A plain EKS cluster has no role that we know."""
        if self._hyperpod and config.get("modelSourceType") == "s3":
            bucket = bucket or s3.Bucket.from_bucket_name(
                self.scope, "ModelBucket", config["s3Storage"]["bucketName"]
            )
            folder = config.get("modelLocation") or ""
            self._prerequisites.append(
                self._hyperpod.grant_model_read(bucket, folder, scope=self.scope)
            )

    def checked(
        self,
        manifest: Manifest,
        suppress: Mapping[str, str] | None,
        options: Mapping[str, str] | None = None,
        problems: tuple[Problem, ...] = (),
    ) -> Manifest:
        """`manifest` with its suppressions. Errors raise now; warnings, and what a Lazy hides, come at synth.

        Args:
            options: The option that wrote each dotted path, by which an error then names it.
        """
        if errors := [
            problem.message
            for problem in (*problems, *check_manifest(manifest))
            if problem.is_error
        ]:
            text = "\n".join(f"{self.subject}: {message}" for message in errors)
            for path, option in (options or {}).items():
                text = re.sub(rf"(?<![\w.]){re.escape(path)}\b", option, text)
            raise ValueError(text)
        if annotations := suppression_entries(suppress):
            manifest = merged(manifest, {"metadata": {"annotations": annotations}})
        check_at_synth(self.scope, "manifest", TokenJson(self.scope, manifest).known)
        return manifest

    def apply(self, manifests: Sequence[Manifest], *, prune: bool = False) -> Construct:
        """Apply objects together; the last one names the group. With `prune`, one that leaves the group is deleted."""
        kind, namespace, name = identity = _identity(manifests[-1])
        self._claim(identity)
        # The id holds the object's identity, so a rename makes CloudFormation delete the old object.
        # kubectl would leave it running, on its GPUs.
        applied = self._cdk.KubernetesManifest(
            self.scope,
            f"{kind}-{self.digest(namespace, name)}",
            cluster=self._eks,
            manifest=[],
            overwrite=True,
            prune=False,
        )
        resource = applied.node.default_child
        if prune:
            label = f"aws.cdk.eks/prune-{applied.node.addr}"
            manifests = [
                merged(manifest, {"metadata": {"labels": {label: ""}}}) for manifest in manifests
            ]
            resource.add_property_override("PruneLabel", label)
        resource.add_property_override("Manifest", TokenJson(self.scope, manifests).text())
        applied.node.add_dependency(*self._prerequisites)
        self._prerequisites = [applied]
        return applied  # type: ignore[no-any-return]

    def hand_to_operator(
        self, manifest: Manifest, wait: bool, model_bucket: s3.IBucket | None = None
    ) -> None:
        """Apply one of the operator's objects, after granting what its spec makes the operator reach for."""
        spec = manifest["spec"]
        self.grant_model_read(spec.get("modelSourceConfig") or {}, model_bucket)
        if self._hyperpod:
            grant = self._hyperpod.grant_tls(
                certificate_arn=value_at(spec, "tlsConfig", "customCertificateConfig", "acmArn"),
                hosted_zone_id=value_at(spec, "dnsConfig", "hostedZoneId"),
                output_uri=value_at(spec, "tlsConfig", "tlsCertificateOutputS3Uri"),
                scope=self.scope,
            )
            self._prerequisites.append(grant)
        self.apply([manifest])
        if expect(self.subject, "wait", wait, bool):
            self._wait_until_deployed(manifest)

    def _wait_until_deployed(self, manifest: Manifest) -> None:
        """Hold the deploy until the operator reports the object as complete, after each change to it."""
        kind, namespace, name = _identity(manifest)
        # CDK waits for any output at all, and a JSONPath can filter only a list. So ask for a list of one.
        waiter = self._cdk.KubernetesObjectValue(
            self.scope,
            "Deployed",
            cluster=self._eks,
            object_type=f"{kind.lower()}s.{GROUP}",
            object_name=f"--field-selector=metadata.name={name}",
            object_namespace=namespace,
            json_path='.items[?(@.status.state=="DeploymentComplete")].status.state',
            timeout=Duration.minutes(_LONGEST_WAIT_MINUTES),
        )
        waiter.node.add_dependency(*self._prerequisites)
        # Nothing reads this property. When it changes, CloudFormation waits again.
        resource = waiter.node.default_child.node.default_child
        resource.add_property_override("Spec", TokenJson(self.scope, manifest["spec"]).text())

    def _claim(self, identity: tuple[str, str, str]) -> None:
        """Two constructs that wrote one object would overwrite each other in silence."""
        if any(map(is_unresolved, identity)):
            return
        claim = ":".join(("sagekeel", self._eks.node.addr, *identity))
        if owner := self._eks.stack.node.try_find_child(claim):
            raise ValueError(
                f"{self.subject}: {owner.node.get_context('owner')} already puts the {identity[0]} "
                f"{identity[1]}/{identity[2]} on this cluster. Give one of them another name."
            )
        Construct(self._eks.stack, claim).node.set_context("owner", self.scope.node.path)


def _identity(manifest: Manifest) -> tuple[str, str, str]:
    return (
        manifest["kind"],
        value_at(manifest, "metadata", "namespace") or "default",
        manifest["metadata"]["name"],
    )


def _module_for(subject: str, cluster: Any) -> ModuleType:
    if not hasattr(cluster, "add_manifest"):
        raise ValueError(
            f"{subject}: cluster is {cluster!r}; it must be a cluster of aws_eks or aws_eks_v2, or a HyperPodCluster."
        )
    if is_eks_v1(cluster):
        return aws_eks
    if cluster.kubectl_provider is None:
        raise ValueError(
            f"{subject}: the cluster has no kubectl provider, so nothing can apply a manifest to it. "
            "Give it kubectl_provider_options, or kubectl_provider if it is imported."
        )
    return aws_eks_v2
