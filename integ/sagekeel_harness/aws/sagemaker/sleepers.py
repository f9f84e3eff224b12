"""Whose turn it is, among the threads and coroutines that sleep on one virtual clock.

Time may pass only when all of them sleep. Otherwise one would use up the time in which another,
still in the middle of an attempt, was to make its retries.
"""

import asyncio
import itertools
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

_PATIENCE_SECONDS = 1.0
"""A thread or task that does not come to sleep in this much real time is taken not to use the
clock, and is not waited for again until it does."""

type Party = threading.Thread | asyncio.Task[Any]


@dataclass
class Sleeper:
    party: Party
    wakes: float
    order: int
    first_in_line_since: float | None = None


class Sleepers:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asleep: dict[Party, Sleeper] = {}
        self._order = itertools.count()
        # Threads that are older than the clock most often have other business, or just wait.
        self._bystanders: WeakSet[Party] = WeakSet(threading.enumerate())

    @contextmanager
    def asleep(self, party: Party, wakes: float) -> Iterator[Sleeper]:
        sleeper = Sleeper(party, wakes, next(self._order))
        with self._lock:
            self._asleep[party] = sleeper
            self._bystanders.discard(party)
        try:
            yield sleeper
        finally:
            with self._lock:
                del self._asleep[party]

    def next_wake(self, after: float) -> float:
        with self._lock:
            later = (each.wakes for each in self._asleep.values() if each.wakes > after)
            return min(later, default=math.inf)

    def has_company(self, party: Party) -> bool:
        """Whether others may be using the clock."""
        with self._lock:
            return any(peer not in self._bystanders for peer in _peers_of(party))

    def may_wake(self, sleeper: Sleeper) -> bool:
        with self._lock:
            peers = _peers_of(sleeper.party)
            line = [self._asleep[party] for party in peers if party in self._asleep]
            if any((each.wakes, each.order) < (sleeper.wakes, sleeper.order) for each in line):
                sleeper.first_in_line_since = None
                return False
            awake = [
                party
                for party in peers
                if party not in self._asleep and party not in self._bystanders
            ]
            if not awake:
                return True
            if sleeper.first_in_line_since is None:
                sleeper.first_in_line_since = time.monotonic()
            if time.monotonic() - sleeper.first_in_line_since < _PATIENCE_SECONDS:
                return False
            self._bystanders.update(awake)
            return True


def _peers_of(party: Party) -> list[Party]:
    """The others that may share the clock. A daemon serves others, as local AWS's threads do."""
    if isinstance(party, threading.Thread):
        return [each for each in threading.enumerate() if not each.daemon and each is not party]
    return [task for task in asyncio.all_tasks() if task is not party]
