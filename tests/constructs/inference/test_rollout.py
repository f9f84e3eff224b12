"""The steps of a deploy, and their order. integ/tests runs them with kubectl."""

import json
import re
from itertools import pairwise

import aws_cdk as cdk
import pytest
from aws_cdk import aws_iam as iam

from sagekeel import RequestLimits
from sagekeel.inference.pod.deployment import Replicas
from sagekeel_cdk import (
    AutoScaling,
    CloudWatchTrigger,
    HyperPodCluster,
    InferenceDeployment,
    InferenceEndpoint,
    ModelSource,
    QueueScaling,
    SecretKey,
)

both = pytest.mark.parametrize("construct", [InferenceEndpoint, InferenceDeployment])
V1 = ModelSource.from_s3("models", "v1")
V2 = ModelSource.from_s3("models", "v2")
PROBE = {"tcpSocket": {"port": 8080}}


def steps(site):
    """The construct's kubectl steps by name, having checked that each waits for the one before."""
    resources = {id: each for id, each in site.resources("").items() if "EKS" in each["Type"]}
    ids = list(resources)
    for earlier, later in pairwise(ids):
        assert earlier in resources[later]["DependsOn"]
    return {re.sub(r"^Chat|[0-9a-f]{8}(?=.{8}$)|.{8}$", "", id): resources[id] for id in ids}


def policies_for(make_site, construct, **options):
    site = make_site()
    reader = iam.Role.from_role_name(site.stack, "Driver", "driver")
    cluster = HyperPodCluster.from_attributes(
        site.stack, "Hp", eks_cluster=site.cluster, model_reader_roles=[reader]
    )
    site.add(construct, cluster=cluster, **options)
    return site.resources("IAM::Policy")


def readable(policies):
    return sorted(re.findall(r":s3:::models/([^\"]*\*)", json.dumps(policies)))


def test_a_create_takes_over_nothing_that_another_construct_made(make_site):
    site = make_site()
    site.add(InferenceEndpoint)
    assert steps(site)["InferenceEndpointConfig"]["Properties"]["Overwrite"] is False

    site = make_site()
    site.add(InferenceDeployment)
    check, _ = steps(site)["Deployment"]["Properties"]["Overwrite"]["Fn::GetAtt"]
    assert check.startswith("ChatNamesAreFree")


@pytest.mark.parametrize(
    ("options", "policy"),
    [({}, "Retain"), ({"removal_policy": cdk.RemovalPolicy.DESTROY}, "Delete")],
)
def test_an_adopted_object_is_retained_unless_the_user_says(make_site, options, policy):
    manifest = make_site().add(InferenceEndpoint).manifest
    site = make_site()
    InferenceEndpoint.from_manifest(site.stack, "Chat", manifest, cluster=site.cluster, **options)
    (step,) = steps(site).values()
    assert (step["DeletionPolicy"], step["Properties"]["Overwrite"]) == (policy, True)


def test_no_count_is_applied_where_an_autoscaler_owns_it(make_site):
    trigger = CloudWatchTrigger(namespace="N", metric_name="M", target_value=5)
    scaling = QueueScaling(prometheus_url="http://p", max_replicas=8, target_requests=1)
    for construct, kind, options in [
        (InferenceDeployment, "Deployment", {"scaling": scaling}),
        (
            InferenceEndpoint,
            "InferenceEndpointConfig",
            {"auto_scaling": AutoScaling(triggers=[trigger]), "replicas": 2},
        ),
    ]:
        site = make_site()
        site.add(construct, **options)
        names = list(steps(site))
        assert names.index("KeepReplicas") < names.index(kind)
        assert "replicas" not in site.endpoint()["spec"]


def test_an_old_models_volume_is_pruned_only_once_its_pods_have_stopped(site):
    site.add(InferenceDeployment)
    found = steps(site)
    assert list(found) == ["NamesAreFree", "Deployment", "OldModelStopped", "Prune"]
    assert "PruneLabel" not in found["Deployment"]["Properties"]
    assert "PruneLabel" in found["Prune"]["Properties"]


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ({"replicas": 2}, []),
        ({"replicas": 8}, [6, 4, 3, 2, 1]),
        ({"replicas": 3, "wait": True}, [1]),
    ],
)
def test_a_new_models_rollout_is_awaited_in_stages_that_each_have_their_time(site, options, counts):
    site.add(InferenceDeployment, **options)
    stages = [f"OldModelDownTo{count}" for count in counts]
    first_steps = ["NamesAreFree", "Deployment", *stages, "OldModelStopped"]
    assert list(steps(site))[: len(first_steps)] == first_steps


def test_previous_models_keep_their_volumes_and_claims(make_site):
    def storage(**options):
        manifests = make_site().add(InferenceDeployment, **options).manifests
        return [each for each in manifests if each["kind"].startswith("PersistentVolume")]

    assert storage(model=V2, previous_models=[V1, V2]) == storage(model=V2) + storage(model=V1)


@both
def test_a_new_model_changes_no_grant_of_the_old_and_none_piles_up(make_site, construct):
    before = policies_for(make_site, construct, model=V1)
    after = policies_for(make_site, construct, model=V2)
    kept = policies_for(make_site, construct, model=V2, previous_models=[V1])

    assert [readable(each) for each in (before, after, kept)] == [
        ["v1/*"],
        ["v2/*"],
        ["v1/*", "v2/*"],
    ]
    # CloudFormation deletes a resource that has left the template last, and only on success.
    (old_grant,) = before.keys() - after.keys()
    assert readable(before[old_grant]) == ["v1/*"]
    assert kept[old_grant]["Properties"] == before[old_grant]["Properties"]
    assert len(after) == len(before)


@pytest.mark.parametrize(
    ("replicas", "unavailable"),
    [
        (Replicas(1, 1), 0),
        (Replicas(1, 3, autoscaled=True), "50%"),
        (Replicas(1, 20, autoscaled=True), "25%"),
        (Replicas(2, 20, autoscaled=True), 1),
    ],
)
def test_an_update_may_free_an_accelerator_but_never_that_of_a_lone_pod(replicas, unavailable):
    assert replicas.max_unavailable == unavailable


@pytest.mark.parametrize(
    ("construct", "waits"),
    [
        (InferenceEndpoint, ["Observed", "Deployed"]),
        (InferenceDeployment, ["Observed", "Updated", "Available"]),
    ],
)
def test_a_wait_runs_again_for_each_version_and_first_sees_it_observed(make_site, construct, waits):
    def waits_for(image):
        site = make_site()
        site.add(construct, wait=True, image=image)
        return {name: step["Properties"] for name, step in steps(site).items() if name in waits}

    first = waits_for("server:1")
    second = waits_for("server:2")
    assert list(first) == waits
    assert "observedGeneration==@.metadata.generation" in first["Observed"]["JsonPath"]
    assert all(first[name] != second[name] for name in waits)


@pytest.mark.parametrize(
    ("construct", "options", "words", "remedy"),
    [
        (
            InferenceEndpoint,
            {"model": ModelSource.from_hugging_face("a/b", token=SecretKey("hub"))},
            "without prefetch",
            {"prefetch": True},
        ),
        (
            InferenceEndpoint,
            {"request_limits": RequestLimits(4, 2)},
            "silent request after 60 s",
            {"idle_timeout_seconds": 360},
        ),
        (
            InferenceEndpoint,
            {"routing_strategy": "prefixaware"},
            "reject the path invocations",
            {"invocation_path": "/v1/chat/completions"},
        ),
        (
            InferenceEndpoint,
            {"service_account_name": "reader"},
            "user-assignable=true",
            {"service_account_name": None},
        ),
        (InferenceEndpoint, {"liveness_probe": PROBE}, "startup probe", {"startup_probe": PROBE}),
        (InferenceDeployment, {"liveness_probe": PROBE}, "startup probe", {"startup_probe": PROBE}),
    ],
)
def test_synth_warns_until_the_remedy_is_given(
    site, synth_warnings, construct, options, words, remedy
):
    site.add(construct, "Risky", **options)
    site.add(construct, "Mended", **options | remedy)
    ((path, text),) = synth_warnings(site.stack)
    assert path == "/Serving/Risky"
    assert words in text
