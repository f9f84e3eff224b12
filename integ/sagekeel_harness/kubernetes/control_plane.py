"""Runs etcd and kube-apiserver. Neither they nor their files outlive this process."""

import os
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sagekeel_harness.janitor import if_killed
from sagekeel_harness.kubernetes.programs import find_program

# Sockets in the private folder, since etcd has no password. It wants names like HOST:PORT.
_ETCD_CLIENTS = "unix://clients:0"
_ETCD_PEERS = "unix://peers:0"
_ETCD_FLAGS = [
    "--data-dir=etcd",
    f"--listen-client-urls={_ETCD_CLIENTS}",
    f"--advertise-client-urls={_ETCD_CLIENTS}",
    f"--listen-peer-urls={_ETCD_PEERS}",
    # With the defaults, a lone member takes up to a second to elect itself.
    "--heartbeat-interval=10",
    "--election-timeout=100",
    "--unsafe-no-fsync",
]


@dataclass(frozen=True)
class ControlPlane:
    """The two processes, started and perhaps not yet ready."""

    folder: Path
    url: str
    token: str
    processes: dict[str, subprocess.Popen[bytes]]

    @property
    def certificate(self) -> Path:
        return self.folder / "apiserver.crt"

    def stopped(self) -> list[str]:
        return [name for name, process in self.processes.items() if process.poll() is not None]

    def logs(self) -> str:
        """The last lines of each log."""
        lines = []
        for name in self.processes:
            log = (self.folder / f"{name}.log").read_text(errors="replace")
            lines += [f"{name}: {line}" for line in log.splitlines()[-15:]]
        return "\n".join(lines)


@contextmanager
def control_plane() -> Iterator[ControlPlane]:
    programs = {name: find_program(name) for name in ("etcd", "kube-apiserver")}
    with ExitStack() as stack:
        temporary = tempfile.TemporaryDirectory(prefix="sagekeel-kubernetes-")
        folder = Path(stack.enter_context(temporary))
        token = secrets.token_hex()
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        (folder / "accounts.key").write_bytes(_signing_key())
        # The server cannot choose its own port, so one is held for it, and shared.
        held = stack.enter_context(socket.socket())
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]

        janitor = if_killed("sh", "-c", 'rm -rf -- "$1"; kill -9 0', "sh", str(folder))
        group = stack.enter_context(janitor)
        processes: dict[str, subprocess.Popen[bytes]] = {}
        for name, flags in (("etcd", _ETCD_FLAGS), ("kube-apiserver", _server_flags(port))):
            with (folder / f"{name}.log").open("wb") as log:
                processes[name] = subprocess.Popen(
                    [programs[name], *flags],
                    cwd=folder,
                    # Nothing more, since etcd takes any ETCD_* variable as a flag.
                    env={"PATH": os.environ.get("PATH", "")},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=group,
                )
            stack.enter_context(processes[name])
            stack.callback(processes[name].kill)  # Nothing that they hold is worth a graceful end.
        yield ControlPlane(folder, f"https://127.0.0.1:{port}", token, processes)


def _server_flags(port: int) -> list[str]:
    return [
        f"--etcd-servers={_ETCD_CLIENTS}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        "--permit-port-sharing",
        "--cert-dir=.",
        "--token-auth-file=tokens.csv",
        "--anonymous-auth=false",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--allow-privileged",
        # Each of these waits for a controller or calls a server, and none runs here.
        "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection,"
        "MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
        "--enable-priority-and-fairness=false",
    ]


def _signing_key() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
