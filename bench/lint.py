"""A whole `sagekeel lint` process, beside one that only imports SDK 2's workflow modules."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.inputs import write_definition
from bench.timing import interleaved, table

ROUNDS = 9
# The SDK sends telemetry as it is imported. That must neither leave this machine nor be timed.
SDK_IMPORTS = """
import socket

def refuse(*_):
    raise OSError("No network.")

socket.getaddrinfo = refuse
socket.socket.connect = refuse
import sagemaker.workflow.pipeline, sagemaker.workflow.steps, sagemaker.workflow.retry
"""


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with TemporaryDirectory() as scratch:
        # The SDK pins old versions of much that we use, so it gets an environment of its own.
        python = f"{scratch}/sdk/bin/python"
        _run("uv", "venv", "--no-project", "--python", sys.executable, f"{scratch}/sdk")
        _run("uv", "pip", "install", "--python", python, "sagemaker<3")
        version = _run(
            python, "-c", "from importlib.metadata import version; print(version('sagemaker'))"
        )
        peer = f"SageMaker SDK {version}: import only"
        cases = {peer: partial(_run, python, "-c", SDK_IMPORTS)}
        for steps in (50, 500):
            path = write_definition(Path(scratch), steps)
            cases[f"sagekeel lint, {steps} steps"] = partial(
                _run, sys.executable, "-m", "sagekeel_cli", "lint", path
            )
        interleaved(cases, 1)  # Each side compiles its bytecode.
        times = interleaved(cases, ROUNDS)
    rows = (
        (name, f"{seconds:.3f}", f"{seconds / times[peer]:.2f}") for name, seconds in times.items()
    )
    print(table(("Process", "Seconds", "Of the SDK's time"), rows))


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{command[:3]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


if __name__ == "__main__":
    main()
