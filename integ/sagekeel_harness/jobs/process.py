"""The `process` runtime: this machine's Python, with a private /opt/ml made by bubblewrap.

The code sees the machine's files, read-only. What it writes goes to its host's folder and is lost
with it, so that a retry cannot lean on a file that SageMaker would not have kept.
"""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sagekeel_harness.jobs.hosts import Host
from sagekeel_harness.jobs.launch import Launch, Program, stage_script_mode
from sagekeel_harness.jobs.python_layer import bytecode_caches, make_python_layer, python_folders
from sagekeel_harness.jobs.spec import CannotRun, JobSpec
from sagekeel_harness.ports import reserved_port

_HOME = "/opt/sagekeel/home"
_BYTECODE = "/opt/sagekeel/bytecode"
_PRIVATE_FOLDERS = ("/tmp", "/var/tmp", "/opt/ml", _HOME, _BYTECODE)
_SCRIPT = re.compile(r"[\w./-]+\.(py|sh|R)")
_NAMESPACES = ("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--die-with-parent")

# A job gets none of the developer's variables, but for those that programs need to work here.
_INHERITED = (
    "CUDA_VISIBLE_DEVICES",
    "CURL_CA_BUNDLE",
    "HF_HUB_",
    "LANG",
    "LC_",
    "LD_LIBRARY_PATH",
    "PIP_",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_",
)


@dataclass(frozen=True)
class _Process:
    bubblewrap: subprocess.Popen[bytes]
    pid: int
    """The code's first process. When it ends, the kernel ends all that it started."""
    output_pipe: int
    port: int

    def output(self) -> Iterator[bytes]:
        while chunk := os.read(self.output_pipe, 65536):
            yield chunk

    def wait(self) -> int:
        return self.bubblewrap.wait()

    def send_signal(self, number: int) -> None:
        if self.bubblewrap.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


class ProcessRuntime:
    def __init__(self, spec: JobSpec, workspace: Path) -> None:
        self._spec = spec
        self._workspace = workspace

    def network_interface(self, hosts: Sequence[Host]) -> str:
        return "lo"

    def check(self, launch: Launch, hosts: Sequence[Host]) -> None:
        if len(hosts) > 1:
            raise CannotRun(
                f"It has {len(hosts)} instances, and --run process runs only one. "
                "Use --run container, or rehearse with an instance count of 1."
            )
        if not launch.entrypoint and not launch.script_mode:
            raise CannotRun(
                "It names no script or entry point, so its program is inside its image, and "
                "--run process uses no image. Use --run container, with "
                f"--image {self._spec.name}=IMAGE if the image is not on this machine."
            )
        if problem := _bubblewrap_problem():
            raise CannotRun(f"{problem} Or use --run container.")

    @contextmanager
    def started(self, launch: Launch, hosts: Sequence[Host]) -> Iterator[Sequence[Program]]:
        (host,) = hosts
        layer = make_python_layer(self._workspace / "python")
        environment = _machine_environment(layer) | launch.whole_environment(self._spec)
        if launch.entrypoint:
            command = [*launch.entrypoint, *(launch.arguments or ())]
            _check_command(command, host, environment["PATH"])
        else:
            command = ["python", stage_script_mode(host), str(launch.script_mode)]
        options = [*_NAMESPACES, "--as-pid-1", "--hostname", host.name]
        options += _file_system(host, layer, self._workspace)
        with ExitStack() as stack:
            port = 0
            if launch.serves:
                port = stack.enter_context(reserved_port())
                environment["SAGEMAKER_BIND_TO_PORT"] = str(port)
                environment["SAGEKEEL_BIND_TO_ADDRESS"] = "127.0.0.1"
            elif launch.is_isolated:
                options.append("--unshare-net")
            in_step = self._spec.kill_on is not None
            yield [stack.enter_context(_running(options, command, environment, port, in_step))]


@contextmanager
def _running(
    options: list[str], command: list[str], environment: dict[str, str], port: int, in_step: bool
) -> Iterator[_Process]:
    with ExitStack() as stack:
        output, code_output = _output_pipe(in_step)
        stack.callback(os.close, output)
        info, bubblewrap_info = os.pipe()
        info_file = stack.enter_context(os.fdopen(info, "rb"))
        try:
            bubblewrap = subprocess.Popen(
                [_bubblewrap(), *options, "--info-fd", str(bubblewrap_info), "--", *command],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=code_output,
                stderr=code_output,
                pass_fds=[bubblewrap_info],
                start_new_session=True,  # Ctrl-C is for the runner, which then ends the code.
            )
        finally:
            os.close(code_output)
            os.close(bubblewrap_info)
        stack.callback(bubblewrap.wait)
        stack.callback(bubblewrap.kill)
        described = info_file.read()
        if not described:
            raise CannotRun(f"bubblewrap failed: {os.read(output, 4096).decode().strip()}")
        process = _Process(bubblewrap, json.loads(described)["child-pid"], output, port)
        stack.callback(process.send_signal, signal.SIGKILL)
        yield process


def _output_pipe(in_step: bool) -> tuple[int, int]:
    """With `in_step` it holds one write, so code cannot run far past the line that kills it."""
    if not in_step:
        return os.pipe()
    reading, writing = os.pipe2(os.O_DIRECT | os.O_CLOEXEC)
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 1)  # The kernel rounds it up to one page.
    return reading, writing


def _machine_environment(layer: Path) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
    for place in (".config/pip/pip.conf", ".pip/pip.conf"):
        if (Path.home() / place).is_file():
            variables.setdefault("PIP_CONFIG_FILE", str(Path.home() / place))
    folders = [layer / "bin", Path(sys.executable).parent, os.environ.get("PATH", os.defpath)]
    search_path = os.pathsep.join(map(str, folders))
    return variables | {"HOME": _HOME, "PATH": search_path, "PYTHONPYCACHEPREFIX": _BYTECODE}


def _check_command(command: Sequence[str], host: Host, search_path: str) -> None:
    """Refuses a command whose program or script is only in the job's image."""
    match command:
        case [program, *_] if not (
            _is_staged(program, host) or shutil.which(program, path=search_path)
        ):
            raise CannotRun(
                f"Its entry point is {program}, which is not on this machine. Install it, or use "
                "--run container."
            )
        case [_, script, *_] if _SCRIPT.fullmatch(script) and not _could_be_found(script, host):
            raise CannotRun(
                f"Its script {script} is in none of its inputs, so it must be in its image, and "
                "--run process uses no image. Use --run container."
            )


def _is_staged(path: str, host: Host) -> bool:
    return path.startswith("/") and host.path(path).exists()


def _could_be_found(script: str, host: Host) -> bool:
    """A script that is missing from an input is the job's own fault, as it would be on AWS."""
    path = Path("/", script)
    return path.exists() or any(path.is_relative_to(place) for place in host.mounts)


def _file_system(host: Host, layer: Path, workspace: Path) -> list[str]:
    """bubblewrap's options for the files that the code sees. Later mounts cover earlier ones."""
    for folder in _PRIVATE_FOLDERS:
        host.path(folder).mkdir(parents=True, exist_ok=True)
    private = {Path(folder) for folder in (*_PRIVATE_FOLDERS, *host.mounts, "/dev", "/proc")}
    options = ["--bind", str(host.root), "/", *_machine_files(Path("/"), private)]
    options += ["--proc", "/proc", "--dev-bind", "/dev", "/dev", "--tmpfs", "/dev/shm"]
    for needed in python_folders():
        if not private.isdisjoint(needed.parents):
            options += ["--ro-bind", str(needed), str(needed)]
    options += ["--bind", str(layer), str(layer)]
    for modules, cached in sorted(bytecode_caches().items()):
        options += ["--bind", str(cached), f"{_BYTECODE}{modules}"]
    credentials = (Path.home() / ".aws").resolve()
    if credentials.is_dir():
        options += ["--tmpfs", str(credentials)]
    names = workspace / "hosts"
    names.write_text(f"127.0.0.1 {host.name}\n{Path('/etc/hosts').read_text()}")
    options += ["--ro-bind", str(names), str(Path("/etc/hosts").resolve())]
    for place, is_writable in sorted(host.mounts.items()):
        options += ["--bind" if is_writable else "--ro-bind", str(host.path(place)), place]
    return [*options, "--chdir", "/"]


def _machine_files(folder: Path, private: Collection[Path]) -> Iterator[str]:
    """Options that show all that is in `folder` but the private folders."""
    for entry in folder.iterdir():
        if entry in private:
            continue
        if any(place.is_relative_to(entry) for place in private):
            yield from _machine_files(entry, private)
        elif entry.is_symlink():
            yield from ("--symlink", str(entry.readlink()), str(entry))
        elif os.access(entry, os.R_OK) or os.access(entry, os.X_OK):
            yield from ("--ro-bind-try", str(entry), str(entry))


def _bubblewrap() -> str:
    return shutil.which("bwrap") or ""


def _bubblewrap_problem() -> str | None:
    if sys.platform != "linux":
        return "--run process needs Linux, to give the code a private /opt/ml."
    if not _bubblewrap():
        return (
            "--run process needs bubblewrap, to give the code a private /opt/ml. "
            "Install it (Debian, Ubuntu: sudo apt-get install bubblewrap)."
        )
    return _refusal_by_kernel(_bubblewrap())


@cache
def _refusal_by_kernel(bubblewrap: str) -> str | None:
    trial = [bubblewrap, *_NAMESPACES, "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    ran = subprocess.run(trial, capture_output=True, text=True, check=False)
    if ran.returncode == 0:
        return None
    return (
        f"This machine does not let bubblewrap make namespaces ({ran.stderr.strip()}). "
        "Allow it user namespaces; on Ubuntu, AppArmor withholds them."
    )
