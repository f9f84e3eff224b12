"""The sidecar as a process, on this machine's nginx."""

import multiprocessing.connection
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sagekeel.inference.kinds import SETTING_PREFIX
from sagekeel_harness.pods.janitor import if_killed
from sagekeel_harness.pods.settings import addresses
from sagekeel_harness.pods.sockets import LOOPBACK, reserved_port
from sagekeel_harness.pods.waiting import PATIENCE
from sagekeel_nginx import ENTRYPOINT


@dataclass(frozen=True)
class NativeSidecar:
    port: int
    admin_port: int
    process: subprocess.Popen[bytes]
    log_file: Path

    def log(self) -> str:
        return self.log_file.read_text("utf-8", "replace")

    def exit_status(self) -> int | None:
        return self.process.poll()

    def terminate(self) -> None:
        self.process.terminate()


@contextmanager
def native_sidecar(
    settings: Mapping[str, str], upstream: tuple[str, int]
) -> Iterator[NativeSidecar]:
    with ExitStack() as stack:
        port, admin_port = (
            stack.enter_context(reserved_port()),
            stack.enter_context(reserved_port()),
        )
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sagekeel-pod-")))
        folder.chmod(0o711)  # Started by root, nginx works as another user.
        # The entry point joins the janitor's process group, and nginx stops when the entry point is killed.
        group = stack.enter_context(
            if_killed("sh", "-c", 'rm -rf "$0"; kill -s KILL 0', str(folder))
        )
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(SETTING_PREFIX)
        }
        log_file = folder / "log"
        ended, running = (
            os.pipe()
        )  # Every process of the sidecar inherits `running`, and so closes it by ending.
        stack.callback(os.close, ended)
        with log_file.open("ab") as log, os.fdopen(running, "wb"):
            process = subprocess.Popen(
                ["/bin/sh", ENTRYPOINT],
                env={
                    **inherited,
                    **settings,
                    **addresses(LOOPBACK, port, admin_port, upstream),
                    "TMPDIR": str(folder),
                },
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[running],
                process_group=group,
            )
        stack.callback(multiprocessing.connection.wait, [ended], PATIENCE)
        stack.callback(process.wait)
        stack.callback(os.killpg, group, signal.SIGKILL)
        yield NativeSidecar(port, admin_port, process, log_file)
