import json
import re
import subprocess
import sys
from dataclasses import replace

import aws_cdk as cdk
import pytest

from sagekeel import RequestLimits
from sagekeel_cdk import InferenceDeployment, ModelSource, QueueScaling, SecretKey
from sagekeel_nginx import ADMIN_PORT, PORT, SETTINGS, pre_stop_command

LIMITS = RequestLimits(10, 5, 503)
SCALING = QueueScaling(prometheus_url="http://prometheus:9090", max_replicas=4)
LOGS = {"name": "logs", "image": "logs:1"}


@pytest.fixture
def objects(make_site):
    def by_kind(**options):
        deployment = make_site().add(
            InferenceDeployment, **{"name": "chat", "sidecar_image": "sidecar:1", **options}
        )
        found = {}
        for manifest in deployment.manifests:
            is_headless = manifest["spec"].get("clusterIP") == "None"
            found["peers" if is_headless else manifest["kind"]] = manifest
        pod = found["Deployment"]["spec"]["template"]["spec"]
        containers = {each["name"]: each for each in pod["initContainers"] + pod["containers"]}
        settings = {each["name"]: each["value"] for each in containers["sagekeel"]["env"]}
        return found | containers | {"pod": pod, "settings": settings}

    return by_kind


def test_the_service_leads_only_to_the_sidecar_and_is_private(objects):
    found = objects(port=8000)
    (port,) = found["Service"]["spec"]["ports"]
    assert {"name": port["targetPort"], "containerPort": PORT} in found["sagekeel"]["ports"]
    assert "ports" not in found["model"]
    assert {"name": "SAGEKEEL_UPSTREAM", "value": "127.0.0.1:8000"} in found["sagekeel"]["env"]
    assert found["Service"]["spec"]["type"] == "ClusterIP"
    assert "Ingress" not in found
    labels = found["Deployment"]["spec"]["template"]["metadata"]["labels"]
    selector = found["Service"]["spec"]["selector"]
    assert selector == {
        "app.kubernetes.io/name": "chat",
        "app.kubernetes.io/managed-by": "sagekeel",
    }
    assert selector == found["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"]
    assert selector == found["Deployment"]["spec"]["selector"]["matchLabels"]
    assert selector.items() <= labels.items()


def test_every_setting_that_is_written_is_one_of_the_sidecars(objects):
    env = objects(max_body_size="1g", shed_late=False)["sagekeel"]["env"]
    assert {variable["name"] for variable in env} <= {setting.variable for setting in SETTINGS}
    assert {"name": "SAGEKEEL_SHED_LATE", "value": "false"} in env


def test_the_sidecars_flags_are_options(objects):
    settings = objects(
        priorities={"chat": 10, "batch": -10},
        tenant_header="x-team",
        cancel_paths=["/v1/", "/generate"],
        model_timeout_seconds=90,
    )["settings"]
    assert settings["SAGEKEEL_PRIORITIES"] == "chat=10,batch=-10"
    assert settings["SAGEKEEL_TENANT_HEADER"] == "x-team"
    assert settings["SAGEKEEL_CANCEL_PATHS"] == "/v1/,/generate"
    assert settings["SAGEKEEL_MODEL_TIMEOUT"] == "90"
    with pytest.raises(TypeError, match="Did you mean tenant_header"):
        objects(tenant_headers="x-team")


@pytest.mark.parametrize(
    "options",
    [
        {"replicas": 2},
        {"scaling": SCALING, "request_limits": LIMITS},
        {"overrides": {"replicas": 3}},
        {"peers": True},
    ],
)
def test_pods_that_can_be_several_find_each_other_by_a_headless_service(objects, options):
    found = objects(namespace="team", **options)
    assert found["settings"]["SAGEKEEL_PEERS"] == "chat-peers.team.svc"
    assert found["peers"]["metadata"]["name"] == "chat-peers"
    assert found["peers"]["spec"]["selector"] == found["Service"]["spec"]["selector"]


@pytest.mark.parametrize("options", [{}, {"replicas": 4, "peers": False}])
def test_a_lone_pod_has_no_peers_and_they_can_be_turned_off(objects, options):
    found = objects(**options)
    assert "peers" not in found
    assert "SAGEKEEL_PEERS" not in found["settings"]


def test_the_models_own_metrics_are_scraped_and_take_no_slot(objects):
    found = objects(model_metrics_path="/server/metrics")
    of_pod = found["Deployment"]["spec"]["template"]["metadata"]["annotations"]
    assert of_pod["prometheus.io/port"] == str(ADMIN_PORT)
    assert found["Service"]["metadata"]["annotations"] == {
        "prometheus.io/scrape": "true",
        "prometheus.io/port": str(PORT),
        "prometheus.io/path": "/server/metrics",
    }
    assert "/server/metrics" in found["settings"]["SAGEKEEL_EXEMPT_PATHS"].split(",")
    assert "annotations" not in objects(model_metrics_path=None)["Service"]["metadata"]


def test_a_stopping_pod_first_tells_its_callers_to_close_their_connections(objects):
    assert objects()["sagekeel"]["lifecycle"]["preStop"]["exec"]["command"] == pre_stop_command(5)


def test_behind_a_load_balancer_an_old_pod_stays_until_its_successor_is_healthy_there(objects):
    found = objects(load_balancer=True)
    settings = found["Ingress"]["metadata"]["annotations"]
    interval = int(settings["alb.ingress.kubernetes.io/healthcheck-interval-seconds"])
    checks = int(settings["alb.ingress.kubernetes.io/healthy-threshold-count"])
    assert found["Deployment"]["spec"]["minReadySeconds"] > 2 * interval * checks
    assert "minReadySeconds" not in objects()["Deployment"]["spec"]


def test_pods_go_to_healthy_nodes_of_the_instance_type(objects):
    assert objects()["pod"]["nodeSelector"] == {
        "node.kubernetes.io/instance-type": "ml.g5.8xlarge",
        "sagemaker.amazonaws.com/node-health-status": "Schedulable",
    }


def test_the_model_is_stopped_after_the_sidecar_within_a_grace_period_that_covers_the_wait(objects):
    pod = objects(queue_timeout_seconds=600, drain_seconds=100)["pod"]
    assert [(each["name"], each["restartPolicy"]) for each in pod["initContainers"]] == [
        ("model", "Always")
    ]
    (sidecar,) = pod["containers"]
    delay = int(sidecar["lifecycle"]["preStop"]["exec"]["command"][-1])
    assert pod["terminationGracePeriodSeconds"] > delay + 600 + 100


@pytest.mark.parametrize(("replicas", "unavailable"), [(1, 0), (2, 1)])
def test_a_rollout_needs_no_spare_accelerator_unless_it_would_stop_the_only_pod(
    objects, replicas, unavailable
):
    assert (
        objects(replicas=replicas)["Deployment"]["spec"]["strategy"]["rollingUpdate"][
            "maxUnavailable"
        ]
        == unavailable
    )


def test_a_wait_known_only_at_deploy_time_is_covered_whatever_it_is(site):
    wait = cdk.CfnParameter(site.stack, "Wait", type="Number").value_as_number
    site.add(
        InferenceDeployment, queue_timeout_seconds=wait, load_balancer=True, request_limits=LIMITS
    )
    assert site.endpoint()["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] > 86_400


@pytest.mark.parametrize(
    ("instance_type", "platform"),
    [
        ("ml.g5.8xlarge", "linux/amd64"),
        ("ml.m7g.4xlarge", "linux/arm64"),
        ("ml.p6e-gb200.36xlarge", "linux/arm64"),
    ],
)
def test_the_sidecar_image_is_built_for_the_nodes(site, instance_type, platform):
    site.add(InferenceDeployment, instance_type=instance_type)
    site.app.synth()
    (image,) = json.loads((site.folder / "Serving.assets.json").read_text())[
        "dockerImages"
    ].values()
    assert image["source"]["platform"] == platform
    context = site.folder / image["source"]["directory"]
    assert (context / "Dockerfile").exists()
    assert not list(context.rglob("*.py*"))


def test_an_s3_model_is_mounted_from_its_prefix_for_any_user(objects):
    found = objects(
        model=ModelSource.from_s3("models", "chat/v1", region="cn-north-1"), model_path="/weights"
    )
    volume = found["PersistentVolume"]
    claim = found["PersistentVolumeClaim"]
    assert volume["spec"]["mountOptions"] == ["allow-other", "region cn-north-1", "prefix chat/v1/"]
    assert volume["spec"]["csi"]["volumeAttributes"] == {"bucketName": "models"}
    assert volume["spec"]["claimRef"] == claim["metadata"]
    assert claim["spec"]["volumeName"] == volume["metadata"]["name"]
    assert (
        found["pod"]["volumes"][0]["persistentVolumeClaim"]["claimName"]
        == claim["metadata"]["name"]
    )
    mount = {"name": found["pod"]["volumes"][0]["name"], "mountPath": "/weights", "readOnly": True}
    assert mount in found["model"]["volumeMounts"]


def test_another_source_or_namespace_gets_another_volume(objects):
    variants = [{}, {"model": ModelSource.from_s3("other", "chat")}, {"namespace": "team"}]
    assert (
        len(
            {
                objects(**options)["PersistentVolume"]["spec"]["csi"]["volumeHandle"]
                for options in variants
            }
        )
        == 3
    )


def test_an_fsx_model_is_mounted_from_its_folder(objects):
    found = objects(
        model=ModelSource.from_fsx("fs-1", "/chat", dns_name="fs-1.example", mount_name="abc")
    )
    assert found["PersistentVolume"]["spec"]["csi"] == {
        "driver": "fsx.csi.aws.com",
        "volumeHandle": "fs-1",
        "volumeAttributes": {"dnsname": "fs-1.example", "mountname": "abc"},
    }
    assert found["model"]["volumeMounts"][0]["subPath"] == "chat"


def test_a_volume_of_the_users_is_mounted_as_it_is(objects):
    found = objects(
        model=ModelSource.from_volume({"name": "nvme", "hostPath": {"path": "/opt/nvme"}})
    )
    assert found["pod"]["volumes"][0] == {"name": "nvme", "hostPath": {"path": "/opt/nvme"}}
    assert found["model"]["volumeMounts"][0]["name"] == "nvme"


def test_a_hugging_face_model_is_downloaded_first_by_the_only_container_with_the_token(
    objects, tmp_path
):
    found = objects(
        model=ModelSource.from_hugging_face("org/chat", commit_sha="a" * 40, token=SecretKey("hub"))
    )
    download, model = found["pod"]["initContainers"]
    assert {
        "name": "HF_TOKEN",
        "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}},
    } in download["env"]
    assert "HF_TOKEN" not in json.dumps([model, found["sagekeel"]])
    (mount,) = download["volumeMounts"]
    assert mount["name"] == model["volumeMounts"][0]["name"]

    (tmp_path / "huggingface_hub.py").write_text(
        "def snapshot_download(id, revision, local_dir): print(id, revision, local_dir)"
    )
    asked = subprocess.check_output(
        [sys.executable, *download["command"][1:]], cwd=tmp_path, text=True
    )
    assert asked.split() == ["org/chat", "a" * 40, mount["mountPath"]]


def test_the_load_balancer_is_internal_and_outwaits_the_queue(objects):
    ingress = objects(load_balancer=True, queue_timeout_seconds=900, certificate="arn:certificate")[
        "Ingress"
    ]
    settings = {
        key.partition("/")[2]: value for key, value in ingress["metadata"]["annotations"].items()
    }
    assert settings["scheme"] == "internal"
    assert (
        int(settings["load-balancer-attributes"].removeprefix("idle_timeout.timeout_seconds="))
        > 900
    )
    assert (settings["healthcheck-port"], settings["healthcheck-path"]) == (
        str(ADMIN_PORT),
        "/ready",
    )
    assert json.loads(settings["listen-ports"]) == [{"HTTPS": 443}]


def test_keda_scales_on_the_demand_of_these_pods_alone(objects):
    found = objects(scaling=SCALING, request_limits=LIMITS)
    (trigger,) = found["ScaledObject"]["spec"]["triggers"]
    query = trigger["metadata"]["query"]
    pods = re.search('pod=~"(.*?)"', query)[1]
    assert re.fullmatch(pods, "chat-5d8f7c9b6-x2k4p")
    assert not re.fullmatch(pods, "chat-large-5d8f7c9b6-x2k4p")
    assert trigger["metadata"]["threshold"] == "10"
    assert "replicas" not in found["Deployment"]["spec"]
    assert "TriggerAuthentication" not in found


def test_queries_to_managed_prometheus_are_signed_for_its_region(objects):
    url = "https://aps-workspaces.cn-north-1.amazonaws.com.cn/workspaces/ws-1/"
    found = objects(scaling=QueueScaling(prometheus_url=url, max_replicas=2, target_requests=3))
    (trigger,) = found["ScaledObject"]["spec"]["triggers"]
    assert trigger["metadata"]["awsRegion"] == "cn-north-1"
    assert (
        trigger["authenticationRef"]["name"] == found["TriggerAuthentication"]["metadata"]["name"]
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"port": ADMIN_PORT}, "where the sidecar listens"),
        ({"name": "7b"}, "a letter first"),
        ({"queue_timeout_seconds": 0}, "0.001 to 86400"),
        ({"max_body_size": "1MB"}, "100m"),
        ({"scaling": SCALING, "replicas": 2}, "exclude each other"),
        ({"scaling": SCALING}, "needs target_requests"),
        ({"scaling": SCALING, "request_limits": LIMITS, "name": "n" * 47}, "may have 46"),
        ({"certificate": "arn"}, "needs load_balancer"),
        ({"load_balancer": True, "queue_timeout_seconds": 4000}, "less than 4000 s"),
        ({"download_image": "python:3"}, "only for a Hugging Face model"),
        ({"model": ModelSource.from_fsx("fs-1")}, "mount_name"),
        ({"model": ModelSource.from_s3("models", "a,allow-delete")}, "comma"),
    ],
)
def test_what_cannot_work_is_refused(objects, options, words):
    with pytest.raises(ValueError, match=words):
        objects(**options)


@pytest.mark.parametrize(
    ("options", "words"), [({"min_replicas": 0}, "1 or more"), ({"min_replicas": 5}, "above")]
)
def test_scaling_bounds_are_checked(options, words):
    with pytest.raises(ValueError, match=words):
        QueueScaling(prometheus_url="http://prometheus", max_replicas=4, **options)


def test_overrides_add_to_the_pods_lists_and_change_their_items_by_name(objects):
    cache = {"name": "cache", "mountPath": "/cache"}
    pod = {
        "containers": [{"name": "logs", "image": "logs:1"}],
        "initContainers": [{"name": "model", "volumeMounts": [cache]}],
        "volumes": [{"name": "cache", "emptyDir": {}}],
    }
    usual, found = objects(), objects(overrides={"template": {"spec": pod}})
    assert found["pod"]["containers"] == [usual["sagekeel"], *pod["containers"]]
    assert found["pod"]["volumes"] == usual["pod"]["volumes"] + pod["volumes"]
    assert found["model"] == usual["model"] | {
        "volumeMounts": [*usual["model"]["volumeMounts"], cache]
    }


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"template": {"spec": {"containers": []}}}, "removes the sidecar"),
        ({"template": {"spec": {"volumes": None}}}, "which the pod lacks"),
        ({"template": {"spec": {"nodeselector": {}}}}, "Did you mean nodeSelector"),
        ({"template": {"spec": {"tolerations": "gpu"}}}, "must be a list"),
        ({"template": {"spec": {"containers": [LOGS, LOGS]}}}, '"logs" twice'),
        ({"template": {"spec": {"containers": [LOGS | {"name": "model"}]}}}, "two containers"),
        ({"replica": 3}, "Did you mean replicas"),
        ({"spec": {"replicas": 3}}, r"spec\.spec"),
    ],
)
def test_overrides_that_would_break_the_pod_are_refused(objects, overrides, words):
    with pytest.raises(ValueError, match=words):
        objects(overrides=overrides)


def test_a_pod_with_no_queue_can_still_pass_its_scaling_target(objects):
    (trigger,) = objects(request_limits=RequestLimits(10), scaling=SCALING)["ScaledObject"]["spec"][
        "triggers"
    ]
    assert float(trigger["metadata"]["threshold"]) == 8
    with pytest.raises(ValueError, match="holds at most 15 requests"):
        objects(request_limits=LIMITS, scaling=replace(SCALING, target_requests=14))
