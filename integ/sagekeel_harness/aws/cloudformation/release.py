"""A template, with the parameters and tags that it is deployed with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from sagekeel.errors import SagekeelError
from sagekeel.nested import mapping_at, value_at
from sagekeel.sources.files import parse_text
from sagekeel.sources.parsed import ParseError


@dataclass(frozen=True)
class Release:
    body: str = field(default="{}", compare=False)
    template: Mapping[str, Any] = field(default_factory=dict)
    parameters: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, body: str, parameters: Mapping[str, str], tags: Mapping[str, str]) -> Self:
        """Raises SagekeelError, in CloudFormation's words."""
        template = _parse_template(body)
        return cls(body, template, _with_defaults(template, parameters), tags)

    @property
    def resources(self) -> dict[str, Any]:
        return mapping_at(self.template, "Resources")

    def parameter_type(self, name: str) -> str:
        return str(value_at(self.template, "Parameters", name, "Type"))

    def is_in_ssm(self, name: str) -> bool:
        """Whether that parameter gives the name of an SSM parameter, which holds the value."""
        return self.parameter_type(name).startswith("AWS::SSM::Parameter::Value")


def _parse_template(body: str) -> dict[str, Any]:
    try:
        template = next((parsed.value for parsed in parse_text(body)), None)
    except ParseError as error:
        raise SagekeelError(f"Template format error: line {error.line}: {error}") from None
    resources = mapping_at(template, "Resources")
    if not resources:
        raise SagekeelError("Template format error: At least one Resources member must be defined.")
    if not all(isinstance(value_at(resource, "Type"), str) for resource in resources.values()):
        raise SagekeelError(
            "Template format error: Every Resources object must contain a Type member."
        )
    return mapping_at(template)


def _with_defaults(template: Mapping[str, Any], given: Mapping[str, str]) -> dict[str, str]:
    declared = mapping_at(template, "Parameters")
    values = {
        name: str(parameter["Default"])
        for name, parameter in declared.items()
        if "Default" in mapping_at(parameter)
    }
    values.update(given)
    if missing := sorted(declared.keys() - values.keys()):
        raise SagekeelError(f"Parameters: [{', '.join(missing)}] must have values")
    if undeclared := sorted(values.keys() - declared.keys()):
        raise SagekeelError(f"Parameters: [{', '.join(undeclared)}] do not exist in the template")
    return values
