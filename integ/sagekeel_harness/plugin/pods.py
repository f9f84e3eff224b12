"""Fixtures that run pods. Nothing of the harness is imported until one of them is used."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

from sagekeel_harness.plugin.extra import need_local_extra

if TYPE_CHECKING:
    from sagekeel_harness.pods import Pod, ScriptedModel, Service

__all__ = ["pytest_runtest_makereport_pods", "scripted_model", "start_pod", "start_service"]

_PODS = pytest.StashKey[list["Pod"]]()
_LOG_LINES = 60


@pytest.fixture
def scripted_model(monkeypatch: pytest.MonkeyPatch) -> Iterator[ScriptedModel]:
    """A running ScriptedModel."""
    need_local_extra("aiohttp")
    _bypass_proxies(monkeypatch)
    from sagekeel_harness.pods import ScriptedModel

    with ScriptedModel() as model:
        yield model


@pytest.fixture
def start_pod(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Callable[..., Pod]]:
    """Starts a Pod, from Pod's own arguments, and stops it after the test. A failed test shows its log."""
    need_local_extra("aiohttp")
    _bypass_proxies(monkeypatch)
    from sagekeel_harness.pods import Pod

    with ExitStack() as stack:

        def start(*arguments: Any, **options: Any) -> Pod:
            pod = stack.enter_context(Pod(*arguments, **options))
            request.node.stash.setdefault(_PODS, []).append(pod)
            return pod

        yield start


@pytest.fixture
def start_service(start_pod: Callable[..., Pod]) -> Iterator[Callable[..., Service]]:
    """Starts `replicas` pods (by default 2) behind one address. The other arguments are Pod's."""
    from sagekeel_harness.pods import Service

    with ExitStack() as stack:

        def start(*arguments: Any, replicas: int = 2, **options: Any) -> Service:
            return stack.enter_context(
                Service(start_pod(*arguments, **options) for _ in range(replicas))
            )

        yield start


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_makereport")
def pytest_runtest_makereport_pods(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Adds to a failure the log of each pod that the test started, or was given by a fixture of a wider scope."""
    report = yield
    if report.failed and report.when == "call":
        for pod in _pods_of(item):
            lines = pod.log().splitlines()
            cut = [f"({len(lines) - _LOG_LINES} earlier lines)"] if len(lines) > _LOG_LINES else []
            report.sections.append(
                (f"nginx log of {pod}", "\n".join(cut + lines[-_LOG_LINES:]) or "(empty)")
            )
    return report


def _bypass_proxies(monkeypatch: pytest.MonkeyPatch) -> None:
    """Or the test's own httpx or OpenAI client would send loopback traffic to a company's proxy."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt != "*":
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, f"{exempt},127.0.0.1" if exempt else "127.0.0.1")


def _pods_of(item: pytest.Item) -> list[Pod]:
    module = sys.modules.get("sagekeel_harness.pods")
    given = [
        value
        for value in getattr(item, "funcargs", {}).values()
        if module and isinstance(value, module.Pod)
    ]
    return list(dict.fromkeys(item.stash.get(_PODS, []) + given))
