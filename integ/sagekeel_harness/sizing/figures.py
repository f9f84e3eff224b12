"""What a measurement gives. Times are seconds, and rates are requests a second."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

TOLERATED_ERRORS = 0.01


def percentile(values: Sequence[float], share: float) -> float | None:
    """The nearest rank, so of fewer than 100 values the p99 is the largest."""
    return sorted(values)[math.ceil(share * len(values)) - 1] if values else None


@dataclass(frozen=True)
class Step:
    """A fixed number of callers, each of whom sends again as soon as it is answered."""

    concurrency: int
    throughput: float
    p50: float | None
    p99: float | None
    requests: int
    errors: int
    uncertainty: float = 0.0
    """The throughput's standard error, as a share of it."""

    @property
    def is_failing(self) -> bool:
        return self.errors > TOLERATED_ERRORS * self.requests

    def meets(self, goal: float) -> bool:
        return not self.is_failing and self.p99 is not None and self.p99 <= goal


@dataclass(frozen=True)
class Check:
    """Random arrivals at the sidecar, whatever the model can take. The percentiles are of those that were served."""

    offered: float
    throughput: float
    sent: int
    served: int
    refused: int
    errors: int
    p50: float | None
    p99: float | None

    def meets(self, goal: float) -> bool:
        return (
            self.errors <= TOLERATED_ERRORS * (self.sent - self.refused)
            and self.p99 is not None
            and self.p99 <= goal
        )
