"""What the constructs write, judged by a real API server with AWS's CRDs."""

import inspect
import json
from annotationlib import Format

import pytest
from aws_cdk import aws_s3 as s3

from sagekeel import RequestLimits
from sagekeel.inference.kinds import ENDPOINT_CONFIG, JUMPSTART
from sagekeel.lint.manifest import check_manifest
from sagekeel_cdk import (
    AutoScaling,
    CloudWatchTrigger,
    InferenceDeployment,
    InferenceEndpoint,
    JumpStartModel,
    KvCache,
    ModelSource,
    PrometheusTrigger,
    QueueScaling,
    SecretKey,
    Tls,
)

WORKSPACE = "https://aps-workspaces.us-east-1.amazonaws.com/workspaces/ws-1"
CERTIFICATE = "arn:aws:acm:us-east-1:123456789012:certificate/1-a"
PROBE = {"httpGet": {"path": "/health", "port": 8000}, "periodSeconds": 5}
SCALE_ON = {
    "target_value": 2.5,
    "name": "t",
    "activation_target_value": 1,
    "metric_type": "Value",
    "use_cached_metrics": False,
}
CLOUDWATCH = CloudWatchTrigger(
    **SCALE_ON,
    namespace="N",
    metric_name="M",
    dimensions={"a": "b"},
    metric_stat="Sum",
    metric_collection_period=60,
    metric_collection_start_time=60,
    min_value=0,
)
PROMETHEUS = PrometheusTrigger(
    **SCALE_ON, server_address=WORKSPACE, query="up", namespace="n", custom_headers="a=b"
)
PREVIOUS_MODELS = [ModelSource.from_s3("models", "last")]
ANY_KIND = {"namespace": "default", "replicas": 2, "suppress": {"SK410": "a reason"}}
OPERATOR = {
    "endpoint_name": "chat",
    "auto_scaling": AutoScaling(
        triggers=[CLOUDWATCH, PROMETHEUS, PROMETHEUS],
        min_replica_count=0,
        max_replica_count=9,
        polling_interval=1,
        cooldown_period=2,
        initial_cooldown_period=3,
        scale_up_stabilization_time=4,
        scale_down_stabilization_time=5,
    ),
    "tls": Tls(
        output="s3://hyperpod-tls/a",
        certificate=CERTIFICATE,
        domain_name="a.example.com",
        hosted_zone="Z1",
    ),
    "routing_strategy": "session",
    "kv_cache": KvCache(
        l1=False, l2_backend="redis", l2_url="redis://cache", config_file="/cache.yaml"
    ),
    "overrides": {"maxDeployTimeInSeconds": 60},
    "wait": True,
}
CONTAINER = {
    "request_limits": RequestLimits(10, 5, 503),
    "resources": {"requests": {"cpu": 0.5, "memory": "1Gi"}, "limits": {"nvidia.com/gpu": 2}},
    "environment": {"N": 1, "KEY": SecretKey("api")},
    "command": ["serve"],
    "args": ["--fast"],
    "port": 8000,
    "model_path": "/weights",
    "health_path": "/health",
    "startup_probe": PROBE,
    "readiness_probe": PROBE,
    "liveness_probe": PROBE,
    "service_account_name": "serving",
}
AFFINITY = {
    "requiredDuringSchedulingIgnoredDuringExecution": {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}]
    }
}
EVERY_OPTION = {
    InferenceEndpoint: [
        ANY_KIND
        | OPERATOR
        | CONTAINER
        | {"name": "all", "model_name": "Chat", "tags": {"a": "b"}, "prefetch": True}
        | {"invocation_path": "/v1/chat/completions"},
        {
            "instance_type": None,
            "instance_types": ["ml.g5.xlarge"],
            "routing_algorithm": "round_robin",
        },
        {"instance_type": None, "node_affinity": AFFINITY, "invocation_path": "/v1/chat"},
        {"instance_type": "ml.c5.large", "request_limits": RequestLimits()},
        {"previous_models": PREVIOUS_MODELS},
    ],
    InferenceDeployment: [
        ANY_KIND
        | CONTAINER
        | {"name": "all", "queue_timeout_seconds": 0.5, "drain_seconds": 9, "max_body_size": "1g"},
        {
            "load_balancer": True,
            "certificate": CERTIFICATE,
            "shed_late": False,
            "sidecar_image": "sidecar:1",
        },
        {
            "scaling": QueueScaling(prometheus_url=WORKSPACE, max_replicas=3, target_requests=4),
            "load_balancer": True,
        },
        {
            "model": ModelSource.from_hugging_face("a/b"),
            "download_image": "hub:1",
            "overrides": {"minReadySeconds": 5},
        },
        {
            "previous_models": PREVIOUS_MODELS,
            "wait": True,
            "peers": ["pool.example.svc"],
            "model_metrics_path": "/stats",
        },
    ],
    JumpStartModel: [
        {},
        ANY_KIND
        | OPERATOR
        | {"name": "all", "model_version": "1.0.0", "accept_eula": True, "environment": {"N": 1}},
    ],
}

NOT_TRIED = {
    *("self", "scope", "id", "sidecar_settings"),
    "request_limits",  # JumpStartModel refuses it.
    "idle_timeout_seconds",  # Its field is newer than AWS's CRDs here.
}


def declare_everything(stack, cluster):
    models = [
        ModelSource.from_s3(s3.Bucket(stack, "Models"), "chat"),
        ModelSource.from_s3("models"),
        ModelSource.from_fsx("fs-1", "chat", mount_name="abc"),
        ModelSource.from_hugging_face("a/b", commit_sha="a" * 40, token=SecretKey("hub")),
        ModelSource.from_volume({"hostPath": {"path": "/opt/nvme"}}),
    ]
    for construct, variants in EVERY_OPTION.items():
        usual = {"cluster": cluster, "instance_type": "ml.g5.8xlarge"}
        if construct is JumpStartModel:
            usual["model_id"] = "m"
        else:
            usual |= {"image": "server:1", "model": models[0]}
            variants = [*variants, *({"model": model} for model in models)]
        tried = NOT_TRIED.union(usual, *variants)
        signature = inspect.signature(construct.__init__, annotation_format=Format.STRING)
        assert signature.parameters.keys() - tried == set()
        for number, options in enumerate(variants):
            construct(stack, f"{construct.__name__}{number}", **usual | options)


@pytest.fixture(scope="module")
def everything(synthesize):
    return synthesize(declare_everything)


def test_everything_that_the_constructs_write_is_accepted_strictly(aws_server, everything):
    manifests, _ = everything
    assert {aws_server.apply(manifest)["kind"] for manifest in manifests} == {
        *(ENDPOINT_CONFIG, JUMPSTART, "Deployment", "Service", "PodDisruptionBudget", "Ingress"),
        *("PersistentVolume", "PersistentVolumeClaim", "ScaledObject", "TriggerAuthentication"),
    }
    for manifest in manifests:
        # The server's defaults, status and managedFields give lint nothing more to say.
        assert list(check_manifest(aws_server.get(manifest))) == list(check_manifest(manifest))


def test_the_wait_ends_only_when_the_operator_reports_this_version_complete(
    aws_server, synthesize, kubectl_for
):
    def declare(stack, cluster):
        options = {"cluster": cluster, "image": "server:1", "instance_type": "ml.g5.8xlarge"}
        options["model"] = ModelSource.from_s3("models")
        InferenceEndpoint(stack, "Awaited", name="awaited", wait=True, **options)
        InferenceEndpoint(stack, "Neighbour", name="neighbour", **options)

    manifests, template = synthesize(declare)
    waits = [
        resource["Properties"]
        for resource in template["Resources"].values()
        if resource["Type"].endswith("ObjectValue")
    ]
    kubectl = kubectl_for(aws_server.kubeconfig, "default")

    def is_over():
        """Makes the calls that CDK's handler repeats until they print something."""
        return all(
            kubectl(
                "get", wait["ObjectType"], wait["ObjectName"], f"-o=jsonpath={{{wait['JsonPath']}}}"
            )
            for wait in waits
        )

    def patch(name, change, *flags):
        kubectl("patch", ENDPOINT_CONFIG, name, "--type=merge", "-p", json.dumps(change), *flags)

    def report(name, state, generation):
        status = {"state": state, "observedGeneration": generation}
        patch(name, {"status": status}, "--subresource=status")

    for manifest in manifests:
        aws_server.apply(manifest)
    report("neighbour", "DeploymentComplete", generation=1)
    assert not is_over()
    report("awaited", "DeploymentInProgress", generation=1)
    assert not is_over()
    report("awaited", "DeploymentComplete", generation=1)
    assert is_over()
    patch("awaited", {"spec": {"replicas": 3}})
    assert not is_over()
    report("awaited", "DeploymentComplete", generation=2)
    assert is_over()
