"""Puts the given command's sidecar in front of a scripted model, and sizes that model."""

import json
import subprocess
import sys

import httpx

from sagekeel_harness.pods import Reply, ScriptedModel, wait_until
from sagekeel_harness.ports import reserved_port


def answers(url):
    try:
        return httpx.post(url, json={}, trust_env=False).is_success
    except httpx.TransportError:
        return False


with (
    ScriptedModel(Reply(latency=0.01), slots=2) as model,
    reserved_port() as port,
    reserved_port() as admin_port,
):
    flags = [
        f"--listen=127.0.0.1:{port}",
        f"--admin-listen=127.0.0.1:{admin_port}",
        f"--upstream={httpx.URL(model.url).netloc.decode()}",
    ]
    with subprocess.Popen([sys.argv[1], "sidecar", *flags]) as sidecar:
        try:
            wait_until(lambda: answers(f"http://127.0.0.1:{port}/invocations"))
        finally:
            sidecar.terminate()
    assert sidecar.returncode == 0

    size = ["sagekeel", "size", model.url, "--latency=1", "--time=6", "--format=json"]
    assert json.loads(subprocess.run(size, stdout=subprocess.PIPE).stdout)["sweep"]

print("The model was sized, and the sidecar answered.")
