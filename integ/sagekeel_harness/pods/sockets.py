"""Loopback ports, and room for many connections."""

import resource
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

LOOPBACK = "127.0.0.1"
BACKLOG = 4096


@contextmanager
def reserved_port() -> Iterator[int]:
    """A free loopback port for another program to listen on."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        port: int = holder.getsockname()[1]
        # Linux lets nginx listen on a port that is only bound, and meanwhile assigns it to no parallel test.
        if sys.platform != "linux":
            holder.close()
        yield port


def allow_open_files(wanted: int) -> int:
    """Raise this process's limit on open files, often as low as 256, towards `wanted`. Returns how many it may have."""
    soft, hard = (
        sys.maxsize if n == resource.RLIM_INFINITY else n
        for n in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    allowed = min(wanted, hard)
    if soft < allowed:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (allowed, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        )
    return allowed
