"""Watches a job's running code, and ends it when it must end."""

import math
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event, Lock, Thread

from sagekeel_harness.jobs.hosts import Host
from sagekeel_harness.jobs.launch import Launch, Program, Runtime
from sagekeel_harness.jobs.log import JobLog, lines_of
from sagekeel_harness.jobs.outputs import FolderSync
from sagekeel_harness.jobs.spec import Ending, JobSpec

GRACE_SECONDS = 5
"""From SIGTERM to SIGKILL. SageMaker allows 120."""

_POLL_SECONDS = 0.05
_SYNC_SECONDS = 1


@dataclass(frozen=True)
class Job:
    """One run of a job: what each kind of job has to work with."""

    spec: JobSpec
    hosts: Sequence[Host]
    runtime: Runtime
    log: JobLog
    stop: Event


class Supervisor:
    def __init__(self, job: Job, programs: Sequence[Program]) -> None:
        self.programs = programs
        self.ending: Ending | None = None
        self.exit_code: int | None = None
        """That of the first host to fail, or 0."""
        self.failed_host: Host | None = None
        self.has_ended = Event()
        self.was_ended_by_runner = False
        self._job = job
        self._deadline = time.monotonic() + (job.spec.time_limit or math.inf)
        self._running = len(programs)
        self._lock = Lock()
        self._error: Exception | None = None
        self._readers = [
            Thread(target=self._follow, args=pair, name="job-output", daemon=True)
            for pair in zip(job.hosts, programs, strict=True)
        ]
        for reader in self._readers:
            reader.start()

    def wait(self, syncs: Sequence[FolderSync] = ()) -> None:
        """Returns when all hosts have ended. Meanwhile it keeps those folders in step with S3."""
        next_sync = time.monotonic() + _SYNC_SECONDS
        while not self.has_ended.wait(_POLL_SECONDS):
            if self._job.stop.is_set():
                self.end("stopped")
            elif time.monotonic() > self._deadline + GRACE_SECONDS:
                self.end("timed_out")
            elif time.monotonic() > self._deadline and self.ending is None:
                self.end("timed_out", signal.SIGTERM)
            if time.monotonic() > next_sync:
                for each in syncs:
                    each.sync()
                next_sync = time.monotonic() + _SYNC_SECONDS

    def end(self, ending: Ending, number: int = signal.SIGKILL) -> None:
        """Signals every host. The first reason given is the one that counts."""
        with self._lock:
            self.ending = self.ending or ending
        for program in self.programs:
            program.send_signal(number)

    def finish(self) -> None:
        """Ends servers whose work is done."""
        if self.ending is None:
            self.was_ended_by_runner = True
            self.end("completed")

    def close(self) -> None:
        if not self.has_ended.is_set():
            self.end("stopped")
        for reader in self._readers:
            reader.join()
        if self._error:
            raise self._error

    def _follow(self, host: Host, program: Program) -> None:
        label = f"[{host.name}] " if len(self.programs) > 1 else ""
        kill_on = self._job.spec.kill_on
        try:
            for line in lines_of(program.output()):
                if kill_on and self.ending is None and kill_on.search(line):
                    self.end("killed")
                    program.wait()  # Reading on would let code that waits to print run further.
                self._job.log.add(line, label)
            self._note_exit(host, program.wait())
        except Exception as error:  # noqa: BLE001  `close` raises it on the caller's thread.
            self._error = error
            self.has_ended.set()
            self.end("stopped")

    def _note_exit(self, host: Host, code: int) -> None:
        with self._lock:
            if not self.exit_code:
                self.exit_code = code
                self.failed_host = host if code else None
            self._running -= 1
            was_last = self._running == 0
        if code and self.ending is None:
            self.end("failed")  # One host's failure ends the others.
        if was_last:
            self.ending = self.ending or "completed"
            self.has_ended.set()


@contextmanager
def supervised(job: Job, launch: Launch) -> Iterator[Supervisor]:
    with job.runtime.started(launch, job.hosts) as programs:
        supervisor = Supervisor(job, programs)
        try:
            yield supervisor
        finally:
            supervisor.close()


def run_to_end(job: Job, launch: Launch, syncs: Sequence[FolderSync]) -> Supervisor:
    """Runs the code, and syncs those folders while it runs and once more when it has ended."""
    with supervised(job, launch) as supervisor:
        supervisor.wait(syncs)
    for each in syncs:
        each.sync()
    return supervisor
