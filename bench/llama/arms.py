"""llama-server, what is put in front of it, and a user of the OpenAI SDK."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import openai

from bench.sidecar.proxies import program
from sagekeel import RequestLimits
from sagekeel_harness.pods import Call, Pod, wait_until
from sagekeel_harness.ports import LOOPBACK, reserved_port

type Outcome = Literal["answered", "refused", "timed out", "error"]

# llama.cpp closes a connection after a stream, so HAProxy does best if it reuses none.
_HAPROXY = """
global
    nbthread 1
    maxconn 480
listen model
    mode http
    bind 127.0.0.1:{port} backlog 4096
    option abortonclose
    option http-server-close
    http-reuse never
    timeout connect 60s
    timeout client 1h
    timeout server 1h
    timeout queue 1h
    http-request deny deny_status 429 if {{ queue(model) ge {queue} }}
    server model 127.0.0.1:{model} maxconn {slots}
"""


@contextmanager
def llama_server(model: Path, slots: int) -> Iterator[int]:
    """Gives its port. It has one thread, which leaves a core to the proxy and the clients."""
    with reserved_port() as port:
        options = f"--host {LOOPBACK} --port {port} --parallel {slots} --ctx-size {512 * slots}"
        # With few HTTP threads, requests would wait unread, and their hang-ups go unnoticed.
        options += " --threads 1 --threads-http 128 --poll 0 --log-disable"
        command = ["llama-server", "--model", str(model), *options.split()]
        with subprocess.Popen(command, start_new_session=True) as process:
            try:
                wait_until(lambda: _is_healthy(port), "llama-server to load the model", 120)
                yield port
            finally:
                process.kill()


def _is_healthy(port: int) -> bool:
    try:
        call = Call(port, "GET", "/health")
        return bool(call.body) and call.status == 200
    except ConnectionError:
        return False


@dataclass(frozen=True)
class Front:
    port: int
    pod: Pod | None = None


@dataclass(frozen=True)
class Arm:
    proxy: Literal["sagekeel", "HAProxy", "No proxy"]
    queue: int = 0

    def __str__(self) -> str:
        return f"{self.proxy}, queue {self.queue}" if self.queue else self.proxy

    @contextmanager
    def before(self, model: int, slots: int) -> Iterator[Front]:
        match self.proxy:
            case "sagekeel":
                limits = RequestLimits(slots, self.queue)
                with Pod(limits, f"{LOOPBACK}:{model}", "native", health_path="/health") as pod:
                    yield Front(pod.port, pod)
            case "HAProxy":
                blanks = {"model": model, "slots": slots, "queue": self.queue}
                with program(["haproxy", "-db", "-f"], _HAPROXY, **blanks) as running:
                    yield Front(running.port)
            case "No proxy":
                yield Front(model)


def sdk_client(port: int) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(
        base_url=f"http://{LOOPBACK}:{port}/v1",
        api_key="none",
        max_retries=0,
        http_client=openai.DefaultAsyncHttpxClient(trust_env=False),
    )


async def ask(client: openai.AsyncOpenAI, prompt: str, tokens: int, *, stream: bool) -> Outcome:
    """An answer counts only if it says why it ended."""
    try:
        answer = await client.chat.completions.create(
            model="smollm2",
            messages=[{"role": "user", "content": prompt}],
            max_tokens=tokens,
            temperature=0,
            stream=stream,
        )
        if isinstance(answer, openai.AsyncStream):
            async with answer:
                ends = [choice.finish_reason async for chunk in answer for choice in chunk.choices]
        else:
            ends = [choice.finish_reason for choice in answer.choices]
    except openai.RateLimitError:
        return "refused"
    except openai.APITimeoutError:
        return "timed out"
    except openai.APIError:
        return "error"
    return "answered" if any(ends) else "error"
