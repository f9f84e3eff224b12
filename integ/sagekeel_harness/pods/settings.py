"""From what a user has (limits, an endpoint, a file, a cdk.out) to the sidecar's variables."""

from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike

from sagekeel import RequestLimits, SagekeelError
from sagekeel.inference.endpoint import Endpoint, endpoint_of
from sagekeel.inference.kinds import SETTING_PREFIX
from sagekeel.problems import did_you_mean
from sagekeel_harness.pods.sockets import Address
from sagekeel_nginx import SETTINGS

lazy from sagekeel.sources import load

type Source = RequestLimits | Endpoint | Mapping[str, str] | str | PathLike[str]
type Option = str | float | bool


def settings_of(source: Source, name: str | None, options: Mapping[str, Option]) -> dict[str, str]:
    """The variables for `source`, with `options` such as `queue_timeout=1` on top."""
    if isinstance(source, str | PathLike):
        source = endpoint_in(source, name)
    if isinstance(source, RequestLimits):
        return _variables({**asdict(source), **options})
    given = source if isinstance(source, Mapping) else source.sidecar_settings
    if strays := [key for key in given if not str(key).upper().startswith(SETTING_PREFIX)]:
        raise ValueError(
            f"{strays[0]} is not a SAGEKEEL_* variable. "
            "For a manifest's, use RequestLimits.from_json."
        )
    return {key: str(value) for key, value in given.items()} | _variables(options)


def address_variables(address: Address, upstream: tuple[str, int]) -> dict[str, str]:
    model_host, model_port = upstream
    if ":" in model_host:
        model_host = f"[{model_host}]"
    return _variables(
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


def _variables(options: Mapping[str, Option]) -> dict[str, str]:
    known = {
        setting.variable.removeprefix(SETTING_PREFIX).lower(): setting.variable
        for setting in SETTINGS
    }
    for name in options.keys() - known:
        raise ValueError(f"The sidecar has no setting {name!r}.{did_you_mean(name, known)}")
    return {
        known[name]: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in options.items()
    }
