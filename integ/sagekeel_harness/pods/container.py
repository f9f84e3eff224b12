"""The sidecar's image, and users' model images, under testcontainers."""

import hashlib
import os
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from docker.errors import BuildError, DockerException  # type: ignore[import-untyped]
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import DockerClient

from sagekeel import SagekeelError
from sagekeel_harness.pods.janitor import if_killed
from sagekeel_harness.pods.settings import addresses
from sagekeel_harness.pods.sockets import LOOPBACK, reserved_port
from sagekeel_nginx import ADMIN_PORT, CONTEXT, PORT, WRITABLE_FOLDER

if TYPE_CHECKING:
    from sagekeel_harness.pods.pod import ModelImage

LABEL = "sagekeel.pod"
"""Every container and network that is made here carries this label."""

_LOCKED_DOWN = {"read_only": True, "cap_drop": ["ALL"], "security_opt": ["no-new-privileges"]}


@dataclass(frozen=True)
class Container:
    port: int
    """On this machine's loopback."""
    wrapped: Any
    """The Docker SDK's object."""

    def log(self) -> str:
        return str(self.wrapped.logs(), "utf-8", "replace")

    def exit_status(self) -> int | None:
        self.wrapped.reload()
        return self.wrapped.attrs["State"]["ExitCode"] if self.wrapped.status == "exited" else None

    def terminate(self) -> None:
        self.wrapped.kill("SIGTERM")


@dataclass(frozen=True)
class ContainerSidecar(Container):
    admin_port: int


@contextmanager
def container_sidecar(
    settings: Mapping[str, str], upstream: tuple[str, int]
) -> Iterator[ContainerSidecar]:
    image = sidecar_image()
    with ExitStack() as stack:
        if _engine_shares_our_loopback():
            port, admin_port = (
                stack.enter_context(reserved_port()),
                stack.enter_context(reserved_port()),
            )
            env = {**settings, **addresses(LOOPBACK, port, admin_port, upstream)}
            wrapped, _ = stack.enter_context(
                _running(image, env, (), tmpfs=[WRITABLE_FOLDER], **_LOCKED_DOWN)
            )
        else:
            if upstream[0] in (LOOPBACK, "localhost", "::1"):
                upstream = (
                    "host.docker.internal",
                    upstream[1],
                )  # How a virtual machine's engine names our loopback.
            env = {**settings, **addresses("", PORT, ADMIN_PORT, upstream)}
            running = _running(
                image, env, (PORT, ADMIN_PORT), tmpfs=[WRITABLE_FOLDER], **_LOCKED_DOWN
            )
            wrapped, (port, admin_port) = stack.enter_context(running)
        yield ContainerSidecar(port, wrapped, admin_port)


@contextmanager
def model_container(model: "ModelImage") -> Iterator[Container]:
    command = None if model.command is None else list(model.command)
    volumes = [
        (str(Path(folder).resolve()), place, "ro") for folder, place in model.volumes.items()
    ]
    for folder, _, _ in volumes:
        if not Path(folder).exists():  # The engine would make it, empty and owned by root.
            raise SagekeelError(f"The volume {folder} does not exist.")
    with _running(model.image, model.env, (model.port,), command=command, volumes=volumes) as (
        wrapped,
        (port,),
    ):
        yield Container(port, wrapped)


@cache
def sidecar_image() -> str:
    """The tag of the sidecar's image, which is built if the engine does not have this version of it."""
    base = os.environ.get("SAGEKEEL_BASE_IMAGE")
    digest = hashlib.sha256(repr(base).encode())
    for file in sorted(CONTEXT.rglob("*")):
        if file.is_file() and file.suffix not in (".py", ".pyc"):
            digest.update(file.read_bytes())
    tag = f"sagekeel-sidecar:{digest.hexdigest()[:12]}"
    with _engine() as engine:
        if not engine.images.list(tag):
            print(
                f"sagekeel: building the image {tag}; this takes a minute, once.", file=sys.stderr
            )
            network = os.environ.get("SAGEKEEL_BUILD_NETWORK")
            try:
                engine.images.build(
                    path=str(CONTEXT),
                    tag=tag,
                    buildargs={"BASE": base} if base else {},
                    network_mode=network,
                    forcerm=True,
                )
            except BuildError as error:
                output = "".join(line.get("stream", "") for line in error.build_log)
                raise SagekeelError(
                    f"The sidecar's image could not be built: {error}\n{output[-2000:]}"
                ) from None
    return tag


def remove(label: str) -> None:
    """Remove the containers and networks that have this `key=value` label."""
    with _engine() as engine:
        for container in engine.containers.list(
            all=True, filters={"label": label}, ignore_removed=True
        ):
            container.remove(force=True, v=True)
        for network in engine.networks.list(filters={"label": label}):
            network.remove()


@contextmanager
def _running(
    image: str,
    env: Mapping[str, str],
    ports: Sequence[int],
    tmpfs: Sequence[str] = (),
    **options: Any,
) -> Iterator[tuple[Any, list[int]]]:
    """A container with `ports` published on loopback alone; with no ports, on the host's network."""
    name = f"sagekeel-{uuid.uuid4().hex[:12]}"
    label = f"{LABEL}={name}"
    janitor = if_killed(sys.executable, "-c", f"from {__name__} import remove; remove({label!r})")
    with _engine() as engine, janitor, ExitStack() as stack:
        stack.callback(remove, label)
        if ports:  # A network of its own, because an engine need not have a default one.
            engine.networks.create(name, labels={LABEL: name})
        container = DockerContainer(
            image,
            env=dict(env),
            name=name,
            labels={LABEL: name},
            network_mode=name if ports else "host",
            **options,
        )
        stack.enter_context(closing(container.get_docker_client().client))
        # testcontainers' own ways to publish a port listen on every interface.
        container.ports.update({f"{port}/tcp": (LOOPBACK, None) for port in ports})  # type: ignore[misc]
        for folder in tmpfs:
            container.with_tmpfs_mount(str(folder), "mode=1777")
        wrapped = container.start().get_wrapped_container()
        wrapped.reload()
        if ports and not wrapped.ports:
            raise SagekeelError(f"{image} stopped at once:\n{Container(0, wrapped).log()}")
        yield wrapped, [int(wrapped.ports[f"{port}/tcp"][0]["HostPort"]) for port in ports]


@cache
def _engine_shares_our_loopback() -> bool:
    with _engine() as engine:
        info = engine.info()
    if sys.platform != "linux" or "Docker Desktop" in info["OperatingSystem"]:
        return False
    if any("rootless" in option for option in info.get("SecurityOptions") or ()):
        raise SagekeelError(
            "A rootless engine's containers cannot reach a model on this machine's loopback. "
            "Install nginx with Lua (Debian, Ubuntu: nginx and libnginx-mod-http-lua), and pods run on that."
        )
    return True


@contextmanager
def _engine() -> Iterator[Any]:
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
