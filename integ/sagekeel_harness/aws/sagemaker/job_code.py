"""Runs jobs' own code in the background, each with credentials of its own."""

import re
import secrets
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

lazy from moto.s3.exceptions import InvalidBucketName

from sagekeel.pipeline.definition import max_runtime
from sagekeel.pipeline.scope import places_written, split_s3_uri
from sagekeel_harness.aws.iam.role_session import RoleSession
from sagekeel_harness.aws.sagemaker.job import Job
from sagekeel_harness.aws.sagemaker.scenario import Script
from sagekeel_harness.aws.storage import ensure_bucket
from sagekeel_harness.log_text import plain_line
lazy from sagekeel_harness.jobs import JobResult, JobSpec, run_job

_MOST_AT_ONCE = 16

type _PendingResult = Future[JobResult]  # An alias keeps the dataclass from loading the runner.


@dataclass
class RunningCode:
    job: Job
    session: RoleSession | None
    result: _PendingResult = field(default_factory=Future)
    stop: threading.Event = field(default_factory=threading.Event)


class JobCode:
    """
    Args:
        environment: Gives the variables that point a child process at local AWS.
        assemblies: The cdk.out folders in which to look for image assets. The list may grow.
    """

    def __init__(
        self, environment: Callable[[], Mapping[str, str]], assemblies: list[Path]
    ) -> None:
        self._assemblies = assemblies
        self._environment = environment
        self._by_access_key: dict[str, RunningCode] = {}
        self._threads: list[threading.Thread] = []
        self._slots = threading.Semaphore(_MOST_AT_ONCE)

    def caller(self, access_key: str) -> RunningCode | None:
        """The code that signs its calls with this key."""
        return self._by_access_key.get(access_key)

    def start(
        self,
        job: Job,
        script: Script,
        session: RoleSession | None,
        kill_on: re.Pattern[str] | None,
        keep_outputs: bool,
    ) -> RunningCode:
        assert script.run
        _make_output_buckets(job)
        name = job.owner.run.step.name if job.owner.run else job.name
        access_key = f"job-{secrets.token_hex(8)}"
        kind: Any = job.owner.subject.type.name
        spec = JobSpec(
            kind=kind,
            request=job.request,
            arn=job.arn,
            runtime=script.run,
            name=name,
            image=script.image,
            model=job.model,
            aws_environment=self._aws_environment(access_key, job.region),
            assemblies=tuple(self._assemblies),
            kill_on=kill_on,
            keep_outputs=keep_outputs,
            time_limit=max_runtime(job.request),
            on_line=partial(_show_line, name),
        )
        running = RunningCode(job, session)
        self._by_access_key[access_key] = running
        thread = threading.Thread(target=self._run, args=[spec, running], daemon=True)
        thread.start()
        self._threads.append(thread)
        return running

    def close(self) -> None:
        """End all code that still runs, and wait until it has been cleaned up after."""
        for running in self._by_access_key.values():
            running.stop.set()
        for thread in self._threads:
            thread.join()

    def _aws_environment(self, access_key: str, region: str) -> dict[str, str]:
        local = {
            name: value for name, value in self._environment().items() if name.startswith("AWS_")
        }
        own = {"AWS_ACCESS_KEY_ID": access_key, "AWS_REGION": region, "AWS_DEFAULT_REGION": region}
        return local | own

    def _run(self, spec: JobSpec, running: RunningCode) -> None:
        try:
            with self._slots:
                result = run_job(spec, running.stop)
        except Exception as error:  # noqa: BLE001 - whoever reads the result raises it again
            running.result.set_exception(error)
        else:
            running.result.set_result(result)


def _make_output_buckets(job: Job) -> None:
    """On AWS they exist before the job starts, and its code may write to them by itself."""
    for place in places_written(job.request):
        bucket, _ = split_s3_uri(str(place))
        with suppress(InvalidBucketName):  # The upload of the outputs reports it.
            ensure_bucket(bucket, job.region)


def _show_line(name: str, line: str) -> None:
    """One write, so that the lines of steps that run side by side stay whole."""
    sys.stderr.write(f"{name} | {plain_line(line)}\n")
