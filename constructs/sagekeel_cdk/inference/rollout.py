"""The steps of a deploy, in an order in which neither it nor its roll-back loses an endpoint."""

import json
from collections.abc import Mapping, Sequence

from aws_cdk import RemovalPolicy

from sagekeel.inference.kinds import Manifest, is_autoscaled
from sagekeel.inference.pod.deployment import (
    MODEL_LABEL,
    SMALL_FLEET,
    SMALL_FLEET_UNAVAILABLE,
    USUAL_UNAVAILABLE,
    ModelDeployment,
    Replicas,
)
from sagekeel.inference.pod.storage import Storage
from sagekeel.nested import merged, value_at
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.inference.kubectl import Kubectl, named, namespace_of, resource_type
from sagekeel_cdk.inference.target import Target

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_AUTOSCALED = "sagekeel/autoscaled"
_WORKLOAD = "sagekeel/workload"
_OBSERVED = "@.status.observedGeneration==@.metadata.generation"
_COMPLETE = "DeploymentComplete"
_NOTHING = "--selector=sagekeel/no-such-label"
_MAX_UNAVAILABLE = ("spec", "strategy", "rollingUpdate", "maxUnavailable")
_OLD_POD_COUNTS = (32, 24, 16, 12, 8, 6, 4, 3, 2, 1)
"""One wait lasts at most 14 minutes, so a rollout is awaited in stages, down to each of these."""
_HOW_NOT_TO_WAIT = "To deploy without this wait, list it in previous_models."


def deploy_operator_object(
    target: Target,
    manifest: Manifest,
    *,
    wait: bool,
    may_drop_grant: bool,
    adopt: bool = False,
    removal_policy: RemovalPolicy | None = None,
) -> None:
    """`may_drop_grant` says whether the last model becomes unreadable when the deploy ends."""
    kubectl = target.kubectl
    id = target.resource_id(manifest)
    changing = _if_model_changes(kubectl, manifest) if may_drop_grant and not wait else None
    if is_autoscaled(manifest):
        manifest = _leave_count_to_autoscaler(kubectl, manifest)
    kubectl.apply(id, [manifest], overwrite=adopt, removal_policy=removal_policy)
    if wait:
        # Until the operator has seen this version, the state is that of the last one.
        kubectl.wait_until("Observed", manifest, _OBSERVED)
        kubectl.wait_until("Deployed", manifest, f'@.status.state=="{_COMPLETE}"')
    elif changing:
        _wait_for_new_model(kubectl, manifest, changing)


def deploy_workload(
    target: Target,
    plan: ModelDeployment,
    workload: Manifest,
    *,
    companions: Sequence[Manifest],
    scalers: Sequence[Manifest],
    previous: Sequence[Storage],
    wait: bool,
) -> None:
    """Deploy `workload`, which is `plan`'s with the user's overrides, and all that goes with it."""
    kubectl = target.kubectl
    id = target.resource_id(workload)
    owner_label = f"sagekeel/owner-{target.identity('owner')}"
    names_are_free = _names_are_free(kubectl, [*companions, workload], owner_label)
    if plan.replicas.autoscaled:
        workload = _leave_count_to_autoscaler(kubectl, workload)

    group = kubectl.add_manifest(id)
    prune_label = group.prune_label()
    labels = {prune_label: "", owner_label: ""}
    companions = [_labelled(manifest, labels) for manifest in companions]
    objects = kubectl.json_text([*companions, _labelled(workload, {**labels, _WORKLOAD: ""})])
    # With Overwrite, a create that failed part-way can be tried again over what it left.
    group.set(Manifest=objects, Overwrite=names_are_free)

    if value_at(workload, *_MAX_UNAVAILABLE) == USUAL_UNAVAILABLE:
        _let_small_fleet_roll(kubectl, workload)
    for scaler in scalers:
        # kubectl prunes only its own kinds, so each of KEDA's is a resource by itself.
        kubectl.apply(target.resource_id(scaler), [scaler], overwrite=False)
    _wait_for_old_model(kubectl, plan, previous)
    if wait:
        _wait_for_rollout(kubectl, workload, plan.replicas)

    # What has left the group is deleted only now, when no pod needs it. This step is retained,
    # since the group deletes the same objects, and rolling back its creation must not.
    kubectl.add_manifest("Prune", RemovalPolicy.RETAIN).set(
        Manifest=kubectl.json_text(companions),
        Overwrite=True,
        PruneLabel=f"{prune_label},!{_WORKLOAD}",
        Spec=objects,
    )


def _if_model_changes(kubectl: Kubectl, manifest: Manifest) -> str:
    """A token: the argument that selects the object if it now reads another place in S3."""
    source = manifest["spec"]["modelSourceConfig"]
    differences = []
    for path in (("s3Storage", "bucketName"), ("modelLocation",)):
        value = json.dumps(value_at(source, *path) or "", ensure_ascii=False)
        differences.append(f".items[?(@.spec.modelSourceConfig.{'.'.join(path)}!={value})]")
    return kubectl.choose(
        "ModelChanges",
        manifest,
        which=named(manifest),
        items=differences,
        if_found=named(manifest),
        otherwise=_NOTHING,
        again_for=source,
    )


def _wait_for_new_model(kubectl: Kubectl, manifest: Manifest, which: str) -> None:
    """The old pods need their grant until the operator has replaced them."""
    kubectl.wait_until_none(
        "NewModelServes",
        types=resource_type(manifest),
        namespace=namespace_of(manifest),
        which=which,
        items=[
            ".items[?(@.status.observedGeneration!=@.metadata.generation)]",
            f'.items[?(@.status.state!="{_COMPLETE}")]',
        ],
        goal="The new model serves. To deploy without this wait, list the last in previous_models.",
        again_for=manifest["spec"]["modelSourceConfig"],
    )


def _names_are_free(kubectl: Kubectl, manifests: Sequence[Manifest], owner_label: str) -> str:
    """A token that is "true" unless one of the objects exists without `owner_label`."""
    namespaced = [manifest for manifest in manifests if "namespace" in manifest["metadata"]]
    # A claim is named for its workload, so it clashes only if that does.
    guarded = [manifest for manifest in namespaced if manifest["kind"] != "PersistentVolumeClaim"]
    types = dict.fromkeys(map(resource_type, guarded))
    names = dict.fromkeys(manifest["metadata"]["name"] for manifest in guarded)
    clashes = [f"{_with_name(name)}.kind" for name in names]
    return kubectl.look_up(
        "NamesAreFree",
        types=",".join(types),
        namespace=namespace_of(manifests[-1]),
        which=f"--selector=!{owner_label}",
        json_path="}{".join(['"true"', *clashes]),
    ).value


def _leave_count_to_autoscaler(kubectl: Kubectl, manifest: Manifest) -> Manifest:
    """Hand over the count of an object that may have had a fixed one. Returns what to apply.

    `kubectl apply` resets a field that the last manifest had and the new one lacks, which would
    leave one pod. So, once, a patch makes kubectl forget the last manifest. It then could not
    remove any other field either, so the same patch swaps in the new spec, with the live count.
    """
    annotation = "/metadata/annotations/" + LAST_APPLIED.replace("/", "~1")
    kubectl.patch_if(
        "KeepReplicas",
        manifest,
        which=f"--selector=!{_AUTOSCALED}",
        items=f"{_with_name(manifest['metadata']['name'])}.metadata.annotations",
        patch=[
            {"op": "add", "path": "/newSpec", "value": manifest["spec"]},
            {"op": "copy", "from": "/spec/replicas", "path": "/newSpec/replicas"},
            {"op": "move", "from": "/newSpec", "path": "/spec"},
            {"op": "add", "path": annotation, "value": "{}"},
        ],
    )
    return _labelled(manifest, {_AUTOSCALED: ""})


def _let_small_fleet_roll(kubectl: Kubectl, workload: Manifest) -> None:
    """No one percentage frees an accelerator of two pods, and spares most of a large fleet."""
    path = "/" + "/".join(_MAX_UNAVAILABLE)
    kubectl.patch_if(
        "RollSmallFleet",
        workload,
        which=named(workload),
        items=f".items[?(@.spec.replicas<{SMALL_FLEET})]",
        patch=[{"op": "add", "path": path, "value": SMALL_FLEET_UNAVAILABLE}],
    )


def _wait_for_rollout(kubectl: Kubectl, workload: Manifest, replicas: Replicas) -> None:
    """The tests of `kubectl rollout status`, one to a step: a JSONPath has no `and`."""
    kubectl.wait_until("Observed", workload, _OBSERVED)
    if replicas.fewest == 0:
        return  # A status leaves out a count of 0, so no comparison would hold.
    kubectl.wait_until("Updated", workload, "@.status.updatedReplicas==@.status.replicas")
    # An autoscaler may ask for more pods than the nodes hold, which is no fault of this deploy.
    needed = replicas.fewest if replicas.autoscaled else "@.spec.replicas"
    kubectl.wait_until("Available", workload, f"@.status.availableReplicas>={needed}")


def _wait_for_old_model(
    kubectl: Kubectl, plan: ModelDeployment, previous: Sequence[Storage]
) -> None:
    """Wait until no pod runs on a claim that is about to be deleted, with its grant.

    CloudFormation runs these steps only when the models change.
    """
    terms = [f"{label}={value}" for label, value in plan.selector.items()]
    kept = [each.source_digest for each in (plan.storage, *previous) if each.source_digest]
    if kept:
        terms.append(f"{MODEL_LABEL} notin ({','.join(kept)})")
    for count in _stages(plan.replicas):
        kubectl.wait_until_none(
            f"OldModelDownTo{count}",
            types="replicasets.apps",
            namespace=plan.namespace,
            which=f"--selector={','.join([*terms, MODEL_LABEL])}",
            items=[f".items[?(@.spec.replicas>{count})]"],
            goal=f"Pods of the last model are down to {count}. {_HOW_NOT_TO_WAIT}",
        )
    if plan.storage.source_digest:
        # A pod with no MODEL_LABEL is known by its claim.
        claim = plan.storage.volume["persistentVolumeClaim"]["claimName"]
        pods = f'.items[?(@.spec.volumes[0].persistentVolumeClaim.claimName!="{claim}")]'
    else:
        terms.append(MODEL_LABEL)
        pods = ".items[*]"
    kubectl.wait_until_none(
        "OldModelStopped",
        types="pods",
        namespace=plan.namespace,
        which=f"--selector={','.join(terms)}",
        items=[f"{pods}.status.containerStatuses[?(@.state.running)]"],
        goal=f"No pod runs the last model. {_HOW_NOT_TO_WAIT}",
    )


def _stages(replicas: Replicas) -> Sequence[int]:
    if is_unresolved(replicas.most):
        return _OLD_POD_COUNTS
    # The first pod stops at once, so it needs no stage.
    return [count for count in _OLD_POD_COUNTS if count < replicas.most - 1]


def _with_name(name: str) -> str:
    return f'.items[?(@.metadata.name=="{name}")]'


def _labelled(manifest: Manifest, labels: Mapping[str, str]) -> Manifest:
    labelled: Manifest = merged(manifest, {"metadata": {"labels": labels}})
    return labelled
