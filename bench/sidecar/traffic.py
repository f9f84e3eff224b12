"""A model and its callers, on one event loop, lean enough that many runs at once keep time."""

import asyncio
import re
import select
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal, Self, cast

from sagekeel_harness.pods.sockets import BACKLOG
from sagekeel_harness.ports import LOOPBACK

CANCEL_PATH = "/v1/"
"""By default, the sidecar passes a hang-up on under this path, and holds the slot elsewhere."""
OTHER_PATH = "/"

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
_STREAM = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)
_EVENT = b"9\r\ndata: x\n\n\r\n"
_END = b"\r\n0\r\n\r\n"


@dataclass(slots=True)
class Request:
    """What one caller and the model will do, then what happened. Times are in seconds."""

    at: float = 0
    service: float = 0
    patience: float | None = None
    declared: bool = False
    events: int = 0
    """More than 0 streams the answer."""
    patient_once_begun: bool = False
    stops_after: float | None = None
    """The caller hangs up this long after its answer has begun."""
    resets: bool = False
    size: int = 4000
    counted: bool = True
    prefix: str = OTHER_PATH
    """The path, before the request's number."""
    headers: str = ""
    """Further header lines, each with its CRLF."""

    outcome: int | Literal["gave up", "cut off"] | None = None
    """The status of a whole answer, or why there was none."""
    seen: int = 0
    sent: float = 0
    began: float = 0
    ended: float = 0

    def time_within(self, start: float, end: float) -> float:
        """How much of the model's work on this request fell between two moments."""
        return max(0, min(self.ended, end) - max(self.began, start))


class Model:
    """Works on each request for its service time, and drops the work when the connection closes."""

    def __init__(self) -> None:
        self.expected: dict[int, Request] = {}
        self.working: set[_Connection] = set()
        self.peak = 0
        self.port = 0

    @classmethod
    @asynccontextmanager
    async def running(cls) -> AsyncIterator[Self]:
        model = cls()
        listening = asyncio.get_running_loop().create_server(
            lambda: _Connection(model), LOOPBACK, 0, backlog=BACKLOG
        )
        async with await listening as server:
            model.port = server.sockets[0].getsockname()[1]
            yield model

    def note_peak(self) -> None:
        # A close and the request that took its slot can come together, and be read in either order.
        if len(self.working) > self.peak:
            closed = select.poll()
            for connection in self.working:
                closed.register(connection.transport.get_extra_info("socket"), select.POLLRDHUP)
            self.peak = max(self.peak, len(self.working) - len(closed.poll(0)))


class _Connection(asyncio.Protocol):
    def __init__(self, model: Model) -> None:
        self.model = model
        self.loop = asyncio.get_running_loop()
        self.received = b""
        self.request = Request()
        self.timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, ended, body = self.received.partition(b"\r\n\r\n")
        if ended and head.startswith(b"GET"):  # A health check.
            self.received = b""
            self.transport.write(_ANSWER)
            return
        if not ended or not (length := _LENGTH.search(head)) or len(body) < int(length[1]):
            return
        self.received = b""
        path = head.split(b" ", 2)[1]
        self.request = self.model.expected.get(int(path.rpartition(b"/")[2])) or Request()
        self.request.seen += 1
        self.request.began = self.loop.time()
        self.model.working.add(self)
        self.model.note_peak()
        if self.request.events:
            self.transport.write(_STREAM + _EVENT)
        self._continue(1)

    def eof_received(self) -> None:
        self._stop()

    def connection_lost(self, error: Exception | None) -> None:
        self._stop()

    def _continue(self, step: int) -> None:
        due = self.request.began + self.request.service * step / max(self.request.events, 1)
        self.timer = self.loop.call_at(due, self._step, step)

    def _step(self, step: int) -> None:
        if step < self.request.events:
            self.transport.write(_EVENT)
            return self._continue(step + 1)
        self._stop()
        if self.request.resets:
            return self.transport.abort()
        return self.transport.write(_END[2:] if self.request.events else _ANSWER)

    def _stop(self) -> None:
        if self in self.model.working and self.timer:
            self.model.working.remove(self)
            self.request.ended = self.loop.time()
            self.timer.cancel()


class Caller:
    """Sends one request at a time, and keeps its connection until it gives up or is cut off."""

    def __init__(self, port: int, model: Model, host: str = LOOPBACK) -> None:
        self.host = host
        self.port = port
        self.model = model
        self.streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, number: int, request: Request) -> None:
        self.model.expected[number] = request
        request.sent = asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout(request.patience) as limit:
                head = await self._exchange(number, request, limit)
        except TimeoutError:
            request.outcome = "gave up"
        except asyncio.IncompleteReadError, ConnectionError:
            request.outcome = "cut off"
        else:
            request.outcome = int(head.split()[1])
            if b"connection: close" not in head:
                return
        self.hang_up()

    async def _exchange(self, number: int, request: Request, limit: asyncio.Timeout) -> bytes:
        """Send the request and read the whole answer. Gives its head, in lower case."""
        if not self.streams:
            self.streams = await asyncio.open_connection(self.host, self.port)
        reader, writer = self.streams
        headers = f"Host: model\r\nContent-Length: {request.size}\r\n{request.headers}"
        if request.declared:
            headers += f"X-Request-Timeout: {request.patience:.3f}\r\n"
        text = f"POST {request.prefix}{number} HTTP/1.1\r\n{headers}\r\n"
        writer.write(text.encode() + b"x" * request.size)

        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        if request.patient_once_begun:
            limit.reschedule(None)
        if request.stops_after is not None:
            limit.reschedule(asyncio.get_running_loop().time() + request.stops_after)
        if length := _LENGTH.search(head):
            await reader.readexactly(int(length[1]))
        else:
            await reader.readuntil(_END)
        return head

    def hang_up(self) -> None:
        if self.streams:
            self.streams[1].transport.abort()
            self.streams = None


async def play(requests: list[Request], port: int, model: Model) -> tuple[float, float]:
    """Send each request at its time, on its own connection. Gives the start and p99 lateness."""
    loop = asyncio.get_running_loop()

    async def call(number: int, request: Request) -> None:
        caller = Caller(port, model)
        await caller.send(number, request)
        caller.hang_up()

    start = loop.time()
    lateness = []
    async with asyncio.TaskGroup() as calls:
        for number, request in enumerate(sorted(requests, key=lambda request: request.at)):
            if (early := start + request.at - loop.time()) > 0:
                await asyncio.sleep(early)
            lateness.append(loop.time() - start - request.at)
            calls.create_task(call(number, request))
    return start, sorted(lateness)[len(lateness) * 99 // 100]
