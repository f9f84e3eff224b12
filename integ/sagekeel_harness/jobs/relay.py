"""Lets containers on a network of their own reach a port on this machine's loopback."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address, IPv4Network
from threading import Thread


@contextmanager
def relay(gateway: str, subnet: IPv4Network, port: int) -> Iterator[int]:
    """Listens on the network's gateway address, for that network alone, and gives its own port."""
    with socket.create_server((gateway, 0)) as listener:
        thread = Thread(target=_accept, args=(listener, subnet, port), name="relay", daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)  # Wakes the thread.
            thread.join()


def _accept(listener: socket.socket, subnet: IPv4Network, port: int) -> None:
    with suppress(OSError):
        while True:
            client, (address, _) = listener.accept()
            if IPv4Address(address) in subnet:
                Thread(target=_connect, args=(client, port), daemon=True).start()
            else:
                client.close()


def _connect(client: socket.socket, port: int) -> None:
    with client, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
        answering = Thread(target=_copy, args=(server, client), daemon=True)
        answering.start()
        _copy(client, server)
        answering.join()


def _copy(source: socket.socket, destination: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(65536):
            destination.sendall(chunk)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_WR)
