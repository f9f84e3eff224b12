"""The fixture that runs local AWS."""

# pytest reads a fixture's signature at start-up, which would set off the lazy imports.
from __future__ import annotations

from collections.abc import Generator, Iterator

import pytest

from sagekeel_harness.plugin.extra import need_local_extra
lazy from sagekeel_harness.aws.local import LocalAws
lazy from sagekeel_harness.log_text import plain_log
lazy from sagekeel_harness.rehearsal.results import execution_json
lazy from sagekeel_harness.rehearsal.terminal import pipeline_lines

__all__ = ["local_aws", "pytest_runtest_call_aws", "pytest_runtest_makereport_aws"]

_AWS = pytest.StashKey["LocalAws"]()


@pytest.fixture
def local_aws(request: pytest.FixtureRequest) -> Iterator[LocalAws]:
    """An empty local AWS, which every boto3 client talks to. A failed test shows its timelines."""
    need_local_extra("moto")
    with LocalAws() as aws:
        request.node.stash[_AWS] = aws
        yield aws
    del request.node.stash[_AWS]


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_call")
def pytest_runtest_call_aws(item: pytest.Item) -> Generator[None]:
    """Fails a test that passed although a fault never struck: it did not rehearse that fault."""
    yield
    aws = item.stash.get(_AWS, None)
    if aws and (mistakes := aws.simulation.scenario.mistakes()):
        pytest.fail("\n".join(mistakes), pytrace=False)


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_makereport")
def pytest_runtest_makereport_aws(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    aws = item.stash.get(_AWS, None)
    if aws and report.failed and report.when == "call":
        report.sections.extend(_sections(aws))
    return report


def _sections(aws: LocalAws) -> Iterator[tuple[str, str]]:
    for execution in aws.executions:
        timeline = pipeline_lines(execution_json(execution), with_logs=False)
        yield "pipeline timeline", "\n".join(timeline)
        for name, run in execution.steps.items():
            for attempt in run.attempts:
                if attempt.log and (attempt.error or attempt.restarts):
                    yield f"log of {name}, attempt {attempt.number}", plain_log(attempt.log)
    if mistakes := aws.simulation.scenario.mistakes():
        yield "faults and scripts that met nothing", "\n".join(mistakes)
