"""The fixture that runs local AWS."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

from sagekeel_harness.plugin.extra import need_local_extra

if TYPE_CHECKING:
    from sagekeel_harness.aws.local import LocalAws

__all__ = ["local_aws", "pytest_runtest_call_aws", "pytest_runtest_makereport_aws"]

_AWS = pytest.StashKey["LocalAws"]()


@pytest.fixture
def local_aws(request: pytest.FixtureRequest) -> Iterator[LocalAws]:
    """An empty local AWS, which every boto3 client talks to during the test. A failed test shows its timelines."""
    need_local_extra("moto")
    from sagekeel_harness.aws.local import LocalAws

    with LocalAws() as aws:
        request.node.stash[_AWS] = aws
        yield aws
    del request.node.stash[_AWS]


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_call")
def pytest_runtest_call_aws(item: pytest.Item) -> Generator[None, None, None]:
    """Fails a test that passed with a fault aimed at no step: it did not rehearse what it meant to."""
    yield
    if (aws := item.stash.get(_AWS, None)) and (mistakes := aws.simulation.scenario.mistakes()):
        pytest.fail("\n".join(mistakes), pytrace=False)


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_makereport")
def pytest_runtest_makereport_aws(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when == "call" and (aws := item.stash.get(_AWS, None)):
        from sagekeel_harness.rehearsal.results import execution_json
        from sagekeel_harness.rehearsal.terminal import pipeline_lines

        for execution in aws.executions:
            report.sections.append(
                ("pipeline timeline", "\n".join(pipeline_lines(execution_json(execution))))
            )
        if mistakes := aws.simulation.scenario.mistakes():
            report.sections.append(("faults and scripts that met nothing", "\n".join(mistakes)))
    return report
