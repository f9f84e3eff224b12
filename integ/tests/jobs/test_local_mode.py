"""A pipeline that the SageMaker SDK wrote, run by both runtimes and by the SDK's local mode."""

import subprocess
import sys

import pytest


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("image")
def test_all_three_write_the_same_outputs(root):
    command = [sys.executable, "-m", "bench.local_mode", "--rounds=1", "--rows=200"]
    ran = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert ran.stdout.endswith("All 6 outputs are the same.\n"), ran.stdout + ran.stderr
