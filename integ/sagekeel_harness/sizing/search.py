"""Which concurrency to measure next, and which limits follow from the figures."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sagekeel import RequestLimits
from sagekeel.inference.limits import QUEUE_WAIT_SECONDS
from sagekeel_harness.sizing.figures import Check, SweepPoint

ENOUGH = 0.9
"""A cap with this share of the best throughput is enough: more would only wait inside the model."""

HEADROOM = 0.85
"""The share of the goal that the queue is sized for."""

LARGEST_QUEUE = 1000
_RESOLUTION = 1 / 8


def next_concurrency(sweep: Sequence[SweepPoint], goal: float, most: int) -> int | None:
    """Double until it no longer pays, then halve the gap around the cap. None ends the sweep.

    `sweep` is sorted by concurrency.
    """
    if not sweep:
        return 1
    if sweep[-1].concurrency < most and _doubling_may_pay(sweep, goal):
        return min(2 * sweep[-1].concurrency, most)
    cap = best_cap(sweep, goal)
    if cap is None:
        return None
    neighbour = _neighbour_to_approach(cap, sweep)
    if neighbour is None:
        return None
    below, above = sorted((cap.concurrency, neighbour.concurrency))
    if above - below <= max(1, _RESOLUTION * above):
        return None
    return (below + above) // 2


def best_cap(sweep: Sequence[SweepPoint], goal: float) -> SweepPoint | None:
    """Of the points that meet the goal, the first with enough throughput, or else the fastest."""
    usable = [point for point in sweep if point.meets(goal)]
    for point in usable:
        if _is_enough(point, sweep):
            return point
    return max(usable, key=lambda point: point.throughput, default=None)


def is_saturated(sweep: Sequence[SweepPoint]) -> bool:
    """Whether throughput was seen to stop growing."""
    return _is_flat([point for point in sweep if not point.is_failing], 2)


def limits_for(cap: SweepPoint, goal: float) -> RequestLimits:
    """The last in a queue waits for all those ahead, who leave at the model's throughput."""
    wait = min(HEADROOM * goal - (cap.p99 or 0), HEADROOM * QUEUE_WAIT_SECONDS)
    queue = math.floor(max(wait, 0) * cap.throughput)
    return RequestLimits(cap.concurrency, min(queue, LARGEST_QUEUE))


def tightened(limits: RequestLimits, check: Check, goal: float) -> RequestLimits | None:
    """Limits to try after a failed check: a shorter queue or, with none left, a lower cap."""
    cap = limits.max_concurrent_requests
    queue = limits.max_queue_size
    if queue and check.p99 and check.p99 > goal:
        surplus = math.ceil((check.p99 - HEADROOM * goal) * check.throughput)
        return replace(limits, max_queue_size=max(queue - max(surplus, 1), queue // 4))
    if cap == 1:
        return None
    return replace(limits, max_concurrent_requests=cap * 3 // 4)


def _doubling_may_pay(sweep: Sequence[SweepPoint], goal: float) -> bool:
    last = sweep[-1]
    if last.is_failing or (last.p50 or 0) > goal:
        return False
    # One slow request can spoil a point's p99, so it takes two such points to end the sweep.
    if len(sweep) > 1 and not any(point.meets(goal) for point in sweep[-2:]):
        return False
    return not _is_flat(sweep, 4)


def _neighbour_to_approach(cap: SweepPoint, sweep: Sequence[SweepPoint]) -> SweepPoint | None:
    """The next point up if a higher cap could serve more; otherwise the next one down."""
    lower = [point for point in sweep if point.concurrency < cap.concurrency]
    higher = [point for point in sweep if point.concurrency > cap.concurrency]
    if not _is_enough(cap, sweep) or (higher and higher[0].is_failing):
        return next(iter(higher), None)
    return next(reversed(lower), None)


def _is_enough(point: SweepPoint, sweep: Sequence[SweepPoint]) -> bool:
    """The best of several noisy points is partly the luckiest, so only a gain past noise counts."""
    best = max(
        other.throughput / (1 + other.uncertainty) for other in sweep if not other.is_failing
    )
    return point.throughput * (1 + point.uncertainty / 2) >= ENOUGH * best


def _is_flat(sweep: Sequence[SweepPoint], factor: int) -> bool:
    """Whether `factor` times fewer clients than the last point's already gave enough throughput."""
    return any(
        _is_enough(point, sweep)
        for point in sweep
        if point.concurrency * factor <= sweep[-1].concurrency
    )
