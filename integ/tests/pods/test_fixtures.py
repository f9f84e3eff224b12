"""The fixtures, in pytest runs of their own."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing

import pytest
from testcontainers.core.docker_client import DockerClient

from sagekeel_harness.pods import wait_until

STARTS_A_POD_AND_WAITS = """
import json, os, pathlib, signal, time
from sagekeel import RequestLimits

def test_waits(start_pod):
    # A shell starts background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pod = start_pod(RequestLimits(1), runtime=os.environ["RUNTIME"])
    pod.model.hold()
    pod.occupy(1)
    name = pod.container.name if pod.runtime == "container" else None
    pathlib.Path("partial").write_text(json.dumps([pod.port, name]))
    os.rename("partial", "started")
    time.sleep(120)
"""

REFUSES_AND_FAILS = """
import pytest
from sagekeel import RequestLimits

@pytest.mark.parametrize("expected", [429, 429, 429, 200])
def test_second(start_pod, expected):
    pod = start_pod(RequestLimits(1))
    pod.model.hold()
    pod.occupy(1)
    status = pod.send().status
    assert pod.queued == 0
    assert status == expected
"""


@pytest.fixture
def start_pytest(tmp_path):
    (tmp_path / "temp").mkdir()
    runs = []

    def start(source, *arguments, **env):
        (tmp_path / "test_it.py").write_text(source)
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "no:cacheprovider",
            "--basetemp=own",
            *arguments,
        ]
        env = {**os.environ, "TMPDIR": str(tmp_path / "temp"), **env}
        runs.append(
            subprocess.Popen(
                command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True, process_group=0
            )
        )
        return runs[-1]

    yield start
    for run in runs:
        with run:
            run.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def has_container(name):
    with closing(DockerClient().client) as engine:
        return bool(engine.containers.list(all=True, filters={"name": name}, ignore_removed=True))


@pytest.mark.parametrize("runtime", ["native", "container"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_nothing_is_left_behind(start_pytest, tmp_path, runtime, ending):
    run = start_pytest(STARTS_A_POD_AND_WAITS, RUNTIME=runtime)
    wait_until(
        lambda: (tmp_path / "started").exists() or run.poll() is not None, "the pod", timeout=280
    )
    port, name = json.loads((tmp_path / "started").read_text())

    def left():
        return [
            is_listening(port),
            has_container(name) if name else any((tmp_path / "temp").iterdir()),
        ]

    assert left() == [True, True]
    os.killpg(run.pid, ending)
    wait_until(lambda: not any(left()), "nginx, and its folder or container, to go", timeout=60)


def test_under_xdist_pods_coexist_and_a_failure_shows_nginxs_log(start_pytest, tmp_path):
    output, _ = start_pytest(REFUSES_AND_FAILS, "-n", "2").communicate()
    assert "1 failed, 3 passed" in output
    assert '"reason": "queue_full"' in output.partition("nginx log of <Pod")[2]
    assert not any((tmp_path / "temp").iterdir())


def test_a_run_that_uses_no_fixture_imports_none_of_the_harness(start_pytest):
    source = """
import sys
def test_light():
    assert "sagekeel_harness.plugin.pods" in sys.modules
    assert not {"aiohttp", "docker", "sagekeel_harness.pods"} & sys.modules.keys()
"""
    assert "1 passed" in start_pytest(source).communicate()[0]
