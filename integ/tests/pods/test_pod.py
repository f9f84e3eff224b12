import json
import os
import socket

import httpx
import pytest

from sagekeel import RequestLimits, SagekeelError
from sagekeel.inference.endpoint import Endpoint
from sagekeel_harness.pods import ModelImage, Pod, Reply, ScriptedModel, container, wait_until
from sagekeel_harness.pods import pod as pod_module

LIMITS = RequestLimits(max_concurrent_requests=10, max_queue_size=5, overflow_status_code=503)
BASE = os.environ.get("SAGEKEEL_BASE_IMAGE", "debian:13-slim")
# Debian's smallest image has Perl. This answers every request with the file /opt/ml/model/weights.
SERVER = r"""
use IO::Socket::INET; $| = 1; print "loading $ENV{MODEL}\n";
$listener = IO::Socket::INET->new(LocalPort => 8000, Listen => 8) or die;
while ($caller = $listener->accept) {
    1 while <$caller> =~ /\S/;
    print $caller "HTTP/1.0 200 OK\r\n\r\n", `cat /opt/ml/model/weights`; close $caller;
}
"""


def manifest(name, cap):
    return {
        "apiVersion": "inference.sagemaker.aws.amazon.com/v1",
        "kind": "InferenceEndpointConfig",
        "metadata": {"name": name},
        "spec": {
            "worker": {"requestLimits": {"maxConcurrentRequests": cap, "overflowStatusCode": 503}}
        },
    }


@pytest.fixture
def two_endpoints(tmp_path):
    path = tmp_path / "endpoints.yaml"
    path.write_text(
        "\n---\n".join(json.dumps(manifest(*each)) for each in [("chat", 2), ("embed", 1)])
    )
    return path


@pytest.mark.parametrize("runtime", ["native", "container"])
def test_this_endpoint_refuses_the_16th_request(start_pod, runtime):
    pod = start_pod(LIMITS, runtime=runtime)
    pod.model.hold()
    calls = pod.occupy(15)
    assert pod.send().status == 503
    pod.model.release()
    assert [call.status for call in calls] == [200] * 15
    assert pod.model.peak == 10


def test_a_pod_takes_its_limits_from_the_named_endpoint_of_a_file(start_pod, two_endpoints):
    pod = start_pod(two_endpoints, name="chat")
    pod.model.hold()
    with pytest.raises(AssertionError, match="Only 2 of 3 requests"):
        pod.occupy(3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (None, "several endpoints: chat, embed. Choose one with name="),
        ("chta", "'chta'. It has: chat, embed"),
    ],
)
def test_an_unclear_choice_of_endpoint_lists_those_there_are(two_endpoints, name, message):
    with pytest.raises(SagekeelError, match=message):
        Pod(two_endpoints, name=name)


def test_a_pod_starts_a_scripted_model_that_is_not_running(start_pod):
    assert start_pod(LIMITS, ScriptedModel(Reply(body=b"mine"), slots=2)).send().body == b"mine"


def test_a_pod_stands_in_front_of_the_users_own_server(start_pod, scripted_model):
    assert start_pod(LIMITS, scripted_model.url).send(body=b"[1]").status == 200
    assert [seen.body for seen in scripted_model.seen] == [b"[1]"]


@pytest.mark.parametrize("runtime", ["native", "container"])
def test_a_pod_runs_the_users_image(start_pod, tmp_path, runtime):
    (tmp_path / "weights").write_text("42")
    image = ModelImage(
        BASE, 8000, ["perl", "-e", SERVER], {"MODEL": "tiny"}, {tmp_path: "/opt/ml/model"}
    )
    pod = start_pod(LIMITS, image, runtime)
    assert pod.send(body=b"").body == b"42"
    assert "loading tiny" in pod.log()


def test_an_image_that_stops_is_reported_with_its_output():
    with (
        pytest.raises(SagekeelError, match="no such weights"),
        Pod(LIMITS, ModelImage(BASE, command=["echo", "no such weights"])),
    ):
        pytest.fail("it started")


@pytest.mark.parametrize("runtime", ["native", "container"])
def test_a_bad_setting_is_reported_in_the_sidecars_words(runtime):
    with (
        pytest.raises(SagekeelError, match="SAGEKEEL_QUEUE_TIMEOUT"),
        Pod(LIMITS, runtime=runtime, queue_timeout="soon"),
    ):
        pytest.fail("it started")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queue_timout": 1}, "queue_timeout"),
        ({"runtime": "docker"}, "auto, native, container"),
        ({"model": "https://127.0.0.1:1"}, "http:// URL"),
    ],
)
def test_a_bad_argument_names_what_would_do(options, message):
    with pytest.raises(ValueError, match=message):
        Pod(LIMITS, **options)


def test_lists_and_mappings_are_spelt_as_the_sidecar_reads_them():
    pod = Pod(LIMITS, cancel_paths=["/a", "/b"], priorities={"chat": 10}, tenant_header=None)
    assert pod.settings["SAGEKEEL_CANCEL_PATHS"] == "/a,/b"
    assert pod.settings["SAGEKEEL_PRIORITIES"] == "chat=10"
    assert "SAGEKEEL_TENANT_HEADER" not in pod.settings


def test_a_local_pod_does_not_look_for_a_clusters_peers():
    settings = {"SAGEKEEL_PEERS": "chat-peers.default.svc", "SAGEKEEL_QUEUE_TIMEOUT": "5"}
    endpoint = Endpoint("chat", "Deployment", LIMITS, 2, 5, settings)
    assert Pod(endpoint).settings == {"SAGEKEEL_QUEUE_TIMEOUT": "5"}


@pytest.mark.parametrize("runtime", ["native", "container"])
def test_a_frozen_pod_answers_once_thawed_and_a_killed_one_is_gone(start_pod, runtime):
    pod = start_pod(LIMITS, runtime=runtime)
    pod.freeze()
    call = pod.send()
    with pytest.raises(httpx.ReadTimeout):
        httpx.get(f"{pod.admin_url}/live", timeout=httpx.Timeout(30, read=0.2))
    pod.thaw()
    assert call.status == 200
    pod.kill()
    assert pod.wait() != 0
    wait_until(lambda: not is_listening(pod.port), "the port to close")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_callers_own_sidecar_variables_do_not_reach_a_pod(start_pod, monkeypatch):
    monkeypatch.setenv("SAGEKEEL_MAX_BODY_SIZE", "1")
    assert start_pod(LIMITS, runtime="native").send(body=b"[1, 2]").status == 200


def test_without_nginx_a_pod_uses_the_container_by_itself(start_pod, monkeypatch):
    monkeypatch.delenv("SAGEKEEL_POD_RUNTIME", raising=False)
    monkeypatch.setattr(pod_module, "native_nginx_problem", lambda: "there is no nginx.")
    pod = start_pod(LIMITS)
    assert (pod.runtime, pod.send().status) == ("container", 200)


def test_with_neither_nginx_nor_docker_the_error_names_both(monkeypatch, tmp_path):
    monkeypatch.delenv("SAGEKEEL_POD_RUNTIME", raising=False)
    monkeypatch.setattr(pod_module, "native_nginx_problem", lambda: "there is no nginx.")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(SagekeelError, match=r"no nginx\..*No Docker engine answers"), Pod(LIMITS):
        pytest.fail("it started")


def test_an_engine_in_a_virtual_machine_gets_loopback_ports_and_the_hosts_name(
    start_pod, monkeypatch
):
    """Such an engine resolves host.docker.internal. Here it is an address with no model."""
    monkeypatch.setattr(container, "_engine_shares_our_loopback", lambda: False)
    monkeypatch.setitem(
        container._LOCKED_DOWN, "extra_hosts", {"host.docker.internal": "127.0.0.1"}
    )
    pod = start_pod(LIMITS, runtime="container")
    assert (
        f"SAGEKEEL_UPSTREAM=host.docker.internal:{pod.model.port}"
        in pod.container.attrs["Config"]["Env"]
    )
    assert {
        binding["HostIp"] for bindings in pod.container.ports.values() for binding in bindings
    } == {"127.0.0.1"}
    assert pod.send().json() == {"error": "The model is down, or closed the connection"}


def test_proxy_variables_divert_neither_the_pods_requests_nor_the_tests(
    scripted_model, monkeypatch, request
):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", scripted_model.url)
    pod = request.getfixturevalue("start_pod")(LIMITS)
    assert (pod.send().status, httpx.post(pod.url).status_code) == (200, 200)
    assert (len(pod.model.seen), scripted_model.seen) == (2, [])


def test_a_mapping_is_sent_as_json_and_likely_slips_are_named(start_pod):
    pod = start_pod({"SAGEKEEL_MAX_CONCURRENT_REQUESTS": 1})
    assert (pod.send(body={"a": 1}).status, pod.model.seen[0].body) == (200, b'{"a": 1}')
    with pytest.raises(ValueError, match="from_json"):
        start_pod({"maxConcurrentRequests": 1})
    with pytest.raises(ValueError, match="dumps"):
        Reply(events=[{"a": 1}])
