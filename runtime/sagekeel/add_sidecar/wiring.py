"""Changes workloads and their Services in place, so that requests pass through the sidecar."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sagekeel.add_sidecar import discovery
from sagekeel.add_sidecar.advice import advice_on, two_steps
from sagekeel.add_sidecar.discovery import name_of, title_of
from sagekeel.add_sidecar.options import Options
from sagekeel.add_sidecar.plan import PEERS, Plan, plan_for
from sagekeel.errors import SagekeelError
from sagekeel.inference.containers import PROBES, port_names, port_number, tcp_ports
from sagekeel.inference.kinds import POD, Manifest
from sagekeel.inference.pod import networking
from sagekeel.inference.pod.sidecar import (
    SCRAPE,
    SCRAPE_PORT,
    STOP_DELAY_BEHIND_LOAD_BALANCER,
    STOP_DELAY_SECONDS,
    scrape_annotations,
    with_sidecar,
)
from sagekeel.inference.services import (
    SelectorIndex,
    Services,
    is_headless,
    pod_labels,
    target_ports,
)
from sagekeel.nested import mapping_at, merged, value_at

_MODEL_PORT_NAME = "sagekeel-model"
_LOAD_BALANCER_KINDS = ("Ingress", "HTTPRoute", "TargetGroupBinding")
_AUTOSCALER_KINDS = ("HorizontalPodAutoscaler", "ScaledObject")


@dataclass(frozen=True)
class _Route:
    """One port of a Service, as it led to one workload's pods before any change."""

    service: Manifest
    service_port: dict[str, Any]
    workload: Manifest
    pod_port: int
    pod_port_names: list[Any]

    @property
    def target(self) -> Any:
        return self.service_port.get("targetPort") or self.service_port["port"]


def wire(objects: list[Manifest], options: Options) -> tuple[list[Manifest], list[str]]:
    """Returns the objects to add, and notes for the user."""
    workloads = discovery.workloads_among(objects)
    services = Services(objects)
    plans = list(_plans(objects, workloads, services, options))
    routes = {id(workload): list(_routes(workload, services)) for workload in workloads}
    policies = SelectorIndex(
        (each for each in objects if each.get("kind") == "NetworkPolicy"),
        ("spec", "podSelector", "matchLabels"),
    )
    notes = []
    for plan in plans:
        notes += [f"{title_of(plan.workload)}: {note}" for note in advice_on(plan, policies)]
        _change_pod(plan)
        own_routes = [
            route
            for route in routes[id(plan.workload)]
            if route.pod_port in (plan.model_port, plan.sidecar.port)
            and not is_headless(route.service)
        ]
        if not options.keep_services:
            notes += _lead_to_sidecar(plan, own_routes)
        _scrape_through_service(plan, [route.service for route in own_routes], options)
    _check_routes(routes, plans)
    return _peers_services(plans, objects), list(dict.fromkeys(notes))


def _plans(
    objects: list[Manifest], workloads: list[Manifest], services: Services, options: Options
) -> Iterator[Plan]:
    autoscaled = {
        str(value_at(each, "spec", "scaleTargetRef", "name"))
        for each in objects
        if each.get("kind") in _AUTOSCALER_KINDS
    }
    stop_delay = options.stop_delay_seconds
    if stop_delay is None:
        has_load_balancer = any(map(_is_load_balancer, objects))
        stop_delay = STOP_DELAY_BEHIND_LOAD_BALANCER if has_load_balancer else STOP_DELAY_SECONDS
    for workload in discovery.chosen_workloads(workloads, options.workloads):
        try:
            yield plan_for(
                workload,
                services.selecting(workload),
                options,
                is_autoscaled=name_of(workload) in autoscaled,
                stop_delay_seconds=stop_delay,
            )
        except SagekeelError as error:
            raise SagekeelError(f"{title_of(workload)}: {error}") from None


def _is_load_balancer(manifest: Manifest) -> bool:
    is_such_service = value_at(manifest, "spec", "type") == "LoadBalancer"
    return is_such_service or manifest.get("kind") in _LOAD_BALANCER_KINDS


def _routes(workload: Manifest, services: Services) -> Iterator[_Route]:
    for service in services.selecting(workload):
        for path, target in target_ports(service):
            if number := port_number(workload, target):
                names = port_names(workload, number)
                yield _Route(service, value_at(service, *path), workload, number, names)


def _change_pod(plan: Plan) -> None:
    spec = plan.workload["spec"]
    present = discovery.own_sidecar(plan.workload)
    if present is None:
        _hand_over_port_name(plan)
        spec["template"] = with_sidecar(spec["template"], plan.model["name"], plan.sidecar)
        return
    # What the user has changed since, such as its resources, is kept.
    container = plan.sidecar.container()
    changes = {key: container[key] for key in ("image", "env", "ports", "lifecycle")}
    present.update(merged(present, changes, lambda item: str(value_at(item, "name") or "")))
    pod = value_at(plan.workload, *POD)
    pod["terminationGracePeriodSeconds"] = plan.sidecar.grace_seconds_in(pod)


def _hand_over_port_name(plan: Plan) -> None:
    """Give the model's port another name, since the sidecar takes the one that it had.

    Kubernetes looks a target port's name up in each pod. So during the first rollout, one Service
    leads to the model in the old pods and to the sidecar in the new.
    """
    name = plan.sidecar.port_name
    for port in tcp_ports(plan.model):
        if value_at(port, "name") == name:
            port["name"] = _MODEL_PORT_NAME
    handlers = [plan.model.get(kind) for kind in PROBES]
    handlers += mapping_at(plan.model, "lifecycle").values()
    for handler in handlers:
        for action in ("httpGet", "tcpSocket"):
            if value_at(handler, action, "port") == name:
                mapping_at(handler, action)["port"] = _MODEL_PORT_NAME


def _lead_to_sidecar(plan: Plan, routes: list[_Route]) -> Iterator[str]:
    name = plan.sidecar.port_name
    for route in routes:
        if route.pod_port != plan.model_port:
            continue
        route.service_port["targetPort"] = name
        if plan.is_first_time and name not in route.pod_port_names:
            yield two_steps(route.service, plan)


def _scrape_through_service(plan: Plan, services: list[Manifest], options: Options) -> None:
    """A pod's annotations name one port to scrape, so a Service's name the other."""
    of_pod = mapping_at(plan.workload, "spec", "template", "metadata", "annotations")
    of_services = [mapping_at(service, "metadata", "annotations") for service in services]
    if of_pod.get(SCRAPE) != "true" or SCRAPE_PORT not in of_pod:
        return
    if not services or any(SCRAPE in annotations for annotations in of_services):
        return
    if of_pod[SCRAPE_PORT] != str(plan.sidecar.admin_port):
        added = scrape_annotations(plan.sidecar.admin_port)
    elif options.model_metrics_path:
        added = scrape_annotations(plan.model_port, options.model_metrics_path)
    else:
        return
    mapping_at(services[0], "metadata")["annotations"] = of_services[0] | added


def _check_routes(routes: dict[int, list[_Route]], plans: list[Plan]) -> None:
    """A Service that selects several workloads must still reach each."""
    sidecar_ports = {id(plan.workload): plan.sidecar.port for plan in plans}
    for workload_id, own_routes in routes.items():
        for route in own_routes:
            now = port_number(route.workload, route.target)
            if now is None or now not in (route.pod_port, sidecar_ports.get(workload_id)):
                raise SagekeelError(
                    f"The {title_of(route.service)} would no longer reach the "
                    f"{title_of(route.workload)}, which it also selects. Name that one's port "
                    f"{route.pod_port} {route.target}, or choose both with --workload."
                )


def _peers_services(plans: list[Plan], objects: list[Manifest]) -> list[Manifest]:
    existing = {_identity(each): each for each in objects if each.get("kind") == "Service"}
    added = []
    for plan in plans:
        metadata = plan.workload["metadata"]
        if plan.sidecar.variables.get(PEERS) != networking.peers_host(metadata):
            continue
        selector = _selector(plan.workload)
        service = networking.peers_service(metadata, selector, plan.sidecar)
        present = existing.setdefault(_identity(service), service)
        if present is service:
            added.append(service)
        elif not (is_headless(present) and mapping_at(present, "spec", "selector") == selector):
            raise SagekeelError(
                f"{title_of(plan.workload)}: Its pods would find each other by the "
                f"{title_of(service)}, and that name is taken. Give --peers HOST or --no-peers."
            )
    return added


def _selector(workload: Manifest) -> dict[str, Any]:
    """A Service cannot select by expressions, so it then takes all of the pod's labels."""
    selector = mapping_at(workload, "spec", "selector")
    labels = mapping_at(selector, "matchLabels")
    if labels and not selector.get("matchExpressions"):
        return labels
    if not pod_labels(workload):
        raise SagekeelError(f"{title_of(workload)}: Its pods have no labels to select them by.")
    return pod_labels(workload)


def _identity(manifest: Manifest) -> tuple[str, str]:
    return str(value_at(manifest, "metadata", "namespace")), name_of(manifest)
