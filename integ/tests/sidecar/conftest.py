"""A test that takes `pod` or `start` runs twice: on this machine's nginx, and in the image."""

import json
import socket
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest

from sagekeel import RequestLimits
from sagekeel_harness.pods import Pod, wait_until


@pytest.fixture(scope="session", params=["native", "container"])
def runtime(request):
    return request.param


@pytest.fixture(scope="session")
def shared_pod(runtime):
    with Pod(RequestLimits(10, 5, 503), runtime=runtime) as pod:
        yield pod


@pytest.fixture
def pod(shared_pod):
    """An idle pod with limits 10, 5 and 503. Afterwards it checks that nothing is left behind."""
    yield shared_pod
    shared_pod.model.release()
    shared_pod.wait_for(active=0, queued=0)
    wait_until(
        lambda: shared_pod.metrics()["sagekeel_upload_bytes"] == 0, "the upload space to be free"
    )
    shared_pod.hang_up()
    shared_pod.model.clear()


@pytest.fixture
def full_pod(pod):
    pod.model.hold()
    pod.occupy(15)
    return pod


@pytest.fixture
def start(start_pod, runtime):
    """Starts a pod of the test's own, from RequestLimits' arguments and then the other settings."""
    return lambda *limits, **options: start_pod(RequestLimits(*limits), runtime=runtime, **options)


class Wire(socket.socket):
    """A connection that sends exactly the given bytes."""

    def answer(self, method="POST"):
        response = HTTPResponse(self, method=method)
        response.begin()
        response.body = response.read()
        return response


@pytest.fixture
def wire(request):
    if "pod" in request.fixturenames:
        # First, so that the connections close before it checks that it is idle.
        request.getfixturevalue("pod")
    with ExitStack() as stack:

        def connect(pod, data):
            connection = stack.enter_context(Wire())
            connection.settimeout(30)
            connection.connect(("127.0.0.1", pod.port))
            connection.sendall(data.encode("latin-1"))
            return connection

        yield connect


@pytest.fixture
def logged():
    """Gives a pod's log lines about a path, once there are so many."""

    def lines(pod, path, count=1):
        def found():
            return [
                line for line in map(json.loads, pod.log().splitlines()) if line.get("path") == path
            ]

        wait_until(lambda: len(found()) >= count, f"{count} log lines about {path}")
        return found()

    return lines


@pytest.fixture
def start_fleet(start_service):
    """Starts so many native pods that are peers, and gives them in a list."""

    def start(count, limits, **options):
        return start_service(limits, runtime="native", replicas=count, peers=True, **options).pods

    return start
