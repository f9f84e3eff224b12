import os
import subprocess

import pytest

from sagekeel_nginx import CONTEXT


@pytest.fixture(scope="session")
def lua():
    """Runs Lua code that may use the sidecar's modules, and gives what it printed."""

    def run(code, *arguments):
        done = subprocess.run(
            ["lua5.1", "-", *arguments],
            input=code.encode(),
            env={"PATH": os.environ["PATH"], "LUA_PATH": f"{CONTEXT}/lua/?.lua"},
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().removesuffix("\n")

    return run
