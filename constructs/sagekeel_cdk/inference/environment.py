"""A container's environment variables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sagekeel.inference.manifest.kubernetes import DnsName
from sagekeel.problems import shown
from sagekeel_cdk.inference.option_checks import check_options


@dataclass(frozen=True)
class SecretKey:
    """One key of a Secret in the pod's namespace. Only the reference reaches the template."""

    name: str
    key: str = "token"

    def __post_init__(self) -> None:
        try:
            check_options("SecretKey", name=(self.name or "", DnsName))
        except ValueError:
            # What was given may be the secret itself, so the message does not repeat it.
            raise ValueError(
                "SecretKey: name must be the name of a Kubernetes Secret, not its content."
            ) from None

    def to_json(self) -> dict[str, str]:
        return {"name": self.name, "key": self.key}


type Environment = Mapping[str, str | float | bool | SecretKey]


def variables(subject: str, environment: Environment | None) -> list[dict[str, Any]] | None:
    """The `env` list. Kubernetes takes only text, so numbers and booleans are spelled out."""
    if not isinstance(environment, Mapping | None):
        raise ValueError(
            f"{subject}: environment is {shown(environment)}; it must map names to values."
        )
    if not environment:
        return None
    return [{"name": name, **_source(value)} for name, value in environment.items()]


def _source(value: object) -> dict[str, Any]:
    if isinstance(value, SecretKey):
        return {"valueFrom": {"secretKeyRef": value.to_json()}}
    if isinstance(value, bool):
        return {"value": str(value).lower()}
    return {"value": as_text(value)}


def as_text(value: object) -> Any:
    """A number, or a number token, as text. Anything else is left for the rules to judge."""
    return str(value) if type(value) in (int, float) else value
