"""The proxies that are compared, each with one worker on a loopback port."""

import re
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.sidecar.workloads import QUEUE, SLOTS
from sagekeel import RequestLimits
from sagekeel_harness.pods import Pod, wait_until
from sagekeel_harness.pods.sockets import LOOPBACK, reserved_port

_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr error;
events {{ worker_connections 1000; }}
http {{
    access_log off; keepalive_requests 1000000; client_max_body_size 100m;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; scgi_temp_path t; uwsgi_temp_path t;
    upstream model {{ server 127.0.0.1:{model}; keepalive 64; keepalive_requests 1000000; }}
    server {{ listen 127.0.0.1:{port}; location / {{
        proxy_pass http://model; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
    }} }}
}}
"""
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

    def __str__(self) -> str:
        return "sagekeel" if self.shed_late else "FIFO"

    @contextmanager
    def before(self, model: int) -> Iterator[Running]:
        with Pod(
            RequestLimits(self.slots, QUEUE),
            f"{LOOPBACK}:{model}",
            "native",
            shed_late=self.shed_late,
        ) as pod:
            yield Running(pod.port, pod.pid)


@dataclass(frozen=True)
class HAProxy:
    slots: int = SLOTS
    queue: int = QUEUE
    wait: str = "60s"

    def __str__(self) -> str:
        return f"HAProxy, queue {self.queue}" + (f", {self.wait}" if self.wait != "60s" else "")

    def before(self, model: int) -> AbstractContextManager[Running]:
        return program(["haproxy", "-db", "-f"], _HAPROXY, model=model, **vars(self))


class PlainNginx:
    def before(self, model: int) -> AbstractContextManager[Running]:
        return program(["/usr/sbin/nginx", "-e", "stderr", "-p", "./", "-c"], _NGINX, model=model)


Proxy = Sidecar | HAProxy | PlainNginx
PEERS = (HAProxy(), HAProxy(queue=50), HAProxy(queue=10), HAProxy(wait="500ms"))


def instant_model() -> AbstractContextManager[Running]:
    return program(["haproxy", "-db", "-f"], _INSTANT_MODEL)


def processes(pid: int) -> list[int]:
    """A process and all its descendants."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(descendant for child in children for descendant in processes(int(child)))]


def cpu_seconds(pid: int) -> float:
    return (
        sum(int(Path(f"/proc/{each}/schedstat").read_text().split()[0]) for each in processes(pid))
        / 1e9
    )


def resident_megabytes(pid: int) -> float:
    return megabytes_in(
        "".join(Path(f"/proc/{each}/status").read_text() for each in processes(pid))
    )


def megabytes_in(statuses: str) -> float:
    """The summed RSS in the text of some /proc/PID/status files."""
    return sum(map(int, re.findall(r"VmRSS:\s*(\d+)", statuses))) * 1024 / 1e6


@contextmanager
def program(command: list[str], configuration: str, **blanks: object) -> Iterator[Running]:
    with tempfile.TemporaryDirectory() as folder, reserved_port() as port:
        Path(folder, "conf").write_text(configuration.format(port=port, **blanks))
        # A session of its own, as the sidecar's nginx has, so that Linux schedules them alike.
        with subprocess.Popen([*command, "conf"], cwd=folder, start_new_session=True) as process:
            try:
                wait_until(lambda: _listens(port), f"{command[0]} to listen")
                yield Running(port, process.pid)
            finally:
                process.kill()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
