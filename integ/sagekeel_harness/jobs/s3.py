"""Moves files in and out of local S3 a piece at a time, with no request in between."""

import io
import os
import shutil
from collections.abc import Buffer
from pathlib import Path
from threading import Lock
from typing import IO, Any

from moto.backends import get_backend
from moto.s3.exceptions import InvalidBucketName
from moto.s3.models import FakeKey, S3Backend
from moto.utilities.utils import PARTITION_NAMES

from sagekeel.errors import SagekeelError
from sagekeel.problems import shown
from sagekeel_harness.aws.isolation import ACCOUNT_ID
from sagekeel_harness.aws.storage import ensure_bucket
from sagekeel_harness.jobs.packs import CHUNK_BYTES, packed

_MAKING_BUCKET = Lock()


def upload(uri: str, path: str | os.PathLike[str], region: str) -> None:
    """Puts a file or a folder in local S3, as `aws s3 cp` would, and makes the bucket."""
    source = Path(path).expanduser()
    bucket, key = split_uri(uri)
    try:
        if source.is_dir():
            _backend_with(bucket, region)
            for file in source.rglob("*", recurse_symlinks=True):
                if file.is_file():
                    put_file(joined(uri, file.relative_to(source).as_posix()), file, region)
        elif key == "" or key.endswith("/"):
            put_file(joined(uri, source.name), source, region)
        else:
            put_file(uri, source, region)
    except OSError as error:
        raise SagekeelError(f"{error.filename or source}: {error.strerror}.") from None


def download_all(folder: str | os.PathLike[str]) -> None:
    """Writes every object to FOLDER/BUCKET/KEY. Raises SagekeelError for those that it cannot."""
    problems = []
    for backend in _backends():
        for bucket in list(backend.buckets):
            for found in objects_under(f"s3://{bucket}/"):
                try:
                    save(found, Path(folder), f"{bucket}/{found.name}")
                except UnusableKey as error:
                    problems.append(str(error))
    if problems:
        raise SagekeelError("\n".join([f"Some objects are not in {folder}.", *problems]))


class UnusableKey(Exception):
    """An object's key cannot be the path of a file."""


def split_uri(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    if not uri.startswith("s3://") or not bucket:
        raise SagekeelError(f"{shown(uri)} is not an S3 URI, such as s3://bucket/prefix/.")
    return bucket, key


def joined(uri: str, *names: str) -> str:
    return "/".join([uri.rstrip("/"), *names])


def find(uri: str) -> FakeKey | None:
    bucket, key = split_uri(uri)
    found = _keys_of(bucket).get(key)
    return found if isinstance(found, FakeKey) else None  # It may be a delete marker.


def objects_under(uri: str) -> list[FakeKey]:
    """The objects whose keys start as the URI's does, in order, without folder markers."""
    bucket, prefix = split_uri(uri)
    keys = _keys_of(bucket)
    names = sorted(name for name in list(keys) if name.startswith(prefix))
    found = (keys.get(name) for name in names if not name.endswith("/"))
    return [each for each in found if isinstance(each, FakeKey)]


def reader(found: FakeKey) -> IO[bytes]:
    return io.BufferedReader(_ObjectReader(found))


def save(found: FakeKey, folder: Path, relative: str) -> None:
    """Writes an object to a path inside `folder`."""
    uri = shown(f"s3://{found.bucket_name}/{found.name}")
    parts = relative.split("/")
    if ".." in parts or "\0" in relative:
        raise UnusableKey(f"{uri} cannot be a file inside its folder.")
    path = folder.joinpath(*parts)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with reader(found) as source, path.open("wb") as file:
            shutil.copyfileobj(source, file, min(found.size + 1, CHUNK_BYTES))
    except OSError as error:
        raise UnusableKey(f"{uri} cannot be written as a file: {error.strerror}.") from None


def put_file(uri: str, path: Path, region: str) -> None:
    with path.open("rb") as file:
        put(uri, file, region)


def put(uri: str, source: IO[bytes], region: str) -> None:
    bucket, key = split_uri(uri)
    backend = _backend_with(bucket, region)
    content = packed(source)
    made: Any = backend.put_object(bucket, key, b"", etag=content.md5)
    with made.lock:
        made._value_buffer.close()
        made._value_buffer = content
        made.contentsize = content.size


def delete(uri: str) -> None:
    bucket, key = split_uri(uri)
    for backend in _backends():
        if bucket in backend.buckets:
            backend.delete_object(bucket, key)


class _ObjectReader(io.RawIOBase):
    """moto has one position for each object, so each reader keeps its own."""

    def __init__(self, found: FakeKey) -> None:
        self._found: Any = found
        self._position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        with self._found.lock:
            if self._found.disposed:
                raise FileNotFoundError(0, "It was replaced or deleted while it was being read")
            self._found._value_buffer.seek(self._position)
            count: int = self._found._value_buffer.readinto(buffer)
        self._position += count
        return count


def _backend_with(bucket: str, region: str) -> S3Backend:
    try:
        with _MAKING_BUCKET:
            return ensure_bucket(bucket, region)
    except InvalidBucketName:
        raise SagekeelError(f"{shown(bucket)} is not a name that S3 allows a bucket.") from None


def _backends() -> list[S3Backend]:
    by_partition = get_backend("s3")[ACCOUNT_ID]
    return [backend for name, backend in by_partition.items() if name in PARTITION_NAMES]


def _keys_of(bucket: str) -> Any:
    for backend in _backends():
        if bucket in backend.buckets:
            return backend.buckets[bucket].keys
    return {}
