"""Where sidecars listen, and room for many connections."""

import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import IPv4Address

from sagekeel import SagekeelError
from sagekeel_harness.ports import LOOPBACK, reserved_port

BACKLOG = 4096


class PeersUnavailable(SagekeelError):
    """Local pods cannot be peers on this machine. The message says why."""


@dataclass(frozen=True)
class Address:
    """Where one sidecar listens."""

    host: str
    port: int
    admin_port: int


@contextmanager
def reserved_address() -> Iterator[Address]:
    with reserved_port() as port, reserved_port() as admin_port:
        yield Address(LOOPBACK, port, admin_port)


@contextmanager
def peer_addresses(count: int) -> Iterator[list[Address]]:
    """Addresses for pods that are peers: the same two ports, on 127.0.0.2, 127.0.0.3 and so on."""
    if sys.platform != "linux":
        raise PeersUnavailable(
            "Local pods can be peers only on Linux, where each has a loopback address of its own."
        )
    with reserved_address() as shared:
        hosts = (IPv4Address(LOOPBACK) + 1 + index for index in range(count))
        yield [Address(str(host), shared.port, shared.admin_port) for host in hosts]


def allow_open_files(wanted: int) -> int:
    """Raise this process's limit on open files, often as low as 256. Returns how many it got."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted
    if hard != resource.RLIM_INFINITY:
        allowed = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed
