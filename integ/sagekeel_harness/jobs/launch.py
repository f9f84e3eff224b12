"""The contract between a job and a runtime: what to start, and what has been started."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from sagekeel.pipeline import launcher
from sagekeel_harness.jobs.hosts import Host
from sagekeel_harness.jobs.spec import JobSpec

_SCRIPT_MODE = "/opt/sagekeel/script_mode"


def stage_script_mode(host: Host) -> str:
    """Gives a host the programs that do a framework image's work, and names the one to start."""
    folder = host.mount(_SCRIPT_MODE, writable=False)
    for file in Path(__file__).parent.glob("script_mode/*.py"):
        shutil.copy(file, folder)
    # The launcher keeps its name, in packages that hold nothing else.
    (folder / "sagekeel/pipeline").mkdir(parents=True)
    (folder / "sagekeel/__init__.py").touch()
    shutil.copy(launcher.__file__, folder / "sagekeel/pipeline")
    return f"{_SCRIPT_MODE}/start.py"


@dataclass(frozen=True, kw_only=True)
class Launch:
    """One command for all of a job's hosts. The entry point and arguments follow Docker's rules."""

    image: str
    entrypoint: Sequence[str] | None
    arguments: Sequence[str] | None
    environment: Mapping[str, str]
    is_isolated: bool
    """Whether the job asked for network isolation."""
    script_mode: str | None = None
    """"train" or "serve", if the job names a script that a framework image would start so."""
    serves: bool = False

    def aws_environment(self, spec: JobSpec) -> dict[str, str]:
        """The variables that hold AWS's SDKs to local AWS. They win over the request's."""
        variables = {
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        for name, value in spec.aws_environment.items():
            # An isolated job has no credentials, but its calls must still not leave the machine.
            if name.startswith("AWS_ENDPOINT_URL") or not self.is_isolated:
                variables[name] = value
        return variables

    def whole_environment(self, spec: JobSpec) -> dict[str, str]:
        own = {
            name: str(value)
            for name, value in self.environment.items()
            if not name.startswith(_REDIRECTS_AWS)
        }
        defaults = {
            "AWS_REGION": spec.region,
            "AWS_DEFAULT_REGION": spec.region,
            "PYTHONUNBUFFERED": "1",  # Or lines would come too late for a fault to strike at one.
        }
        return defaults | own | self.aws_environment(spec)


_REDIRECTS_AWS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_CONTAINER_",
    "AWS_DEFAULT_PROFILE",
    "AWS_ENDPOINT_URL",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
    "AWS_PROFILE",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "S3_ENDPOINT_URL",  # The training toolkit's own.
)


class Program(Protocol):
    """The code that runs on one host."""

    @property
    def port(self) -> int:
        """Where it serves, on this machine's loopback."""

    def output(self) -> Iterator[bytes]:
        """Its standard output and error, until it ends."""

    def wait(self) -> int: ...

    def send_signal(self, number: int) -> None:
        """Does nothing if it has ended."""


class Runtime(Protocol):
    def network_interface(self, hosts: Sequence[Host]) -> str:
        """The interface on which the hosts reach each other."""

    def check(self, launch: Launch, hosts: Sequence[Host]) -> None:
        """Raises CannotRun, before any data is copied, if the job is not one for this runtime."""

    def started(
        self, launch: Launch, hosts: Sequence[Host]
    ) -> AbstractContextManager[Sequence[Program]]:
        """Nothing runs after the block, and the runner can read all that the code wrote."""
