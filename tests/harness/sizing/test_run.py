"""Whole sizings of simulated models on a virtual clock: no figure depends on this machine."""

import asyncio
import math
import random
import selectors
from contextlib import AsyncExitStack, contextmanager, nullcontext
from types import SimpleNamespace

import pytest

from sagekeel_harness.sizing import Target, run, size
from sagekeel_harness.sizing.client import Answer

SIDECAR = "http://127.0.0.1:1"


class Simulation:
    """A model with `slots` and log-normal service times, the sidecar before it, and their clock."""

    def __init__(self, slots, service, sigma):
        self.now = 0.0
        self.slots = slots
        self.open = 0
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

    def client(self, target, turns):
        client = AsyncExitStack()
        client.send = lambda: self.send(target)
        return client

    async def send(self, target):
        limited = target.url == SIDECAR
        began = self.now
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
    def sizing(slots, service, sigma, goal, seconds=180, scheme="http"):
        world = Simulation(slots, service, sigma)
        monkeypatch.setattr(asyncio.events, "new_event_loop", world.new_event_loop)
        monkeypatch.setattr(run, "time", SimpleNamespace(monotonic=lambda: world.now))
        monkeypatch.setattr(run, "Pod", world.pod)
        monkeypatch.setattr(run, "Client", world.client)
        result = size(Target(f"{scheme}://127.0.0.1:2"), goal, seconds=seconds, most=512)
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
    assert result.met is True
    assert result.samples == result.check.served >= 100


def test_a_slow_model_is_sized_when_given_the_time(simulate):
    result = simulate(8, 5, 0.2, goal=30, seconds=900)
    assert result.limits.max_concurrent_requests == pytest.approx(8, rel=0.25)
    assert result.check.p99 <= 30


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    ("slots", "service", "sigma", "goal", "seconds"),
    [
        (1, 2, 0, 2.2, 60),
        (1, 2, 0.2, 10, 60),
        (2, 4, 0.1, 20, 180),
        (4, 5, 0.4, 60, 120),
        (8, 10, 0.2, 30, 180),
        (1, 0.1, 0, 1, 5),
    ],
)
def test_too_few_samples_meet_no_goal_and_the_time_that_it_asks_for_is_enough(
    simulate, slots, service, sigma, goal, seconds, scheme
):
    brief = simulate(slots, service, sigma, goal, seconds, scheme).to_json()
    assert brief["samples"] < 100
    assert brief["met"] is None
    assert brief["verdict"].startswith("Too few samples")
    assert f"--time {brief['time_needed']} would do" in brief["verdict"]
    longer = simulate(slots, service, sigma, goal, brief["time_needed"], scheme)
    assert (longer.met, longer.time_needed) == (True, None)
    assert longer.samples >= 100


def test_when_time_runs_out_the_advice_says_so(simulate):
    result = simulate(200, 5, 0, goal=30)
    assert result.limits.max_concurrent_requests < 200
    assert "Raise --time" in result.notes[0]
    assert result.to_json()["saturated"] is False
