"""A model server that does what a test tells it to, and remembers what it saw."""

import asyncio
import socket
import struct
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager, nullcontext
from typing import Literal, Self

from aiohttp import WSMsgType, web

from sagekeel_harness.pods.loop import background_loop, run_in
from sagekeel_harness.pods.reply import Reply, Seen
from sagekeel_harness.pods.sockets import BACKLOG
from sagekeel_harness.pods.waiting import wait_until
from sagekeel_harness.ports import LOOPBACK, reserved_port

_LONGEST_LINE = 2**17


class ScriptedModel:
    """An HTTP server on loopback that stands in for a model. Use it as a context manager.

    It answers any path, and echoes a WebSocket. Health checks are not counted.

    Args:
        reply: The answer to every request, or a function that gives it. It can be changed at any
            time.
        slots: How many requests it works on at once; the others wait inside it. By default, all.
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
        self.reply = reply or Reply()
        self.healthy = True
        self.health_path = "/ping"
        self.seen: list[Seen] = []
        """Every request, in the order of arrival."""
        self.peak = 0
        """The most requests that were open at once."""
        self.is_entered = False
        self._first_reply = self.reply
        self._slot_count = slots
        self._idle_timeout = idle_timeout
        self._script: deque[Reply] = deque()
        self._open: dict[Seen, asyncio.Transport] = {}
        self._working_on: dict[Seen, asyncio.Task[web.StreamResponse]] = {}
        self._holding = False
        self._held: list[asyncio.Event] = []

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
        return (
            f"<ScriptedModel seen={len(self.seen)} active={self.active} peak={self.peak} "
            f"hang_ups={self.hang_ups}>"
        )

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
        """Let the `count` oldest held requests go on, once that many are held.

        By default, let all of them go on, and stop holding.
        """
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
        self.reply = self._first_reply
        self.healthy = True
        self.seen = []
        self.peak = 0

    def stop(self) -> None:
        """Go down: drop every connection, and refuse new ones until `start`."""
        run_in(self._loop, self._stop())

    def start(self) -> None:
        """Come up again, on the same port."""
        run_in(self._loop, self._start())

    async def _start(self) -> None:
        self._slots: AbstractAsyncContextManager[None] = nullcontext()
        if self._slot_count:
            self._slots = asyncio.Semaphore(self._slot_count)
        self._only_worker = asyncio.Lock()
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
        for work in self._working_on.values():
            work.cancel()
        await self._server.shutdown(1)

    async def _release(self, count: int | None) -> None:
        if count is None:
            self._holding = False
        for gate in self._held[:count]:
            gate.set()
        del self._held[:count]

    async def _pause_if_holding(self) -> None:
        if not self._holding:
            return
        gate = asyncio.Event()
        self._held.append(gate)
        try:
            await gate.wait()
        finally:
            if not gate.is_set():
                self._held.remove(gate)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method in ("GET", "HEAD") and request.raw_path == self.health_path:
            async with self._only_worker:
                return web.Response(status=200 if self.healthy else 503)
        transport = request.transport
        if transport is None:
            raise asyncio.CancelledError
        seen = self._begin(request, transport)
        with self._ending(seen):
            if request.headers.get("Upgrade", "").lower() == "websocket":
                return await _echo(request)
            seen.body = await request.content.read()
            reply = self._reply_to(seen)
            if reply.works_on or reply.blocking:
                response = await self._work_on(request, seen, reply, transport)
            else:
                response = await self._work(request, seen, reply, transport)
        if reply.close_after is not None and not reply.reset:
            await response.prepare(request)
            await response.write_eof()
            await asyncio.sleep(reply.close_after)
            transport.close()
        return response

    def _begin(self, request: web.BaseRequest, transport: asyncio.Transport) -> Seen:
        _, peer_port = transport.get_extra_info("peername") or ("", 0)
        seen = Seen(request.method, request.raw_path, request.headers, peer_port, time.monotonic())
        self._open[seen] = transport
        if len(self._open) > self.peak:
            # Work that a hang-up stops is over, even if its handler has not been told yet.
            at_work = sum(
                other in self._working_on or not connection.is_closing()
                for other, connection in self._open.items()
            )
            self.peak = max(self.peak, at_work)
        self.seen.append(seen)
        return seen

    @contextmanager
    def _ending(self, seen: Seen) -> Iterator[None]:
        """Record how the request's handler ends. Work that goes on records its own end."""
        outcome: Literal["answered", "hung_up"] = "answered"
        try:
            yield
        except asyncio.CancelledError, ConnectionError:
            outcome = "hung_up"
            raise asyncio.CancelledError from None
        finally:
            if seen not in self._working_on:
                self._end(seen, outcome)

    def _end(self, seen: Seen, outcome: Literal["answered", "hung_up"]) -> None:
        if seen not in self._open:
            return
        seen.ended = time.monotonic()
        if seen.outcome == "open":
            seen.outcome = outcome
        del self._open[seen]

    def _reply_to(self, seen: Seen) -> Reply:
        if self._script:
            return self._script.popleft()
        if callable(self.reply):
            return self.reply(seen)
        return self.reply

    async def _work_on(
        self, request: web.BaseRequest, seen: Seen, reply: Reply, transport: asyncio.Transport
    ) -> web.StreamResponse:
        """Work in a task of its own, which the cancelling of the request's handler leaves alone."""

        def end(work: asyncio.Task[web.StreamResponse]) -> None:
            del self._working_on[seen]
            failed = work.cancelled() or work.exception() is not None
            self._end(seen, "hung_up" if failed or transport.is_closing() else "answered")

        work = asyncio.create_task(self._work(request, seen, reply, transport))
        work.add_done_callback(end)
        self._working_on[seen] = work
        await asyncio.wait([work])
        return work.result()

    async def _work(
        self, request: web.BaseRequest, seen: Seen, reply: Reply, transport: asyncio.Transport
    ) -> web.StreamResponse:
        worker = self._only_worker if reply.blocking else nullcontext()
        async with self._slots, worker:
            for status in reply.interim:
                transport.write(f"HTTP/1.1 {status} Interim\r\n\r\n".encode())
            if reply.events:
                response = await self._stream(request, reply)
            else:
                await self._pause_if_holding()
                await asyncio.sleep(reply.latency)
                response = web.Response(status=reply.status, body=reply.body, headers=reply.headers)
                response.headers.setdefault("Content-Type", "application/json")
        if reply.reset:
            seen.outcome = "reset"
            _reset(transport)
        return response

    async def _stream(self, request: web.BaseRequest, reply: Reply) -> web.StreamResponse:
        response = web.StreamResponse(status=reply.status, headers=reply.headers)
        response.headers.setdefault("Content-Type", "text/event-stream")
        if reply.headers_first:
            await response.prepare(request)
        await asyncio.sleep(reply.latency)
        await response.prepare(request)
        first, *others = reply.events
        await response.write(_server_sent(first))
        await self._pause_if_holding()
        for event in others:
            await asyncio.sleep(reply.interval)
            await response.write(_server_sent(event))
        if reply.end_delay:
            await asyncio.sleep(reply.end_delay)
        return response


def _server_sent(event: str) -> bytes:
    lines = "".join(f"data: {line}\n" for line in event.split("\n"))
    return f"{lines}\n".encode()


def _reset(transport: asyncio.Transport) -> None:
    if transport.is_closing():
        return
    no_linger = struct.pack("ii", 1, 0)
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
    transport.abort()


async def _echo(request: web.BaseRequest) -> web.StreamResponse:
    response = web.WebSocketResponse()
    await response.prepare(request)
    async for message in response:
        if message.type is WSMsgType.TEXT:
            await response.send_str(message.data)
        elif message.type is WSMsgType.BINARY:
            await response.send_bytes(message.data)
    return response
