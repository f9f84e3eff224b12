"""The proxies that are compared, each with one worker on a loopback port."""

import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.sidecar.workloads import QUEUE, SLOTS
from sagekeel_harness.pods import wait_until
from sagekeel_harness.pods.native import process_tree
from sagekeel_harness.ports import LOOPBACK, reserved_port
from sagekeel_nginx import ENTRYPOINT
from sagekeel_nginx.settings import variables_for

_NGINX_COMMAND = ["/usr/sbin/nginx", "-e", "stderr", "-p", "./", "-c"]
_HAPROXY_COMMAND = ["haproxy", "-db", "-f"]

_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr error;
events {{ worker_connections 1000; }}
http {{
    access_log off;
    keepalive_requests 1000000;
    client_max_body_size 100m;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    scgi_temp_path t; uwsgi_temp_path t;
    {upstream}
    server {{
        listen 127.0.0.1:{port};
        location / {{ {location} }}
    }}
}}
"""
_UPSTREAM = "upstream model {{ server 127.0.0.1:{}; keepalive 64; keepalive_requests 1000000; }}"
_PASS_ON = """
    proxy_pass http://model;
    proxy_http_version 1.1;
    proxy_set_header Connection "";
    proxy_buffering off;
"""
# The SSI filter is on only because it makes nginx send the answer in chunks, with no length.
_STREAM = r'ssi on; ssi_types *; default_type text/event-stream; return 200 "data: x\n\n";'
_INSTANT_MODEL = """
global
    nbthread 1
    maxconn 480
    tune.bufsize 300000
frontend model
    mode http
    bind 127.0.0.1:{port}
    timeout client 1h
    option http-buffer-request
    http-request return content-type application/json string {{}}
"""
_HAPROXY = """
global
    nbthread 1
    maxconn 480
listen model
    mode http
    bind 127.0.0.1:{port} backlog 4096
    option abortonclose
    http-reuse always
    timeout connect 60s
    timeout client 1h
    timeout server 1h
    timeout queue {wait}
    http-request deny deny_status 429 if {{ queue(model) ge {queue} }}
    server model 127.0.0.1:{model} maxconn {slots}
"""


class Running(NamedTuple):
    port: int
    pid: int


@dataclass(frozen=True)
class Sidecar:
    slots: int = SLOTS
    shed_late: bool = True
    checkout: Path | None = None
    """Of another version, to compare with."""

    def __str__(self) -> str:
        if self.checkout:
            return "Baseline"
        return "sagekeel" if self.shed_late else "FIFO"

    @contextmanager
    def before(self, model: int) -> Iterator[Running]:
        entrypoint = ENTRYPOINT
        if self.checkout:
            entrypoint = self.checkout / "nginx/sagekeel_nginx" / ENTRYPOINT.name
        with reserved_port() as port, reserved_port() as admin_port:
            settings = variables_for(
                {
                    "listen": f"{LOOPBACK}:{port}",
                    "admin_listen": f"{LOOPBACK}:{admin_port}",
                    "upstream": f"{LOOPBACK}:{model}",
                    "max_concurrent_requests": self.slots,
                    "max_queue_size": QUEUE,
                    "shed_late": self.shed_late,
                }
            )
            with _running(["/bin/sh", str(entrypoint)], port, settings) as running:
                wait_until(lambda: len(process_tree(running.pid)) == 3, "nginx's worker")
                yield running


@dataclass(frozen=True)
class HAProxy:
    slots: int = SLOTS
    queue: int = QUEUE
    wait: str = "60s"

    def __str__(self) -> str:
        if self.wait == "60s":
            return f"HAProxy, queue {self.queue}"
        return f"HAProxy, queue {self.queue}, {self.wait}"

    def before(self, model: int) -> AbstractContextManager[Running]:
        return program(_HAPROXY_COMMAND, _HAPROXY, model=model, **vars(self))


class PlainNginx:
    def __str__(self) -> str:
        return "Plain nginx"

    def before(self, model: int) -> AbstractContextManager[Running]:
        return program(_NGINX_COMMAND, _NGINX, upstream=_UPSTREAM.format(model), location=_PASS_ON)


type Proxy = Sidecar | HAProxy | PlainNginx

PEERS = (HAProxy(), HAProxy(queue=50), HAProxy(queue=10), HAProxy(wait="500ms"))


def instant_model() -> AbstractContextManager[Running]:
    return program(_HAPROXY_COMMAND, _INSTANT_MODEL)


def instant_streaming_model() -> AbstractContextManager[Running]:
    return program(_NGINX_COMMAND, _NGINX, upstream="", location=_STREAM)


def cpu_seconds(pid: int) -> float:
    """Of a process and its descendants."""
    statistics = (Path(f"/proc/{each}/schedstat").read_text() for each in process_tree(pid))
    return sum(int(text.split()[0]) for text in statistics) / 1e9


def resident_megabytes(pid: int) -> float:
    statuses = (Path(f"/proc/{each}/status").read_text() for each in process_tree(pid))
    return megabytes_in("".join(statuses))


def megabytes_in(statuses: str) -> float:
    """The summed RSS in the text of some /proc/PID/status files."""
    return sum(map(int, re.findall(r"VmRSS:\s*(\d+)", statuses))) * 1024 / 1e6


@contextmanager
def program(command: list[str], configuration: str, **blanks: object) -> Iterator[Running]:
    with tempfile.TemporaryDirectory() as folder, reserved_port() as port:
        file = Path(folder, "conf")
        file.write_text(configuration.format(port=port, **blanks))
        with _running([*command, str(file)], port) as running:
            yield running


@contextmanager
def _running(
    command: list[str], port: int, variables: Mapping[str, str] = frozendict()
) -> Iterator[Running]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        Path(folder).chmod(0o711)  # Started by root, nginx works as another user.
        environment = {"PATH": os.environ["PATH"], "TMPDIR": folder, **variables}
        # A session of its own, as the sidecar's nginx has, so that Linux schedules them alike.
        with subprocess.Popen(
            command, cwd=folder, env=environment, stderr=log, start_new_session=True
        ) as process:
            try:
                wait_until(lambda: process.poll() is not None or _listens(port), "it to listen")
                if process.returncode is not None:
                    log.seek(0)
                    raise RuntimeError(f"{command} stopped:\n{log.read()}")
                yield Running(port, process.pid)
            finally:
                process.kill()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
