"""The `container` runtime: the job's image under testcontainers, one container for each host."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from docker.errors import APIError  # type: ignore[import-untyped]
from docker.types import Mount  # type: ignore[import-untyped]
from testcontainers.core.container import DockerContainer

from sagekeel_harness.docker_engine import docker_engine
from sagekeel_harness.janitor import if_killed
from sagekeel_harness.jobs.hosts import Host, remove_folder
from sagekeel_harness.jobs.images import Images
from sagekeel_harness.jobs.launch import Launch, Program, stage_script_mode
from sagekeel_harness.jobs.relay import relay
from sagekeel_harness.jobs.spec import CannotRun, JobFailure, JobSpec
from sagekeel_harness.ports import LOOPBACK

LABEL = "sagekeel.job"
"""Every container and network of a job has it, with the name of the job's folder as its value."""

_SERVING_PORT = "8080/tcp"
_FRAMEWORK_IMAGE = re.compile(r"/(sagemaker-[\w-]+|[\w-]+-(training|inference)[\w-]*)[:@]")


@dataclass(frozen=True)
class _Container:
    wrapped: Any
    """The Docker SDK's object."""

    @property
    def port(self) -> int:
        self.wrapped.reload()
        published = self.wrapped.ports.get(_SERVING_PORT)
        return int(published[0]["HostPort"]) if published else 0  # It has ended already.

    @property
    def address(self) -> str:
        """Its address on the job's network or, if it has ended already, one where nothing is."""
        self.wrapped.reload()
        (network,) = self.wrapped.attrs["NetworkSettings"]["Networks"].values()
        return str(network["IPAddress"] or "127.0.0.2")

    def output(self) -> Iterator[bytes]:
        with closing(self.wrapped.logs(stream=True, follow=True)) as stream:
            yield from stream

    def wait(self) -> int:
        return int(self.wrapped.wait()["StatusCode"])

    def send_signal(self, number: int) -> None:
        with suppress(APIError):
            self.wrapped.kill(int(number))


@dataclass(frozen=True)
class _Network:
    mode: str
    """"host", "none", or the name of the job's own network."""
    endpoint: str | None = None
    """Where its containers find local AWS, if not on loopback."""

    @property
    def is_own(self) -> bool:
        return self.mode not in ("host", "none")


class ContainerRuntime:
    def __init__(self, spec: JobSpec, workspace: Path, stop: Event) -> None:
        self._spec = spec
        self._workspace = workspace
        self._stop = stop
        self._name = workspace.name
        self._image = ""
        # Docker forgets a container's name when it ends, and AWS's toolkit on a slower host would
        # then wait 15 minutes for that name.
        self._hosts_file = workspace / "hosts"

    def network_interface(self, hosts: Sequence[Host]) -> str:
        return "eth0" if len(hosts) > 1 else "lo"

    def check(self, launch: Launch, hosts: Sequence[Host]) -> None:
        with docker_engine() as client:
            self._image = Images(self._spec, client, self._workspace, self._stop).get(launch.image)

    @contextmanager
    def started(self, launch: Launch, hosts: Sequence[Host]) -> Iterator[Sequence[Program]]:
        janitor = [sys.executable, "-m", __name__, str(self._workspace), self._image]
        with docker_engine() as client, if_killed(*janitor), ExitStack() as stack:
            stack.callback(_release, client, self._workspace, self._image)
            network = self._network(client, launch, hosts, stack)
            self._hosts_file.write_text(f"{LOOPBACK} localhost\n::1 localhost\n")
            containers = []
            for host in hosts:
                container = _start(self._container(client, launch, host, network, stack))
                if network.is_own:
                    with self._hosts_file.open("a") as file:
                        file.write(f"{container.address} {host.name}\n")
                containers.append(container)
            yield containers

    def _network(
        self, client: Any, launch: Launch, hosts: Sequence[Host], stack: ExitStack
    ) -> _Network:
        is_alone = len(hosts) == 1 and not launch.serves
        if is_alone and launch.is_isolated:
            return _Network("none")
        is_native = _runs_on_our_kernel(client)
        if is_alone and is_native:  # It then reaches all that we do, whatever the firewall.
            return _Network("host")
        is_internal = launch.is_isolated and not launch.serves
        made = client.networks.create(self._name, labels={LABEL: self._name}, internal=is_internal)
        port = urlsplit(self._spec.aws_environment.get("AWS_ENDPOINT_URL", "")).port
        if port is None or launch.is_isolated:
            return _Network(self._name)
        if not is_native:
            return _Network(self._name, f"http://host.docker.internal:{port}")
        subnet = IPv4Network(made.attrs["IPAM"]["Config"][0]["Subnet"])
        gateway = made.attrs["IPAM"]["Config"][0].get("Gateway") or str(subnet[1])
        relayed = stack.enter_context(relay(gateway, subnet, port))
        return _Network(self._name, f"http://{gateway}:{relayed}")

    def _container(
        self, client: Any, launch: Launch, host: Host, network: _Network, stack: ExitStack
    ) -> DockerContainer:
        environment = launch.whole_environment(self._spec)
        for name in environment:
            if network.endpoint and name.startswith("AWS_ENDPOINT_URL"):
                environment[name] = network.endpoint
        options: dict[str, Any] = {"entrypoint": launch.entrypoint, "command": launch.arguments}
        if self._stands_for_framework_image(client, launch):
            # The image's own `train` or `serve`, if it has one.
            script = 'command -v "$0" >/dev/null && exec "$0"; exec python3 "$1" "$0"'
            start = stage_script_mode(host)
            options = {"entrypoint": ["/bin/sh", "-c", script, launch.script_mode, start]}
        mounts = [
            Mount(place, str(host.path(place)), "bind", read_only=not is_writable)
            for place, is_writable in host.mounts.items()
        ]
        if network.is_own:
            options["network"] = _Named(network.mode)
            options["network_aliases"] = [host.name]
            mounts.append(Mount("/etc/hosts", str(self._hosts_file), "bind", read_only=True))
        else:
            options["network_mode"] = network.mode
            options["extra_hosts"] = {host.name: LOOPBACK}
        container = DockerContainer(
            self._image,
            env=environment,
            name=f"{self._name}-{host.name}",
            hostname=host.name,
            labels={LABEL: self._name},
            mounts=mounts,
            shm_size="1g",
            log_config={"type": "json-file"},  # The engine's default may not give logs back.
            **options,
        )
        stack.enter_context(closing(container.get_docker_client().client))
        container.image = self._image  # Without any prefix for Docker Hub's mirrors.
        if launch.serves:  # testcontainers' own ways to publish a port listen on every interface.
            container.ports[_SERVING_PORT] = (LOOPBACK, None)  # type: ignore[assignment]
        return container

    def _stands_for_framework_image(self, client: Any, launch: Launch) -> bool:
        """Whether a plain image was given in place of one of AWS's that would start the script."""
        if not (self._spec.image and launch.script_mode and _FRAMEWORK_IMAGE.search(launch.image)):
            return False
        configuration: Mapping[str, Any] = client.images.get(self._image).attrs["Config"] or {}
        return not configuration.get("Entrypoint")


@dataclass(frozen=True)
class _Named:
    """All that testcontainers reads of a network."""

    name: str


def _start(container: DockerContainer) -> _Container:
    try:
        return _Container(container.start().get_wrapped_container())
    except APIError as error:
        if "exec" not in str(error.explanation):
            raise CannotRun(f"Docker cannot start its container: {error.explanation}") from None
        raise JobFailure(
            f"AlgorithmError: CannotStartContainerError. {error.explanation}"
        ) from None


def _runs_on_our_kernel(client: Any) -> bool:
    """False for an engine in a virtual machine, and for a rootless one."""
    info = client.info()
    is_rootless = any("rootless" in option for option in info.get("SecurityOptions") or ())
    is_ours = sys.platform == "linux" and "Docker Desktop" not in info["OperatingSystem"]
    return is_ours and not is_rootless


def _release(client: Any, workspace: Path, image: str) -> None:
    """Removes the job's containers and network, and lets us read and delete what they wrote."""
    ours = {"label": f"{LABEL}={workspace.name}"}
    for container in client.containers.list(all=True, filters=ours, ignore_removed=True):
        container.remove(force=True, v=True)
    for network in client.networks.list(filters=ours):
        network.remove()
    if _holds_files_of_others(workspace):
        client.containers.run(
            image,
            entrypoint=["find", "/job", "-mindepth", "1", "!", "-type", "l", "-exec"],
            command=["chmod", "a+rwX", "{}", "+"],
            user="0",
            mounts=[Mount("/job", str(workspace), "bind")],
            network_mode="none",
            remove=True,
        )


def _holds_files_of_others(workspace: Path) -> bool:
    user = os.geteuid()
    return user != 0 and any(
        (parent / name).lstat().st_uid != user
        for parent, folders, files in workspace.walk()
        for name in (*folders, *files)
    )


if __name__ == "__main__":  # The janitor, after this job's runner was killed.
    with docker_engine() as docker:
        _release(docker, Path(sys.argv[1]), sys.argv[2])
    remove_folder(Path(sys.argv[1]))
