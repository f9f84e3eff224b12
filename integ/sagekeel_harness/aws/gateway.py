"""Local AWS's one entrance: a WSGI application over moto, in process or on a loopback port."""

import io
import json
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import Condition, Event, Thread
from typing import Any
from urllib.parse import urlsplit
from xml.sax.saxutils import escape

from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from moto.backends import get_service_from_url, list_of_moto_modules
from moto.core.botocore_stubber import MockRawResponse
from moto.core.request import Request as MotoRequest
from moto.moto_server.werkzeug_app import (
    DomainDispatcherApplication,
    MotoRequestHandler,
    create_backend_app,
)
from werkzeug import Request, Response
from werkzeug.serving import ThreadedWSGIServer

from sagekeel.errors import SagekeelError

type Hook = Callable[[str, Request, Callable[[], Response]], Response | None]
"""Sees each request before moto does, and may answer it.

It is given the service's name, the request, and a function that gets moto's own answer.
"""

_DRAIN_SECONDS = 10


class Gateway(DomainDispatcherApplication):
    """Routes a request by the service and region that it was signed for, not by its address."""

    def __init__(self, hook: Hook) -> None:
        super().__init__(create_backend_app)
        self._hook = hook
        self._port = 0
        self._serving = 0
        self._draining = False
        self._changed = Condition()

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Any:
        with self._changed:
            if self._draining:
                return Response("Local AWS has stopped.", 503)(environ, start_response)
            self._serving += 1
        try:
            return self._answer(environ)(environ, start_response)
        finally:
            with self._changed:
                self._serving -= 1
                self._changed.notify_all()

    def drain(self) -> None:
        """Lets the requests on the port end, and takes no more.

        They may run a test's own code, which must stay cut off from real AWS until it ends.
        """
        with self._changed:
            self._draining = True
            self._changed.wait_for(lambda: not self._serving, timeout=_DRAIN_SECONDS)

    def send(self, request: AWSPreparedRequest) -> AWSResponse:
        """Answers botocore in process, with no socket."""
        body: Any = request.body
        if hasattr(body, "read"):
            body = body.read()
        query = urlsplit(request.url).query
        url = f"http://127.0.0.1:{self._port}{path_style(request.url)}?{query}"
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        environ = MotoRequest.from_primitives(request.method, url, headers, body).environ
        response = self._answer(environ)
        response_headers: Any = dict(response.headers)
        raw = MockRawResponse(response.get_data())
        return AWSResponse(request.url, response.status_code, response_headers, raw)

    @contextmanager
    def listening(self) -> Iterator[int]:
        """Answers on a loopback port, which it gives, until the block ends."""
        with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
            address = listener.getsockname()
            # Given a socket, the server skips its reverse DNS look-up, which can take seconds.
            server = ThreadedWSGIServer(
                address[0], address[1], self, _QuietHandler, fd=listener.fileno()
            )
        self._port = address[1]
        stopping = Event()

        def accept() -> None:
            while not stopping.is_set():
                server.handle_request()

        thread = Thread(target=accept, name="local-aws", daemon=True)
        with server:
            thread.start()
            try:
                yield self._port
            finally:
                stopping.set()
                # A connection wakes the thread at once, where serve_forever would poll.
                with socket.create_connection(address):
                    thread.join()

    def get_backend_for_host(self, host: str | None) -> str | None:
        return _backend(host) if host else None

    def _answer(self, environ: dict[str, Any]) -> Response:
        request = Request(environ)
        # The hook and moto both read the body.
        environ["wsgi.input"] = io.BytesIO(request.get_data())
        environ["CONTENT_LENGTH"] = str(len(request.get_data()))
        host = self.infer_service_region_host(environ, request.path)
        service = self.get_backend_for_host(host or "s3")
        if service is None:
            name = (host or "").split(".")[0]
            message = f"Local AWS does not simulate the service {name}."
            return refusal(request, "NotSimulated", message)

        def ask_moto() -> Response:
            return Response.from_app(self.get_application(environ), environ, buffered=True)

        try:
            return self._hook(service, request, ask_moto) or ask_moto()
        except NotImplementedError as error:
            message = f"Local AWS does not simulate this call to {service}. {error}"
            return refusal(request, "NotSimulated", message)
        except SagekeelError as error:
            return refusal(request, "ValidationException", str(error))


class _QuietHandler(MotoRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


@cache
def _backend(host: str) -> str | None:
    """moto's own look-up, cached because it lists a folder on disk."""
    if host in {"moto_api", *list_of_moto_modules()}:
        return host
    return get_service_from_url(f"http://{host}")


def path_style(url: str) -> str:
    """The URL's path, with the bucket put back if an S3 client moved it to the host name."""
    parts = urlsplit(url)
    bucket, found, _ = (parts.hostname or "").replace(".s3-", ".s3.").rpartition(".s3.")
    if found:
        return f"/{bucket}{parts.path}"
    return parts.path or "/"


def refusal(request: Request, code: str, message: str) -> Response:
    """An error that SDKs show and do not retry."""
    if request.mimetype == "application/x-www-form-urlencoded":
        error = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
        return Response(f"<ErrorResponse>{error}</ErrorResponse>", 400, mimetype="text/xml")
    return Response(
        json.dumps({"__type": code, "message": message}), 400, mimetype="application/json"
    )
