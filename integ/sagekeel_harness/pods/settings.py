"""From what a user has (limits, an endpoint, a file, a cdk.out) to the sidecar's variables."""

from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike

from sagekeel import RequestLimits, SagekeelError
from sagekeel.inference.endpoint import Endpoint, endpoint_of
from sagekeel_harness.pods.sockets import Address
from sagekeel_nginx.settings import BY_NAME, PREFIX, Option, variables_for
lazy from sagekeel.sources import load

type Source = RequestLimits | Endpoint | Mapping[str, str] | str | PathLike[str]

PEERS = BY_NAME["peers"].variable


def settings_of(
    source: Source, name: str | None, options: Mapping[str, Option | None]
) -> dict[str, str]:
    """The variables for `source`, with `options` such as `queue_timeout=1` on top."""
    return _variables_in(source, name) | variables_for(options)


def _variables_in(source: Source, name: str | None) -> dict[str, str]:
    if isinstance(source, str | PathLike):
        source = endpoint_in(source, name)
    if isinstance(source, RequestLimits):
        return variables_for(asdict(source))
    if isinstance(source, Endpoint):
        # Its peers are a cluster's pods. A local pod must never look for them, or hand them work.
        return {key: value for key, value in source.sidecar_settings.items() if key != PEERS}
    for key in source:
        if not str(key).upper().startswith(PREFIX):
            raise ValueError(
                f"{key} is not a SAGEKEEL_* variable. "
                "For a manifest's, use RequestLimits.from_json."
            )
    return {key: str(value) for key, value in source.items()}


def address_variables(address: Address, upstream: tuple[str, int]) -> dict[str, str]:
    model_host, model_port = upstream
    if ":" in model_host:
        model_host = f"[{model_host}]"
    return variables_for(
        {
            "listen": f"{address.host}:{address.port}",
            "admin_listen": f"{address.host}:{address.admin_port}",
            "upstream": f"{model_host}:{model_port}",
        }
    )


def endpoint_in(path: str | PathLike[str], name: str | None) -> Endpoint:
    """The endpoint of that name in a file or a cdk.out; with no name, its only one."""
    manifests = [
        document.data
        for document in load(path, stand_ins=True).documents
        if document.kind == "manifest"
    ]
    endpoints = [endpoint for manifest in manifests if (endpoint := endpoint_of(manifest))]
    chosen = [endpoint for endpoint in endpoints if name in (None, endpoint.name)]
    names = ", ".join(endpoint.name for endpoint in endpoints)
    if not endpoints:
        raise SagekeelError(f"{path} has no endpoint.")
    if not chosen:
        raise SagekeelError(f"{path} has no endpoint named {name!r}. It has: {names}.")
    if any(endpoint != chosen[0] for endpoint in chosen):
        fix = "Give the path of one stack's template." if name else "Choose one with name=."
        raise SagekeelError(f"{path} has several endpoints: {names}. {fix}")
    return chosen[0]
