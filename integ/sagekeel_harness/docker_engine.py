"""The user's Docker engine, with its failures as plain errors."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from docker.errors import DockerException  # type: ignore[import-untyped]
from testcontainers.core.docker_client import DockerClient

from sagekeel import SagekeelError


@contextmanager
def docker_engine() -> Iterator[Any]:
    try:
        client = DockerClient().client
    except DockerException as error:
        raise SagekeelError(
            f"No Docker engine answers ({error}). Start one, and check it with: docker info"
        ) from None
    try:
        with closing(client):
            yield client
    except DockerException as error:
        raise SagekeelError(f"Docker: {error}") from error
