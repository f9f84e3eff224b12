"""A job's own code: how it gets into the container, and the command that starts it."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

from sagekeel.problems import shown
from sagekeel_cdk.pipeline.supplies import Supplied
from sagekeel_cdk.pipeline.uploads import Upload, is_packed

CodePath: TypeAlias = str | os.PathLike[str]

CHANNEL = "code"
"""The name of the input that carries the code."""

_INTERPRETERS = {".py": ["python3"], ".sh": ["bash"], ".r": ["Rscript"]}


class Code:
    """A script or a folder on this machine, or a script or a .tar.gz in S3.

    Args:
        entry_point: The script to run inside a folder or an archive.
        packed: Upload even a single script as an archive, which is all that the training toolkit takes.
    """

    def __init__(self, source: CodePath, entry_point: str | None, *, packed: bool = False) -> None:
        self._source = os.fspath(source)
        self._path = None if self._source.startswith("s3://") else Path(source)
        if self._path and not self._path.exists():
            raise ValueError(
                f"code is {shown(self._source)}, but there is no {self._path.absolute()}."
            )
        many = self._path.is_dir() if self._path else self._source.endswith(".tar.gz")
        if many != (entry_point is not None):
            fix = (
                "Name its script with entry_point."
                if many
                else "Leave entry_point out, or give the script's folder."
            )
            raise ValueError(
                f"code is {shown(self._source)}, which is {'not ' * many}a single script. {fix}"
            )
        if self._path and entry_point and not _holds(self._path, entry_point):
            raise ValueError(
                f"entry_point is {shown(entry_point)}, which is not among the files of {self._path}."
            )
        self._is_archive = many or (packed and self._path is not None)
        self.script = entry_point or (Path(source).name if self._is_archive else self.file_name)
        """The script to run, relative to the code's root."""

    @cached_property
    def _upload(self) -> Upload | None:
        if self._path is None:
            return None
        try:
            return (Upload.of_archive if self._is_archive else Upload.of_file)(self._path)
        except OSError as error:
            raise ValueError(f"code cannot be read: {error.filename}: {error.strerror}.") from None

    @property
    def file_name(self) -> str:
        """The name of the one file that the input puts into the container."""
        return self._upload.name if self._upload else self._source.rpartition("/")[2]

    @property
    def uri(self) -> Any:
        upload = self._upload
        return Supplied(lambda supplies: supplies.upload_uri(upload)) if upload else self._source

    def launcher(self, folder: str, command: Sequence[str] | None) -> list[str]:
        """The container's entry point, when the input is mounted at `folder`."""
        command = command or _INTERPRETERS.get(PurePosixPath(self.script).suffix.lower())
        if command is None:
            raise ValueError(
                f'It is not clear what runs {self.script}. Say so with command, as in ["python3"].'
            )
        if not self._is_archive:
            return [*command, f"{folder}/{self.file_name}"]
        # A slim image may lack tar, and a user other than root cannot write beside the input.
        is_python = self.script.endswith(".py")
        steps = [
            'cd "$(mktemp -d)"',
            'python3 -m tarfile -e "$0" .' if is_python else 'tar -xzf "$0"',
        ]
        if is_python:
            steps.append(
                "{ [ ! -f requirements.txt ] || python3 -m pip install -r requirements.txt; }"
            )
        script = " && ".join([*steps, 'exec "$@"'])
        return ["/bin/sh", "-c", script, f"{folder}/{self.file_name}", *command, self.script]


def code_of(
    source: CodePath | None, entry_point: str | None, inputs: Any, *, packed: bool = False
) -> Code | None:
    """The code that a step's options name, if any."""
    if source is None:
        if entry_point is not None:
            raise ValueError(
                "entry_point has no effect without code. To run a program in the image, use command."
            )
        return None
    if CHANNEL in inputs:
        raise ValueError(
            f'inputs has one named "{CHANNEL}", which is the name that carries the code. Rename it.'
        )
    return Code(source, entry_point, packed=packed)


def _holds(folder: Path, entry_point: str) -> bool:
    relative = PurePosixPath(entry_point)
    parts = [folder / part for part in (relative, *relative.parents[:-1])]
    return not relative.is_absolute() and parts[0].is_file() and all(map(is_packed, parts))
