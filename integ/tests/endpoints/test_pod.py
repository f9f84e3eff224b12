"""The sidecar container of a synthesized Deployment, run as Kubernetes would run it."""

from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from testcontainers.core.container import DockerContainer
from testcontainers.core.network import Network

from sagekeel import RequestLimits
from sagekeel_cdk import InferenceDeployment, ModelSource
from sagekeel_harness.pods import Call, wait_until
from sagekeel_harness.pods.container import sidecar_image

MODEL_CONTROL = 8090


@pytest.fixture(scope="module")
def objects(synthesize):
    def declare(stack, cluster):
        InferenceDeployment(
            stack,
            "Chat",
            cluster=cluster,
            image="server:1",
            instance_type="ml.g5.8xlarge",
            model=ModelSource.from_s3("models", "chat"),
            request_limits=RequestLimits(
                max_concurrent_requests=10, max_queue_size=5, overflow_status_code=503
            ),
            port=8000,
            health_path="/health",
        )

    return {manifest["kind"]: manifest for manifest in synthesize(declare)[0]}


def run_model(stack, ports):
    """The model's container owns the pod's network namespace, so it publishes the ports."""
    config = (Path(__file__).parent / "model.conf").read_text()
    script = (
        'printf %s "$CONFIG" >/tmp/model.conf && exec /usr/sbin/nginx -e stderr -c /tmp/model.conf'
    )
    network = stack.enter_context(Network())
    model = DockerContainer(
        sidecar_image(),
        env={"CONFIG": config},
        entrypoint=["sh", "-c", script],
        network_mode=network.name,
    )
    model.ports.update({f"{port}/tcp": ("127.0.0.1", None) for port in ports})
    wrapped = stack.enter_context(model).get_wrapped_container()
    wrapped.reload()
    return wrapped, {port: int(wrapped.ports[f"{port}/tcp"][0]["HostPort"]) for port in ports}


def run_sidecar(stack, spec, beside):
    security = spec["securityContext"]
    sidecar = DockerContainer(
        sidecar_image(),
        env={variable["name"]: variable["value"] for variable in spec["env"]},
        network_mode=f"container:{beside.id}",
        user=f"{security['runAsUser']}:{security['runAsGroup']}",
        read_only=security["readOnlyRootFilesystem"],
        cap_drop=security["capabilities"]["drop"],
        security_opt=[] if security["allowPrivilegeEscalation"] else ["no-new-privileges"],
    )
    for mount in spec["volumeMounts"]:
        sidecar.with_tmpfs_mount(mount["mountPath"], "mode=0777")  # As an emptyDir is.
    return stack.enter_context(sidecar).get_wrapped_container()


def test_the_synthesized_sidecar_holds_the_declared_limits_and_drains(objects):
    (spec,) = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    named = {port["name"]: port["containerPort"] for port in spec["ports"]}
    with ExitStack() as stack:
        model, published = run_model(stack, [*named.values(), MODEL_CONTROL])
        sidecar = run_sidecar(stack, spec, model)

        def get(port, path):
            with suppress(OSError):  # Not listening yet.
                call = Call(published[named.get(port, port)], "GET", path)
                return call.status, call.body.decode()
            return None, ""

        def probes_pass():
            return all(
                get(**spec[probe]["httpGet"])[0] == 200
                for probe in ("readinessProbe", "livenessProbe")
            )

        def send():
            (port,) = objects["Service"]["spec"]["ports"]
            call = Call(
                published[named[port["targetPort"]]], "POST", "/invocations", b"x" * 100_000
            )
            stack.callback(call.hang_up)
            return call

        wait_until(probes_pass, "the probes")
        calls = [send() for _ in range(15)]
        wait_until(
            lambda: "sagekeel_queued_requests 5\n" in get("admin", "/metrics")[1], "a full queue"
        )
        refused = send()
        assert refused.status == 503
        assert refused.json() == {
            "error": "Too many concurrent requests",
            "max_concurrent": 10,
            "max_queue_size": 5,
            "current": 10,
        }
        assert probes_pass()

        *pre_stop, _seconds = spec["lifecycle"]["preStop"]["exec"]["command"]
        assert sidecar.exec_run([*pre_stop, "0"]).exit_code == 0
        wait_until(lambda: get(MODEL_CONTROL, "/peak")[1] == "10", "ten requests at the model")
        sidecar.kill("SIGTERM")
        get(MODEL_CONTROL, "/release")
        assert [(call.status, call.body) for call in calls] == [(200, b"answer")] * 15
        assert sidecar.wait(timeout=60)["StatusCode"] == 0
        assert get(MODEL_CONTROL, "/peak") == (200, "10")
