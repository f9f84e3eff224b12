"""Runs etcd and kube-apiserver, and sees that neither they nor their files outlive this process."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sagekeel.errors import SagekeelError
from sagekeel_harness.pods.janitor import if_killed

_CHECKOUT = Path(__file__).parents[3]
# Sockets in the private folder, since etcd has no password. etcd wants their names to look like HOST:PORT.
_ETCD_CLIENTS, _ETCD_PEERS = "unix://clients:0", "unix://peers:0"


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
        tails = {
            name: (self.folder / f"{name}.log").read_text(errors="replace")
            for name in self.processes
        }
        return "\n".join(
            f"{name}: {line}" for name, log in tails.items() for line in log.splitlines()[-15:]
        )


@contextmanager
def control_plane() -> Iterator[ControlPlane]:
    programs = {name: _find(name) for name in ("etcd", "kube-apiserver")}
    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="sagekeel-kubernetes-"))
        )
        token = secrets.token_hex()
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        (folder / "accounts.key").write_bytes(_signing_key())
        # The server cannot choose its own port, so one is held for it, and shared.
        held = stack.enter_context(socket.socket())
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]

        group = stack.enter_context(
            if_killed("sh", "-c", 'rm -rf -- "$1"; kill -9 0', "sh", str(folder))
        )
        processes: dict[str, subprocess.Popen[bytes]] = {}
        for name, flags in (("etcd", _ETCD_FLAGS), ("kube-apiserver", _server_flags(port))):
            with (folder / f"{name}.log").open("wb") as log:
                processes[name] = subprocess.Popen(
                    [programs[name], *flags],
                    cwd=folder,
                    env={
                        "PATH": os.environ.get("PATH", "")
                    },  # etcd takes any ETCD_* variable as a flag.
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=group,
                )
            stack.enter_context(processes[name])
            stack.callback(processes[name].kill)  # Nothing that they hold is worth a graceful end.
        yield ControlPlane(folder, f"https://127.0.0.1:{port}", token, processes)


_ETCD_FLAGS = [
    "--data-dir=etcd",
    f"--listen-client-urls={_ETCD_CLIENTS}",
    f"--advertise-client-urls={_ETCD_CLIENTS}",
    f"--listen-peer-urls={_ETCD_PEERS}",
    "--heartbeat-interval=10",  # With the default, a lone member takes up to a second to elect itself.
    "--election-timeout=100",
    "--unsafe-no-fsync",
]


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


def _find(program: str) -> Path:
    found = shutil.which(program) or shutil.which(program, path=_CHECKOUT / ".tools" / "bin")
    if found is None:
        raise SagekeelError(
            f"{program} is not on PATH. Install conda-forge's kubernetes-server and etcd, for example with "
            "`micromamba create -p DIR -c conda-forge kubernetes-server etcd`, and put DIR/bin on PATH."
        )
    return Path(found).absolute()
