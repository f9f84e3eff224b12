"""Whole sizings of simulated models on a virtual clock, so that no figure depends on this machine."""

import asyncio
import math
import random
import selectors
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest

from sagekeel_harness.sizing import Target, load, run, size
from sagekeel_harness.sizing.load import Answer

SIDECAR = "http://127.0.0.1:1"


class Simulation:
    """A model with `slots` and log-normal service times, the sidecar before it, and the time that they share."""

    def __init__(self, slots, service, sigma):
        self.now, self.slots, self.open = 0.0, slots, 0
        draw = random.Random(slots)
        self.service = lambda: draw.lognormvariate(math.log(service) - sigma**2 / 2, sigma)

    def new_event_loop(self):
        selector = selectors.SelectSelector()
        selector.select = self.pass_time
        loop = asyncio.SelectorEventLoop(selector)
        loop.time = lambda: self.now
        self.model = asyncio.Semaphore(self.slots)
        return loop

    def pass_time(self, timeout):
        self.now += timeout + 1e-6  # Each turn of the loop takes a little, as a real one does.
        return []

    @contextmanager
    def pod(self, limits, model, **settings):
        self.cap = asyncio.Semaphore(limits.max_concurrent_requests)
        self.room = limits.max_concurrent_requests + limits.max_queue_size
        yield SimpleNamespace(url=SIDECAR)

    async def send(self, session, target):
        limited, began = target.url == SIDECAR, self.now
        if limited and self.open >= self.room:
            return Answer("refused", 0, 0)
        self.open += 1
        try:
            async with self.cap if limited else nullcontext(), self.model:
                await asyncio.sleep(self.service())
        finally:
            self.open -= 1
        return Answer("served", self.now - began, self.now - began)


@pytest.fixture
def simulate(monkeypatch):
    def sizing(slots, service, sigma, goal, seconds=180):
        world = Simulation(slots, service, sigma)
        monkeypatch.setattr(asyncio.events, "new_event_loop", world.new_event_loop)
        monkeypatch.setattr(run, "time", SimpleNamespace(monotonic=lambda: world.now))
        monkeypatch.setattr(run, "Pod", world.pod)
        for module in (run, load):
            monkeypatch.setattr(module, "send", world.send)
            monkeypatch.setattr(module, "new_session", nullcontext)
        result = size(Target("http://127.0.0.1:2"), goal, seconds=seconds, most=512)
        assert world.now <= seconds + 0.01
        return result

    return sizing


@pytest.mark.parametrize("sigma", [0, 0.5])
@pytest.mark.parametrize("slots", [1, 4, 32])
def test_the_cap_is_within_a_quarter_of_the_slots_and_the_goal_holds_at_twice_the_load(
    simulate, slots, sigma
):
    result = simulate(slots, 0.1, sigma, goal=1)
    assert result.limits.max_concurrent_requests == pytest.approx(slots, rel=0.25)
    assert result.check.offered == pytest.approx(2 * slots / 0.1, rel=0.25)
    assert 0.5 < result.check.p99 <= 1
    assert result.notes == []


def test_a_slow_model_is_sized_when_given_the_time(simulate):
    result = simulate(8, 5, 0.2, goal=30, seconds=900)
    assert result.limits.max_concurrent_requests == pytest.approx(8, rel=0.25)
    assert result.check.p99 <= 30


def test_when_time_runs_out_the_advice_says_so(simulate):
    result = simulate(200, 5, 0, goal=30)
    assert result.limits.max_concurrent_requests < 200
    assert "Raise --time" in result.notes[0]
    assert result.to_json()["saturated"] is False
