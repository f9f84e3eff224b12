"""A model server that does what a test tells it to, and remembers what it saw."""

import asyncio
import socket
import struct
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from typing import Literal, Self

from aiohttp import WSMsgType, web

from sagekeel_harness.pods.loop import background_loop, run_in
from sagekeel_harness.pods.sockets import BACKLOG, LOOPBACK, reserved_port
from sagekeel_harness.pods.waiting import wait_until

_LONGEST_LINE = 2**17


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What the model does with one request.

    Args:
        latency: Seconds of work before the first byte.
        events: Stream these as server-sent events, `interval` seconds apart, in place of `body`.
        reset: Reset the connection, as a crash would: after the events, or with no answer if there are none.
    """

    latency: float = 0.0
    status: int = 200
    body: bytes = b'{"ok": true}'
    headers: Mapping[str, str] = field(default_factory=dict)
    events: Sequence[str] = ()
    interval: float = 0.0
    reset: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.body, bytes | str) or not all(
            isinstance(event, str) for event in self.events
        ):
            raise ValueError(
                "A Reply's body must be bytes, and its events text. For JSON, use json.dumps."
            )


@dataclass(eq=False)
class Seen:
    """One request that reached the model. Times are `time.monotonic()`."""

    method: str
    path: str
    """As it was sent, with the query."""
    headers: Mapping[str, str] = field(repr=False)
    connection: int
    """The peer's port: equal for requests that came on one connection."""
    started: float
    body: bytes = field(default=b"", repr=False)
    ended: float | None = None
    outcome: Literal["open", "answered", "hung_up", "reset"] = "open"


class ScriptedModel:
    """An HTTP server on loopback that stands in for a model. Use it as a context manager.

    It answers any path. A WebSocket is echoed. Health checks are answered at once and are not counted.

    Args:
        reply: The answer to every request, or a function that gives it. It can be changed at any time.
        slots: How many requests it works on at once; the others wait inside it. By default, all of them.
        idle_timeout: Seconds after which it closes an idle connection.
    """

    def __init__(
        self,
        reply: Reply | Callable[[Seen], Reply] | None = None,
        *,
        slots: int | None = None,
        idle_timeout: float = 75,
    ) -> None:
        if slots is not None and slots < 1:
            raise ValueError(
                f"slots is {slots}; it must be at least 1. For no limit, leave it out."
            )
        self.reply = self._first_reply = reply or Reply()
        self.healthy = True
        self.health_path = "/ping"
        self.seen: list[Seen] = []
        """Every request, in the order of arrival."""
        self.peak = 0
        """The most requests that were open at once."""
        self.is_entered = False
        self._slot_count = slots
        self._idle_timeout = idle_timeout
        self._script: deque[Reply] = deque()
        self._open: dict[Seen, asyncio.Transport] = {}
        self._holding = False
        self._held: dict[asyncio.Event, None] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.port = stack.enter_context(reserved_port())
            self._loop = stack.enter_context(background_loop())
            self.start()
            stack.callback(self.stop)
            self._stack = stack.pop_all()
        self.is_entered = True
        return self

    def __exit__(self, *error: object) -> None:
        self.is_entered = False
        self._stack.close()

    def __repr__(self) -> str:
        return f"<ScriptedModel seen={len(self.seen)} active={self.active} peak={self.peak} hang_ups={self.hang_ups}>"

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def active(self) -> int:
        return len(self._open)

    @property
    def hang_ups(self) -> int:
        return sum(seen.outcome == "hung_up" for seen in self.seen)

    def script(self, *replies: Reply) -> None:
        """Give these replies to the next requests, one each, before going back to `reply`."""
        self._script.extend(replies)

    def hold(self) -> None:
        """Keep requests open until `release`. A stream is held after its first event."""
        self._holding = True

    def release(self, count: int | None = None) -> None:
        """Let the `count` oldest held requests go on, once that many are held. By default all, and stop holding."""
        if count is not None:
            wait_until(lambda: len(self._held) >= count, f"the model to hold {count} requests")
        run_in(self._loop, self._release(count))

    def wait_for(self, count: int) -> None:
        """Return once `count` requests have arrived in all."""
        wait_until(lambda: len(self.seen) >= count, f"the model to see {count} requests")

    def clear(self) -> None:
        """Let open requests end, then be as new. For a model that several tests share."""
        self.release()
        wait_until(lambda: not self.active, "the model's requests to end")
        self._script.clear()
        self.reply, self.healthy, self.seen, self.peak = self._first_reply, True, [], 0

    def stop(self) -> None:
        """Go down: drop every connection, and refuse new ones until `start`."""
        run_in(self._loop, self._stop())

    def start(self) -> None:
        """Come up again, on the same port."""
        run_in(self._loop, self._start())

    async def _start(self) -> None:
        slots = self._slot_count
        self._slots: AbstractAsyncContextManager[None] = (
            asyncio.Semaphore(slots) if slots else nullcontext()
        )
        self._server = web.Server(
            self._handle,
            handler_cancellation=True,
            keepalive_timeout=self._idle_timeout,
            access_log=None,
            auto_decompress=False,
            max_line_size=_LONGEST_LINE,
            max_field_size=_LONGEST_LINE,
        )
        self._listener = await self._loop.create_server(
            self._server, LOOPBACK, self.port, backlog=BACKLOG
        )

    async def _stop(self) -> None:
        self._listener.close()
        for seen in self._open:
            seen.outcome = "reset"
        for connection in self._server.connections:
            if connection.transport:
                connection.transport.abort()
        await self._server.shutdown(1)

    async def _release(self, count: int | None) -> None:
        if count is None:
            self._holding = False
        for gate in list(self._held)[:count]:
            del self._held[gate]
            gate.set()

    async def _pause_if_holding(self) -> None:
        if self._holding:
            gate = asyncio.Event()
            self._held[gate] = None
            try:
                await gate.wait()
            finally:
                self._held.pop(gate, None)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method in ("GET", "HEAD") and request.raw_path == self.health_path:
            return web.Response(status=200 if self.healthy else 503)
        transport = request.transport
        if transport is None:
            raise asyncio.CancelledError
        peer = transport.get_extra_info("peername") or ("", 0)
        seen = Seen(request.method, request.raw_path, request.headers, peer[1], time.monotonic())
        self._open[seen] = transport
        if len(self._open) > self.peak:
            # A caller who has hung up is gone, even if its handler has not been told yet.
            self.peak = max(self.peak, sum(not other.is_closing() for other in self._open.values()))
        self.seen.append(seen)
        try:
            is_socket = request.headers.get("Upgrade", "").lower() == "websocket"
            response = await (
                _echo(request) if is_socket else self._answer(request, seen, transport)
            )
        except asyncio.CancelledError, ConnectionError:
            self._end(seen, "hung_up")
            raise asyncio.CancelledError from None
        else:
            return response
        finally:
            self._end(seen, "answered")

    def _end(self, seen: Seen, outcome: Literal["answered", "hung_up"]) -> None:
        if seen in self._open:
            seen.ended = time.monotonic()
            if seen.outcome == "open":
                seen.outcome = outcome
            del self._open[seen]

    async def _answer(
        self, request: web.BaseRequest, seen: Seen, transport: asyncio.Transport
    ) -> web.StreamResponse:
        seen.body = await request.content.read()
        script = self._script.popleft() if self._script else self.reply
        reply = script(seen) if callable(script) else script
        async with self._slots:
            if not reply.events:
                await self._pause_if_holding()
            await asyncio.sleep(reply.latency)
            if reply.events:
                response = await self._stream(request, reply)
            else:
                response = web.Response(status=reply.status, body=reply.body, headers=reply.headers)
                response.headers.setdefault("Content-Type", "application/json")
        if reply.reset:
            seen.outcome = "reset"
            transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
            transport.abort()
        return response

    async def _stream(self, request: web.BaseRequest, reply: Reply) -> web.StreamResponse:
        response = web.StreamResponse(status=reply.status, headers=reply.headers)
        response.headers.setdefault("Content-Type", "text/event-stream")
        await response.prepare(request)
        for index, event in enumerate(reply.events):
            if index:
                await asyncio.sleep(reply.interval)
            await response.write(
                "".join(f"data: {line}\n" for line in event.split("\n")).encode() + b"\n"
            )
            if not index:
                await self._pause_if_holding()
        return response


async def _echo(request: web.BaseRequest) -> web.StreamResponse:
    response = web.WebSocketResponse()
    await response.prepare(request)
    async for message in response:
        if message.type is WSMsgType.TEXT:
            await response.send_str(message.data)
        elif message.type is WSMsgType.BINARY:
            await response.send_bytes(message.data)
    return response
