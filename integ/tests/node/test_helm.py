"""A Helm chart that is already serving gets the sidecar, through `sagekeel add-sidecar`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

CHART = Path(__file__).with_name("chart")
# The pods with no sidecar must stop well by themselves: this outlasts a stream.
OWN_STOP_DELAY = 12
HANDED_OVER = 'sagekeel_handoffs_total{direction="sent"}'


@pytest.fixture
def helm_template(model_server):
    # It ends kept connections in good time, as the pods with no sidecar must.
    config = model_server.environment["CONFIG"].replace("http {", "http { keepalive_time 2s;")

    def render(version, **values):
        environment = model_server.environment | {"VERSION": str(version)}
        if "stopDelaySeconds" in values:
            environment["CONFIG"] = config
        values |= {"command": model_server.command, "environment": environment}
        command = ["helm", "template", "chat", CHART, "--values=-"]
        return subprocess.check_output(command, input=json.dumps(values), text=True)

    return render


@pytest.fixture
def roll_out(endpoint):
    def apply(manifests):
        endpoint.kubectl("apply", "-f", "-", stdin=manifests)
        endpoint.wait_for_rollout()

    return apply


def add_sidecar(manifests, *flags):
    command = [sys.executable, "-m", "sagekeel_cli", "add-sidecar", "--image=localhost/sidecar:1"]
    command += ["--max-concurrent-requests=4", "--max-queue-size=16", *flags]
    done = subprocess.run(command, input=manifests, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_the_first_rollout_and_a_later_one_lose_no_request(
    helm_template, roll_out, endpoint, eventually
):
    roll_out(helm_template(1, stopDelaySeconds=OWN_STOP_DELAY))

    with endpoint.load() as load:
        for version in (2, 3):
            wired = add_sidecar(helm_template(version))
            assert "two steps" not in wired.stderr
            roll_out(wired.stdout)
            eventually(lambda: sum(endpoint.metrics(HANDED_OVER)), "a request to be handed over")

    load.assert_nothing_lost()
    assert {body for kind, body in load.answers if kind == "keep-alive"} == {
        f"chat-1 {version}" for version in (1, 2, 3)
    }


def test_the_two_steps_for_a_port_with_no_name_lose_no_request(
    helm_template, roll_out, endpoint, eventually
):
    manifests = helm_template(1, stopDelaySeconds=OWN_STOP_DELAY, portName="")
    roll_out(manifests)
    wired = add_sidecar(manifests)
    assert "--keep-services" in wired.stderr

    with endpoint.load() as load:
        roll_out(add_sidecar(manifests, "--keep-services").stdout)
        assert endpoint.metrics("sagekeel_active_requests") == [0, 0]
        roll_out(wired.stdout)
        eventually(lambda: all(endpoint.metrics("sagekeel_active_requests")), "limited requests")

    load.assert_nothing_lost()
