"""Keeps the bytes of S3 objects on disk.

moto holds an object of up to 16 MB in memory, and a larger one in an open file of its own, so many
files exhaust either memory or file descriptors. Here objects share a few large files, the packs.
A pack has no name on disk: the kernel frees it with its last object, however this process ends.
"""

import hashlib
import io
import os
import tempfile
import weakref
from collections.abc import Buffer
from threading import Lock
from typing import IO

CHUNK_BYTES = 1024 * 1024
_FULL_PACK_BYTES = 256 * 1024 * 1024


class _Pack:
    def __init__(self) -> None:
        self.descriptor, name = tempfile.mkstemp(prefix="sagekeel-s3-")
        os.unlink(name)  # noqa: PTH108
        weakref.finalize(self, os.close, self.descriptor)
        self.size = 0


class PackedBytes(io.RawIOBase):
    """A read-only file over one object's part of a pack."""

    def __init__(self, pack: _Pack, start: int, size: int, md5: str) -> None:
        self._pack = pack
        self._start = start
        self._position = 0
        self.size = size
        self.md5 = md5

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset  # moto and the runner seek only from the start.
        return offset

    def readinto(self, buffer: Buffer, /) -> int:
        if self.closed:
            raise ValueError("The object has been deleted.")
        wanted = memoryview(buffer)[: self.size - self._position]
        count = os.preadv(self._pack.descriptor, [wanted], self._start + self._position)
        self._position += count
        return count

    def close(self) -> None:
        # moto remembers deleted objects, which must not keep their packs alive.
        if not self.closed:
            del self._pack
        super().close()


class _Packer:
    def __init__(self) -> None:
        self._lock = Lock()
        self._current: weakref.ref[_Pack] | None = None

    def pack(self, source: IO[bytes]) -> PackedBytes:
        """Copies the rest of `source` to the end of the current pack."""
        digest = hashlib.md5(usedforsecurity=False)
        with self._lock:
            pack = self._pack_with_room()
            start = pack.size
            with open(pack.descriptor, "wb", closefd=False) as file:
                file.seek(start)
                while chunk := source.read(CHUNK_BYTES):
                    digest.update(chunk)
                    pack.size += file.write(chunk)
            return PackedBytes(pack, start, pack.size - start, digest.hexdigest())

    def _pack_with_room(self) -> _Pack:
        pack = self._current() if self._current else None
        if pack is None or pack.size >= _FULL_PACK_BYTES:
            pack = _Pack()
            self._current = weakref.ref(pack)
        return pack


packed = _Packer().pack
