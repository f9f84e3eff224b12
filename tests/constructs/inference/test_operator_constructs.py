import json

import pytest
import yaml
from aws_cdk import aws_certificatemanager as acm
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3

from sagekeel import RequestLimits
from sagekeel.sources import read_values
from sagekeel_cdk import (
    AutoScaling,
    CloudWatchTrigger,
    HyperPodCluster,
    InferenceEndpoint,
    JumpStartModel,
    KvCache,
    ModelSource,
    SecretKey,
    Tls,
)

LIMITS = RequestLimits(10, 5, 503)
GPU = {"nvidia.com/gpu": 1}
LIMITS_JSON = {"maxConcurrentRequests": 10, "maxQueueSize": 5, "overflowStatusCode": 503}
CERTIFICATE = "arn:aws:acm:us-east-1:123456789012:certificate/1-a"


def spec_of(site, **options):
    return site.add(InferenceEndpoint, f"Chat{len(site.stack.node.children)}", **options).manifest[
        "spec"
    ]


def test_limits_come_with_metrics_and_the_model_location_is_in_its_place(site):
    spec = spec_of(
        site,
        request_limits=LIMITS,
        model=ModelSource.from_s3("models", "/chat/v1/", region="cn-north-1"),
    )
    assert spec["worker"]["requestLimits"] == LIMITS_JSON
    assert spec["metrics"] == {"enabled": True}
    assert spec["modelSourceConfig"] == {
        "modelSourceType": "s3",
        "s3Storage": {"bucketName": "models", "region": "cn-north-1"},
        "modelLocation": "chat/v1",
    }


def test_the_models_metrics_are_scraped_where_it_listens(site):
    assert spec_of(site, port=8000)["metrics"] == {"modelMetrics": {"port": 8000}}
    assert "metrics" not in spec_of(site, port=80)


def test_no_limit_leaves_the_key_out(site):
    assert (
        "maxConcurrentRequests"
        not in spec_of(site, request_limits=RequestLimits(0))["worker"]["requestLimits"]
    )


@pytest.mark.parametrize(
    ("instance_type", "limits"),
    [
        ("ml.p5.48xlarge", {"nvidia.com/gpu": 1}),
        ("ml.trn1.32xlarge", {"aws.amazon.com/neuron": 1}),
        ("ml.c5.large", None),
    ],
)
def test_a_model_asks_for_its_instance_types_accelerator_by_default(site, instance_type, limits):
    assert spec_of(site, instance_type=instance_type)["worker"]["resources"].get("limits") == limits


def test_values_are_written_as_kubernetes_takes_them(site):
    environment = {"N": 2, "ON": True, "KEY": SecretKey("api", "key")}
    worker = spec_of(
        site, environment=environment, resources={"limits": {"cpu": 0.5}}, args=("-v",)
    )["worker"]
    assert worker["environmentVariables"] == [
        {"name": "N", "value": "2"},
        {"name": "ON", "value": "true"},
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "api", "key": "key"}}},
    ]
    assert (worker["resources"], worker["args"]) == (
        {"limits": {"cpu": "0.5", **GPU}, "requests": GPU},
        ["-v"],
    )


def test_scaling_tls_routing_and_cache_reach_their_fields(site):
    trigger = CloudWatchTrigger(
        namespace="N", metric_name="M", target_value=5, dimensions={"Endpoint": "chat"}
    )
    spec = spec_of(
        site,
        auto_scaling=AutoScaling(triggers=[trigger], max_replica_count=8),
        tls=Tls(
            output=s3.Bucket.from_bucket_name(site.stack, "Tls", "hyperpod-tls-1"),
            certificate=acm.Certificate.from_certificate_arn(
                site.stack, "Certificate", CERTIFICATE
            ),
            domain_name="chat.example.com",
            hosted_zone="Z1",
        ),
        routing_strategy="kvaware",
        kv_cache=KvCache(l2_backend="redis", l2_url="redis://cache"),
    )
    dimensions = [{"name": "Endpoint", "value": "chat"}]
    assert spec["autoScalingSpec"] == {
        "maxReplicaCount": 8,
        "cloudWatchTrigger": {
            "namespace": "N",
            "metricName": "M",
            "targetValue": 5,
            "dimensions": dimensions,
        },
    }
    assert spec["tlsConfig"] == {
        "tlsCertificateOutputS3Uri": "s3://hyperpod-tls-1",
        "customCertificateConfig": {"acmArn": CERTIFICATE, "domainName": "chat.example.com"},
    }
    assert spec["dnsConfig"] == {"hostedZoneId": "Z1"}
    assert spec["intelligentRoutingSpec"] == {"enabled": True, "routingStrategy": "kvaware"}
    assert spec["kvCacheSpec"] == {
        "enableL1Cache": True,
        "enableL2Cache": True,
        "l2CacheSpec": {"l2CacheBackend": "redis", "l2CacheLocalUrl": "redis://cache"},
    }


def test_a_hyperpod_clusters_operator_may_use_the_certificate_before_it_is_asked_to(site):
    operator = iam.Role.from_role_name(site.stack, "Operator", "operator")
    cluster = HyperPodCluster.from_attributes(
        site.stack, "Hp", eks_cluster=site.cluster, operator_role=operator
    )
    tls = Tls(certificate=CERTIFICATE, domain_name="chat.example.com", hosted_zone="Z1")
    spec_of(site, cluster=cluster, tls=tls, model=ModelSource.from_hugging_face("a/b"))
    policies = site.resources("IAM::Policy")
    first_step, *_ = site.resources("ObjectValue").values()
    assert CERTIFICATE in json.dumps(policies)
    assert "hostedzone/Z1" in json.dumps(policies)
    assert first_step["DependsOn"] == list(policies)


def test_overrides_add_newer_fields_and_remove_others(site):
    overrides = {
        "loadBalancer": {"idleTimeoutSeconds": 300},
        "worker": {"modelVolumeMount": {"mountPath": None}},
    }
    spec = spec_of(site, health_path="/health", overrides=overrides)
    assert spec["loadBalancer"] == {"healthCheckPath": "/health", "idleTimeoutSeconds": 300}
    assert "mountPath" not in spec["worker"]["modelVolumeMount"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {"request_limits": LIMITS, "overrides": {"metrics": {"enabled": False}}},
            "silently ignored",
        ),
        ({"overrides": {"requestLimits": {}}}, r"belongs directly under spec\.worker"),
        ({"instance_types": ["ml.g5.xlarge"]}, "exactly one of"),
        (
            {"instance_type": None, "instance_types": ["ml.g5.xlarge", "ml.trn1.32xlarge"]},
            "resources must name one",
        ),
        ({"routing_strategy": "prefix-aware"}, "routing_strategy is .* Did you mean prefixaware"),
    ],
)
def test_what_contradicts_is_refused(site, options, words):
    with pytest.raises(ValueError, match=words):
        spec_of(site, **options)


def test_a_jumpstart_model_is_written_and_says_why_it_takes_no_limits(site):
    options = {"cluster": site.cluster, "model_id": "small-model", "instance_type": "ml.g5.xlarge"}
    manifest = JumpStartModel(site.stack, "Hub", **options).manifest
    assert manifest["spec"] == {
        "model": {"modelId": "small-model", "acceptEula": False},
        "server": {"instanceType": "ml.g5.xlarge"},
    }
    with pytest.raises(ValueError, match="takes them only in an InferenceEndpointConfig"):
        JumpStartModel(site.stack, "Limited", **options, request_limits=LIMITS)
    with pytest.raises(ValueError, match="takes them only in an InferenceEndpointConfig"):
        InferenceEndpoint.from_manifest(
            site.stack, "Adopted", manifest, cluster=site.cluster, request_limits=LIMITS
        )


def test_each_valid_public_manifest_is_adopted_unchanged_but_for_the_limits(make_site, shared_data):
    rows = [line.split("\t") for line in (shared_data / "SOURCES.tsv").read_text().splitlines()]
    files = [
        shared_data / row[0]
        for row in rows
        if row[0].startswith("manifests/") and row[1] == "valid"
    ]
    assert files
    for file in files:
        (original,), site = read_values(file), make_site()
        InferenceEndpoint.from_manifest(
            site.stack, "Chat", file, cluster=site.cluster, request_limits=LIMITS
        )
        original["apiVersion"] = "inference.sagemaker.aws.amazon.com/v1"
        original["spec"]["worker"]["requestLimits"] = LIMITS_JSON
        original["spec"].setdefault("metrics", {})["enabled"] = True
        (applied,) = site.resources().values()
        assert json.loads(applied["Properties"]["Manifest"]) == [original], file.name


@pytest.fixture
def existing(make_site):
    model = ModelSource.from_s3("models", region="cn-north-1")
    return (
        make_site()
        .add(InferenceEndpoint, name="chat", model=model, request_limits=RequestLimits(3))
        .manifest
    )


@pytest.fixture
def adopt(site, tmp_path):
    def from_text(text, **options):
        (tmp_path / "chat.yaml").write_text(text)
        id = f"Chat{len(site.stack.node.children)}"
        return InferenceEndpoint.from_manifest(
            site.stack, id, tmp_path / "chat.yaml", cluster=site.cluster, **options
        )

    return from_text


def test_what_kubectl_get_adds_is_not_applied(adopt, existing):
    added = {
        "uid": "1",
        "resourceVersion": "7",
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": ""},
    }
    printed = existing | {
        "metadata": existing["metadata"] | added,
        "status": {"state": "DeploymentComplete"},
    }
    assert adopt(yaml.safe_dump(printed)).manifest == existing


def test_new_limits_replace_the_manifests_own(adopt, existing):
    worker = adopt(yaml.safe_dump(existing), request_limits=RequestLimits()).manifest["spec"][
        "worker"
    ]
    assert worker["requestLimits"] == RequestLimits().to_json()


def test_other_objects_in_the_file_are_not_dropped_in_silence(adopt, existing):
    text = yaml.safe_dump_all(
        [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}}, existing]
    )
    with pytest.raises(ValueError, match="holds Namespace team, InferenceEndpointConfig chat"):
        adopt(text)
    assert adopt(text, name="chat").manifest == existing


def test_a_file_that_lint_refuses_is_not_adopted(adopt, existing):
    with pytest.raises(ValueError, match="given twice"):
        adopt(yaml.safe_dump(existing) + "kind: InferenceEndpointConfig\n")
    with pytest.raises(ValueError, match="not valid YAML"):
        adopt("@@ -0,0 +1 @@")
    existing["spec"]["metrics"]["enabled"] = False
    with pytest.raises(ValueError, match="silently ignored"):
        adopt(yaml.safe_dump(existing), request_limits=LIMITS)


@pytest.mark.parametrize("limits", [{"nvidia.com/gpu": 0}, {"nvidia.com/mig-1g.5gb": 1}])
def test_resources_that_name_an_accelerator_get_no_other(site, limits):
    assert spec_of(site, resources={"limits": limits})["worker"]["resources"] == {"limits": limits}
