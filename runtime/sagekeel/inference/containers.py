"""The containers of a workload that has not been checked: their ports, and which is the model."""

from typing import Any

from sagekeel.inference.kinds import POD, containers, sidecar_path
from sagekeel.inference.quantities import parse_quantity
from sagekeel.inference.variables import setting_in, variables_of
from sagekeel.nested import items_at, mapping_at, value_at
from sagekeel.problems import Path

DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
PROBES = ("readinessProbe", "startupProbe", "livenessProbe")

_ACCELERATORS = ("nvidia.com/", "amd.com/", "aws.amazon.com/neuron")
_LOOPBACK = ("127.0.0.1", "localhost", "::1", "")


def servers(workload: object) -> dict[Path, Any]:
    """The containers, other than our sidecar, that run for as long as the pod does."""
    sidecar = sidecar_path(workload)
    return {
        path: container
        for path, container in containers(workload)
        if path != sidecar and (is_ordinary(path) or value_at(container, "restartPolicy"))
    }


def is_ordinary(container: Path) -> bool:
    """Whether a container is no init container."""
    return container[len(POD)] == "containers"


def model_path(workload: Any) -> Path | None:
    """Where a workload holds its model, if one container stands out as that."""
    candidates = servers(workload)
    upstream = local_upstream_port(workload) if sidecar_path(workload) else None
    default = value_at(workload, "spec", "template", "metadata", "annotations", DEFAULT_CONTAINER)
    clues = (
        [path for path, each in candidates.items() if upstream in port_numbers(each)],
        [path for path, each in candidates.items() if has_accelerator(each)],
        [path for path, each in candidates.items() if value_at(each, "name") == default],
        [path for path in candidates if is_ordinary(path)],
        list(candidates),
    )
    for paths in clues:
        if len(paths) == 1:
            return paths[0]
    return None


def local_upstream_port(workload: Any) -> int | None:
    """The port in its own pod to which the sidecar sends requests, if that is known."""
    upstream = setting_in(variables_of(workload), "upstream")
    return upstream.port if upstream and upstream.host.lower() in _LOOPBACK else None


def has_accelerator(container: object) -> bool:
    for side in ("limits", "requests"):
        for name, quantity in mapping_at(container, "resources", side).items():
            if name.startswith(_ACCELERATORS) and parse_quantity(quantity):
                return True
    return False


def tcp_ports(container: object) -> list[Any]:
    ports = (port for _, port in items_at(container, "ports"))
    return [port for port in ports if value_at(port, "protocol") in (None, "TCP")]


def port_numbers(container: object) -> list[int]:
    numbers = (value_at(port, "containerPort") for port in tcp_ports(container))
    return [number for number in numbers if type(number) is int]


def port_names(workload: object, number: int) -> list[Any]:
    """The names that a pod gives one of its ports."""
    return [
        value_at(declared, "name")
        for _, container in containers(workload)
        for declared in tcp_ports(container)
        if value_at(declared, "containerPort") == number
    ]


def port_number(workload: object, port: object) -> int | None:
    """The number of a pod's port, which a Service or a probe gives by number or by name."""
    if type(port) is int:
        return port
    for _, container in containers(workload):
        for declared in tcp_ports(container):
            if isinstance(port, str) and value_at(declared, "name") == port:
                number = value_at(declared, "containerPort")
                return number if type(number) is int else None
    return None
