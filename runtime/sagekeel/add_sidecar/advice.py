"""What `add-sidecar` cannot do by itself, in words for the user."""

from collections.abc import Iterator

from sagekeel.add_sidecar.discovery import title_of
from sagekeel.add_sidecar.plan import Plan
from sagekeel.inference.containers import is_ordinary, port_number, servers, tcp_ports
from sagekeel.inference.kinds import Manifest
from sagekeel.inference.services import SelectorIndex, is_headless, target_ports
from sagekeel.inference.variables import setting_in
from sagekeel.nested import value_at


def two_steps(service: Manifest, plan: Plan) -> str:
    workload = plan.workload
    rollout = f"{workload['kind'].lower()}/{workload['metadata']['name']}"
    return (
        f"{title_of(workload)}: The model's port has no name, so the changed {title_of(service)} "
        "cannot reach pods without the sidecar. If any are running, deploy in two steps:\n"
        "  1. Apply what this command prints with --keep-services, and wait for "
        f"`kubectl rollout status {rollout}`.\n"
        "  2. Apply what it prints without that flag."
    )


def advice_on(plan: Plan, network_policies: SelectorIndex) -> Iterator[str]:
    """For a workload that has not been changed yet."""
    if setting_in(plan.sidecar.variables, "max_concurrent_requests") == 0:
        yield "The sidecar will limit nothing. Give --max-concurrent-requests N."
    if not plan.is_first_time:
        return
    yield from _ways_around(plan)
    for policy in network_policies.selecting(plan.workload):
        yield (
            f"First make sure that the {title_of(policy)} lets callers reach port "
            f"{plan.sidecar.port}, and these pods reach each other there and at "
            f"{plan.sidecar.admin_port}."
        )
    if value_at(plan.workload, "spec", "strategy", "type") == "Recreate":
        yield "Its strategy is Recreate, so each rollout stops all pods before it starts any."
    others = [
        container["name"]
        for path, container in servers(plan.workload).items()
        if is_ordinary(path) and container is not plan.model
    ]
    if others:
        yield (
            f"The model now starts before {', '.join(others)}, and stops later. Move any that it "
            "needs to initContainers, with restartPolicy: Always."
        )


def _ways_around(plan: Plan) -> Iterator[str]:
    port = plan.sidecar.port
    leading = [
        service
        for service in plan.services
        if any(
            port_number(plan.workload, target) == plan.model_port
            for _, target in target_ports(service)
        )
    ]
    for service in filter(is_headless, leading):
        yield f"Callers of the headless {title_of(service)} must use port {port} to be limited."
    if not leading:
        yield (
            f"No Service here leads to the model's port, {plan.model_port}. Send requests to port "
            f"{port}, which is named {plan.sidecar.port_name}."
        )
    for declared in tcp_ports(plan.model):
        if value_at(declared, "containerPort") == plan.model_port and declared.get("hostPort"):
            yield f"Requests to hostPort {declared['hostPort']} still go around the sidecar."
