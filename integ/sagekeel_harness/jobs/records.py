"""Cuts a transform's input into records, and gathers them into requests."""

import struct
from collections.abc import Iterable, Iterator
from typing import IO

_RECORD_IO_MAGIC = 0xCED7230A


class BadRecord(Exception):
    """An object cannot be transformed. The job goes on with the others, and fails at its end."""


def records_of(file: IO[bytes], split_type: str, limit: int) -> Iterator[bytes]:
    """Each record with its line end or framing. None is longer than `limit` bytes."""
    read = {"Line": _line, "RecordIO": _record_io, "TFRecord": _tf_record}.get(split_type, _whole)
    while record := read(file, limit + 1):
        if len(record) > limit:
            what = "The object" if read is _whole else "A record"
            raise BadRecord(f"{what} is larger than MaxPayloadInMB allows ({limit:,} bytes).")
        yield record


def batches_of(records: Iterable[bytes], limit: int, *, singly: bool) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for record in records:
        if batch and (singly or size + len(record) > limit):
            yield batch
            batch = []
            size = 0
        batch.append(record)
        size += len(record)
    if batch:
        yield batch


def without_framing(record: bytes, split_type: str) -> bytes:
    """A binary record as SageMaker sends it when it goes alone."""
    if split_type == "TFRecord":
        return record[12:-4]
    if split_type == "RecordIO":
        return record[8 : 8 + _record_io_length(record[:8])]
    return record


def _whole(file: IO[bytes], most: int) -> bytes:
    return file.read(most)


def _line(file: IO[bytes], most: int) -> bytes:
    return file.readline(most)


def _record_io(file: IO[bytes], most: int) -> bytes:
    """A magic number and a length, then the data, padded to four bytes."""
    header = file.read(8)
    if not header:
        return b""
    length = _record_io_length(header)
    return header + _exactly(file, min(length + -length % 4, most))


def _record_io_length(header: bytes) -> int:
    if len(header) < 8 or struct.unpack("<I", header[:4])[0] != _RECORD_IO_MAGIC:
        raise BadRecord("It is not in the RecordIO format.")
    return int.from_bytes(header[4:], "little") % 2**29  # The top three bits are flags.


def _tf_record(file: IO[bytes], most: int) -> bytes:
    """A length and its checksum, then the data and its checksum."""
    header = file.read(12)
    if not header:
        return b""
    return header + _exactly(file, min(int.from_bytes(header[:8], "little") + 4, most))


def _exactly(file: IO[bytes], size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise BadRecord("It ends in the middle of a record.")
    return data
