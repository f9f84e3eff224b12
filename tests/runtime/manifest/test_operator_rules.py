import pytest

from sagekeel.lint.findings import dotted
from sagekeel.lint.manifest import check_manifest, is_ours
from sagekeel.tokens import token_for

V1ALPHA1 = "inference.sagemaker.aws.amazon.com/v1alpha1"
LIMITS = "spec.worker.requestLimits"
SOURCE = "spec.modelSourceConfig"
RESOURCES = "spec.worker.resources"
LATER = token_for("Parameter")
PINNED_MODEL = {"modelId": "owner/model", "commitSHA": "a" * 40}
PROBE = {"tcpSocket": {"port": 8000}}


def only(manifest):
    (problem,) = check_manifest(manifest)
    return problem


@pytest.mark.parametrize(
    ("changes", "code", "place", "words"),
    [
        (
            {"kind": "inferenceEndpointConfig"},
            "SK401",
            "kind",
            "Did you mean InferenceEndpointConfig?",
        ),
        ({"kind": ...}, "SK401", "kind", "Did you mean InferenceEndpointConfig?"),
        (
            {"apiVersion": "v1"},
            "SK401",
            "apiVersion",
            "must be inference.sagemaker.aws.amazon.com/v1 or",
        ),
        ({"spec.worker.image": None}, "SK402", "spec.worker.image", "is missing"),
        ({"spec": ...}, "SK402", "spec", "is missing"),
        ({"spec.replicas": "2"}, "SK403", "spec.replicas", "Take the quotes off"),
        ({"spec.replicas": True}, "SK403", "spec.replicas", "a whole number"),
        ({"spec.modelVersion": 1.1}, "SK403", "spec.modelVersion", "Put it in quotes"),
        ({f"{RESOURCES}.limits.cpu": 0.5}, "SK403", f"{RESOURCES}.limits.cpu", "Put it in quotes"),
        ({"spec.worker.args": ["--port", 80]}, "SK403", "spec.worker.args[1]", "must be text"),
        ({"spec.replicas": 2**31}, "SK404", "spec.replicas", "2147483647"),
        ({"spec.replicas": -1}, "SK404", "spec.replicas", "0 or more"),
        ({"metadata.name": "Chat"}, "SK404", "metadata.name", "lower-case"),
        ({"metadata.name": "chat\n"}, "SK404", "metadata.name", "lower-case"),
        ({f"{RESOURCES}.limits.memory": "32GB"}, "SK404", f"{RESOURCES}.limits.memory", "32Gi"),
        (
            {f"{SOURCE}.modelSourceType": "S3"},
            "SK404",
            f"{SOURCE}.modelSourceType",
            "Did you mean s3?",
        ),
        (
            {"metadata.labels": {"my team": "a"}},
            "SK404",
            'metadata.labels["my team"]',
            "example.com/team",
        ),
        ({"spec.instanceType": "ml." + "a" * 10**6}, "SK404", "spec.instanceType", "at most 4096"),
        ({"spec.instanceType": "${TYPE}"}, "SK405", "spec.instanceType", 'placeholder "${TYPE}"'),
        (
            {"spec.worker.environmentVariables": [{"name": "A"}] * 2},
            "SK406",
            "spec.worker.environmentVariables[1]",
            "twice",
        ),
        ({"spec.somethingNew": 1}, "SK410", "spec.somethingNew", "--crd"),
        ({"spec.modelCacheConfig": {}}, "SK410", "spec.modelCacheConfig", "A newer one has it"),
        (
            {"spec.requestLimits": {}},
            "SK411",
            "spec.requestLimits",
            "belongs directly under spec.worker.",
        ),
        (
            {"spec.requestLimit": {}},
            "SK411",
            "spec.requestLimit",
            "requestLimits belongs directly under spec.worker.",
        ),
        (
            {"spec.worker.maxQueueSize": 5},
            "SK411",
            "spec.worker.maxQueueSize",
            f"directly under {LIMITS}.",
        ),
        ({"metrics": {}}, "SK411", "metrics", "directly under spec."),
        (
            {"spec.worker.request_limits": {}},
            "SK412",
            "spec.worker.request_limits",
            "Did you mean requestLimits?",
        ),
        ({"spec.worker.env": []}, "SK412", "spec.worker.env", "Did you mean environmentVariables?"),
        (
            {"spec.kubernetes.nodeSelector": {}},
            "SK410",
            "spec.kubernetes.nodeSelector",
            "unless yours is newer",
        ),
        ({"metadata.team": "me"}, "SK413", "metadata.team", "Kubernetes"),
        (
            {"apiVersion": V1ALPHA1, LIMITS: ..., "spec.worker.args": []},
            "SK413",
            "spec.worker.args",
            "only in v1",
        ),
        ({"apiVersion": V1ALPHA1}, "SK420", LIMITS, "End apiVersion with /v1"),
        ({"spec.metrics.enabled": False}, "SK421", "spec.metrics.enabled", "silently ignored"),
        (
            {f"{LIMITS}.maxConcurrentRequests": 0},
            "SK302",
            f"{LIMITS}.maxConcurrentRequests",
            "leave it out",
        ),
        ({f"{LIMITS}.maxQueue": 1}, "SK301", f"{LIMITS}.maxQueue", "Did you mean maxQueueSize?"),
        ({f"{LIMITS}.maxConcurrentRequests": ...}, "SK303", f"{LIMITS}.maxQueueSize", "no effect"),
        ({f"{SOURCE}.s3Storage": ...}, "SK430", f"{SOURCE}.modelSourceType", "needs s3Storage"),
        (
            {SOURCE: {"modelSourceType": "kubernetesVolume"}},
            "SK430",
            "spec.worker.modelVolumeMount.name",
            '"weights"',
        ),
        (
            {"spec.dnsConfig.hostedZoneId": "Z1"},
            "SK430",
            "spec.dnsConfig",
            "customCertificateConfig",
        ),
        (
            {"spec.kvCacheSpec.l2CacheSpec": {}},
            "SK430",
            "spec.kvCacheSpec.l2CacheSpec",
            "l2CacheBackend",
        ),
        (
            {"spec.instanceTypes": ["ml.g5.xlarge"]},
            "SK431",
            "spec.instanceTypes",
            "exclude each other",
        ),
        ({"spec.nodeAffinity": {"a": 1}}, "SK431", "spec.nodeAffinity", "exclude each other"),
        (
            {"spec.autoScalingSpec.minReplicaCount": 6},
            "SK431",
            "spec.autoScalingSpec.minReplicaCount",
            "Count, 5",
        ),
        (
            {RESOURCES: {"requests": {"memory": "1Gi"}, "limits": {"memory": "1G"}}},
            "SK431",
            f"{RESOURCES}.requests.memory",
            "above its limit",
        ),
        (
            {RESOURCES: {"requests": {"a.io/gpu": 1}}},
            "SK431",
            f'{RESOURCES}.requests["a.io/gpu"]',
            "equal limit",
        ),
        (
            {f"{SOURCE}.fsxStorage.fileSystemId": "fs-1"},
            "SK432",
            f"{SOURCE}.fsxStorage",
            "no effect",
        ),
        (
            {
                "spec.autoScalingSpec": {
                    "prometheusTrigger": {"query": "a"},
                    "prometheusTriggerList": [{}],
                }
            },
            "SK432",
            "spec.autoScalingSpec.prometheusTrigger",
            "Move it into the list",
        ),
        (
            {RESOURCES: {"requests": {"memory": "2e9"}, "limits": {"memory": "1Gi"}}},
            "SK431",
            f"{RESOURCES}.requests.memory",
            "above its limit",
        ),
        (
            {SOURCE: {"modelSourceType": "huggingface", "huggingFaceModel": PINNED_MODEL}},
            "SK432",
            f"{SOURCE}.huggingFaceModel.commitSHA",
            "without prefetch",
        ),
        (
            {"spec.intelligentRoutingSpec.enabled": True},
            "SK435",
            "spec.invocationEndpoint",
            "v1/chat/completions",
        ),
        (
            {"spec.worker.probes.livenessProbe": PROBE},
            "SK436",
            "spec.worker.probes.livenessProbe",
            "over 30 s to load",
        ),
        ({"spec.instanceType": ...}, "SK433", "spec", "No nodes"),
        (
            {"spec.worker.modelInvocationPort.containerPort": 8081},
            "SK434",
            "spec.worker.modelInvocationPort.containerPort",
            "sidecar",
        ),
    ],
)
def test_one_mistake_gives_one_problem_at_its_place(config, changes, code, place, words):
    problem = only(config(changes))
    assert (problem.code.id, dotted(problem.path)) == (code, place)
    assert words in problem.message


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"spec.replicas": 2.0, "spec.metrics": None, f"{LIMITS}.maxQueueSize": None},
        {LIMITS: ..., "spec.metrics.enabled": False},
        {
            RESOURCES: {
                "requests": {"cpu": "500m", "a.io/gpu": "1"},
                "limits": {"cpu": 1, "a.io/gpu": 1},
            }
        },
        {"metadata.name": LATER, "spec.replicas": -1.888e289, f"{LIMITS}.maxQueueSize": LATER},
        {LIMITS: LATER, SOURCE: LATER, "spec.autoScalingSpec.minReplicaCount": LATER},
        {"spec.dnsConfig.hostedZoneId": LATER, "spec.tlsConfig": LATER},
        {SOURCE: {"modelSourceType": "kubernetesVolume"}, "spec.kubernetes.volumes": LATER},
        {SOURCE: {"modelSourceType": "kubernetesVolume"}, "spec.kubernetes.volumes": [LATER]},
        {"spec.intelligentRoutingSpec.enabled": True, "spec.invocationEndpoint": "v1/completions"},
        {"spec.worker.probes": {"livenessProbe": PROBE, "startupProbe": PROBE}},
        {
            SOURCE: {
                "modelSourceType": "huggingface",
                "huggingFaceModel": PINNED_MODEL,
                "prefetchEnabled": True,
            }
        },
    ],
)
def test_nulls_defaults_and_deploy_time_values_pass(config, changes):
    assert list(check_manifest(config(changes))) == []


@pytest.mark.parametrize("changes", [{}, {"spec.metrics.enabled": False}])
def test_what_kubectl_get_prints_lints_as_the_clean_file_does(config, changes):
    printed = {
        "status": {"state": "DeploymentComplete", "somethingNew": {"replicas": "many"}},
        "metadata.annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}\n"},
        "metadata.creationTimestamp": "2026-01-01T00:00:00Z",
        "metadata.finalizers": ["inference.sagemaker.aws.InferenceEndpointConfigFinalizer"],
        "metadata.generation": 2,
        "metadata.managedFields": [{"fieldsV1": {"f:spec": {".": {}}}}],
        "metadata.resourceVersion": "71",
        "metadata.uid": "1-2-3",
    }
    assert list(check_manifest(config(changes | printed))) == list(check_manifest(config(changes)))


@pytest.mark.parametrize("place", ["spec.requestLimits", "spec.server.requestLimits", LIMITS])
def test_a_jumpstart_model_with_limits_is_told_why_it_cannot_have_them(jumpstart, place):
    assert list(check_manifest(jumpstart())) == []
    (error,) = [
        problem
        for problem in check_manifest(jumpstart({place: {"maxQueueSize": 1}}))
        if problem.is_error
    ]
    assert error.code.id == "SK420"
    assert "only in an InferenceEndpointConfig" in error.message


@pytest.mark.parametrize(
    "other",
    [
        {"apiVersion": "v1", "kind": "Service", "spec": 7},
        {"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": "many"}},
        {
            "apiVersion": "inference.sagemaker.aws.amazon.com/v1",
            "kind": "SageMakerEndpointRegistration",
        },
    ],
)
def test_other_kinds_are_passed_over(other):
    assert not is_ours(other)
    assert list(check_manifest(other)) == []
