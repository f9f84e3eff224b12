"""Each Python entry point at a given size.

`python -m bench.entry_points NAME SIZE` prints one call's seconds. Each case sets itself up, then
yields the call to time. Imports are lazy, so that no case pays for another's.
"""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

lazy import httpx
lazy from aws_cdk import App, Stack, aws_eks_v2

from bench.inputs import IMAGE, POLICY, definition, manifest, write_definition, write_manifests
from bench.timing import interleaved
lazy from sagekeel import ExceptionType, RequestLimits, RetryPolicy
lazy from sagekeel.inference import OverflowTransport
lazy from sagekeel.lint import check
lazy from sagekeel.lint.findings import findings_of
lazy from sagekeel.retry import retrying, run_job
lazy from sagekeel.sources import load
lazy from sagekeel_cdk import (
    HyperPodCluster,
    InferenceDeployment,
    InferenceEndpoint,
    InstanceGroup,
    ModelSource,
    Pipeline,
)
lazy from sagekeel_harness.aws.local import LocalAws
lazy from sagekeel_harness.pods import Pod

type Calls = Iterator[Callable[[], object]]


class Case(NamedTuple):
    unit: str
    usual: int
    prepare: Callable[[int, Path], Calls]


def _lint(path: Path) -> Calls:

    def lint() -> object:
        return [findings_of(document, check(document)) for document in load(path).documents]

    lint()  # The rules load their tables once.
    yield lint


def _lint_mistakes(steps: int, scratch: Path) -> Calls:
    text = (
        json.dumps(definition(steps), indent=2)
        .replace("Steps.Step", "Steps.Stop")
        .replace("RoleArn", "RoleARN")
    )
    (scratch / "wrong.json").write_text(text)
    yield from _lint(scratch / "wrong.json")


def _values(count: int, scratch: Path) -> Calls:

    yield lambda: [
        (RetryPolicy.from_json(POLICY.to_json()), RequestLimits(10, 5)) for _ in range(count)
    ]


def _retrying(calls: int, scratch: Path) -> Calls:

    left = iter(range(calls, -1, -1))

    @retrying(
        RetryPolicy([ExceptionType.THROTTLING], interval_seconds=0, expire_after_min=10),
        classify=lambda error: ExceptionType.THROTTLING,
    )
    def throttled() -> None:
        if next(left):
            raise TimeoutError

    yield throttled


def _run_job(jobs: int, scratch: Path) -> Calls:

    request = definition(2)["Steps"][1]["Arguments"] | {"TrainingJobName": "train"}
    del request["InputDataConfig"]
    with LocalAws() as aws:
        client = aws.client("sagemaker")
        yield lambda: [run_job(client, request, [POLICY], clock=aws.clock) for _ in range(jobs)]


def _local_run(steps: int, scratch: Path) -> Calls:

    with LocalAws() as aws:
        aws.add_pipeline(definition(steps))
        aws.fault("*:CAPACITY_ERROR:3")
        yield aws.run


def _transport(requests: int, scratch: Path) -> Calls:

    with (
        Pod(RequestLimits(10, 5)) as pod,
        httpx.Client(transport=OverflowTransport(), trust_env=False) as client,
    ):
        yield lambda: [
            client.post(pod.url, json={}).raise_for_status().status_code for _ in range(requests)
        ]


def _stack(scratch: Path) -> tuple[Any, Any]:

    app = App(outdir=str(scratch / "cdk.out"))
    return app, Stack(app, "Bench")


def _from_definition(steps: int, scratch: Path) -> Calls:

    app, stack = _stack(scratch)
    path = write_definition(scratch, steps)
    yield lambda: (Pipeline.from_definition(stack, "Nightly", path), app.synth())


def _add_endpoints(stack: Any, count: int) -> None:

    kubectl = aws_eks_v2.KubectlProvider.from_kubectl_provider_attributes(
        stack, "Kubectl", service_token="arn:aws:lambda:us-east-1:123456789012:function:kubectl"
    )
    cluster = aws_eks_v2.Cluster.from_cluster_attributes(
        stack, "Eks", cluster_name="eks", kubectl_provider=kubectl
    )
    options: dict[str, Any] = {"cluster": cluster, "image": IMAGE, "instance_type": "ml.g5.8xlarge"}
    options |= {
        "model": ModelSource.from_s3("models", "chat"),
        "request_limits": RequestLimits(10, 5),
    }
    for index in range(count // 3):
        InferenceEndpoint(stack, f"Chat{index}", **options)
        InferenceDeployment(stack, f"Own{index}", **options)
        InferenceEndpoint.from_manifest(
            stack, f"Old{index}", manifest(f"old{index}"), cluster=cluster
        )


def _endpoints(count: int, scratch: Path) -> Calls:

    # CDK loads its modules on first use.
    _add_endpoints(Stack(App(outdir=str(scratch / "first")), "First"), 3)
    app, stack = _stack(scratch)

    def synth() -> None:
        _add_endpoints(stack, count)
        app.synth()

    yield synth


def _cluster(groups: int, scratch: Path) -> Calls:

    app, stack = _stack(scratch)
    chart = scratch / "chart"
    chart.mkdir()
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: empty\nversion: 0.1.0\n")
    nodes = [InstanceGroup(f"gpu{index}", instance_type="ml.g5.8xlarge") for index in range(groups)]
    yield lambda: (
        HyperPodCluster(stack, "Cluster", dependencies_chart=chart, instance_groups=nodes),
        app.synth(),
    )


def _deploy(count: int, scratch: Path) -> Calls:

    app, stack = _stack(scratch)
    _add_endpoints(stack, count)
    folder = app.synth().directory
    with LocalAws() as aws:
        yield lambda: aws.deploy(folder)


CASES = {
    "RetryPolicy, RequestLimits": Case("values", 1000, _values),
    "load, check: definition": Case(
        "steps", 50, lambda size, scratch: _lint(write_definition(scratch, size))
    ),
    "load, check: every step wrong": Case("steps", 50, _lint_mistakes),
    "load, check: YAML": Case(
        "manifests", 50, lambda size, scratch: _lint(write_manifests(scratch, size))
    ),
    "retrying": Case("retries", 1000, _retrying),
    "run_job": Case("jobs", 10, _run_job),
    "OverflowTransport, Pod": Case("requests", 100, _transport),
    "Pipeline.from_definition": Case("steps", 50, _from_definition),
    "InferenceEndpoint, InferenceDeployment": Case("endpoints", 6, _endpoints),
    "HyperPodCluster": Case("groups", 2, _cluster),
    "LocalAws.deploy": Case("endpoints", 6, _deploy),
    "LocalAws.run, 3 faults a step": Case("steps", 50, _local_run),
}


def _import_names_in(function: Callable[[], object]) -> None:
    """Resolve the lazy imports that `function` uses, so that they are not timed."""
    for name in function.__code__.co_names:
        getattr(sys.modules[__name__], name, None)


def main(name: str, size: str) -> None:
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as scratch:
        for call in CASES[name].prepare(int(size), Path(scratch)):
            _import_names_in(call)
            print(interleaved({name: call}, 1)[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
