import os
import subprocess
import sys

import pytest


@pytest.mark.timeout(900)
def test_a_wheel_runs_a_new_project_outside_the_checkout(root, tmp_path):
    path = f"{root / '.tools/bin'}{os.pathsep}{os.environ['PATH']}"
    locked = tmp_path / "locked.txt"  # So that another project's release cannot fail this test.
    export = [
        "uv",
        "export",
        "--frozen",
        "--all-extras",
        "--no-hashes",
        "--no-emit-project",
        "--output-file",
        locked,
    ]
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")
    } | {"PATH": path}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run(export, cwd=root, env=environment, capture_output=True, check=True)

    command = [root / "scripts/check-install.sh", "wheel", sys.executable]
    done = subprocess.run(
        command, env=environment | {"UV_CONSTRAINT": str(locked)}, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert "sidecar and size work" in done.stdout
