"""What InferenceEndpoint and InferenceDeployment have in common."""

import json
import re

import aws_cdk as cdk
import jsii
import pytest
from aws_cdk import aws_eks, aws_eks_v2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk.lambda_layer_kubectl_v34 import KubectlV34Layer

from sagekeel import RequestLimits
from sagekeel.inference.endpoint import endpoint_of
from sagekeel.lint import check
from sagekeel.lint.manifest import check_manifest, is_ours
from sagekeel.ranges import python_name
from sagekeel_cdk import (
    HyperPodCluster,
    InferenceDeployment,
    InferenceEndpoint,
    InstanceGroup,
    ModelSource,
    SecretKey,
)

both = pytest.mark.parametrize("construct", [InferenceEndpoint, InferenceDeployment])
LIMITS = RequestLimits(max_concurrent_requests=10, max_queue_size=5, overflow_status_code=503)


@jsii.implements(cdk.IStableNumberProducer)
class Later:
    def __init__(self, value):
        self.value = value

    def produce(self):
        return self.value


def test_the_same_call_works_on_every_kind_of_cluster(site, tmp_path):
    stack = site.stack
    layer = KubectlV34Layer(stack, "Layer")
    (tmp_path / "Chart.yaml").write_text("name: tiny\n")
    clusters = [
        site.cluster,
        aws_eks.Cluster.from_cluster_attributes(
            stack,
            "V1Imported",
            cluster_name="a",
            kubectl_role_arn="arn:aws:iam::123456789012:role/k",
            kubectl_layer=layer,
        ),
        aws_eks.Cluster(
            stack,
            "V1",
            version=aws_eks.KubernetesVersion.V1_34,
            kubectl_layer=layer,
            default_capacity=0,
        ),
        HyperPodCluster(
            stack,
            "Made",
            instance_groups=[InstanceGroup("gpu", instance_type="ml.g5.8xlarge")],
            dependencies_chart=tmp_path,
        ),
        HyperPodCluster.from_attributes(stack, "Imported", eks_cluster=site.cluster),
    ]
    clusters.append(clusters[3].eks_cluster)
    assert isinstance(clusters[-1], aws_eks_v2.Cluster)
    model = ModelSource.from_s3(s3.Bucket(stack, "Models"), "models/chat")
    for number, cluster in enumerate(clusters):
        for construct in (InferenceEndpoint, InferenceDeployment):
            site.add(
                construct,
                f"Chat{number}{construct.__name__}",
                cluster=cluster,
                model=model,
                request_limits=LIMITS,
            )

    documents = [document for document in site.documents() if is_ours(document.data)]
    assert [endpoint_of(document.data).limits for document in documents] == [LIMITS] * 12
    assert [problem for document in documents for problem in check(document)] == []
    applied = {id: resource for id, resource in site.resources("").items() if id.startswith("Chat")}
    assert len([id for id in site.applied() if id.startswith("Chat")]) == 12
    operator = [
        id
        for id, addon in site.resources("EKS::Addon").items()
        if "inference" in addon["Properties"]["AddonName"]
    ]
    waiting = {
        id[:5] for id, resource in applied.items() if operator[0] in resource.get("DependsOn", ())
    }
    assert waiting == {"Chat3"}


@both
def test_a_hyperpod_cluster_may_read_the_model_before_the_pods_start(site, construct):
    reader = iam.Role.from_role_name(site.stack, "Driver", "driver")
    cluster = HyperPodCluster.from_attributes(
        site.stack, "Hp", eks_cluster=site.cluster, model_reader_roles=[reader]
    )
    site.add(construct, cluster=cluster)
    policies = site.resources("IAM::Policy")
    first_step = next(iter(site.resources("ObjectValue").values() or site.resources().values()))
    assert ":s3:::models/chat/*" in json.dumps(policies)
    assert set(policies) == set(first_step["DependsOn"])


@both
def test_a_cluster_that_cannot_apply_manifests_is_refused(site, construct):
    with pytest.raises(ValueError, match="no kubectl provider"):
        site.add(
            construct,
            cluster=aws_eks_v2.Cluster.from_cluster_attributes(
                site.stack, "Bare", cluster_name="b"
            ),
        )
    with pytest.raises(ValueError, match="must be a cluster of aws_eks"):
        site.add(construct, "Other", cluster="my-cluster")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("maxConcurrentRequests", -1),
        ("maxConcurrentRequests", 2.5),
        ("maxConcurrentRequests", 2**31),
        ("maxQueueSize", -1),
        ("overflowStatusCode", 399),
        ("overflowStatusCode", 600),
    ],
)
def test_an_invalid_limit_is_refused_alike_by_the_type_by_synth_and_by_lint(make_site, key, value):
    with pytest.raises(ValueError, match=python_name(key)) as refused:
        RequestLimits(**{python_name(key): value})
    reason = str(refused.value).removeprefix(python_name(key))

    site = make_site()
    hidden = RequestLimits(
        **{"max_concurrent_requests": 1, python_name(key): cdk.Lazy.number(Later(value))}
    )
    manifest = site.add(InferenceEndpoint, request_limits=hidden).manifest
    site.add(InferenceDeployment, "Own", request_limits=hidden, sidecar_image="sidecar:1")
    with pytest.raises(RuntimeError) as failed:
        site.app.synth()
    assert key + reason in str(failed.value)
    assert f'SK302 SAGEKEEL_{python_name(key).upper()} is "{value}"' in str(failed.value)

    manifest["spec"]["worker"]["requestLimits"][key] = value
    assert [problem.message for problem in check_manifest(manifest)] == [key + reason]


@both
def test_tokens_reach_the_template_as_references_of_the_right_json_type(site, construct):
    numbers = {
        name: cdk.CfnParameter(site.stack, name, type="Number").value_as_number
        for name in ("Cap", "Pods", "Port")
    }
    texts = {
        name: cdk.CfnParameter(site.stack, name).value_as_string
        for name in ("Name", "Team", "Type", "Image", "Dir")
    }
    site.add(
        construct,
        name=texts["Name"],
        namespace=texts["Team"],
        instance_type=texts["Type"],
        image=texts["Image"],
        model=ModelSource.from_s3("models", texts["Dir"]),
        request_limits=RequestLimits(numbers["Cap"], 5),
        replicas=numbers["Pods"],
        port=numbers["Port"],
        environment={"WORKERS": numbers["Cap"]},
    )
    (applied,) = site.applied().values()
    written = json.dumps(applied["Properties"]["Manifest"])
    assert "Token[" not in written
    assert "e+289" not in written
    assert all(json.dumps({"Ref": name}) in written for name in [*numbers, *texts])
    assert r'\"replicas\":", {"Ref": "Pods"}' in written
    assert r'\"WORKERS\",\"value\":\"", {"Ref": "Cap"}' in written
    assert [problem for document in site.documents() for problem in check(document)] == []
    assert endpoint_of(site.endpoint(stand_ins=True)).limits == RequestLimits(10, 5)


@both
def test_a_bucket_of_another_stack_is_imported(site, construct):
    bucket = s3.Bucket(cdk.Stack(site.app, "Data"), "Models")
    site.add(construct, model=ModelSource.from_s3(bucket, "chat"))
    assert re.search("Fn::(ImportValue|GetStackOutput)", json.dumps(site.resources()))


@both
def test_no_partition_or_host_name_is_assumed(site, construct):
    site.add(construct, model=ModelSource.from_fsx("fs-1", "chat", mount_name="m"))
    assert not re.search(
        r"arn:aws:|amazonaws\.com(?!/node-health-status)", json.dumps(site.resources())
    )


@both
def test_users_text_stays_text(site, construct):
    text = 'a "quoted" \\ line\n{{resolve:ssm:secret}} 模型'
    site.add(construct, environment={"PROMPT": text})
    assert "{{resolve:" not in json.dumps(site.resources())
    assert json.dumps(text) in json.dumps(site.endpoint())


def test_default_names_are_valid_stable_and_distinct(make_site):
    ids = ["Chat", "chat", "Chat_", "7B", "模型", "x" * 100 + "a", "x" * 100 + "b"]

    def names(site):
        return [site.add(InferenceDeployment, id, sidecar_image="sidecar:1").name for id in ids]

    first = names(make_site())
    assert first == names(make_site())
    assert len(
        {*first, *names(make_site("Other")), *names(make_site(stack_name="Staging"))}
    ) == 3 * len(ids)
    assert all(re.fullmatch("[a-z][a-z0-9-]{0,39}[a-z0-9]", name) for name in first)


@pytest.mark.parametrize(
    ("construct", "pinned"),
    [
        (InferenceEndpoint, "ChatInferenceEndpointConfig1bfcefff1C650687"),
        (InferenceDeployment, "ChatDeployment8b704e8fEA9BD29B"),
    ],
)
def test_the_logical_id_changes_with_the_objects_name_alone(make_site, construct, pinned):
    def logical_id(**options):
        site = make_site()
        site.add(construct, **options)
        return next(iter(site.resources()))

    assert logical_id() == logical_id(replicas=3, request_limits=LIMITS) == pinned
    assert logical_id(name="renamed") != pinned


@both
def test_two_constructs_cannot_write_one_object(site, construct):
    site.add(construct, name="chat")
    site.add(construct, "Elsewhere", name="chat", namespace="other")
    with pytest.raises(ValueError, match="Serving/Chat already puts"):
        site.add(construct, "Again", name="chat")


@both
def test_a_warning_annotates_the_construct_unless_it_is_suppressed(site, construct, synth_warnings):
    site.add(construct, request_limits=RequestLimits(max_queue_size=5))
    site.add(
        construct,
        "Quiet",
        request_limits=RequestLimits(max_queue_size=5),
        suppress={"SK303": "capped later"},
    )
    assert [path for path, text in synth_warnings(site.stack) if "SK303" in text] == [
        "/Serving/Chat"
    ]
    assert len([problem for document in site.documents() for problem in check(document)]) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"instance_type": "g5.8xlarge"}, "Did you mean ml.g5.8xlarge?"),
        ({"name": "My_Chat"}, 'name is "My_Chat"; it must be lower-case'),
        ({"namespace": "a.b"}, 'namespace is "a.b"'),
        ({"port": 70000}, "port is 70000; it must be 1 to 65535"),
        ({"replicas": -1}, "replicas is -1"),
        ({"args": "--fast"}, 'args is "--fast"; it must be a list'),
        ({"health_path": "ping"}, 'health_path is "ping"'),
        ({"resources": {"limit": {}}}, "Did you mean limits?"),
        ({"resources": {"requests": {"nvidia.com/gpu": 1}}}, "needs an equal limit"),
        ({"resources": {"limits": {"nvidia.com/gpu": 0.5}}}, "only whole devices"),
        ({"resources": {"limits": {"gpu": 1}}}, "is no resource"),
        ({"liveness_probe": {"httpGet": {"path": "/"}}}, "liveness_probe.httpGet.port is missing"),
        ({"environment": ["A=1"]}, "must map names to values"),
        ({"request_limits": {"max_queue_size": 1}}, "of type RequestLimits"),
        ({"model": "s3://models/chat"}, "of type ModelSource"),
        ({"overrides": []}, "overrides is []"),
    ],
)
@both
def test_a_bad_option_is_named_in_the_call_that_gave_it(site, construct, options, words):
    with pytest.raises(ValueError, match=f"^Chat: .*{re.escape(words)}"):
        site.add(construct, **options)


@pytest.mark.parametrize(
    ("construct", "option"),
    [
        (InferenceEndpoint, option)
        for option in ("queue_timeout_seconds", "shed_late", "sidecar_image", "scaling")
    ]
    + [
        (InferenceDeployment, option)
        for option in ("kv_cache", "tls", "routing_strategy", "auto_scaling", "listen")
    ],
)
def test_an_option_exists_only_where_it_is_honoured(site, construct, option):
    with pytest.raises(TypeError, match=option):
        site.add(construct, **{option: None})


@pytest.mark.parametrize(
    "make",
    [
        lambda token: ModelSource.from_hugging_face("a/b", token=token),
        lambda token: SecretKey(token),
    ],
)
def test_a_hugging_face_token_itself_is_refused_and_not_repeated(make):
    with pytest.raises(ValueError, match="Kubernetes Secret") as refused:
        make("hf_NotARealToken")
    assert "hf_" not in str(refused.value)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ModelSource.from_s3("s3://models/chat"), "bare name"),
        (lambda: ModelSource.from_s3("models", "s3://models/chat"), "bare folder"),
        (lambda: ModelSource.from_fsx(None), "file_system"),
        (lambda: ModelSource.from_hugging_face("gpt2"), "owner/model"),
        (lambda: ModelSource.from_hugging_face("a/b", commit_sha="main"), "40 hex digits"),
        (lambda: ModelSource.from_volume({"name": "weights"}), "one source"),
    ],
)
def test_a_bad_model_source_is_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_an_instance_type_that_the_cluster_lacks_is_a_warning(site, tmp_path, synth_warnings):
    (tmp_path / "Chart.yaml").write_text("name: tiny\n")
    groups = [InstanceGroup("gpu", instance_type="ml.g5.8xlarge")]
    cluster = HyperPodCluster(
        site.stack, "Made", instance_groups=groups, dependencies_chart=tmp_path
    )
    site.add(InferenceEndpoint, "Fits", cluster=cluster)
    site.add(InferenceEndpoint, "Lost", cluster=cluster, instance_type="ml.g5.xlarge")
    assert [path for path, text in synth_warnings(site.stack) if "No pod can start" in text] == [
        "/Serving/Lost"
    ]
