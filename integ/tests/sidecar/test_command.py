"""`sagekeel sidecar` and the entry point, as a user starts and stops them."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from sagekeel_harness.pods import Call, wait_until
from sagekeel_harness.ports import reserved_port
from sagekeel_nginx import CONTEXT, SETTINGS, native_nginx_problem

COMMAND = [sys.executable, "-m", "sagekeel_cli", "sidecar"]
NOBODY = 65534


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def launch(tmp_path, scripted_model):
    """Starts a command in a process group of its own, on free ports, with tmp_path as TMPDIR."""
    with ExitStack() as stack:

        def start(command, variables=(), **options):
            port = stack.enter_context(reserved_port())
            admin_port = stack.enter_context(reserved_port())
            env = {
                name: value
                for name, value in os.environ.items()
                if not name.startswith("SAGEKEEL_")
            } | {
                "TMPDIR": str(tmp_path),
                "SAGEKEEL_LISTEN": f"127.0.0.1:{port}",
                "SAGEKEEL_ADMIN_LISTEN": f"localhost:{admin_port}",
                "SAGEKEEL_UPSTREAM": f"localhost:{scripted_model.port}",
                **dict(variables),
            }
            process = subprocess.Popen(
                command, env=env, stderr=subprocess.PIPE, text=True, process_group=0, **options
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            process.port = port
            process.admin_port = admin_port
            process.post = lambda body=b"{}": Call(port, "POST", "/invocations", body)
            return process

        yield start


def ready(process):
    wait_until(
        lambda: process.poll() is not None or listens(process.admin_port), "the sidecar to listen"
    )
    assert process.poll() is None, process.stderr.read()
    assert Call(process.admin_port, "GET", "/live").json() == {"live": True}
    return process


def test_the_first_connection_that_a_port_takes_is_answered(launch):
    for _ in range(5):
        sidecar = launch([CONTEXT / "entrypoint.sh"])
        give_up_at = time.monotonic() + 30
        call = None
        while call is None:  # With no pause, since a trial of the port would be brief.
            assert time.monotonic() < give_up_at
            with suppress(ConnectionRefusedError):
                call = sidecar.post()
        assert call.json() == {"ok": True}


def test_flags_win_over_variables_and_sigterm_to_the_group_drains_and_cleans_up(
    launch, scripted_model, tmp_path
):
    flags = ["--max-concurrent-requests", "1", "--overflow-status-code", "503", "--no-shed-late"]
    sidecar = ready(launch([*COMMAND, *flags], {"SAGEKEEL_OVERFLOW_STATUS_CODE": "418"}))
    scripted_model.hold()
    # It goes to disk, below a folder that only its owner may enter.
    upload = sidecar.post(bytes(2_000_000))
    scripted_model.wait_for(1)
    assert sidecar.post().status == 503

    os.killpg(sidecar.pid, signal.SIGTERM)
    wait_until(lambda: not listens(sidecar.port), "the drain to begin")
    scripted_model.release()
    assert upload.json() == {"ok": True}
    assert sidecar.wait(30) == 0
    assert not list(tmp_path.iterdir())


def test_ctrl_c_stops_at_once_and_cleans_up(launch, scripted_model, tmp_path):
    sidecar = ready(
        launch(COMMAND, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    )
    scripted_model.hold()
    call = sidecar.post()
    scripted_model.wait_for(1)
    os.killpg(sidecar.pid, signal.SIGINT)
    assert sidecar.wait(30) == 0
    assert call.answered
    assert not list(tmp_path.iterdir())


def test_nginx_does_not_outlive_a_killed_entry_point(launch):
    sidecar = ready(launch(COMMAND))
    sidecar.kill()
    # The pipe closes when the last of its processes has ended.
    assert sidecar.communicate(timeout=30)[1] == ""


def test_it_runs_without_root_from_a_folder_with_an_awkward_name(launch):
    with tempfile.TemporaryDirectory(prefix="a b;$c'\"#") as folder:
        Path(folder).chmod(0o777)
        copy = Path(shutil.copytree(CONTEXT, Path(folder, "sidecar")))
        subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        sidecar = ready(
            launch(
                [copy / "entrypoint.sh"], {"TMPDIR": folder, "PATH": "/usr/bin"}, cwd="/", **user
            )
        )
        assert sidecar.post(bytes(2_000_000)).json() == {"ok": True}
        sidecar.terminate()
        assert (sidecar.communicate(timeout=30)[1], sidecar.returncode) == ("", 0)
        assert list(Path(folder).iterdir()) == [copy]


def test_it_needs_no_path_variable(launch):
    sidecar = ready(launch(["env", "-u", "PATH", CONTEXT / "entrypoint.sh"]))
    assert sidecar.post().json() == {"ok": True}


def test_a_stalled_log_reader_stops_no_request_and_loses_no_line(launch, scripted_model):
    sidecar = ready(launch([*COMMAND, "--max-concurrent-requests", "1"]))
    scripted_model.hold()
    running = sidecar.post()
    scripted_model.wait_for(1)
    assert all("error" in sidecar.post().json() for _ in range(800))  # Twice what a pipe holds.
    assert all("queue_full" in sidecar.stderr.readline() for _ in range(800))
    running.hang_up()


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: setting.flag)
def test_a_setting_cannot_inject_configuration(launch, tmp_path, setting):
    sidecar = launch(
        [CONTEXT / "entrypoint.sh"], {setting.variable: f"{setting.default};\n}} include x; #"}
    )
    (line,) = sidecar.communicate(timeout=30)[1].splitlines()
    assert line.startswith(f"sagekeel: {setting.variable} ({setting.flag}) is ")
    assert sidecar.returncode == 2
    assert not list(tmp_path.iterdir())


def test_what_cannot_work_stops_it_with_one_line_that_names_the_cause(
    launch, scripted_model, tmp_path
):
    with reserved_port() as port:
        own = f"127.0.0.1:{port}"
        causes = {
            "--max-queue-size": (["--max-queue-size", "-1"], {}),
            "(--listen)": (["--listen", f"127.0.0.1:{scripted_model.port}", "--upstream", own], {}),
            "(--admin-listen)": (["--listen", own, "--admin-listen", own], {}),
            "own address": (["--listen", own, "--upstream", own], {}),
            "Did you mean SAGEKEEL_MAX_QUEUE_SIZE?": ([], {"SAGEKEEL_MAX_QUEUE": "5"}),
            "set TMPDIR": ([], {"TMPDIR": str(tmp_path / "missing")}),
        }
        for cause, (flags, variables) in causes.items():
            sidecar = launch([*COMMAND, *flags], variables)
            (line,) = sidecar.communicate(timeout=30)[1].splitlines()
            assert cause in line
            assert sidecar.returncode == 2


def test_an_nginx_without_lua_is_named_with_what_to_install(monkeypatch, tmp_path):
    assert native_nginx_problem() is None
    (tmp_path / "nginx").write_text("#!/bin/sh\necho 'configure arguments: --prefix=/opt' >&2\n")
    (tmp_path / "nginx").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt-get install nginx libnginx-mod-http-lua" in native_nginx_problem()
