"""What the constructs write and lint lets through, judged by a real API server with AWS's CRDs."""

import inspect
import json
import os
import re
import shutil
import subprocess
from copy import deepcopy

import pytest
from aws_cdk import aws_s3 as s3
from hypothesis import given, settings
from hypothesis import strategies as st

from sagekeel import RequestLimits
from sagekeel.inference.crd import spec_schemas, spec_schemas_in
from sagekeel.inference.kinds import ENDPOINT_CONFIG, GROUP, JUMPSTART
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
from sagekeel_harness.kubernetes import ManifestRejected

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
        | {"name": "all", "model_name": "Chat", "tags": {"a": "b"}, "prefetch": True},
        {
            "instance_type": None,
            "instance_types": ["ml.g5.xlarge"],
            "routing_algorithm": "round_robin",
        },
        {"instance_type": None, "node_affinity": AFFINITY, "invocation_path": "/v1/chat"},
        {"instance_type": "ml.c5.large", "request_limits": RequestLimits()},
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
    ],
    JumpStartModel: [
        {},
        ANY_KIND
        | OPERATOR
        | {"name": "all", "model_version": "1.0.0", "accept_eula": True, "environment": {"N": 1}},
    ],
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
        usual |= (
            {"model_id": "m"}
            if construct is JumpStartModel
            else {"image": "server:1", "model": models[0]}
        )
        offered = set(inspect.signature(construct.__init__).parameters) - {
            "self",
            "scope",
            "id",
            "request_limits",
        }
        assert offered <= set(usual).union(*variants), "an option is not tried"
        sources = [] if construct is JumpStartModel else [{"model": model} for model in models]
        for number, options in enumerate(variants + sources):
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
    # As stored, with the server's defaults, status and managedFields.
    assert [
        problem for manifest in manifests for problem in check_manifest(aws_server.get(manifest))
    ] == []


def test_the_wait_ends_only_when_the_operator_reports_completion(aws_server, everything, root):
    manifests, template = everything
    waiters = [
        each["Properties"]
        for each in template["Resources"].values()
        if each["Type"].endswith("ObjectValue")
    ]
    program = shutil.which("kubectl", path=f"{os.environ['PATH']}:{root / '.tools' / 'bin'}")

    def kubectl(*arguments):
        command = [
            program,
            "--kubeconfig",
            aws_server.kubeconfig,
            "--cache-dir",
            aws_server.kubeconfig.parent / "cache",
        ]
        return subprocess.check_output([*command, *arguments], text=True)

    def answer():  # The call that CDK's handler repeats until there is output.
        path = f"-o=jsonpath={{{waiter['JsonPath']}}}"
        return kubectl(
            "get", "-n", waiter["ObjectNamespace"], waiter["ObjectType"], waiter["ObjectName"], path
        )

    def report(manifest, state):
        patch = json.dumps({"status": {"state": state}})
        kubectl(
            "patch",
            ENDPOINT_CONFIG,
            manifest["metadata"]["name"],
            "--subresource=status",
            "--type=merge",
            "-p",
            patch,
        )

    waiter, (awaited, neighbour) = waiters[0], manifests[:2]
    aws_server.apply(awaited)
    aws_server.apply(neighbour)
    report(neighbour, "DeploymentComplete")
    assert answer() == ""
    report(awaited, "DeploymentInProgress")
    assert answer() == ""
    report(awaited, "DeploymentComplete")
    assert answer() == "DeploymentComplete"


TEXTS = [
    *(
        "a",
        "ml.g5.xlarge",
        "/a",
        "s3://a/b",
        "a/b",
        "a" * 40,
        "1",
        "http",
        "redis",
        "Z1",
        "mig-1",
        "1.0.0",
        WORKSPACE,
    ),
    *(
        CERTIFICATE,
        "arn:aws:iam::123456789012:role/a",
        "",
        "A_b",
        "-a",
        "é",
        "1GB",
        "1e3",
        "REDIS!",
        "a.b",
    ),
]
JUNK = [
    None,
    True,
    0,
    -1,
    0.5,
    2**31 - 1,
    2**31,
    2**63,
    1e30,
    "1",
    [],
    [None],
    ["a"],
    [{}],
    {},
    {"name": "a"},
]
# Lint is stricter on purpose: rules across fields, what no pod may have, and numbers that are too
# large for the operator.
BEYOND_THE_CRD = re.compile(
    r"SK4[23]\d|SK303|replicas is -1|is no resource|2147483647|9223372036854775807"
)


def smallest(schema):
    """A value that AWS's schema takes."""
    if "enum" in schema:
        return schema["enum"][0]
    match schema.get("type"):
        case "object":
            return {
                name: smallest(schema["properties"][name]) for name in schema.get("required", ())
            }
        case "array":
            return [smallest(schema["items"])]
        case "boolean":
            return True
        case "integer" | "number":
            return schema.get("minimum", 1)
    return next(text for text in TEXTS if re.search(schema.get("pattern", ""), text))


def fields(schema, path=()):
    """Every place that our models describe. 0 stands for a list's items, "cpu" for a map's."""
    for step, inner in [
        *schema.get("properties", {}).items(),
        (0, schema.get("items")),
        ("cpu", schema.get("additionalProperties")),
    ]:
        if inner is not None:
            yield (*path, step)
            yield from fields(inner, (*path, step))


def part(schema, step):
    return (
        schema["items"]
        if step == 0
        else schema.get("additionalProperties") or schema["properties"][step]
    )


def edges(schema):
    """Values on either side of each of AWS's demands."""
    valid = smallest(schema)
    values = [valid, *schema.get("enum", ())]
    for shift in (-1, 0, 1):
        values += [schema[key] + shift for key in ("minimum", "maximum") if key in schema]
        values += [
            (valid + "a" * 3000)[: schema[key] + shift]
            for key in ("minLength", "maxLength")
            if key in schema
        ]
        values += [
            valid * (schema[key] + shift) for key in ("minItems", "maxItems") if key in schema
        ]
    if isinstance(valid, str):
        return [*values, valid + "\n", valid.upper(), " " + valid, *TEXTS]
    if isinstance(valid, dict):
        return [
            *values,
            valid | {"novel": 1},
            *({k: v for k, v in valid.items() if k != gone} for gone in valid),
        ]
    return [*values, valid * 2]


@st.composite
def manifests_near_the_edge(draw, aws_crds):
    kind, version = draw(
        st.sampled_from(
            [(ENDPOINT_CONFIG, "v1")] * 5 + [(ENDPOINT_CONFIG, "v1alpha1"), (JUMPSTART, "v1")]
        )
    )
    schema = spec_schemas_in(aws_crds, kind)[version]
    place = spec = smallest(schema)
    # The scaling fields come four times over, and would take most of the examples.
    places = [
        path for path in fields(spec_schemas(kind)[version]) if "autoScalingSpec" not in path[1:-2]
    ]
    *parents, last = draw(st.sampled_from(places))
    for step in parents:
        schema = part(schema, step)
        place[step] = smallest(schema)
        place = place[step]
    place[last] = deepcopy(draw(st.sampled_from(edges(part(schema, last))) | st.sampled_from(JUNK)))
    return {
        "apiVersion": f"{GROUP}/{version}",
        "kind": kind,
        "metadata": {"name": "edge"},
        "spec": spec,
    }, (
        *parents,
        last,
    )


@settings(max_examples=int(os.environ.get("SAGEKEEL_CRD_EXAMPLES", "600")))
@given(data=st.data())
def test_lint_objects_to_exactly_what_the_crd_rejects(aws_server, aws_crds, data):
    manifest, path = data.draw(manifests_near_the_edge(aws_crds))
    try:
        aws_server.apply(manifest, dry_run=True)
        rejection = None
    except ManifestRejected as error:
        rejection = str(error)
    ours, theirs = (
        [f"{p.code.id} {p.message}" for p in check_manifest(manifest, crd)]
        for crd in (None, aws_crds)
    )

    if rejection is None:
        assert [line for line in ours + theirs if not BEYOND_THE_CRD.search(line)] == []
        return
    # A rule across fields may speak by chance, which would hide a gap.
    assert [line for line in theirs if not line.startswith("SK43")], rejection
    passes_through = path[-1] == "nodeAffinity" or (
        path[0] == "kubernetes" and len(path) == 3 and "unknown field" in rejection
    )
    assert passes_through or [line for line in ours if not line.startswith("SK43")], rejection
