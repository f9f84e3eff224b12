"""What the job runner is asked to do, and what it answers."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

type Ending = Literal["completed", "failed", "killed", "timed_out", "stopped"]


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    kind: Literal["Processing", "Training", "Transform"]
    request: Mapping[str, Any]
    """The job's Create request."""
    arn: str
    runtime: Literal["process", "container"]
    name: str
    """What messages call the job: the name of its step."""
    image: str | None = None
    """A local image to use in place of the request's."""
    model: Mapping[str, Any] | None = None
    """For a Transform job, what DescribeModel says of its model."""
    aws_environment: Mapping[str, str] = field(default_factory=dict)
    """The AWS_* variables by which the job's code reaches local AWS on this machine's loopback."""
    assemblies: Sequence[Path] = ()
    """The cdk.out folders in which to look for the job's image asset."""
    kill_on: re.Pattern[str] | None = None
    """Kills the job at the first line of its output that matches."""
    keep_outputs: bool = True
    """False keeps only what leaves a job while it runs: checkpoints and Continuous outputs."""
    time_limit: float | None = None
    """In real seconds."""
    on_line: Callable[[str], None] | None = None
    """Is given each line of the job's output as it comes, on a thread of the runner's."""

    @property
    def region(self) -> str:
        return self.arn.split(":")[3]

    @property
    def job_name(self) -> str:
        return str(self.request.get(f"{self.kind}JobName") or self.arn.rpartition("/")[2])


@dataclass(frozen=True, kw_only=True)
class JobResult:
    ending: Ending
    """"killed" is by `kill_on`, and "stopped" is at the caller's wish."""
    exit_code: int | None = None
    """None if the code was never started."""
    failure_reason: str | None = None
    log: str = ""
    """The end of the job's output."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """The last value of each metric that the request defines."""
    exit_message: str | None = None
    model_uri: str | None = None


class JobFailure(Exception):
    """The job fails, as it would on SageMaker. The message is its FailureReason."""


class CannotRun(Exception):
    """The job may be sound, but it cannot run on this machine. The message says what to do."""


class Stopped(Exception):
    """The caller stopped the job before its code had started."""
