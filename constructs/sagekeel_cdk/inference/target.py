"""The cluster that a construct's manifests go to: their names, their checks and their grants."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from hashlib import sha256
from typing import Any

from aws_cdk import Annotations, Stack
from aws_cdk import aws_s3 as s3
from constructs import Construct

from sagekeel.inference.kinds import Manifest
from sagekeel.lint.manifest import check_manifest
from sagekeel.lint.manifest.field_names import FieldNames
from sagekeel.nested import merged, value_at
from sagekeel.problems import Path, Problem, raise_errors
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.checks import check_at_synth, suppression_entries
from sagekeel_cdk.cluster import HyperPodCluster
from sagekeel_cdk.cluster.instance_groups import instance_type_complaint
from sagekeel_cdk.cluster.orchestrator import EksCluster
from sagekeel_cdk.inference.kubectl import Kubectl, namespace_of
from sagekeel_cdk.inference.model import ModelSource
from sagekeel_cdk.tokens import TokenJson

type Cluster = EksCluster | HyperPodCluster

_ANY_TOKEN = re.compile(r"\{Token\[|e\+289")
_owners: dict[tuple[object, ...], str] = {}
"""The path of the construct that writes each object, by cluster, kind, namespace and name."""


class Target:
    """One construct's view of its cluster."""

    def __init__(self, scope: Construct, cluster: Cluster) -> None:
        self.scope = scope
        # Each property of a construct is a call into Node, so these are read once.
        self._stack = Stack.of(scope)
        node = scope.node
        self._path = node.path
        self.subject = node.id
        self.hyperpod = cluster if isinstance(cluster, HyperPodCluster) else None
        self._eks: Any = self.hyperpod.eks_cluster if self.hyperpod else cluster
        self.kubectl = Kubectl(scope, self.subject, self._stack, self._eks)
        if self.hyperpod:
            self.kubectl.after(self.hyperpod.inference_ready)

    def warn(self, id: str, message: str) -> None:
        Annotations.of(self.scope).add_warning_v2(f"sagekeel:{id}", message)

    def check_nodes(self, instance_types: Sequence[str]) -> None:
        complaints = filter(None, map(instance_type_complaint, instance_types))
        if message := "\n".join(f"{self.subject}: {complaint}" for complaint in complaints):
            raise ValueError(message)
        held = self.hyperpod.instance_types if self.hyperpod else ()
        if not held or not instance_types or any(map(is_unresolved, [*held, *instance_types])):
            return
        if set(held).isdisjoint(instance_types):
            self.warn(
                "no-such-nodes",
                f"No pod can start: the cluster has no {' or '.join(instance_types)} nodes, "
                f"only {', '.join(held)}.",
            )

    def default_name(self, kind: str) -> str:
        """Readable, the same at every synth, and different for each stack and path."""
        slug = re.sub(r"[^a-z0-9]+", "-", self.subject.lower())
        slug = slug.lstrip("0123456789-")[:32].rstrip("-")
        return f"{slug or 'model'}-{self.identity(kind)}"

    def identity(self, kind: str) -> str:
        """Tells this construct from any other, in any stack."""
        return self.digest(kind, self._stack.stack_name, self._path)

    def digest(self, *values: object) -> str:
        """Changes when the values do. Tokens are resolved first: their text differs in each run."""
        text = json.dumps(values, sort_keys=True)
        resolved = self._stack.resolve(text) if _ANY_TOKEN.search(text) else text
        return sha256(json.dumps(resolved, sort_keys=True).encode()).hexdigest()[:8]

    def resource_id(self, manifest: Manifest) -> str:
        """The id of the resource that applies an object, which no other construct may write.

        It holds the object's name, so that a rename makes CloudFormation delete the old object.
        kubectl would leave that running, on its GPUs.
        """
        kind = manifest["kind"]
        namespace = namespace_of(manifest)
        name = manifest["metadata"]["name"]
        if not is_unresolved(namespace + name):
            self._reserve(kind, namespace, name)
        return f"{kind}-{self.digest(namespace, name)}"

    def checked(
        self,
        manifest: Manifest,
        suppress: Mapping[str, str] | None,
        options: Mapping[Path, str] | None = None,
        problems: tuple[Problem, ...] = (),
    ) -> Manifest:
        """`manifest` with its suppressions.

        Errors raise now. Warnings, and the errors that a Lazy hides, come at synth.

        Args:
            options: The option that wrote each field, by which an error then names it.
        """
        found = [*problems, *check_manifest(manifest, name_of=FieldNames(options or {}))]
        raise_errors(problem.under((), self.subject) for problem in found)
        if annotations := suppression_entries(suppress):
            manifest = merged(manifest, {"metadata": {"annotations": annotations}})
        check_at_synth(self.scope, "manifest", TokenJson(self._stack, manifest).known)
        return manifest

    def grant_models(self, current: ModelSource, previous: Sequence[ModelSource]) -> None:
        """Let a HyperPodCluster read the models that are in S3. A plain one has no role of ours.

        Each model has a policy of its own, whose id holds its place. So CloudFormation deletes
        the policy of a replaced model last of all, and not at all if the deploy fails.
        """
        if self.hyperpod is None:
            return
        grants: dict[str, Construct] = {}
        for model in (current, *previous):
            if model.config.get("modelSourceType") != "s3":
                continue
            name = model.config["s3Storage"]["bucketName"]
            folder = model.config.get("modelLocation") or ""
            id = f"Model-{self.digest(name, folder)}"
            if id in grants:
                continue
            holder = Construct(self.scope, id)
            bucket = model.bucket or s3.Bucket.from_bucket_name(holder, "Bucket", name)
            grants[id] = self.hyperpod.grant_model_read(bucket, folder, scope=holder)
            self.kubectl.after(grants[id])
            if model is current:
                # Deployed stacks hold a policy with this id, and an update must not delete it.
                listing = self.hyperpod.grant_model_listing(bucket, scope=self.scope)
                listing.node.add_dependency(grants[id])
                self.kubectl.after(listing)

    def grant_tls(self, spec: Mapping[str, Any]) -> None:
        """Let a HyperPodCluster's operator use the certificate, zone and bucket in a spec."""
        if self.hyperpod:
            grant = self.hyperpod.grant_tls(
                certificate_arn=value_at(spec, "tlsConfig", "customCertificateConfig", "acmArn"),
                hosted_zone_id=value_at(spec, "dnsConfig", "hostedZoneId"),
                output_uri=value_at(spec, "tlsConfig", "tlsCertificateOutputS3Uri"),
                scope=self.scope,
            )
            self.kubectl.after(grant)

    def _reserve(self, kind: str, namespace: str, name: str) -> None:
        """Refuse at synth what the deploy would refuse: two constructs that write one object."""
        key = (*_cluster_key(self._eks), kind, namespace, name)
        if key in _owners:
            raise ValueError(
                f"{self.subject}: {_owners[key]} already puts the {kind} "
                f"{namespace}/{name} on this cluster. Give one of them another name."
            )
        _owners[key] = self._path


@cache
def _cluster_key(eks: Any) -> tuple[object, str]:
    """Its app and its place there. Python may hold several proxies of one cluster."""
    node = eks.node
    return node.root, node.addr
