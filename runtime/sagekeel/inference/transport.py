"""Transports for httpx and httpx2 that cooperate with the sidecar.

The two libraries have one interface and separate classes, and current OpenAI SDKs use the second.
So nothing here imports either: a request is handled with the classes of the library that made it.
"""

import math
import sys
import threading
import time
from contextlib import aclosing
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

lazy import anyio  # Both libraries are built on it.

from sagekeel.inference.overflow import (
    OverflowPolicy,
    RetryBudget,
    is_overflow,
    retry_after,
    seconds_in,
)
from sagekeel.problems import closest

if TYPE_CHECKING:
    _EitherLibrarysTransport: Any
else:
    _EitherLibrarysTransport = object

TIMEOUT_HEADER = "X-Request-Timeout"
LARGEST_KEPT_BODY = 32 * 2**20
"""A stream of known length up to this is read into memory, so that it can be sent again."""

_LARGEST_REFUSAL = 1024
_SHORTEST_TIMEOUT = 0.001


def _library_of(request: Any) -> ModuleType:
    """httpx or httpx2, even if the request is of someone's subclass."""
    *_, librarys_class, _object = type(request).__mro__
    return sys.modules[librarys_class.__module__.partition(".")[0]]


def _length_of(message: Any) -> int | None:
    length = message.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None


class _Exchange:
    """One request through all its tries: everything but the input and output."""

    def __init__(self, request: Any, policy: OverflowPolicy) -> None:
        self.library = _library_of(request)
        self.never_sent = (self.library.ConnectError, self.library.ConnectTimeout)
        self.retries = 0
        self.refused = False
        self._request = request
        self._policy = policy
        self._began = time.monotonic()
        self._error_body = bytearray()
        self._timeouts = dict(request.extensions.get("timeout", {}))
        self._read_timeout = self._timeouts.get("read")
        declared = seconds_in(request.headers.get(TIMEOUT_HEADER))
        self._patience = min(self._read_timeout or math.inf, declared or math.inf)
        policy.budget.note_request()

    @property
    def should_keep_body(self) -> bool:
        length = _length_of(self._request)
        return self._policy.max_retries > 0 and length is not None and length <= LARGEST_KEPT_BODY

    def next_request(self) -> Any:
        """A copy of the request that declares, and waits for, only the time that is left."""
        request = self._request
        copy = self.library.Request(
            request.method,
            request.url,
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "timeout": self._timeouts},
        )
        spent = time.monotonic() - self._began if self.retries else 0
        if self._patience < math.inf:
            copy.headers[TIMEOUT_HEADER] = f"{max(self._patience - spent, _SHORTEST_TIMEOUT):.3f}"
        if self._read_timeout:
            self._timeouts["read"] = max(self._read_timeout - spent, _SHORTEST_TIMEOUT)
        self._error_body.clear()
        self.refused = False
        return copy

    def may_be_refusal(self, response: Any) -> bool:
        # The answer has begun, so each later read has the whole time-out again.
        self._timeouts["read"] = self._read_timeout
        is_stream = response.headers.get("Content-Type", "").startswith("text/event-stream")
        is_long = (_length_of(response) or 0) > _LARGEST_REFUSAL
        return response.status_code >= 400 and not is_stream and not is_long

    def completes_refusal(self, response: Any, chunk: bytes) -> bool:
        """Take in more of an error's body.

        To stop reading at a refusal's end closes its connection, which leads to a full pod.
        """
        self._error_body += chunk
        if len(self._error_body) > _LARGEST_REFUSAL:
            return False
        try:
            body = self._rebuilt(response, content=bytes(self._error_body)).json()
        except ValueError, RecursionError, self.library.DecodingError:
            return False
        self.refused = is_overflow(body)
        return self.refused

    def as_read(self, response: Any) -> Any:
        """The error that was read, for the caller to read again."""
        unread = self._rebuilt(response, stream=self.library.ByteStream(bytes(self._error_body)))
        if self.refused:
            # Or an SDK would multiply our retries by its own.
            unread.headers["x-should-retry"] = "false"
        return unread

    def wait(self, refusal: Any = None) -> float | None:
        """Seconds until the next try, after a refusal or a failure to connect; None to give up."""
        if not isinstance(self._request.stream, self.library.ByteStream):
            return None
        asked = 0.0
        if refusal is not None:
            asked = retry_after(refusal.headers.get("Retry-After"), time.time())
        time_left = self._patience - (time.monotonic() - self._began)
        wait = self._policy.wait(self.retries, asked, time_left)
        self.retries += 1
        return wait

    def _rebuilt(self, response: Any, **body: Any) -> Any:
        return self.library.Response(
            response.status_code, headers=response.headers, extensions=response.extensions, **body
        )


class _Pools(_EitherLibrarysTransport):  # type: ignore[misc]
    _kind: str

    def __init__(
        self,
        *,
        max_retries: int = 3,
        backoff: float = 0.25,
        budget: RetryBudget | None = None,
        **options: Any,
    ) -> None:
        for name in options:  # The library checks its own options only at the first request.
            if meant := closest(name, ("max_retries", "backoff", "budget"), cutoff=0.8):
                raise TypeError(
                    f"{type(self).__name__} has no option {name!r}. Did you mean {meant}?"
                )
        self._policy = OverflowPolicy(max_retries, backoff, budget or RetryBudget())
        self._options = options
        self._pools: dict[tuple[str, bool], Any] = {}
        self._lock = threading.Lock()

    def _pool(self, exchange: _Exchange) -> Any:
        """First tries share connections. A retry gets a new one, which may lead to another pod."""
        is_retry = exchange.retries > 0
        key = (exchange.library.__name__, is_retry)
        with self._lock:
            if key not in self._pools:
                self._pools[key] = self._new_pool(exchange.library, keeps_alive=not is_retry)
            return self._pools[key]

    def _new_pool(self, library: ModuleType, *, keeps_alive: bool) -> Any:
        default = library.Limits(max_connections=1000, max_keepalive_connections=100)
        limits = self._options.get("limits", default)
        if not keeps_alive:
            limits = library.Limits(
                max_connections=limits.max_connections, max_keepalive_connections=0
            )
        return getattr(library, self._kind)(**{**self._options, "limits": limits})


class OverflowTransport(_Pools):
    """A transport for an httpx or httpx2 `Client` that declares its time-out and retries overflows.

    It sends a request again only when no model can have seen it: after the sidecar's refusal, or a
    failure to connect. When it gives up, the caller gets that last refusal or error.

    Args:
        max_retries: The most retries of one request.
        backoff: Each wait is the Retry-After, plus a random part of this many seconds, doubled
            with each retry. A caller with a short time-out waits less.
        budget: By default, the transport has a `RetryBudget()` of its own.
        options: For the library's `HTTPTransport`, such as `verify`, `proxy` or `limits`.
    """

    _kind = "HTTPTransport"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        while self._pools:
            self._pools.popitem()[1].close()

    def handle_request(self, request: Any) -> Any:
        exchange = _Exchange(request, self._policy)
        if exchange.should_keep_body:
            request.read()
        while True:
            try:
                response = self._try(exchange)
            except exchange.never_sent:
                if (wait := exchange.wait()) is None:
                    raise
            else:
                if not exchange.refused or (wait := exchange.wait(response)) is None:
                    return response
            time.sleep(wait)

    def _try(self, exchange: _Exchange) -> Any:
        response = self._pool(exchange).handle_request(exchange.next_request())
        if not exchange.may_be_refusal(response):
            return response
        try:
            for chunk in response.stream:
                if exchange.completes_refusal(response, chunk):
                    break
        finally:
            response.close()
        return exchange.as_read(response)


class AsyncOverflowTransport(_Pools):
    """`OverflowTransport`, with the same options, for an httpx or httpx2 `AsyncClient`."""

    _kind = "AsyncHTTPTransport"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    async def handle_async_request(self, request: Any) -> Any:
        exchange = _Exchange(request, self._policy)
        if exchange.should_keep_body:
            await request.aread()
        while True:
            try:
                response = await self._try(exchange)
            except exchange.never_sent:
                if (wait := exchange.wait()) is None:
                    raise
            else:
                if not exchange.refused or (wait := exchange.wait(response)) is None:
                    return response
            await anyio.sleep(wait)

    async def _try(self, exchange: _Exchange) -> Any:
        response = await self._pool(exchange).handle_async_request(exchange.next_request())
        if not exchange.may_be_refusal(response):
            return response
        try:
            async with aclosing(aiter(response.stream)) as chunks:
                async for chunk in chunks:
                    if exchange.completes_refusal(response, chunk):
                        break
        finally:
            await response.aclose()
        return exchange.as_read(response)
