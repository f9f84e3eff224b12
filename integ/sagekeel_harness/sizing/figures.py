"""What a measurement gives. Times are seconds, and rates are requests a second."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

TOLERATED_ERRORS = 0.01

SAMPLES_FOR_A_P99 = 100
"""With fewer, the slowest one in a hundred has likely not been seen."""


def percentile(values: Sequence[float], share: float) -> float | None:
    """The nearest rank, so of fewer than 100 values the p99 is the largest."""
    if not values:
        return None
    return sorted(values)[math.ceil(share * len(values)) - 1]


@dataclass(frozen=True)
class SweepPoint:
    """A fixed number of clients, each of which sends again as soon as it is answered."""

    concurrency: int
    throughput: float
    p50: float | None
    p99: float | None
    requests: int
    errors: int
    uncertainty: float = 0.0
    """The throughput's standard error, as a share of it."""

    @property
    def served(self) -> int:
        return self.requests - self.errors

    @property
    def is_failing(self) -> bool:
        return self.errors > TOLERATED_ERRORS * self.requests

    def meets(self, goal: float) -> bool:
        return not self.is_failing and self.p99 is not None and self.p99 <= goal


@dataclass(frozen=True)
class Check:
    """An overload through the sidecar. The percentiles are of the requests that were served."""

    offered: float
    throughput: float
    sent: int
    served: int
    refused: int
    errors: int
    p50: float | None
    p99: float | None

    def misses(self, goal: float) -> bool:
        """A few samples can show this, though they cannot show that the goal is met."""
        if self.errors > TOLERATED_ERRORS * (self.sent - self.refused):
            return True
        return self.p99 is not None and self.p99 > goal
