"""Sending the user's requests, one at a time, and timing the answers."""

import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import Literal, Self
from urllib.parse import urlsplit

import aiohttp

from sagekeel.inference.overflow import is_overflow
from sagekeel.lint.findings import printable

_SHOWN_BYTES = 300


@dataclass(frozen=True)
class Target:
    """A model server, and the requests to measure it with.

    Latency runs to an answer's last byte or, with `first_byte`, to the first of its body.
    """

    url: str
    bodies: Sequence[bytes] = field(default=(b"{}",), repr=False)
    headers: Mapping[str, str] = field(
        default_factory=lambda: {"Content-Type": "application/json"}, repr=False
    )
    method: str = "POST"
    first_byte: bool = False

    @property
    def shown_url(self) -> str:
        """Without a password or a query, since results are shared."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


@dataclass(frozen=True)
class Answer:
    outcome: Literal["served", "refused", "error"]
    latency: float
    duration: float
    problem: str = ""


def now() -> float:
    return asyncio.get_running_loop().time()


def shuffled_turns(count: int) -> Iterator[int]:
    """Endless rounds of 0 to `count` - 1, each in a new order, to mix a sorted file."""
    random = Random(0)
    while True:
        yield from random.sample(range(count), count)


class Client:
    """Sends a target's requests, in the order of `turns`. Use it as an async context manager.

    It ignores proxy variables, which would have it measure the proxy, and has no time-out of its
    own: the run is bounded.
    """

    def __init__(self, target: Target, turns: Iterator[int]) -> None:
        self.target = target
        self._turns = turns
        self._may_reuse_connections = True

    async def __aenter__(self) -> Self:
        # An idle connection is dropped before any common server drops it.
        self._pooled = _session(aiohttp.TCPConnector(limit=0, keepalive_timeout=1))
        self._unpooled = _session(aiohttp.TCPConnector(limit=0, force_close=True))
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._pooled.close()
        await self._unpooled.close()

    async def send(self) -> Answer:
        target = self.target
        turn = next(self._turns)
        session = self._pooled if self._may_reuse_connections else self._unpooled
        began = now()
        try:
            async with session.request(
                target.method,
                target.url,
                data=target.bodies[turn] or None,
                headers=target.headers,
                allow_redirects=False,
            ) as response:
                if response.content_length is None or response.status >= 500:
                    # llama.cpp closes just after a stream, and uvicorn after an exception, though
                    # both say keep-alive. The next request on that connection would be lost.
                    self._may_reuse_connections = False
                body = await response.content.readany()
                to_first_byte = now() - began
                body += await response.content.read()
        except (aiohttp.ClientError, OSError, UnicodeError) as error:
            return Answer("error", 0, now() - began, _reason(error))
        duration = now() - began
        if 200 <= response.status < 300:
            return Answer("served", to_first_byte if target.first_byte else duration, duration)
        return self._unserved(turn, response.status, body, duration)

    def _unserved(self, turn: int, status: int, body: bytes, duration: float) -> Answer:
        text = body[:_SHOWN_BYTES].decode("utf-8", "replace")
        problem = f"it answered {status}"
        if len(self.target.bodies) > 1:
            problem += f" to request {turn + 1} of --body"
        if text.strip():
            problem += f": {printable(_on_one_line(text))}"
        with suppress(ValueError):
            if is_overflow(json.loads(text)):
                return Answer("refused", 0, duration, problem)
        return Answer("error", 0, duration, problem)


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def _reason(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientResponseError):
        # Its whole text quotes the URL, whose query may be a secret.
        return _on_one_line(error.message) or type(error).__name__
    return _on_one_line(str(error)) or type(error).__name__


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
