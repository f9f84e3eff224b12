"""Time that passes only when it is told to."""

import asyncio
import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sagekeel.durations import as_seconds
from sagekeel_harness.aws.sagemaker.sleepers import Sleepers

_LAST_DATE = datetime(9999, 1, 1, tzinfo=UTC).timestamp()  # Legal waits can outlast the calendar.
_POLL_SECONDS = 0.001

type Action = Callable[[], None]


class _Event(NamedTuple):
    when: float
    order: int
    action: Action


@dataclass(frozen=True)
class _Work:
    function: Callable[[], Any]
    future: Future[Any]


class VirtualClock:
    """Seconds from 0. It can be given to `retrying` and `run_job` as their clock.

    When code looks at a job or an execution, the clock jumps ahead until that one has ended.
    After `pause()` it moves only by `advance`.

    Events run under `lock`, on whichever thread moves the clock. Real work, such as a step's own
    code, runs outside the lock, and holds the clock still until it is done.
    """

    def __init__(self) -> None:
        self.lock = threading.Condition()
        """Held while anything that keeps this time changes."""
        self.horizon = math.inf
        """When the advance that is under way will end."""
        self._now = 0.0
        self._epoch = time.time()
        self._is_paused = False
        self._events: list[_Event] = []
        self._order = itertools.count()
        self._thread_in_event: int | None = None
        self._holds: list[tuple[Future[Any], Action]] = []
        self._unstarted_work: list[_Work] = []
        self._threads_at_work: list[int] = []
        self._sleepers = Sleepers()

    def now(self) -> float:
        return self._now

    def date(self, seconds: float | None = None) -> float:
        """A time on this clock, by default the present, in seconds since 1970."""
        if seconds is None:
            seconds = self._now
        return min(self._epoch + seconds, _LAST_DATE)

    @property
    def is_working(self) -> bool:
        """Whether a function that was given to `work` is running."""
        return bool(self._threads_at_work)

    def pause(self) -> None:
        self._is_paused = True

    def resume(self) -> None:
        self._is_paused = False

    def advance(self, duration: float | str, from_job: bool = False) -> None:
        """Let seconds, or a duration such as "45m", pass, and all that is due in them happen."""
        self._advance_to(self._now + as_seconds(duration), from_job)

    def sleep(self, seconds: float, cancel: threading.Event | None = None) -> None:
        """Threads that sleep at once wake in order, each at its own time."""
        if cancel and cancel.is_set():
            return
        if self._is_called_from_inside():
            self.advance(seconds)  # The other sleepers may be waiting for this very work.
        else:
            self._sleep_until(self._now + seconds)

    async def sleep_async(self, seconds: float) -> None:
        """Coroutines that sleep at once wake in order, each at its own time."""
        task = asyncio.current_task()
        assert task
        with self._sleepers.asleep(task, self._now + seconds) as sleeper:
            await asyncio.sleep(0)
            while not self._sleepers.may_wake(sleeper):
                await asyncio.sleep(_POLL_SECONDS)
            self._advance_to(sleeper.wakes)

    def call_at(self, when: float, action: Action) -> None:
        with self.lock:
            heapq.heappush(self._events, _Event(when, next(self._order), action))

    def hold_for(self, future: Future[Any], then: Action) -> None:
        """Stand still until `future` is done, and then call `then` as an event."""
        with self.lock:
            self._holds.append((future, then))
        future.add_done_callback(self._wake_waiting_threads)

    def work[T](self, function: Callable[[], T]) -> Future[T]:
        """Call `function` outside the lock, beside any other work that is due now."""
        future: Future[T] = Future()
        with self.lock:
            self._unstarted_work.append(_Work(function, future))
        return future

    def run_until(self, has_ended: Callable[[], bool], from_job: bool = False) -> None:
        """Jump ahead until what the caller looks at has ended, or nothing is left to happen.

        A job's code or work says `from_job`: it holds the clock itself, so it waits for no hold.
        """
        if self._is_paused:
            self._run(self._now, has_ended, from_job)
            return
        is_outside = not from_job and not self._is_called_from_inside()
        # One jump would use up the time in which other threads were to make their retries.
        while is_outside and self._sleepers.has_company(threading.current_thread()):
            self._run(self._now, has_ended, from_job)
            with self.lock:
                if has_ended() or not self._events:
                    return
                next_event = self._events[0].when
            self._sleep_until(next_event)
        self._run(self._sleepers.next_wake(after=self._now), has_ended, from_job)

    def _is_called_from_inside(self) -> bool:
        """By an event or by work, which the clock itself is waiting for."""
        return threading.get_ident() in (self._thread_in_event, *self._threads_at_work)

    def _sleep_until(self, when: float) -> None:
        with self._sleepers.asleep(threading.current_thread(), when) as sleeper:
            while not self._sleepers.may_wake(sleeper):
                time.sleep(_POLL_SECONDS)
            self._advance_to(when)

    def _advance_to(self, end: float, from_job: bool = False) -> None:
        self.call_at(end, lambda: None)  # So that the clock gets there.
        self._run(end, lambda: False, from_job)

    def _run(self, end: float, has_ended: Callable[[], bool], from_job: bool) -> None:
        thread = threading.get_ident()
        if thread == self._thread_in_event:
            return  # Re-entered from an event, through its boto3 call.
        waits_for_holds = not from_job and thread not in self._threads_at_work
        while True:
            with self.lock:
                self._run_events(end, has_ended, waits_for_holds)
                due = self._unstarted_work
                self._unstarted_work = []
            if not due:
                return
            self._do_side_by_side(due)

    def _run_events(self, end: float, has_ended: Callable[[], bool], waits_for_holds: bool) -> None:
        """Returns early if there is work to do outside the lock."""
        while True:
            if action := self._take_due_action():
                self._thread_in_event = threading.get_ident()
                self.horizon = end
                try:
                    action()
                finally:
                    self._thread_in_event = None
                    self.horizon = math.inf
                    self.lock.notify_all()
            elif self._unstarted_work or has_ended():
                return
            elif self._holds and waits_for_holds:
                self.lock.wait()
            elif self._events and self._events[0].when <= end:
                self._now = self._events[0].when
            else:
                return

    def _take_due_action(self) -> Action | None:
        if self._events and self._events[0].when <= self._now:
            return heapq.heappop(self._events).action
        for index, (future, then) in enumerate(self._holds):
            if future.done():
                del self._holds[index]
                return then
        return None

    def _do_side_by_side(self, due: list[_Work]) -> None:
        """The first stays on the caller's thread, where a debugger and Ctrl-C reach it."""
        first, *others = due
        threads = [threading.Thread(target=self._do, args=[work], daemon=True) for work in others]
        for thread in threads:
            thread.start()
        self._do(first)
        if isinstance(interrupt := first.future.exception(), KeyboardInterrupt):
            raise interrupt
        for thread in threads:
            thread.join()

    def _do(self, work: _Work) -> None:
        self._threads_at_work.append(threading.get_ident())
        try:
            work.future.set_result(work.function())
        except BaseException as error:  # noqa: BLE001 - whoever reads the future raises it again
            work.future.set_exception(error)
        finally:
            self._threads_at_work.remove(threading.get_ident())

    def _wake_waiting_threads(self, _done: Future[Any]) -> None:
        with self.lock:
            self.lock.notify_all()
