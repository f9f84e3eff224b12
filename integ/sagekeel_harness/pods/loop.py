"""An event loop in a thread, so that plain tests can use asynchronous servers."""

import asyncio
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from sagekeel_harness.pods.waiting import PATIENCE


@contextmanager
def background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """A running loop. On leaving, its tasks are cancelled and its thread ends."""
    loop = asyncio.new_event_loop()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop):
            loop.run_forever()

    thread = threading.Thread(target=run, name="sagekeel-loop", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join(PATIENCE)


def run_in[T](loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(work, loop).result(PATIENCE)
