"""Endpoints on a real Kubernetes node. Run these under scripts/with-node.sh."""

import fcntl
import json
import os
import socket
import subprocess
import time
import uuid
from collections import Counter
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event, Thread
from types import SimpleNamespace

import pytest

from sagekeel.inference.crd import generated_crds
from sagekeel_harness.aws.account import LocalAccount
from sagekeel_harness.pods.container import sidecar_image

HERE = Path(__file__).parent
PATIENCE = 180
# Longer than a stopping pod's delay, so that only draining can save a stream.
STREAM_SECONDS = 8
LONGEST_LOAD_SECONDS = 900


def eventually(condition, what):
    """Each look runs kubectl, so this looks less often than the harness's wait_until."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"Waited {PATIENCE} s for {what}."
        time.sleep(0.5)


class Node:
    runs_controllers = True

    def __init__(self, folder):
        self.folder = Path(folder)
        self.kubeconfig = self.folder / "kubeconfig"

    @contextmanager
    def lock(self):
        """pytest-xdist's workers share the node."""
        with (self.folder / "tests.lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def load_image(self, docker_tag, name):
        """Makes one of Docker's images the node's `name`."""
        imported = f"docker.io/library/{docker_tag}"
        with self.lock():
            present = subprocess.check_output(["ctr", "images", "list", "-q"], text=True).split()
            if imported not in present:
                archive = subprocess.check_output(["docker", "save", docker_tag])
                subprocess.run(["ctr", "images", "import", "-"], input=archive, check=True)
            if name not in present:
                subprocess.run(["ctr", "images", "tag", imported, name], check=True)

    def publish_images(self, cdk_out):
        """Builds an app's image assets, and loads them under the names that ECR would give."""
        for manifest in cdk_out.glob("*.assets.json"):
            for digest, asset in json.loads(manifest.read_text())["dockerImages"].items():
                tag = f"sagekeel-asset:{digest[:12]}"
                if not subprocess.check_output(["docker", "images", "--quiet", tag]):
                    build_image(cdk_out / asset["source"]["directory"], tag)
                registry = "123456789012.dkr.ecr.us-east-1.amazonaws.com"
                repository = "cdk-hnb659fds-container-assets-123456789012-us-east-1"
                self.load_image(tag, f"{registry}/{repository}:{digest}")


def build_image(folder, tag):
    flags = []
    if base := os.environ.get("SAGEKEEL_BASE_IMAGE"):
        flags.append(f"--build-arg=BASE={base}")
    if network := os.environ.get("SAGEKEEL_BUILD_NETWORK"):
        flags.append(f"--network={network}")
    subprocess.run(["docker", "build", "--quiet", f"--tag={tag}", *flags, folder], check=True)


@pytest.fixture(scope="session")
def node(kubectl_for):
    """The node, labelled as HyperPod's are, with the model's image and two models "in S3"."""
    if "SAGEKEEL_NODE" not in os.environ:
        reason = os.environ.get("SAGEKEEL_NO_NODE", "pytest is not under scripts/with-node.sh")
        pytest.skip(f"there is no Kubernetes node: {reason}")
    node = Node(os.environ["SAGEKEEL_NODE"])
    kubectl = kubectl_for(node.kubeconfig, "default")
    with node.lock():
        kubectl(
            *("label", "node/node", "node.kubernetes.io/instance-type=ml.g5.8xlarge"),
            "sagemaker.amazonaws.com/node-health-status=Schedulable",
        )
        kubectl("apply", "-f", HERE / "s3_volumes.yaml")
        keda = [crd for crd in generated_crds() if crd["spec"]["group"] == "keda.sh"]
        kubectl("apply", "-f", "-", stdin="".join(json.dumps(crd) for crd in keda))
        for prefix in ("chat-1", "chat-2"):
            Path("/run/s3", prefix).mkdir(parents=True, exist_ok=True)
            Path("/run/s3", prefix, "weights").write_text(prefix)
    image = sidecar_image()  # It has the nginx that model.conf needs.
    node.load_image(image, "localhost/model:1")
    node.load_image(image, "localhost/sidecar:1")
    return node


@pytest.fixture(scope="session")
def model_server():
    """The command and variables that run model.conf, once the model has taken its time to load."""
    script = (
        'sleep "$LOAD_SECONDS" && printf %s "$CONFIG" >/tmp/model.conf && '
        "exec /usr/sbin/nginx -e stderr -c /tmp/model.conf"
    )
    environment = {"CONFIG": (HERE / "model.conf").read_text(), "LOAD_SECONDS": "0"}
    return SimpleNamespace(command=["sh", "-c", script], environment=environment)


class Load:
    """Clients that never retry: with a kept connection, with one for each request, and streams."""

    def __init__(self, address, keep_alive):
        self.answers = []
        """The kind of client and the body, for each request that was answered in full."""
        self.losses = []
        self._address = address
        self._stopping = Event()
        self._deadline = time.monotonic() + LONGEST_LOAD_SECONDS
        self._kinds = ["one-shot"] * 2 + ["stream"] * 4 + ["keep-alive"] * (8 if keep_alive else 0)
        self._threads = [Thread(target=self._call, args=[kind]) for kind in self._kinds]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        print(f"Answered: {self.counts()}. Lost: {len(self.losses)}.")

    def counts(self):
        return dict(Counter(kind for kind, _ in self.answers))

    def assert_nothing_lost(self):
        assert self.losses == []
        assert self.counts().keys() == set(self._kinds)

    def _call(self, kind):
        path = f"/stream?seconds={STREAM_SECONDS}" if kind == "stream" else "/invocations"
        with closing(HTTPConnection(self._address, timeout=60)) as connection:
            while not self._stopping.is_set() and time.monotonic() < self._deadline:
                try:
                    connection.request("POST", path, b"{}")
                    response = connection.getresponse()
                    body = response.read().decode()
                except (OSError, HTTPException) as error:
                    self.losses.append((kind, repr(error)))
                    connection.close()
                    self._stopping.wait(0.1)
                    continue
                if response.status != 200 or (kind == "stream" and "[DONE]" not in body):
                    self.losses.append((kind, response.status, body[-200:]))
                else:
                    self.answers.append((kind, body))
                if kind != "keep-alive":
                    connection.close()
                # A client that is never idle would not meet a pod that closes an idle connection.
                self._stopping.wait(0.01)


class Endpoint:
    """The Deployment and Service called chat, in a namespace of their own."""

    def __init__(self, kubectl):
        self.kubectl = kubectl
        self.host = f"chat.{kubectl.namespace}.svc.cluster.local"

    def pods(self):
        """Those that are starting or stopping too."""
        return self.kubectl.get("pods")["items"]

    def wait_for_rollout(self):
        """Until only the latest version's pods are left, and the Service reaches them."""
        self.kubectl("rollout", "status", "deployment/chat", f"--timeout={PATIENCE}s")
        count = self.kubectl.get("deployment/chat")["spec"]["replicas"]
        eventually(lambda: len(self.pods()) == count, "the old pods to stop")
        eventually(self.answer, "the Service to answer")

    def request(self, method, path, address=None):
        """Gives the response once its headers have come."""
        connection = HTTPConnection(address or self.host, timeout=60)
        connection.request(method, path, headers={"Connection": "close"})
        return connection.getresponse()

    def answer(self):
        """The model's files and version; None if it does not serve."""
        try:
            with self.request("POST", "/invocations") as response:
                return response.read().decode() if response.status == 200 else None
        except OSError:
            return None

    def metrics(self, series):
        """Its value at each pod's sidecar."""
        return [self._metric(pod, series) for pod in self.pods()]

    def _metric(self, pod, series):
        with self.request("GET", "/metrics", f"{pod['status']['podIP']}:9113") as response:
            lines = response.read().decode().splitlines()
        (value,) = [line.split()[-1] for line in lines if line.startswith(f"{series} ")]
        return float(value)

    def load(self, keep_alive=True):
        return Load(socket.gethostbyname(self.host), keep_alive)


@pytest.fixture(name="eventually")
def eventually_fixture():
    return eventually


@pytest.fixture
def endpoint(node, kubectl_for):
    kubectl = kubectl_for(node.kubeconfig, f"test-{uuid.uuid4().hex[:8]}")
    kubectl("create", "namespace", kubectl.namespace)
    yield Endpoint(kubectl)
    # pytest shows these if the test failed.
    print(kubectl("get", "pods"), kubectl("get", "events", "--field-selector=type=Warning"))
    kubectl("delete", "namespace", kubectl.namespace, "--wait=false")


@pytest.fixture
def gpus(endpoint):
    """Gives the node that many GPUs, of a kind that only this test asks for."""
    resource = f"nvidia.com/{endpoint.kubectl.namespace}"

    def provide(count):
        amounts = {resource: str(count)}
        status = json.dumps({"status": {"capacity": amounts, "allocatable": amounts}})
        endpoint.kubectl("patch", "node/node", "--subresource=status", "--patch", status)

    provide(10)
    return SimpleNamespace(resource=resource, provide=provide)


@pytest.fixture
def account(node):
    with LocalAccount("us-east-1") as account:
        account.use_kubernetes(node)
        yield account


@pytest.fixture
def deploy(account, node, endpoint, gpus, model_server, serving_app):
    """Synthesizes an InferenceDeployment with these options, and deploys it to the node.

    `later` holds the constructs that are deployed after it.
    """

    def run(version=1, load_seconds=0, patience=PATIENCE, released=False, later=(), **options):
        variables = {"VERSION": str(version), "LOAD_SECONDS": str(load_seconds)}
        usual = {
            "name": "chat",
            "namespace": endpoint.kubectl.namespace,
            "command": model_server.command,
            "environment": model_server.environment | variables,
            "resources": {"limits": {gpus.resource: 1}},
            "request_limits": [16, 16],
        }
        cdk_out = serving_app(released=released, Serving={"Chat": usual | options, **dict(later)})
        shorten_waits(cdk_out, patience)
        node.publish_images(cdk_out)
        account.deploy(cdk_out)

    return run


def shorten_waits(cdk_out, seconds):
    for path in cdk_out.glob("*.template.json"):
        template = json.loads(path.read_text())
        for resource in template["Resources"].values():
            if resource["Type"].endswith("KubernetesObjectValue"):
                properties = resource["Properties"]
                properties["TimeoutSeconds"] = min(properties["TimeoutSeconds"], seconds)
        path.write_text(json.dumps(template))
