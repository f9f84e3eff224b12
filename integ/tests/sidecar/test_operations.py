"""Metrics, readiness, logs, crashes, draining and the image."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from testcontainers.core.docker_client import DockerClient

from sagekeel import RequestLimits
from sagekeel_harness.pods import Reply, wait_until
from sagekeel_harness.pods.container import sidecar_image
from sagekeel_nginx import ADMIN_PORT, PORT, UID, WRITABLE_FOLDER


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_metrics_count_what_happened(start):
    pod = start(1, 1)
    pod.model.script(Reply(latency=0.06), Reply(status=500))
    pod.model.hold()
    calls = pod.occupy(2)
    assert pod.send().status == 429
    assert pod.send("/ping", method="GET").status == 200
    assert pod.metrics()["model_concurrent_requests"] == 1
    pod.model.release()
    assert [call.status for call in calls] == [200, 500]
    pod.wait_for(active=0)

    metrics = pod.metrics()
    expected = {
        "model_invocations_total": 2,
        "model_errors_total": 1,
        "model_concurrent_requests": 0,
        'model_latency_milliseconds_bucket{le="+Inf"}': 2,
        "model_ttfb_milliseconds_count": 2,
        "sagekeel_queue_wait_seconds_count": 2,
        'sagekeel_queue_wait_seconds_bucket{le="0.025"}': 1,
        'sagekeel_refusals_total{reason="queue_full"}': 1,
        "sagekeel_hang_ups_total": 0,
    }
    assert {name: metrics[name] for name in expected} == expected
    assert 50 <= metrics["model_ttfb_milliseconds_sum"] <= metrics["model_latency_milliseconds_sum"]


def test_the_docs_name_every_metric_and_reason(root, pod):
    pages = "".join(
        (root / "docs" / page).read_text("utf-8") for page in ("sidecar.md", "fleet.md")
    )
    text = pod.admin("/metrics").body.decode()
    names = re.findall(r"^# TYPE (\w+)", text, re.MULTILINE) + re.findall(r'reason="(\w+)"', text)
    assert [name for name in names if f"`{name}`" not in pages] == []


def test_promtool_finds_nothing_but_the_unit_in_two_of_aws_s_names(pod):
    assert pod.send().status == 200
    text = pod.admin("/metrics").body.decode()
    assert re.search(r"^sagekeel_active_requests \d+\n", text, re.MULTILINE)

    def promtool(metrics):
        done = subprocess.run(
            ["promtool", "check", "metrics"], input=metrics, capture_output=True, text=True
        )
        return done.returncode, (done.stdout + done.stderr).splitlines()

    advice = 'model_{}_milliseconds use base unit "seconds" instead of "milliseconds"'
    assert promtool(text)[1] == [advice.format("latency"), advice.format("ttfb")]
    assert promtool(text.replace("_milliseconds", "_seconds")) == (0, [])


def test_each_refusal_or_error_is_one_json_line_with_no_secrets(start, wire, logged):
    pod = start(1, max_body_size="1k")
    path = '/a"\\b'
    request = {
        "path": f"{path}?key=SECRET",
        "body": b"SECRET",
        "headers": {"Authorization": "SECRET"},
    }
    pod.model.script(Reply(), Reply(reset=True), Reply(status=500))
    assert [pod.send(**request).status for _ in range(3)] == [200, 502, 500]
    assert pod.send(**request | {"body": b"SECRET" * 200}).status == 413
    assert (
        wire(pod, f"POST {path}?SECRET HTTP/1.1\r\nHost: x\r\nContent-Length: SECRET\r\n\r\n")
        .answer()
        .status
        == 400
    )
    pod.model.hold()
    pod.occupy(1)
    assert pod.send(**request).status == 429

    assert [
        (line["event"], line["reason"], line["status"], line["method"])
        for line in logged(pod, path, 5)
    ] == [
        ("error", "model_unreachable", 502, "POST"),
        ("error", "model_error", 500, "POST"),
        ("refused", "body_too_large", 413, "POST"),
        ("refused", "bad_request", 400, "POST"),
        ("refused", "queue_full", 429, "POST"),
    ]
    assert len(pod.log().splitlines()) == 5
    assert "SECRET" not in pod.log()


def test_after_the_worker_is_killed_full_capacity_and_no_more_comes_back(start_pod):
    pod = start_pod(RequestLimits(3, 2), runtime="native")
    pod.model.hold()
    pod.occupy(5)
    (master,) = children(pod.pid)
    (worker,) = children(master)
    os.kill(worker, signal.SIGKILL)
    wait_until(
        lambda: pod.model.active == 0 and children(master) not in ([], [worker]), "a new worker"
    )

    calls = pod.occupy(5)
    assert (pod.active, pod.queued, pod.send().status) == (3, 2, 429)
    pod.model.release()
    assert {call.status for call in calls} == {200}


def test_sigterm_answers_the_streaming_and_the_queued_and_then_exits_0(start):
    pod = start(2, 3)
    pod.model.reply = Reply(events=["first", "last"])
    pod.model.hold()
    calls = pod.occupy(5)
    pod.terminate()

    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", pod.port)) != 0

    wait_until(refuses_connections, "the drain to begin")
    pod.terminate()  # Saying it twice does not cut the drain short.
    pod.model.release()
    assert [list(call.events()) for call in calls] == [["first", "last"]] * 5
    assert (pod.wait(), pod.model.peak, pod.log()) == (0, 2, "")


def test_from_pre_stop_on_every_answer_closes_its_connection(start, wire):
    pod = start(1, 1)
    request = "POST /v1/chat HTTP/1.1\r\nHost: x\r\n\r\n"
    pooled = wire(pod, request)
    assert pooled.answer().headers["Connection"] == "keep-alive"
    pod.model.hold()
    running, waiting = pod.occupy(2)

    pod.pre_stop()
    refused = pod.send()
    assert refused.status == 429
    time.sleep(0.1)  # Requests that were open before are looked at every 50 ms.
    pod.model.release()
    answers = [refused, running, waiting]
    assert [answer.headers["Connection"] for answer in answers] == ["close"] * 3
    pooled.sendall(request.encode())
    answer = pooled.answer()
    assert (answer.status, answer.headers["Connection"], pooled.recv(1)) == (200, "close", b"")


def test_the_image_is_debian_13_without_root_capabilities_python_or_a_writable_root(start_pod):
    pod = start_pod(RequestLimits(), runtime="container")
    container = pod.container

    def shell(command):
        return container.exec_run(["sh", "-c", command]).output.decode().strip()

    config = container.image.attrs["Config"]
    assert config["User"] == f"{UID}:{UID}"
    assert {f"SAGEKEEL_LISTEN=:{PORT}", f"SAGEKEEL_ADMIN_LISTEN=:{ADMIN_PORT}"} <= set(
        config["Env"]
    )
    assert set(config["Volumes"]) == {WRITABLE_FOLDER}
    assert container.attrs["HostConfig"]["ReadonlyRootfs"]
    assert shell("cut -d. -f1 /etc/debian_version") == "13"
    assert shell("grep CapBnd /proc/1/status").split() == ["CapBnd:", "0" * 16]
    assert shell("ls /usr/bin /usr/local/bin | grep -ci python") == "0"

    health_check = config["Healthcheck"]["Test"][1:]
    assert container.exec_run(health_check).exit_code == 0
    pod.model.reply = Reply(status=500)
    failing = {"SAGEKEEL_ADMIN_LISTEN": f":{pod.model.port}"}
    assert container.exec_run(health_check, environment=failing).exit_code == 1


def test_the_image_runs_as_it_comes_on_a_read_only_root_and_turns_healthy():
    with closing(DockerClient().client) as engine:
        options = {
            "read_only": True,
            "cap_drop": ["ALL"],
            "network_mode": "none",
            "healthcheck": {"interval": 2 * 10**8},
        }
        container = engine.containers.run(sidecar_image(), detach=True, **options)
        try:
            wait_until(
                lambda: engine.containers.get(container.id).health == "healthy",
                "the health check to pass",
            )
            container.kill("SIGTERM")
            assert (container.wait(timeout=30)["StatusCode"], container.logs()) == (0, b"")
        finally:
            container.remove(force=True, v=True)


@pytest.mark.timeout(600)
def test_a_short_soak_breaks_no_promise(root, runtime):
    command = [
        sys.executable,
        "-m",
        "bench.sidecar",
        "soak",
        "--requests",
        "10000",
        "--runtime",
        runtime,
    ]
    soak = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert soak.returncode == 0, soak.stderr
    assert {"200", "429", "502", "504", "gave up"} <= set(
        re.findall(r"Outcome: (.*?) +\|", soak.stdout)
    )
