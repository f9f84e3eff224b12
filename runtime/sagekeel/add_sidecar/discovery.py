"""Finds the model in manifests. Where they leave a choice, the error names the flag to give."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.inference.containers import (
    PROBES,
    has_accelerator,
    model_path,
    port_number,
    port_numbers,
    servers,
    tcp_ports,
)
from sagekeel.inference.kinds import POD, WORKLOADS, Manifest, containers, sidecar_path
from sagekeel.inference.services import target_ports
from sagekeel.nested import value_at
from sagekeel.problems import Path, did_you_mean, shown
from sagekeel.ranges import Range

_MOST_LISTED = 10
_PORT = Range(1, 65535, set_by="Kubernetes")
_TEMPLATE = ("spec", "template")
# The parts that are edited, and what each must be if it is there.
_SHAPES: dict[Path, tuple[type, str]] = {
    (*_TEMPLATE, "metadata"): (dict, "a mapping"),
    (*_TEMPLATE, "metadata", "annotations"): (dict, "a mapping"),
    (*POD, "initContainers"): (list, "a list"),
    (*POD, "volumes"): (list, "a list"),
    (*POD, "terminationGracePeriodSeconds"): (int, "a whole number"),
    ("metadata", "namespace"): (str, "text"),
}


def name_of(manifest: object) -> str:
    return str(value_at(manifest, "metadata", "name"))


def title_of(manifest: Manifest) -> str:
    return f"{manifest.get('kind')} {name_of(manifest)}"


def workloads_among(objects: Iterable[Manifest]) -> list[Manifest]:
    """Other API groups have kinds of the same names."""
    return [
        each
        for each in objects
        if each.get("kind") in WORKLOADS and str(each.get("apiVersion")).startswith("apps/")
    ]


def chosen_workloads(workloads: list[Manifest], patterns: Sequence[str]) -> list[Manifest]:
    if not workloads:
        raise SagekeelError("It holds no Deployment and no StatefulSet of apps/v1.")
    names = [name_of(workload) for workload in workloads]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            hint = did_you_mean(pattern, names) or f" It holds {_listed(names)}."
            raise SagekeelError(f"No Deployment or StatefulSet is named {shown(pattern)}.{hint}")
    if patterns:
        return [
            workload
            for workload in workloads
            if any(fnmatchcase(name_of(workload), pattern) for pattern in patterns)
        ]
    accelerated = [
        workload
        for workload in workloads
        if any(has_accelerator(container) for _, container in containers(workload))
    ]
    for candidates in (workloads, accelerated):
        if len(candidates) == 1:
            return candidates
    raise SagekeelError(f"Which of {_listed(names)} runs the model? Give --workload NAME.")


def check_shape(workload: Manifest) -> None:
    """Refuse what Kubernetes would, as far as the wiring depends on it."""
    name = value_at(workload, "metadata", "name")
    if not (isinstance(name, str) and name):
        raise SagekeelError(f"metadata.name is {shown(name)}; it must be text.")
    listed = value_at(workload, *POD, "containers")
    if not (isinstance(listed, list) and listed):
        raise SagekeelError("spec.template.spec.containers must list the pod's containers.")
    for path, (kind, words) in _SHAPES.items():
        value = value_at(workload, *path)
        if value is not None and not isinstance(value, kind):
            raise SagekeelError(
                f"{'.'.join(map(str, path))} is {shown(value)}; it must be {words}."
            )
    for _, container in containers(workload):
        if not isinstance(value_at(container, "name"), str):
            raise SagekeelError("Each container must have a name.")
        for port in tcp_ports(container):
            if complaint := _PORT.complaint("containerPort", value_at(port, "containerPort")):
                raise SagekeelError(complaint)


def model_container(workload: Manifest, name: str | None, known_ports: set[int]) -> Any:
    """`known_ports` are those at which the user, or else a Service, expects the model."""
    candidates = {container["name"]: container for container in servers(workload).values()}
    if name is not None:
        if name not in candidates:
            raise SagekeelError(f"It has no container {shown(name)}, only {_listed(candidates)}.")
        return candidates[name]
    if path := model_path(workload):
        return value_at(workload, *path)
    serving = [each for each in candidates.values() if known_ports & set(port_numbers(each))]
    if len(serving) == 1:
        return serving[0]
    raise SagekeelError(f"Which of {_listed(candidates)} is the model? Give --container NAME.")


def model_port(workload: Manifest, model: Any, service_ports: set[int]) -> int:
    """`service_ports` are the pod's ports to which Services lead."""
    declared = set(port_numbers(model))
    of_others = {
        port
        for _, container in containers(workload)
        if container is not model
        for port in port_numbers(container)
    }
    probed = {port_number(workload, value_at(model, kind, "httpGet", "port")) for kind in PROBES}
    candidates = service_ports - of_others or declared or {port for port in probed if port}
    if len(candidates) == 1:
        return candidates.pop()
    # A probe alone may be on a port for management, so it settles this only with another clue.
    for likely in (port_number(workload, "http"), *port_numbers(model)[:1]):
        if likely is not None and likely in candidates & probed:
            return likely
    if not candidates:
        raise SagekeelError("Nothing says where the model listens. Give --port PORT.")
    ports = _listed(map(str, sorted(candidates)))
    raise SagekeelError(f"On which of {ports} does the model take requests? Give --port PORT.")


def check_not_service_port(
    workload: Manifest, model: Any, port: int, services: Iterable[Manifest]
) -> None:
    """Refuse the port at which callers reach a Service, given in place of the model's own."""
    leads_to = {
        value_at(service, *path, "port"): port_number(workload, target)
        for service in services
        for path, target in target_ports(service)
        if isinstance(value_at(service, *path, "port"), int)
    }
    if leads_to.get(port) and port not in (*leads_to.values(), *port_numbers(model)):
        raise SagekeelError(
            f"{port} is a Service's port, which leads to the pod's port {leads_to[port]}. "
            "Give the port on which the model itself listens."
        )


def health_path(workload: Manifest, model: Any, port: int) -> str:
    """The path of the model's own probe, with readiness first."""
    for kind in PROBES:
        request = value_at(model, kind, "httpGet")
        if port_number(workload, value_at(request, "port")) != port:
            continue
        if str(request.get("scheme")).upper() == "HTTPS":
            raise SagekeelError(
                f"Its {kind} speaks HTTPS to port {port}, and the sidecar speaks plain HTTP to "
                "the model. Turn the model's TLS off."
            )
        if not request.get("httpHeaders"):  # The sidecar's check would lack them.
            return "/" + str(request.get("path") or "").removeprefix("/")
    raise SagekeelError(
        f"The model has no plain HTTP probe on port {port}. "
        "Give --health-path PATH, which it answers once it is ready."
    )


def own_sidecar(workload: Manifest) -> Any:
    """The sidecar's container, if the workload has one already."""
    path = sidecar_path(workload)
    return value_at(workload, *path) if path else None


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    text = ", ".join(names[:_MOST_LISTED])
    if len(names) > _MOST_LISTED:
        text += f" and {len(names) - _MOST_LISTED:,} more"
    return text or "nothing"
