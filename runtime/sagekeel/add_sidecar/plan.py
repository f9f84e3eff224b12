"""What one workload's sidecar will be, decided before anything is changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sagekeel.add_sidecar import discovery
from sagekeel.add_sidecar.options import Options
from sagekeel.errors import SagekeelError
from sagekeel.inference.containers import port_number, port_numbers, servers, tcp_ports
from sagekeel.inference.kinds import POD, Manifest, containers
from sagekeel.inference.pod.networking import peers_host
from sagekeel.inference.pod.sidecar import CONTAINER_NAME, SCRATCH_VOLUME, Sidecar
from sagekeel.inference.services import target_ports
from sagekeel.inference.variables import setting_in
from sagekeel.nested import items_at, value_at
from sagekeel_nginx import IMAGE_VARIABLES
from sagekeel_nginx.settings import BY_NAME, refusals

PEERS = BY_NAME["peers"].variable

_UPSTREAM = BY_NAME["upstream"].variable
_HEALTH_PATH = BY_NAME["health_path"].variable
_EXEMPT_PATHS = BY_NAME["exempt_paths"].variable
_PORT_NAME = "sagekeel-http"
_ADMIN_PORT_NAME = "sagekeel-admin"
_EVERY_ADDRESS = ("", "::", "0.0.0.0")


@dataclass(frozen=True)
class Plan:
    workload: Manifest
    model: dict[str, Any]
    """The model's container, inside `workload`."""
    model_port: int
    sidecar: Sidecar
    services: list[Manifest]
    """Those that select its pods."""
    is_first_time: bool
    """False if the workload has the sidecar already."""


def plan_for(
    workload: Manifest,
    services: list[Manifest],
    options: Options,
    *,
    is_autoscaled: bool,
    stop_delay_seconds: int,
) -> Plan:
    discovery.check_shape(workload)
    present = discovery.own_sidecar(workload)
    _check_names(workload, present)
    variables = {**_plain_variables(present), **options.variables}

    targets = [target for service in services for _, target in target_ports(service)]
    service_ports = {port for target in targets if (port := port_number(workload, target))}
    if options.port:
        variables[_UPSTREAM] = f"127.0.0.1:{options.port}"
    upstream = setting_in(variables, "upstream") if _UPSTREAM in variables else None
    known_ports = {upstream.port} if upstream else service_ports
    model = discovery.model_container(workload, options.container, known_ports)
    port = upstream.port if upstream else discovery.model_port(workload, model, service_ports)
    discovery.check_not_service_port(workload, model, port, services)
    variables.setdefault(_UPSTREAM, f"127.0.0.1:{port}")
    if _HEALTH_PATH not in variables:
        variables[_HEALTH_PATH] = discovery.health_path(workload, model, port)
    exempt_paths = setting_in({}, "exempt_paths")
    if options.model_metrics_path not in ("", *exempt_paths):
        variables.setdefault(_EXEMPT_PATHS, ",".join([*exempt_paths, options.model_metrics_path]))
    _check_ports(workload, variables, port)
    _check_settings(variables)

    has_one_pod = value_at(workload, "spec", "replicas") in (0, 1) and not is_autoscaled
    if not has_one_pod:
        variables.setdefault(PEERS, peers_host(workload["metadata"]))
    if options.stop_delay_seconds is None:
        stop_delay_seconds = max(stop_delay_seconds, _stop_delay_of(present))
    sidecar = Sidecar(
        image=options.image,
        variables=variables,
        drain_seconds=options.drain_seconds,
        stop_delay_seconds=stop_delay_seconds,
        port_name=_port_name(present, 0) or _name_of_port(model, port) or _PORT_NAME,
        admin_port_name=_port_name(present, 1) or _ADMIN_PORT_NAME,
    )
    return Plan(workload, model, port, sidecar, services, is_first_time=not present)


def _check_names(workload: Manifest, present: Any) -> None:
    if present:
        if present["name"] != CONTAINER_NAME:
            raise SagekeelError(
                f"Its container {present['name']} sets SAGEKEEL_* variables already. Remove that "
                "sidecar, or check its wiring with `sagekeel lint`."
            )
        return
    if any(container["name"] == CONTAINER_NAME for _, container in containers(workload)):
        raise SagekeelError(f"The sidecar's container is named {CONTAINER_NAME}. Rename yours.")
    volumes = [value_at(volume, "name") for _, volume in items_at(workload, *POD, "volumes")]
    if SCRATCH_VOLUME in volumes:
        raise SagekeelError(f"The sidecar's volume is named {SCRATCH_VOLUME}. Rename yours.")


def _check_ports(workload: Manifest, variables: Mapping[str, str], model_port: int) -> None:
    taken = {port for server in servers(workload).values() for port in port_numbers(server)}
    for name in ("listen", "admin_listen"):
        address = setting_in(variables, name)
        if address is None:
            continue
        flag = BY_NAME[name].flag
        if address.port in (model_port, *taken):
            raise SagekeelError(
                f"The pod uses port {address.port}, where the sidecar listens. "
                f"Give {flag} :PORT, with a free one."
            )
        if address.host not in _EVERY_ADDRESS:
            raise SagekeelError(
                f"A pod's address is not known yet. Give {flag} :{address.port}, with no host."
            )


def _check_settings(variables: Mapping[str, str]) -> None:
    known: dict[str, str | None] = dict(IMAGE_VARIABLES)
    for variable, text in variables.items():
        known[variable] = None if variable == PEERS and "$(" in text else text
    if messages := [refusal.message(refusal.setting.flag) for refusal in refusals(known)]:
        raise SagekeelError(" ".join(messages))


def _plain_variables(container: object) -> dict[str, str]:
    """The settings that a container holds as text."""
    known = {setting.variable for setting in BY_NAME.values()}
    return {
        entry["name"]: entry["value"]
        for _, entry in items_at(container, "env")
        if str(value_at(entry, "name")) in known and isinstance(value_at(entry, "value"), str)
    }


def _stop_delay_of(container: object) -> int:
    """What an earlier run gave the sidecar's preStop hook, or 0."""
    match value_at(container, "lifecycle", "preStop", "exec", "command"):
        case [*_, str(seconds)] if seconds.isdecimal():
            return int(seconds)
    return 0


def _port_name(container: object, index: int) -> Any:
    return value_at(container, "ports", index, "name")


def _name_of_port(container: object, number: int) -> Any:
    for port in tcp_ports(container):
        if value_at(port, "containerPort") == number and value_at(port, "name"):
            return port["name"]
    return None
