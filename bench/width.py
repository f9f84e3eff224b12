"""Time and peak memory of every command and Python entry point, at its usual size and at ten times.

A command is timed as a whole process, and an entry point as one call. Memory is the peak RSS of the
largest process. Words given as arguments choose the rows, as in `python -m bench.width rehearse`.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, NamedTuple

import yaml

from bench import entry_points, inputs
from bench.timing import table

_COLUMNS = ("What", "Usual size", "Seconds", "MB", "At 10x: seconds", "MB", "Time grows")
_RSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
_FAULTS = ("--fault=*:THROTTLING:1", "--fault=*:RESOURCE_LIMIT:1", "--fault=*:CAPACITY_ERROR:1")
_SIDECAR_FLAGS = (
    f"--image={inputs.IMAGE}",
    "--workload=chat0",
    "--max-concurrent-requests=8",
    "--health-path=/health",
)
_MODEL = """
import sys
from sagekeel_harness.pods import Reply, ScriptedModel
with ScriptedModel(Reply(latency=0.05), slots=int(sys.argv[1])) as model:
    print(model.url, flush=True)
    sys.stdin.read()
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Case:
    name: str
    measure: Callable[[int], Cost]
    usual_size: int = 0
    """0 for a case that has no size."""
    unit: str = ""
    rounds: int = 3


def main(words: list[str]) -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    rows = []
    with TemporaryDirectory() as scratch:
        for case in _cases(Path(scratch)):
            if all(word in case.name for word in words):
                print(case.name, file=sys.stderr)
                rows.append(_row(case))
    print(table(_COLUMNS, rows))


def _cases(scratch: Path) -> Iterator[Case]:
    definition = partial(inputs.write_definition, scratch)
    template = partial(inputs.write_template, scratch)
    manifests = partial(inputs.write_manifests, scratch)
    stack = partial(_write_stack_with_role, scratch)
    bare_definition = partial(_write_definition_without_policies, scratch)
    workloads = partial(_write_workloads, scratch)
    page = scratch / "page.html"

    def on_file(write: Callable[[int], Path], *arguments: object) -> Callable[[int], Cost]:
        return lambda size: _command(*arguments, write(size))

    def one_endpoint(slots: int) -> Path:
        return manifests(1, cap=slots)

    yield Case("sagekeel --help", lambda _: _command("--help"))
    yield Case("sagekeel lint: definition", on_file(definition, "lint"), 50, "steps")
    yield Case("sagekeel lint: template", on_file(template, "lint"), 50, "steps")
    yield Case("sagekeel lint: YAML", on_file(manifests, "lint"), 50, "manifests")
    yield Case("sagekeel explain", on_file(definition, "explain"), 50, "steps")

    rehearse = on_file(definition, "rehearse", *_FAULTS)
    yield Case("sagekeel rehearse, 3 faults a step", rehearse, 50, "steps")
    with_roles = on_file(stack, "rehearse", *_FAULTS)
    yield Case("sagekeel rehearse, with permissions judged", with_roles, 50, "steps")
    with_page = on_file(definition, "rehearse", *_FAULTS, "--html", page)
    yield Case("sagekeel rehearse --html", with_page, 50, "steps")
    yield Case("sagekeel rehearse: burst", on_file(one_endpoint, "rehearse"), 10, "slots")
    yield Case("sagekeel rehearse: endpoints", on_file(manifests, "rehearse"), 2, "endpoints")

    add_retries = on_file(bare_definition, "add-retries", "--survive=4h")
    yield Case("sagekeel add-retries --survive 4h", add_retries, 50, "steps")
    add_sidecar = on_file(workloads, "add-sidecar", *_SIDECAR_FLAGS)
    yield Case("sagekeel add-sidecar", add_sidecar, 5, "Deployments")
    yield Case("sagekeel monitoring dashboard", lambda _: _command("monitoring", "dashboard"))
    yield Case("sagekeel monitoring alerts", lambda _: _command("monitoring", "alerts"))
    yield Case("sagekeel local -- true", lambda _: _command("local", "--", "true"))
    yield Case("sagekeel size --time 30", _size, 4, "slots", rounds=1)
    for name, entry in entry_points.CASES.items():
        yield Case(name, partial(_entry_point, name), entry.usual, entry.unit)


def _row(case: Case) -> list[str]:
    if not case.usual_size:
        costs = [case.measure(0) for _ in range(case.rounds)]
        return [case.name, "", *_cells(_median(costs)), "", "", ""]
    usual_costs = []
    large_costs = []
    for _ in range(case.rounds):  # In turn, so that a busy spell slows both sizes alike.
        usual_costs.append(case.measure(case.usual_size))
        large_costs.append(case.measure(10 * case.usual_size))
    usual = _median(usual_costs)
    large = _median(large_costs)
    growth = f"{large.seconds / usual.seconds:.1f}x"
    return [case.name, f"{case.usual_size} {case.unit}", *_cells(usual), *_cells(large), growth]


def _median(costs: list[Cost]) -> Cost:
    return Cost(median(cost.seconds for cost in costs), median(cost.megabytes for cost in costs))


def _cells(cost: Cost) -> list[str]:
    return [f"{cost.seconds:.3g}", f"{cost.megabytes:.0f}"]


def _command(*arguments: object) -> Cost:
    start = time.perf_counter()
    _, megabytes = _python("sagekeel_cli", *arguments)
    return Cost(time.perf_counter() - start, megabytes)


def _entry_point(name: str, size: int) -> Cost:
    output, megabytes = _python(entry_points.__name__, name, size)
    return Cost(float(output), megabytes)


def _size(slots: int) -> Cost:
    # The model has a process of its own, since a child's peak RSS starts from its parent's.
    command = [sys.executable, "-c", _MODEL, str(slots)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as model:
        assert model.stdout
        url = model.stdout.readline().strip()
        return _command("size", url, "--latency=1", "--time=30")


def _python(module: str, *arguments: object) -> tuple[str, float]:
    """The module's output, and its peak megabytes."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with (
        TemporaryFile() as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as child,
    ):
        assert child.stdout
        output = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            errors.seek(0)
            raise SystemExit(f"{command} failed:\n{output[-2000:]}{errors.read().decode()[-2000:]}")
    return output, usage.ru_maxrss / _RSS_PER_MB


def _write_definition_without_policies(folder: Path, steps: int) -> Path:
    definition = inputs.definition(steps)
    for step in definition["Steps"]:
        del step["RetryPolicies"]
    path = folder / f"bare-definition-{steps}.json"
    path.write_text(json.dumps(definition, indent=2))
    return path


def _write_stack_with_role(folder: Path, steps: int) -> Path:
    """The template, with the role that it refers to."""
    template = json.loads(inputs.write_template(folder, steps).read_text())
    trust = {"Effect": "Allow", "Principal": {"Service": "sagemaker.amazonaws.com"}}
    grants = [
        {"Effect": "Allow", "Action": "s3:*", "Resource": "arn:aws:s3:::data*"},
        {"Effect": "Allow", "Action": ["ecr:*", "iam:PassRole", "sagemaker:*"], "Resource": "*"},
    ]
    role = {
        "AssumeRolePolicyDocument": {"Statement": [trust | {"Action": "sts:AssumeRole"}]},
        "Policies": [{"PolicyName": "jobs", "PolicyDocument": {"Statement": grants}}],
    }
    resources = template["Resources"]
    resources["Role"] = {"Type": "AWS::IAM::Role", "Properties": role}
    resources["Nightly"]["Properties"]["PipelineName"] = "nightly"
    resources["Nightly"]["Properties"]["RoleArn"] = {"Fn::GetAtt": ["Role", "Arn"]}
    path = folder / f"stack-{steps}.json"
    path.write_text(json.dumps(template))
    return path


def _write_workloads(folder: Path, count: int) -> Path:
    objects = [each for index in range(count) for each in _deployment_and_service(f"chat{index}")]
    path = folder / f"workloads-{count}.yaml"
    path.write_text("---\n".join(map(yaml.safe_dump, objects)))
    return path


def _deployment_and_service(name: str) -> list[dict[str, Any]]:
    container = {"name": "model", "image": inputs.IMAGE, "ports": [{"containerPort": 8080}]}
    pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    deployment = {"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": pod}
    service = {"selector": {"app": name}, "ports": [{"port": 80, "targetPort": 8080}]}
    metadata = {"name": name}
    return [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
    ]


if __name__ == "__main__":
    main(sys.argv[1:])
