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
from typing import Any

from docker.errors import BuildError  # type: ignore[import-untyped]
from testcontainers.core.container import DockerContainer

from sagekeel import SagekeelError
from sagekeel_harness.docker_engine import docker_engine
from sagekeel_harness.janitor import if_killed
from sagekeel_harness.pods.model_image import ModelImage
from sagekeel_harness.pods.settings import address_variables
from sagekeel_harness.pods.sockets import Address, PeersUnavailable, reserved_address
from sagekeel_harness.ports import LOOPBACK
from sagekeel_nginx import ADMIN_PORT, CONTEXT, PORT, WRITABLE_FOLDER, pre_stop_command

LABEL = "sagekeel.pod"
"""Every container and network that is made here carries this label."""

_LOCKED_DOWN: dict[str, Any] = {
    "read_only": True,
    "tmpfs": [WRITABLE_FOLDER],
    "cap_drop": ["ALL"],
    "security_opt": ["no-new-privileges"],
}
_OUR_LOOPBACK_FROM_A_VIRTUAL_MACHINE = "host.docker.internal"


@dataclass(frozen=True)
class Container:
    wrapped: Any
    """The Docker SDK's object."""

    def published(self, port: int) -> int:
        """The port of this machine's loopback that leads to a port of the container."""
        return int(self.wrapped.ports[f"{port}/tcp"][0]["HostPort"])

    def log(self) -> str:
        return str(self.wrapped.logs(), "utf-8", "replace")

    def exit_status(self) -> int | None:
        self.wrapped.reload()
        if self.wrapped.status != "exited":
            return None
        return int(self.wrapped.attrs["State"]["ExitCode"])

    def pre_stop(self) -> None:
        self.wrapped.exec_run(pre_stop_command(0))

    def terminate(self) -> None:
        self.wrapped.kill("SIGTERM")

    def kill(self) -> None:
        self.wrapped.kill()

    def freeze(self) -> None:
        self.wrapped.pause()

    def thaw(self) -> None:
        self.wrapped.unpause()


@dataclass(frozen=True)
class ContainerSidecar(Container):
    address: Address


@dataclass(frozen=True)
class ModelContainer(Container):
    port: int
    """On this machine's loopback."""


@contextmanager
def container_sidecar(
    settings: Mapping[str, str], upstream: tuple[str, int], address: Address | None
) -> Iterator[ContainerSidecar]:
    image = sidecar_image()
    with ExitStack() as stack:
        if _engine_shares_our_loopback():
            address = address or stack.enter_context(reserved_address())
            env = {**settings, **address_variables(address, upstream)}
            container = stack.enter_context(_running(image, env, (), **_LOCKED_DOWN))
        elif address:
            raise PeersUnavailable(
                "This engine's containers cannot be peers, since they do not share this "
                "machine's loopback. Install nginx with Lua, and pods run on that."
            )
        else:
            host, port = upstream
            if host in (LOOPBACK, "localhost", "::1"):
                host = _OUR_LOOPBACK_FROM_A_VIRTUAL_MACHINE
            env = {**settings, **address_variables(Address("", PORT, ADMIN_PORT), (host, port))}
            container = stack.enter_context(
                _running(image, env, (PORT, ADMIN_PORT), **_LOCKED_DOWN)
            )
            address = Address(LOOPBACK, container.published(PORT), container.published(ADMIN_PORT))
        yield ContainerSidecar(container.wrapped, address)


@contextmanager
def model_container(model: ModelImage) -> Iterator[ModelContainer]:
    command = None if model.command is None else list(model.command)
    volumes = []
    for given, place in model.volumes.items():
        folder = Path(given).resolve()
        if not folder.exists():  # The engine would make it, empty and owned by root.
            raise SagekeelError(f"The volume {folder} does not exist.")
        volumes.append((str(folder), place, "ro"))
    running = _running(model.image, model.env, (model.port,), command=command, volumes=volumes)
    with running as container:
        yield ModelContainer(container.wrapped, container.published(model.port))


@cache
def sidecar_image() -> str:
    """The tag of the sidecar's image, which is built if the engine lacks this version."""
    base = os.environ.get("SAGEKEEL_BASE_IMAGE")
    digest = hashlib.sha256(repr(base).encode())
    for file in sorted(CONTEXT.rglob("*")):
        if file.is_file() and file.suffix not in (".py", ".pyc"):
            digest.update(file.read_bytes())
    tag = f"sagekeel-sidecar:{digest.hexdigest()[:12]}"
    with docker_engine() as engine:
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
    with docker_engine() as engine:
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
) -> Iterator[Container]:
    """A container with `ports` published on loopback alone; with none, on the host's network."""
    name = f"sagekeel-{uuid.uuid4().hex[:12]}"
    label = f"{LABEL}={name}"
    janitor = if_killed(sys.executable, "-c", f"from {__name__} import remove; remove({label!r})")
    with docker_engine() as engine, janitor, ExitStack() as stack:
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
        on_loopback: dict[str, Any] = {f"{port}/tcp": (LOOPBACK, None) for port in ports}
        container.ports.update(on_loopback)
        for folder in tmpfs:
            container.with_tmpfs_mount(str(folder), "mode=1777")
        wrapped = container.start().get_wrapped_container()
        wrapped.reload()
        if ports and not wrapped.ports:
            raise SagekeelError(f"{image} stopped at once:\n{Container(wrapped).log()}")
        yield Container(wrapped)


@cache
def _engine_shares_our_loopback() -> bool:
    with docker_engine() as engine:
        info = engine.info()
    if sys.platform != "linux" or "Docker Desktop" in info["OperatingSystem"]:
        return False
    if any("rootless" in option for option in info.get("SecurityOptions") or ()):
        raise SagekeelError(
            "A rootless engine's containers cannot reach a model on this machine's loopback. "
            "Install nginx with Lua (Debian, Ubuntu: nginx and libnginx-mod-http-lua), and pods "
            "run on that."
        )
    return True
