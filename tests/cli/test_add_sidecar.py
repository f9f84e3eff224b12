import json
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sagekeel.inference.containers import port_number
from sagekeel.inference.variables import variables_of
from sagekeel.sources.files import parse_text
from sagekeel_cli import main

CHART = Path(__file__).with_name("chart.yaml").read_text()
USUAL = ("--image", "sidecar:1", "--max-concurrent-requests", "4")


def values_in(text):
    return [parsed.value for parsed in parse_text(text, ".yaml")]


@pytest.fixture
def add(tmp_path, capsys):
    def run(manifests, *flags):
        file = tmp_path / "chart.yaml"
        text = manifests if isinstance(manifests, str) else yaml.safe_dump_all(manifests)
        file.write_text(text, newline="")
        status = main(["add-sidecar", str(file), *USUAL, *flags])
        out, err = capsys.readouterr()
        objects = {
            (each["kind"], each["metadata"]["name"]): each
            for each in (values_in(out) if status == 0 else ())
            if isinstance(each, dict) and isinstance(each.get("metadata"), dict)
            if isinstance(each.get("kind"), str) and isinstance(each["metadata"].get("name"), str)
        }
        return SimpleNamespace(
            status=status,
            text=out,
            notes=err,
            objects=objects,
            deployment=objects.get(("Deployment", "chat")),
            service=objects.get(("Service", "chat")),
        )

    return run


@pytest.fixture
def chart():
    _, service, deployment = values_in(CHART)
    pod = deployment["spec"]["template"]["spec"]
    return SimpleNamespace(
        objects=[service, deployment],
        service=service,
        deployment=deployment,
        pod=pod,
        model=pod["containers"][0],
    )


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def target_of(service):
    return service["spec"]["ports"][0].get("targetPort")


def renamed(manifest, name):
    return json.loads(json.dumps(manifest).replace('"chat"', f'"{name}"'))


def test_the_model_stops_after_the_sidecar_and_keeps_its_probe(add):
    result = add(CHART)
    pod = pod_of(result.deployment)
    (model,) = pod["initContainers"]
    assert (result.status, result.notes) == (0, "")
    assert (model["name"], model["restartPolicy"]) == ("server", "Always")
    assert port_number(result.deployment, model["readinessProbe"]["httpGet"]["port"]) == 8000
    assert [container["image"] for container in pod["containers"]] == ["sidecar:1"]
    assert pod["terminationGracePeriodSeconds"] == 5 + 60 + 300 + 30
    variables = variables_of(result.deployment)
    assert variables["SAGEKEEL_UPSTREAM"] == "127.0.0.1:8000"
    assert variables["SAGEKEEL_HEALTH_PATH"] == "/health"


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_what_it_prints_passes_lint(add, kind, tmp_path, capsys):
    (tmp_path / "out.yaml").write_text(add(CHART.replace("Deployment", kind)).text)
    assert main(["lint", str(tmp_path / "out.yaml")]) == 0
    assert "No problems in 1 manifest" in capsys.readouterr().out


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_other_objects_and_every_comment_pass_through(add, newline):
    text = CHART.replace("\n", newline)
    result = add(text)
    assert result.text.startswith(text[: text.index("kind: Service")])
    comments = [line[line.index("#") :] for line in text.splitlines() if "#" in line]
    assert [comment for comment in comments if comment not in result.text] == []
    assert result.text.count("\n") == result.text.count(newline)
    assert 'args: ["--port", "8000"]' in result.text


@pytest.mark.parametrize("flags", [(), ("--keep-services",), ("--no-peers", "--listen", ":9000")])
def test_running_it_twice_changes_nothing_more(add, flags):
    once = add(CHART, *flags).text
    assert add(once, *flags).text == once


def test_a_second_run_changes_the_settings_that_it_is_given(add):
    first = add(CHART, "--max-queue-size", "3").text.replace('"128Mi"', "1Gi")
    result = add(first, "--queue-timeout", "600", "--image", "sidecar:2")
    pod = pod_of(result.deployment)
    (sidecar,) = pod["containers"]
    variables = variables_of(result.deployment)
    assert variables["SAGEKEEL_MAX_QUEUE_SIZE"] == "3"
    assert variables["SAGEKEEL_QUEUE_TIMEOUT"] == "600"
    assert (sidecar["image"], sidecar["resources"]["requests"]["memory"]) == ("sidecar:2", "1Gi")
    assert pod["terminationGracePeriodSeconds"] > 600 + 300


@pytest.mark.parametrize("target", [8000, "http", None])
def test_one_service_reaches_old_pods_and_new(add, chart, target):
    chart.service["spec"]["ports"] = [{"port": 8000, "targetPort": target}]
    result = add(chart.objects)
    assert port_number(chart.deployment, target_of(result.service)) == 8000
    assert port_number(result.deployment, target_of(result.service)) == 8081
    assert result.notes == ""


def test_a_port_with_no_name_takes_two_steps_that_each_reach_every_pod(add, chart):
    del chart.model["ports"]
    chart.model["readinessProbe"]["httpGet"]["port"] = 8000
    first = add(chart.objects, "--keep-services")
    second = add(chart.objects)

    assert "1. Apply what this command prints with --keep-services" in second.notes
    assert "kubectl rollout status deployment/chat" in second.notes
    assert target_of(first.service) == 8000
    assert second.deployment == first.deployment
    assert port_number(first.deployment, target_of(second.service)) == 8081
    assert add(first.text).objects == second.objects


def test_a_service_that_would_lose_another_workload_is_refused(add, chart):
    canary = deepcopy(chart.deployment)
    canary["metadata"]["name"] = "canary"
    del pod_of(canary)["containers"][0]["ports"][0]["name"]
    result = add([*chart.objects, canary], "--workload", "chat")
    assert (result.status, result.text) == (2, "")
    assert "would no longer reach the Deployment canary" in result.notes


def test_peers_find_each_other_in_their_own_namespace(add, chart):
    result = add(chart.objects)
    env = pod_of(result.deployment)["containers"][0]["env"]
    assert env[-2]["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.namespace"}}
    assert env[-1] == {"name": "SAGEKEEL_PEERS", "value": f"chat-peers.$({env[-2]['name']}).svc"}
    spec = result.objects["Service", "chat-peers"]["spec"]
    assert (spec["clusterIP"], spec["selector"]) == ("None", {"app": "chat"})

    chart.deployment["metadata"]["namespace"] = "team"
    result = add(chart.objects)
    assert variables_of(result.deployment)["SAGEKEEL_PEERS"] == "chat-peers.team.svc"
    assert result.objects["Service", "chat-peers"]["metadata"]["namespace"] == "team"


@pytest.mark.parametrize(
    ("replicas", "is_autoscaled", "flags", "has_peers"),
    [
        (1, False, (), False),
        (1, True, (), True),
        (None, False, (), True),
        (3, False, ("--no-peers",), False),
        (3, False, ("--peers", "mine.svc"), False),
    ],
)
def test_the_peers_service_comes_with_several_pods(
    add, chart, replicas, is_autoscaled, flags, has_peers
):
    chart.deployment["spec"]["replicas"] = replicas
    if is_autoscaled:
        spec = {"scaleTargetRef": {"name": "chat"}}
        chart.objects.append({"kind": "HorizontalPodAutoscaler", "spec": spec})
    assert (("Service", "chat-peers") in add(chart.objects, *flags).objects) == has_peers


def test_both_the_sidecar_and_the_model_are_scraped(add, chart):
    def scraped_ports(result):
        holders = [result.deployment["spec"]["template"], result.service]
        return [
            holder["metadata"].get("annotations", {}).get("prometheus.io/port")
            for holder in holders
        ]

    assert scraped_ports(add(chart.objects)) == ["9113", "8000"]
    assert scraped_ports(add(chart.objects, "--model-metrics-path", "")) == ["9113", None]
    own = {"prometheus.io/scrape": "true", "prometheus.io/port": "8002"}
    chart.deployment["spec"]["template"]["metadata"]["annotations"] = own
    assert scraped_ports(add(chart.objects)) == ["8002", "9113"]


def test_the_one_workload_and_container_with_an_accelerator_is_the_model(add, chart):
    cache = renamed(chart.deployment, "cache")
    pod_of(cache)["containers"] = [{"name": "redis", "image": "redis"}]
    chart.pod["containers"].insert(0, {"name": "logs", "image": "logs"})
    result = add([cache, *chart.objects])
    assert result.objects["Deployment", "cache"] == cache
    assert [each["name"] for each in pod_of(result.deployment)["containers"]] == [
        "logs",
        "sagekeel",
    ]
    assert "starts before logs" in result.notes


def test_a_pattern_chooses_several_workloads(add, chart):
    other = [renamed(each, "chat-large") for each in chart.objects]
    assert "Give --workload" in add([*chart.objects, *other]).notes
    result = add([*chart.objects, *other], "--workload", "chat*")
    assert {("Service", "chat-peers"), ("Service", "chat-large-peers")} <= result.objects.keys()


@pytest.mark.parametrize(
    "ports",
    [[{"name": "api"}, {"containerPort": 8001}], [{"containerPort": 8001}, {"name": "http"}]],
)
def test_of_several_ports_a_probed_one_that_is_first_or_named_http_is_taken(add, chart, ports):
    chart.model["ports"] = [{"containerPort": 8000} | port for port in ports]
    chart.model["readinessProbe"]["httpGet"]["port"] = 8000
    chart.service["spec"]["ports"].append({"port": 8001})
    result = add(chart.objects)
    assert variables_of(result.deployment)["SAGEKEEL_UPSTREAM"] == "127.0.0.1:8000"
    assert result.service["spec"]["ports"][1] == {"port": 8001}


def two_ports(chart):
    chart.model["ports"] = [{"containerPort": 8000}, {"containerPort": 8001}]
    chart.service["spec"]["ports"].append({"port": 8001})


def two_plain_containers(chart):
    chart.pod["containers"] = [{"name": "one"}, {"name": "two"}]


def tls(chart):
    chart.model["readinessProbe"]["httpGet"]["scheme"] = "HTTPS"


@pytest.mark.parametrize(
    ("change", "flags", "words"),
    [
        (two_ports, (), "On which of 8000, 8001 does the model take requests? Give --port"),
        (two_plain_containers, (), "Which of one, two is the model? Give --container"),
        (tls, (), "speaks HTTPS"),
        (lambda chart: chart.model.pop("readinessProbe"), (), "Give --health-path"),
        (lambda chart: chart.model["ports"].append({"containerPort": 9113}), (), "--admin-listen"),
        (lambda chart: chart.objects.pop(), (), "no Deployment and no StatefulSet"),
        (lambda chart: chart.objects.append(renamed(chart.service, "chat-peers")), (), "is taken"),
        (lambda chart: chart.model.update(name="sagekeel"), (), "Rename yours"),
        (lambda chart: chart.model["ports"][0].update(containerPort="8000"), (), "quotes off"),
        (None, ("--workload", "chta"), "Did you mean chat?"),
        (None, ("--container", "main"), "only server"),
        (None, ("--listen", "127.0.0.1:8081"), "with no host"),
        (None, ("--max-queue-size", "ten"), '--max-queue-size is "ten"'),
        (None, ("--upstream", "grpc://model"), "gRPC"),
    ],
)
def test_what_is_ambiguous_or_cannot_work_prints_no_manifest(add, chart, change, flags, words):
    if change:
        change(chart)
    result = add(chart.objects, *flags)
    assert (result.status, result.text) == (2, "")
    assert words in result.notes


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda chart: chart.objects.pop(0), "No Service here leads"),
        (lambda chart: chart.service["spec"].update(clusterIP="None"), "headless Service chat"),
        (lambda chart: chart.model["ports"][0].update(hostPort=80), "hostPort 80"),
        (lambda chart: chart.objects.append({"kind": "NetworkPolicy"}), "reach port 8081"),
        (lambda chart: chart.deployment["spec"].update(strategy={"type": "Recreate"}), "Recreate"),
    ],
)
def test_what_it_cannot_wire_is_told(add, chart, change, words):
    change(chart)
    result = add(chart.objects)
    assert result.status == 0
    assert words in result.notes


def stop_delay_in(result):
    (sidecar,) = pod_of(result.deployment)["containers"]
    return sidecar["lifecycle"]["preStop"]["exec"]["command"][-1]


@pytest.mark.parametrize(
    "way_in",
    [
        {"kind": "Service", "spec": {"type": "LoadBalancer"}},
        {"kind": "Ingress"},
        {"kind": "HTTPRoute"},
    ],
)
def test_a_pod_behind_a_load_balancer_takes_requests_for_longer(add, chart, way_in):
    assert stop_delay_in(add([*chart.objects, way_in])) == "20"


def test_a_second_run_shortens_the_stop_delay_only_when_told_to(add):
    first = add(CHART, "--stop-delay-seconds", "45").text
    assert stop_delay_in(add(first, "--image", "sidecar:2")) == "45"
    assert stop_delay_in(add(first, "--stop-delay-seconds", "2")) == "2"


@pytest.mark.parametrize("flag", ["--port=80", "--upstream=127.0.0.1:80"])
def test_the_services_port_is_not_taken_for_the_models(add, flag):
    result = add(CHART, flag, "--health-path", "/health")
    assert (result.status, result.text) == (2, "")
    assert "80 is a Service's port, which leads to the pod's port 8000" in result.notes


def test_a_charts_folder_is_refused_with_the_way_to_render_it(tmp_path, capsys):
    assert main(["add-sidecar", str(tmp_path), *USUAL]) == 2
    assert "helm template" in capsys.readouterr().err


def test_json_and_lists_give_the_same_objects(add, chart):
    expected = list(add(chart.objects).objects.values())
    listed = {"apiVersion": "v1", "kind": "List", "items": chart.objects}
    assert json.loads(add(json.dumps(listed)).text)["items"] == expected
    as_list, peers = values_in(add([listed]).text)
    assert [*as_list["items"], peers] == expected


def paths_in(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield (key,)
        if isinstance(item, dict | list):
            yield from ((key, *rest) for rest in paths_in(item))


@settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data(), st.booleans(), st.sampled_from([None, 7, "text", True, [], {}, [None], [{}]]))
def test_a_malformed_manifest_gets_an_answer_and_no_traceback(add, data, is_wired, junk):
    objects = values_in(add(CHART).text if is_wired else CHART)[1:]
    *parents, key = data.draw(st.sampled_from(list(paths_in(objects))))
    holder = objects
    for parent in parents:
        holder = holder[parent]
    holder[key] = junk
    result = add(objects)
    assert result.status in (0, 2)
    assert bool(result.text) == (result.status == 0)
