import subprocess
from contextlib import ExitStack

import httpx
import pytest
import yaml

from sagekeel_harness.pods import wait_until
from sagekeel_harness.ports import reserved_port


class Prometheus:
    def __init__(self, client):
        self._client = client

    def is_ready(self):
        try:
            return self._client.get("/-/ready").is_success
        except httpx.TransportError:
            return False

    def query(self, promql):
        """Each series of the result now, as its labels and its value."""
        answer = self._client.post("/api/v1/query", data={"query": promql}).json()
        assert answer["status"] == "success", answer
        return [(each["metric"], float(each["value"][1])) for each in answer["data"]["result"]]


@pytest.fixture
def start_prometheus(tmp_path):
    """Starts a real Prometheus that scrapes local pods, given by their names in Kubernetes."""
    with ExitStack() as stack:

        def start(pods_by_name, namespace="models"):
            targets = [
                {
                    "targets": [pod.admin_url.removeprefix("http://")],
                    "labels": {"namespace": namespace, "pod": name},
                }
                for name, pod in pods_by_name.items()
            ]
            job = {"job_name": "pods", "scrape_interval": "250ms", "static_configs": targets}
            (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
            address = f"127.0.0.1:{stack.enter_context(reserved_port())}"
            command = ["prometheus", "--config.file=prometheus.yaml", "--storage.tsdb.path=data"]
            process = subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=tmp_path)
            stack.enter_context(process)
            stack.callback(process.kill)
            client = httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=30)
            prometheus = Prometheus(stack.enter_context(client))
            wait_until(prometheus.is_ready, timeout=60)
            wait_until(lambda: len(prometheus.query("up == 1")) == len(targets), timeout=60)
            return prometheus

        yield start
