"""However `sagekeel rehearse --run` ends, it leaves no process, container, network or folder."""

import json
import os
import signal
import subprocess
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest


def processes_naming(mark):
    found = []
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if mark.encode() in command.read_bytes():
                found.append(command.parent.name)
    return found


def docker_objects(job):
    label = f"--filter=label=sagekeel.job={job}"
    listings = (["ps", "--all"], ["network", "ls"])
    return b"".join(subprocess.check_output(["docker", *each, "-q", label]) for each in listings)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
@pytest.mark.parametrize(("runtime", "hosts"), [("process", 1), ("container", 2)])
def test_nothing_is_left(runtime, hosts, number, make, tmp_path):
    mark = uuid.uuid4().hex
    # It ignores polite signals, and starts a child in a session of its own.
    script = f"trap '' INT TERM; setsid sh -c 'sleep 600; : {mark}' & echo started; sleep 600"
    step = make.training()
    step["Arguments"]["AlgorithmSpecification"]["ContainerEntrypoint"] = ["sh", "-c", script]
    step["Arguments"]["ResourceConfig"]["InstanceCount"] = hosts
    definition = tmp_path / "pipeline.json"
    definition.write_text(json.dumps(make.pipeline(step)))
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = ["sagekeel", "rehearse", definition, "--run", runtime]
    if runtime == "container":
        command += ["--image", f"*={os.environ.get('SAGEKEEL_BASE_IMAGE', 'debian:13-slim')}"]

    with subprocess.Popen(
        command,
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        # A shell starts its background commands with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as rehearsal:
        assert any("started" in line for line in rehearsal.stderr)
        (job,) = scratch.glob("sagekeel-job-*")
        assert processes_naming(mark)
        os.killpg(rehearsal.pid, number)
        assert "Traceback" not in rehearsal.stderr.read()

    def left_over():
        in_docker = runtime == "container" and docker_objects(job.name)
        return processes_naming(mark) or list(scratch.glob("sagekeel-job-*")) or in_docker

    deadline = time.monotonic() + 60
    while left_over() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert not left_over()
