"""A bounded wait for a condition."""

import time
from collections.abc import Callable

PATIENCE = 30.0
"""Seconds. Far more than anything local takes, so that only a real fault ends a wait."""


def wait_until(
    condition: Callable[[], object], what: str = "a condition", timeout: float = PATIENCE
) -> None:
    """Return once `condition()` is true. After `timeout` seconds, raise TimeoutError."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.0005
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout:g} s for {what}.")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.02)
