"""Checks that requests pass through our sidecar to the model, and that a stop loses none."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from sagekeel.inference.containers import (
    is_ordinary,
    local_upstream_port,
    model_path,
    port_number,
    port_numbers,
    servers,
)
from sagekeel.inference.kinds import POD, sidecar_path, sidecar_variables
from sagekeel.inference.services import Services, is_headless, target_ports
from sagekeel.inference.variables import setting_in, variables_of
from sagekeel.lint.manifest.schema import is_number
from sagekeel.nested import items_at, value_at
from sagekeel.problems import Code, Path, Problem, shown
from sagekeel.tokens import is_unresolved
from sagekeel_nginx import WRITABLE_FOLDER
from sagekeel_nginx.settings import BY_NAME

QUEUE_CUT_SHORT = Code("SK440", "warning")
WRONG_UPSTREAM = Code("SK441", "error")
BYPASSED = Code("SK442", "error")
ALSO_BYPASSED = Code("SK443", "warning")
NOWHERE_TO_WRITE = Code("SK444", "error")
UNSAFE_STOP = Code("SK445", "warning")

_DEFAULT_GRACE_SECONDS = 30


def wiring_problems(workload: Mapping[str, Any], services: Services) -> Iterator[Problem]:
    sidecar = sidecar_path(workload) or ()
    variables = variables_of(workload)
    yield from _upstream_problems(workload, sidecar)
    yield from _service_problems(workload, sidecar, variables, services)
    yield from _scratch_problems(workload, sidecar)
    yield from _stop_problems(workload, sidecar)
    yield from _grace_problems(workload, variables)


def _upstream_problems(workload: Mapping[str, Any], sidecar: Path) -> Iterator[Problem]:
    upstream = local_upstream_port(workload)
    declared = [port for server in servers(workload).values() for port in port_numbers(server)]
    if model := model_path(workload):
        model_ports = port_numbers(value_at(workload, *model))
    else:
        model_ports = declared
    # A container need not declare its ports, and then nothing is known.
    if upstream is None or upstream in declared or not model_ports:
        return
    variable = BY_NAME["upstream"].variable
    entry = sidecar_variables(workload, sidecar).get(variable)
    yield WRONG_UPSTREAM.at(
        (*entry, "value") if entry else (*sidecar, "env"),
        f"The sidecar sends requests to port {upstream}, but the model declares only "
        f"{', '.join(map(str, model_ports))}. Set {variable} to 127.0.0.1:{model_ports[0]}, "
        "or declare the port.",
    )


def _service_problems(
    workload: Mapping[str, Any], sidecar: Path, variables: Mapping[str, str], services: Services
) -> Iterator[Problem]:
    listen = setting_in(variables, "listen")
    upstream = local_upstream_port(workload)
    if listen is None or upstream is None:
        return
    bypassing = []
    sidecar_is_reached = False
    for service in services.selecting(workload):
        if is_headless(service):
            continue
        ports = [port_number(workload, target) for _, target in target_ports(service)]
        if listen.port in ports:
            sidecar_is_reached = True
        if upstream in ports:
            bypassing.append(value_at(service, "metadata", "name"))
    # Beside a way in through the sidecar, one around it may be meant, as for metrics.
    code = ALSO_BYPASSED if sidecar_is_reached else BYPASSED
    for name in bypassing:
        yield code.at(
            sidecar,
            f"The Service {shown(name)} leads to the model's port, {upstream}, so its requests "
            f"pass no limit. Make its targetPort the sidecar's, {listen.port}.",
        )


def _scratch_problems(workload: Mapping[str, Any], sidecar: Path) -> Iterator[Problem]:
    container = value_at(workload, *sidecar)
    place = (*sidecar, "securityContext", "readOnlyRootFilesystem")
    if value_at(workload, *place) is not True:
        return
    folder = WRITABLE_FOLDER
    for _, variable in items_at(container, "env"):
        if value_at(variable, "name") == "TMPDIR":
            folder = value_at(variable, "value")
    if not isinstance(folder, str) or is_unresolved(folder):
        return
    if is_unresolved(value_at(container, "volumeMounts")):
        return
    for _, mount in items_at(container, "volumeMounts"):
        mount_path = str(value_at(mount, "mountPath"))
        holds_folder = is_unresolved(mount_path) or PurePosixPath(folder).is_relative_to(mount_path)
        if holds_folder and value_at(mount, "readOnly") is not True:
            return
    yield NOWHERE_TO_WRITE.at(
        place,
        f"The sidecar writes to {folder}, and its root is read-only. Mount an emptyDir there.",
    )


def _stop_problems(workload: Mapping[str, Any], sidecar: Path) -> Iterator[Problem]:
    model = model_path(workload)
    if model is None:
        return
    # Only a container that declares the sidecar's upstream is surely the model.
    if local_upstream_port(workload) not in port_numbers(value_at(workload, *model)):
        return
    if is_ordinary(model) and not value_at(workload, *model, "lifecycle", "preStop"):
        yield UNSAFE_STOP.at(
            model,
            "A stopping pod signals the model at once, while the sidecar still holds requests for "
            "it. Move the model to initContainers, with restartPolicy: Always.",
        )
    if not value_at(workload, *sidecar, "lifecycle", "preStop"):
        yield UNSAFE_STOP.at(
            sidecar,
            "The sidecar has no preStop hook, so it closes its port while requests are still sent "
            "there. Give it the hook that `sagekeel add-sidecar` writes.",
        )


def _grace_problems(workload: Mapping[str, Any], variables: Mapping[str, str]) -> Iterator[Problem]:
    wait = setting_in(variables, "queue_timeout")
    if not setting_in(variables, "max_queue_size") or wait is None:
        return
    path = (*POD, "terminationGracePeriodSeconds")
    grace = value_at(workload, *path)
    if grace is None:
        grace = _DEFAULT_GRACE_SECONDS
    if is_number(grace) and grace <= wait:
        yield QUEUE_CUT_SHORT.at(
            path,
            f"A stopping pod is killed after {grace} s, but a request may wait {wait:g} s for a "
            "slot. Raise terminationGracePeriodSeconds above that wait plus your longest request.",
        )
