"""Talks to a model server as a Transform job does."""

import json
import time
from collections.abc import Mapping
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from threading import Event
from typing import Any

from sagekeel_harness.jobs.records import BadRecord

_PING_SECONDS = 2
_START_SECONDS = 600


class ModelClient:
    def __init__(self, port: int, request: Mapping[str, Any], server_ended: Event) -> None:
        self._port = port
        self._server_ended = server_ended
        configuration = request.get("ModelClientConfig", {})
        self._timeout = configuration.get("InvocationsTimeoutInSeconds", 600)
        self._retries = configuration.get("InvocationsMaxRetries", 3)
        self._headers = {"Accept": request["TransformOutput"].get("Accept", "*/*")}
        if content_type := request["TransformInput"].get("ContentType"):
            self._headers["Content-Type"] = content_type

    def wait_until_ready(self) -> bool:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and not self._server_ended.wait(0.05):
            status, _ = self._send("GET", "/ping", None, _PING_SECONDS)
            if status == HTTPStatus.OK:
                return True
        return False

    def execution_parameters(self) -> Mapping[str, Any]:
        """The settings that the server would like, if it has any."""
        status, body = self._send("GET", "/execution-parameters", None, _PING_SECONDS)
        try:
            return dict(json.loads(body)) if status == HTTPStatus.OK else {}
        except ValueError, TypeError:
            return {}

    def invoke(self, body: bytes) -> bytes:
        for _ in range(self._retries + 1):
            status, answer = self._send("POST", "/invocations", body, self._timeout)
            if status == HTTPStatus.OK:
                return answer
            if self._server_ended.is_set():
                break
        text = answer[:500].decode(errors="replace")
        if status is None:
            raise BadRecord(f"Unable to get response from algorithm: {text}")
        raise BadRecord(f"Bad HTTP status received from algorithm: {status}: {text}")

    def _send(
        self, method: str, path: str, body: bytes | None, timeout: float
    ) -> tuple[int | None, bytes]:
        """The status and the body; or None, and what went wrong."""
        try:
            with closing(HTTPConnection("127.0.0.1", self._port, timeout=timeout)) as connection:
                connection.request(method, path, body, self._headers if body is not None else {})
                response = connection.getresponse()
                return response.status, response.read()
        except (OSError, HTTPException) as error:
            return None, str(error).encode()
