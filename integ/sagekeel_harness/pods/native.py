"""The sidecar as a process, on this machine's nginx."""

import multiprocessing.connection
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sagekeel_harness.janitor import if_killed
from sagekeel_harness.pods.settings import address_variables
from sagekeel_harness.pods.sockets import Address, reserved_address
from sagekeel_harness.pods.waiting import PATIENCE
from sagekeel_nginx import ENTRYPOINT, PRE_STOP
from sagekeel_nginx.settings import PREFIX


@dataclass(frozen=True)
class NativeSidecar:
    address: Address
    process: subprocess.Popen[bytes]
    log_file: Path

    def log(self) -> str:
        return self.log_file.read_text("utf-8", "replace")

    def exit_status(self) -> int | None:
        return self.process.poll()

    def pre_stop(self) -> None:
        env = {**os.environ, "TMPDIR": str(self.log_file.parent)}
        subprocess.run(["/bin/sh", PRE_STOP], env=env, check=True)

    def terminate(self) -> None:
        self.process.terminate()

    def kill(self) -> None:
        self._signal_every_process(signal.SIGKILL)

    def freeze(self) -> None:
        self._signal_every_process(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_every_process(signal.SIGCONT)

    def _signal_every_process(self, number: signal.Signals) -> None:
        if self.exit_status() is not None:
            return  # Its id may be another process's by now.
        for pid in process_tree(self.process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, number)


def process_tree(pid: int) -> list[int]:
    """A process and all its descendants."""
    tree = [pid]
    with suppress(FileNotFoundError, ProcessLookupError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            tree += process_tree(int(child))
    return tree


@contextmanager
def native_sidecar(
    settings: Mapping[str, str], upstream: tuple[str, int], address: Address | None
) -> Iterator[NativeSidecar]:
    with ExitStack() as stack:
        address = address or stack.enter_context(reserved_address())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sagekeel-pod-")))
        folder.chmod(0o711)  # Started by root, nginx works as another user.
        # The entry point joins the janitor's process group, and nginx stops when it is killed.
        janitor = if_killed("sh", "-c", 'rm -rf "$0"; kill -s KILL 0', str(folder))
        group = stack.enter_context(janitor)
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(PREFIX)
        }
        env = {
            **inherited,
            **settings,
            **address_variables(address, upstream),
            "TMPDIR": str(folder),
        }
        log_file = folder / "log"
        # Every process of the sidecar inherits `running`, so `ended` is readable when all are gone.
        ended, running = os.pipe()
        stack.callback(os.close, ended)
        with log_file.open("ab") as log, os.fdopen(running, "wb"):
            process = subprocess.Popen(
                ["/bin/sh", ENTRYPOINT],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[running],
                process_group=group,
            )
        sidecar = NativeSidecar(address, process, log_file)
        stack.callback(multiprocessing.connection.wait, [ended], PATIENCE)
        stack.callback(process.wait)
        stack.callback(os.killpg, group, signal.SIGKILL)
        stack.callback(sidecar.thaw)  # A frozen nginx would not stop.
        yield sidecar
