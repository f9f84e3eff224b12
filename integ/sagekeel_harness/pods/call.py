"""A request that is sent at once and read when the test wants the answer."""

import json
import selectors
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from http.client import HTTPConnection, HTTPMessage, HTTPResponse
from typing import Any

from sagekeel_harness.pods.waiting import PATIENCE
from sagekeel_harness.ports import LOOPBACK


class _FinalResponse(HTTPResponse):
    """Passes over every interim answer, such as 103, where http.client passes over only 100."""

    def begin(self) -> None:
        super().begin()
        while 101 < self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


class Call:
    """One request to a loopback port, on a connection of its own. It never goes through a proxy.

    `status`, `headers`, `body` and `json()` wait for the answer; `answered` does not.
    """

    def __init__(
        self,
        port: int,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        host: str = LOOPBACK,
    ) -> None:
        self._request = f"{method} {path}"
        self._response: HTTPResponse | None = None
        self._connection = HTTPConnection(host, port, timeout=PATIENCE)
        self._connection.response_class = _FinalResponse
        self._connection.connect()
        # A refusal may come before the body has been sent.
        with suppress(BrokenPipeError, ConnectionResetError):
            self._connection.request(method, path, body, dict(headers or {}))

    def __repr__(self) -> str:
        if self._response is None:
            return f"<Call {self._request}: not read>"
        return f"<Call {self._request}: {self._response.status}>"

    @property
    def answered(self) -> bool:
        """Whether the answer has begun to arrive, or the connection has ended."""
        if self._response or self._connection.sock is None:
            return True
        with selectors.DefaultSelector() as selector:
            selector.register(self._connection.sock, selectors.EVENT_READ)
            return bool(selector.select(0))

    @property
    def status(self) -> int:
        return self._answer().status

    @property
    def headers(self) -> HTTPMessage:
        return self._answer().headers

    @cached_property
    def body(self) -> bytes:
        try:
            return self._answer().read()
        finally:
            self.hang_up()

    def json(self) -> Any:
        return json.loads(self.body)

    def events(self) -> Iterator[str]:
        """The data of each server-sent event, as it arrives. A stream that is cut short raises."""
        pending = b""
        while chunk := self._answer().read1():
            *events, pending = (pending + chunk).replace(b"\r\n", b"\n").split(b"\n\n")
            for event in events:
                lines = [
                    line.removeprefix(b"data:").removeprefix(b" ")
                    for line in event.split(b"\n")
                    if line.startswith(b"data:")
                ]
                if lines:
                    yield b"\n".join(lines).decode()

    def hang_up(self) -> None:
        if self._response:
            self._response.close()
        self._connection.close()

    def _answer(self) -> HTTPResponse:
        if self._response is None:
            try:
                self._response = self._connection.getresponse()
            except TimeoutError:
                raise TimeoutError(
                    f"{self._request} got no answer in {PATIENCE:g} s. Is the model held?"
                ) from None
        return self._response


class Listener:
    """Something on a loopback port that tests send requests to."""

    host = LOOPBACK
    port: int

    def __init__(self) -> None:
        self._calls: list[Call] = []

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.port}"

    def send(
        self,
        path: str = "/invocations",
        *,
        method: str = "POST",
        body: bytes | Mapping[str, Any] = b"{}",
        headers: Mapping[str, str] | None = None,
    ) -> Call:
        """Send a JSON request, and return at once. It stays open until its answer is read."""
        content: bytes | None
        if method in ("GET", "HEAD"):
            content = None
        elif isinstance(body, Mapping):
            content = json.dumps(body).encode()
        else:
            content = body
        headers = dict(headers or {})
        if content and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "application/json"
        call = Call(self.port, method, path, content, headers, host=self.host)
        self._calls.append(call)
        return call

    def hang_up(self) -> None:
        """Close every request that `send` made."""
        while self._calls:
            self._calls.pop().hang_up()
