import os
import shutil
import subprocess

import pytest


@pytest.fixture
def with_docker(root, tmp_path):
    """Runs the script where `docker` exits as told, and no apt-get can install an engine."""
    for name in ("bash", "dirname", "sh"):
        (tmp_path / name).symlink_to(shutil.which(name))

    def run(docker_status, *command):
        (tmp_path / "docker").write_text(
            f'#!/bin/sh\necho "$@" >>"{tmp_path}/calls"\nexit {docker_status}\n'
        )
        (tmp_path / "docker").chmod(0o755)
        script = root / "scripts" / "with-docker.sh"
        return subprocess.run(
            [script, *command], env={"PATH": os.fspath(tmp_path)}, capture_output=True, text=True
        )

    return run


def test_a_running_engine_is_used_as_it_is(with_docker, tmp_path):
    result = with_docker(
        0, "sh", "-c", 'echo "[$DOCKER_HOST$SAGEKEEL_BASE_IMAGE] $0"; exit 7', "two words"
    )
    assert (result.returncode, result.stdout) == (7, "[] two words\n")
    assert (tmp_path / "calls").read_text() == "info\n"


def test_where_no_engine_can_be_started_it_says_what_to_install(with_docker):
    result = with_docker(1, "sh", "-c", "echo ran")
    assert (result.returncode, result.stdout) == (2, "")
    assert "apt-get install docker.io" in result.stderr
