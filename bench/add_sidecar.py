"""A whole `sagekeel add-sidecar` process, beside Kustomize adding only the container."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.timing import interleaved, table
from sagekeel.inference.pod.sidecar import Sidecar

ROUNDS = 5
MODEL_COUNTS = (1, 30, 300)
CHART = Path(__file__).parents[1] / "tests/cli/chart.yaml"
FLAGS = ("--image", "sidecar:1", "--max-concurrent-requests", "8", "--workload", "*")


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    rows = []
    for count in MODEL_COUNTS:
        with TemporaryDirectory() as folder:
            manifests = _write_input(Path(folder), count)
            ours = [sys.executable, "-m", "sagekeel_cli", "add-sidecar", str(manifests), *FLAGS]
            cases = {
                "ours": partial(_run, ours),
                "theirs": partial(_run, ["kubectl", "kustomize", folder]),
            }
            times = interleaved(cases, ROUNDS)
        rows.append((count, f"{times['ours']:.3f}", f"{times['theirs']:.3f}"))
    print(table(("Deployments", "add-sidecar, s", "kubectl kustomize, s"), rows))


def _write_input(folder: Path, count: int) -> Path:
    """Each model has a ConfigMap, a Service and a Deployment."""
    manifests = folder / "models.yaml"
    chart = CHART.read_text(encoding="utf-8")
    copies = (chart.replace("chat", f"chat-{number}") for number in range(count))
    manifests.write_text("".join(copies), encoding="utf-8")
    container = Sidecar(image="sidecar:1", variables={}).container()
    patch = [{"op": "add", "path": "/spec/template/spec/containers/-", "value": container}]
    kustomization = {
        "resources": [manifests.name],
        "patches": [{"target": {"kind": "Deployment"}, "patch": json.dumps(patch)}],
    }
    (folder / "kustomization.yaml").write_text(json.dumps(kustomization), encoding="utf-8")
    return manifests


def _run(command: list[str]) -> None:
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    main()
