"""Fixtures that run pods. Nothing of the harness is imported until one of them is used."""

# pytest reads each fixture's signature at start-up, which would resolve the lazy imports.
from __future__ import annotations

import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from sagekeel_harness.plugin.extra import need_local_extra
lazy from sagekeel_harness.pods import Pod, ScriptedModel, Service, peer_addresses
lazy from sagekeel_harness.pods.service import Balancing

__all__ = ["pytest_runtest_makereport_pods", "scripted_model", "start_pod", "start_service"]

_PODS: pytest.StashKey[list[Pod]] = pytest.StashKey()
_LOG_LINES = 60


@pytest.fixture
def scripted_model(monkeypatch: pytest.MonkeyPatch) -> Iterator[ScriptedModel]:
    """A running ScriptedModel."""
    need_local_extra("aiohttp")
    _bypass_proxies(monkeypatch, "127.0.0.1")
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def start_pod(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Callable[..., Pod]]:
    """Starts a Pod, from Pod's own arguments, and stops it after the test."""
    need_local_extra("aiohttp")
    _bypass_proxies(monkeypatch, "127.0.0.1")
    with ExitStack() as stack:

        def start(*arguments: Any, **options: Any) -> Pod:
            pod = stack.enter_context(Pod(*arguments, **options))
            request.node.stash.setdefault(_PODS, []).append(pod)
            _bypass_proxies(monkeypatch, pod.host)
            return pod

        yield start


@pytest.fixture
def start_service(start_pod: Callable[..., Pod]) -> Iterator[Callable[..., Service]]:
    """Starts `replicas` pods behind one address. With `peers=True`, they share their slots.

    `balancing` and `seed` are Service's arguments, and the others are Pod's.
    """
    with ExitStack() as stack:

        def start(
            *arguments: Any,
            replicas: int = 2,
            peers: bool = False,
            balancing: Balancing = "round_robin",
            seed: int = 0,
            **options: Any,
        ) -> Service:
            if peers:
                addresses = stack.enter_context(peer_addresses(replicas))
                hosts = ",".join(address.host for address in addresses)
                pods = (
                    start_pod(*arguments, address=address, peers=hosts, **options)
                    for address in addresses
                )
            else:
                pods = (start_pod(*arguments, **options) for _ in range(replicas))
            return stack.enter_context(Service(pods, balancing=balancing, seed=seed))

        yield start


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_makereport")
def pytest_runtest_makereport_pods(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Adds to a failure the log of each pod that the test started or was given."""
    report = yield
    if report.failed and report.when == "call":
        for pod in _pods_of(item):
            report.sections.append((f"nginx log of {pod}", _tail(pod.log())))
    return report


def _tail(log: str) -> str:
    lines = log.splitlines()
    earlier = len(lines) - _LOG_LINES
    if earlier > 0:
        lines = [f"({earlier} earlier lines)", *lines[earlier:]]
    return "\n".join(lines) or "(empty)"


def _bypass_proxies(monkeypatch: pytest.MonkeyPatch, host: str) -> None:
    """Or the test's own httpx or OpenAI client would send loopback traffic to a company's proxy."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt == "*":
        return
    hosts = exempt.split(",") if exempt else []
    if host not in hosts:
        hosts.append(host)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, ",".join(hosts))


def _pods_of(item: pytest.Item) -> list[Pod]:
    if "sagekeel_harness.pods" not in sys.modules:
        return []
    started = item.stash.get(_PODS, [])
    given = [value for value in getattr(item, "funcargs", {}).values() if isinstance(value, Pod)]
    return list(dict.fromkeys(started + given))
