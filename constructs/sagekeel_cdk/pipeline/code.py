"""A job's own code: how it gets into the container, and the command that starts it."""

import os
from collections.abc import Container, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from sagekeel.problems import shown
from sagekeel_cdk.pipeline.render_context import upload_value
from sagekeel_cdk.pipeline.uploads import Upload, is_packed

type CodePath = str | os.PathLike[str]

CHANNEL = "code"
"""The name of the input that carries the code."""

_INTERPRETERS = {".py": "python3", ".sh": "bash", ".r": "Rscript"}
# A user other than root cannot write beside the input. $0 is the archive.
_UNPACK = 'cd "$(mktemp -d)" && tar -xzf "$0" && exec "$@"'
# A slim Python image may lack tar.
_UNPACK_PYTHON = (
    'cd "$(mktemp -d)" && python3 -m tarfile -e "$0" . && '
    '{ [ ! -f requirements.txt ] || python3 -m pip install -r requirements.txt; } && exec "$@"'
)


class Code:
    """A script or a folder on this machine, or a script or a .tar.gz in S3.

    Args:
        entry_point: The script to run inside a folder or an archive.
        packed: Upload even a single script as an archive, as the training toolkit needs.
    """

    def __init__(self, source: CodePath, entry_point: str | None, *, packed: bool = False) -> None:
        self._source = os.fspath(source)
        self._path = None if self._source.startswith("s3://") else Path(source)
        self._check_entry_point(entry_point)
        self.is_archive = entry_point is not None or (packed and self._path is not None)
        self.script = entry_point or (Path(source).name if self.is_archive else self.file_name)
        """The script to run, relative to the code's root."""

    @property
    def file_name(self) -> str:
        """The name of the one file that the input puts into the container."""
        return self._upload.name if self._upload else self._source.rpartition("/")[2]

    @property
    def uri(self) -> Any:
        return upload_value(self._upload) if self._upload else self._source

    @property
    def is_python(self) -> bool:
        return self.script.endswith(".py")

    def default_command(self) -> list[str]:
        """The program that runs the script, by its suffix."""
        suffix = PurePosixPath(self.script).suffix.lower()
        if suffix not in _INTERPRETERS:
            raise ValueError(
                f'It is not clear what runs {self.script}. Say so with command, as in ["python3"].'
            )
        return [_INTERPRETERS[suffix]]

    def container_entrypoint(self, folder: str, command: Sequence[str]) -> list[str]:
        """What runs `command` on the script, when the input is mounted at `folder`."""
        file = f"{folder}/{self.file_name}"
        if not self.is_archive:
            return [*command, file]
        unpack = _UNPACK_PYTHON if self.is_python else _UNPACK
        return ["/bin/sh", "-c", unpack, file, *command, self.script]

    @cached_property
    def _upload(self) -> Upload | None:
        if self._path is None:
            return None
        try:
            if self.is_archive:
                return Upload.of_archive(self._path)
            return Upload.of_file(self._path)
        except OSError as error:
            raise ValueError(f"code cannot be read: {error.filename}: {error.strerror}.") from None

    def _check_entry_point(self, entry_point: str | None) -> None:
        path = self._path
        if path and not path.exists():
            raise ValueError(f"code is {shown(self._source)}, but there is no {path.absolute()}.")
        has_many_files = path.is_dir() if path else self._source.endswith(".tar.gz")
        if has_many_files and not entry_point:
            raise ValueError(
                f"code is {shown(self._source)}, which is not a single script. "
                "Name its script with entry_point."
            )
        if not has_many_files and entry_point is not None:
            raise ValueError(
                f"code is {shown(self._source)}, which is a single script. "
                "Leave entry_point out, or give the script's folder."
            )
        if path and entry_point and not _is_uploaded(path, entry_point):
            raise ValueError(
                f"entry_point is {shown(entry_point)}, which is not among the files of {path}."
            )


def code_of(
    source: CodePath | None,
    entry_point: str | None,
    input_names: Container[str] = (),
    *,
    packed: bool = False,
) -> Code | None:
    """The code that a step's options name, if any."""
    if source is None:
        if entry_point is not None:
            raise ValueError("entry_point has no effect without code. Give code, or leave it out.")
        return None
    if CHANNEL in input_names:
        raise ValueError(
            f'inputs has one named "{CHANNEL}", which is the name that carries the code. Rename it.'
        )
    return Code(source, entry_point, packed=packed)


def _is_uploaded(folder: Path, entry_point: str) -> bool:
    relative = PurePosixPath(entry_point)
    if relative.is_absolute() or not (folder / relative).is_file():
        return False
    return all(is_packed(folder / part) for part in (relative, *relative.parents[:-1]))
