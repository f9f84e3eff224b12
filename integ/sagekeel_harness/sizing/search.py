"""Which concurrency to measure next, and which limits follow from the figures."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sagekeel import RequestLimits
from sagekeel.inference.limits import QUEUE_WAIT_SECONDS
from sagekeel_harness.sizing.figures import Check, Step

ENOUGH = 0.9
"""A cap that gives this share of the best throughput is enough: more would add only waiting, inside the model."""

HEADROOM = 0.85
"""The share of the goal that the queue is sized for."""

LARGEST_QUEUE = 1000
_RESOLUTION = 1 / 8


def next_concurrency(steps: Sequence[Step], goal: float, most: int) -> int | None:
    """Double until it no longer pays, then halve the gap around the cap. `steps` are sorted; None ends the sweep."""
    if not steps:
        return 1
    last = steps[-1]
    # One slow request can spoil a step's p99, so that alone does not end the sweep.
    too_slow = (last.p50 or 0) > goal or (
        len(steps) > 1 and not any(step.meets(goal) for step in steps[-2:])
    )
    if not (last.is_failing or too_slow or _is_flat(steps, 4) or last.concurrency >= most):
        return min(2 * last.concurrency, most)
    cap = best_cap(steps, goal)
    if cap is None:
        return None
    index = steps.index(cap)
    could_gain = not _is_enough(cap, steps) or (cap is not last and steps[index + 1].is_failing)
    low, high = (index, index + 1) if could_gain else (index - 1, index)
    if low < 0 or high == len(steps):
        return None
    below, above = steps[low].concurrency, steps[high].concurrency
    return (below + above) // 2 if above - below > max(1, _RESOLUTION * above) else None


def best_cap(steps: Sequence[Step], goal: float) -> Step | None:
    """Of the steps that meet the goal, the first with enough throughput, or else the one with the most."""
    usable = [step for step in steps if step.meets(goal)]
    enough = (step for step in usable if _is_enough(step, steps))
    return next(enough, None) or max(usable, key=lambda step: step.throughput, default=None)


def is_saturated(steps: Sequence[Step]) -> bool:
    """Whether throughput was seen to stop growing."""
    return _is_flat([step for step in steps if not step.is_failing], 2)


def limits_for(cap: Step, goal: float) -> RequestLimits:
    """The last caller in a queue waits for all those ahead, who leave at the model's throughput."""
    wait = min(HEADROOM * goal - (cap.p99 or 0), HEADROOM * QUEUE_WAIT_SECONDS)
    return RequestLimits(
        cap.concurrency, min(max(math.floor(wait * cap.throughput), 0), LARGEST_QUEUE)
    )


def tightened(limits: RequestLimits, check: Check, goal: float) -> RequestLimits | None:
    """Smaller limits after a check that failed: a shorter queue and, when there is none left, a lower cap."""
    cap, queue = limits.max_concurrent_requests, limits.max_queue_size
    if queue and check.p99 and check.p99 > goal:
        surplus = math.ceil((check.p99 - HEADROOM * goal) * check.throughput)
        return replace(limits, max_queue_size=max(queue - max(surplus, 1), queue // 4))
    return replace(limits, max_concurrent_requests=cap * 3 // 4) if cap > 1 else None


def _is_enough(step: Step, steps: Sequence[Step]) -> bool:
    """Of several noisy steps, the best is partly the luckiest. So only a gain beyond the noise counts."""
    best = max(
        other.throughput / (1 + other.uncertainty) for other in steps if not other.is_failing
    )
    return step.throughput * (1 + step.uncertainty / 2) >= ENOUGH * best


def _is_flat(steps: Sequence[Step], factor: int) -> bool:
    """Whether a step with `factor` times fewer callers than the last already had enough throughput."""
    return any(
        _is_enough(step, steps)
        for step in steps
        if step.concurrency * factor <= steps[-1].concurrency
    )
