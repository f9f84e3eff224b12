"""Finds the objects of a job's input, and puts them where the job's code looks for them."""

import gzip
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from threading import Event, Thread
from typing import IO, cast

from moto.s3.models import FakeKey

from sagekeel_harness.jobs import s3
from sagekeel_harness.jobs.spec import CannotRun, JobFailure


@dataclass(frozen=True)
class InputFile:
    relative: str
    """Its path in the input's folder."""
    found: FakeKey

    def open(self, compression: str | None = None) -> IO[bytes]:
        source = s3.reader(self.found)
        if compression == "Gzip":
            return cast(IO[bytes], gzip.GzipFile(fileobj=source))
        return source


def input_files(uri: str, data_type: str | None) -> list[InputFile]:
    if data_type == "ManifestFile":
        return _listed_in_manifest(uri)
    if data_type not in (None, "S3Prefix"):
        raise CannotRun(f"{uri} is of the type {data_type}. Only S3Prefix and ManifestFile run.")
    _, prefix = s3.split_uri(uri)
    files = [InputFile(_relative(each.name, prefix), each) for each in s3.objects_under(uri)]
    if not files:
        raise JobFailure(
            f"ClientError: No S3 objects found under S3 URL {uri} given in input data source. "
            f"{_how_to_add(uri)}"
        )
    return files


def share_of(
    files: Sequence[InputFile], distribution: str | None, index: int, hosts: int
) -> Sequence[InputFile]:
    """The files that one of several hosts gets."""
    return files[index::hosts] if distribution == "ShardedByS3Key" else files


def stage(files: Sequence[InputFile], folder: Path) -> None:
    try:
        for file in files:
            s3.save(file.found, folder, file.relative)
    except s3.UnusableKey as error:
        raise JobFailure(f"ClientError: Data download failed: {error}") from None


@contextmanager
def piped(files: Sequence[InputFile], compression: str | None, stem: Path) -> Iterator[None]:
    """Pipe mode: streams the files through the FIFO STEM_0, then through STEM_1, and so on."""
    ended = Event()

    def feed() -> None:
        for epoch in count():
            descriptor = _open_when_read(Path(f"{stem}_{epoch}"), ended)
            if descriptor is None:
                return
            os.mkfifo(f"{stem}_{epoch + 1}")
            # The code may close a pipe early, to go on to the next epoch.
            with suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe:
                for file in files:
                    with file.open(compression) as source:
                        shutil.copyfileobj(source, pipe)

    stem.parent.mkdir(parents=True, exist_ok=True)
    os.mkfifo(f"{stem}_0")
    thread = Thread(target=feed, name="job-pipe", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _open_when_read(fifo: Path, ended: Event) -> int | None:
    while not ended.wait(0.01):
        with suppress(OSError):  # It fails until the code has opened the other end.
            descriptor = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            os.set_blocking(descriptor, True)
            return descriptor
    return None


def _relative(key: str, prefix: str) -> str:
    """A prefix that names a folder is cut off whole; any other, up to its last slash."""
    if key.startswith(f"{prefix}/"):
        return key.removeprefix(f"{prefix}/")
    return key[prefix.rfind("/") + 1 :]


def _listed_in_manifest(uri: str) -> list[InputFile]:
    with s3.reader(required_object(uri)) as file:
        try:
            manifest = json.load(file)
        except ValueError:
            manifest = None
    match manifest:
        case [{"prefix": str(prefix)}, *names] if all(isinstance(name, str) for name in names):
            return [InputFile(name, required_object(prefix + name)) for name in names]
    raise JobFailure(
        f'ClientError: {uri} is not a manifest, such as [{{"prefix": "s3://bucket/"}}, "a.csv"].'
    )


def required_object(uri: str) -> FakeKey:
    found = s3.find(uri)
    if found is None:
        raise JobFailure(
            f"ClientError: Data download failed: {uri} is not in local S3. {_how_to_add(uri)}"
        )
    return found


def check_code_archive(directory: object) -> None:
    """Script mode fetches its code by itself, and would not say where to put what is missing."""
    uri = str(directory).strip('"')  # The SDK writes hyperparameters as JSON.
    if uri.startswith("s3://"):
        required_object(uri)


def _how_to_add(uri: str) -> str:
    return f"If no step writes it, put it in local S3 with --data {uri}=PATH, or local_aws.upload."
