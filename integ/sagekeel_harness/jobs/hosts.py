"""A job's instances, each of which is a folder that stands for the instance's disk."""

import json
import os
import stat
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from sagekeel.problems import shown
from sagekeel_harness.janitor import if_killed
from sagekeel_harness.jobs.spec import CannotRun, JobFailure

MOST_HOSTS = 16

# Code may leave folders that even their owner cannot write to.
_REMOVE = 'rm -rf "$0" || { chmod -R u+rwX "$0"; rm -rf "$0"; }'


@dataclass(frozen=True)
class Host:
    name: str
    root: Path
    instance_type: str
    group: str
    mounts: dict[str, bool] = field(default_factory=dict)
    """The folders that the code shares with the runner, and whether the code may write to each."""

    def path(self, inside: str) -> Path:
        """Where a path that the job's code knows is on this machine."""
        parts = PurePosixPath(inside).parts
        if parts[:1] != ("/",) or len(parts) == 1 or ".." in parts or "\0" in inside:
            raise JobFailure(
                f"ClientError: The local path {shown(inside)} must be absolute, lie below /, "
                'and have no ".." in it.'
            )
        return self.root.joinpath(*parts[1:])

    def mount(self, inside: str, *, writable: bool = True) -> Path:
        folder = self.path(inside)
        folder.mkdir(parents=True, exist_ok=True)
        self.mounts[str(PurePosixPath(inside))] = writable
        return folder

    def write_json(self, inside: str, value: object) -> None:
        file = self.path(inside)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(value, default=str))

    def read_start(self, inside: str, size: int) -> bytes:
        """The first bytes of a file that the code may have left."""
        file = self.path(inside)
        if file.resolve() != file or not file.is_file():
            return b""
        with file.open("rb") as opened:
            return opened.read(size)


@contextmanager
def workspace() -> Iterator[Path]:
    """A private folder, which is removed afterwards even if this process is killed."""
    folder = Path(tempfile.mkdtemp(prefix="sagekeel-job-")).resolve()
    # The pause lets the job's processes, which die with us, stop writing.
    with if_killed("sh", "-c", f"sleep 1; {_REMOVE}", str(folder)):
        try:
            yield folder
        finally:
            remove_folder(folder)


def remove_folder(folder: Path) -> None:
    subprocess.run(["sh", "-c", _REMOVE, folder], stderr=subprocess.DEVNULL, check=False)


def hosts_for(resources: Mapping[str, Any], folder: Path) -> list[Host]:
    """The hosts that a request's ResourceConfig, ClusterConfig or TransformResources asks for."""
    first_choice = (resources.get("InstancePreferences") or [{}])[0]
    groups = resources.get("InstanceGroups") or [{**resources, **first_choice}]
    counts = [max(int(group.get("InstanceCount", 1)), 1) for group in groups]
    if sum(counts) > MOST_HOSTS:
        raise CannotRun(
            f"It has {sum(counts)} instances, and at most {MOST_HOSTS} run on one machine. "
            "Make the count a parameter, and rehearse with fewer."
        )
    hosts: list[Host] = []
    for group, count in zip(groups, counts, strict=True):
        for _ in range(count):
            name = f"algo-{len(hosts) + 1}"
            instance_type = group.get("InstanceType", "local")
            group_name = group.get("InstanceGroupName", "homogeneousCluster")
            hosts.append(Host(name, folder / name, instance_type, group_name))
    return hosts


def files_under(folder: Path) -> dict[str, os.stat_result]:
    """Regular files by their relative paths. Links are not followed: they could lead anywhere."""
    found: dict[str, os.stat_result] = {}
    if folder.resolve() != folder:
        return found
    for parent, _, names in folder.walk():
        for name in names:
            file = parent / name
            try:
                status = file.lstat()
            except OSError:  # The running code has removed it.
                continue
            if stat.S_ISREG(status.st_mode):
                found[str(file).removeprefix(f"{folder}/")] = status
    return found
