"""How well `sagekeel size` finds a model's known number of parallel slots."""

import json
import math
import random
import subprocess
import sys
import time

from bench.timing import table
from sagekeel_harness.pods import Reply, ScriptedModel

SERVICE = 0.1
GOAL = 1.0
SLOTS = (1, 4, 32)
SIGMAS = (0, 0.5)


def row(slots: int, sigma: float) -> list[object]:
    """The service time is log-normal with a mean of SERVICE."""
    draw = random.Random(slots)
    mu = math.log(SERVICE) - sigma**2 / 2
    with ScriptedModel(
        lambda _: Reply(latency=draw.lognormvariate(mu, sigma)), slots=slots
    ) as model:
        began = time.monotonic()
        command = [
            sys.executable,
            "-m",
            "sagekeel_cli",
            "size",
            model.url,
            f"--latency={GOAL}",
            "--format=json",
        ]
        result = json.loads(subprocess.check_output(command))
        took = time.monotonic() - began
    limits, check = result["limits"], result["check"]
    load = check["offered"] / max(step["throughput"] for step in result["sweep"])
    cap, queue = limits["maxConcurrentRequests"], limits["maxQueueSize"]
    return [slots, sigma, cap, queue, f"{load:.1f}", f"{check['p99']:.2f}", GOAL, f"{took:.0f}"]


def main() -> None:
    header = (
        "Slots",
        "Sigma",
        "Cap",
        "Queue",
        "Load in the check",
        "p99 served, s",
        "Goal, s",
        "Took, s",
    )
    print(table(header, [row(slots, sigma) for sigma in SIGMAS for slots in SLOTS]))


if __name__ == "__main__":
    main()
