"""Checks the parameters that a schedule or a rule starts a pipeline with.

SageMaker refuses such a start only when it happens, and by default nobody is told.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import jsii
from aws_cdk import CfnResource, Stack
from constructs import Construct, IValidation

from sagekeel.nested import items_at, value_at
from sagekeel.pipeline.parameters import bind_parameters
from sagekeel.tokens import is_unresolved

# The attribute of CDK's resource that holds its targets.
_TARGETS = {"AWS::Scheduler::Schedule": "target", "AWS::Events::Rule": "targets"}


def check_start_parameters(definition: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Raise ValueError if SageMaker would not start the pipeline with these."""
    declared = []
    values = dict(given)
    for _, parameter in items_at(definition, "Parameters"):
        name = value_at(parameter, "Name")
        if not isinstance(name, str) or is_unresolved(name):
            return
        if _is_known_later(given.get(name, parameter.get("DefaultValue"))):
            # Any value will do, so check only that it is given.
            declared.append({"Name": name, "Type": "String"})
            values[name] = "later"
        else:
            declared.append(parameter)
    if not any(map(is_unresolved, given)):
        bind_parameters({"Parameters": declared}, values)


def _is_known_later(value: object) -> bool:
    """A token, an intrinsic, a path in the event, or one of Scheduler's context attributes."""
    if isinstance(value, str) and (value.startswith("$") or "<aws.scheduler." in value):
        return True
    return isinstance(value, dict) or is_unresolved(value)


@jsii.implements(IValidation)
class TriggerValidation:
    """Finds the schedules and rules in the app that start one pipeline, and checks each."""

    def __init__(self, pipeline: Construct, arn: str, definition: Mapping[str, Any]) -> None:
        self._pipeline = pipeline
        self._arn = arn
        self._definition = definition

    def validate(self) -> list[str]:
        errors = []
        for trigger, parameters in self._starts():
            try:
                check_start_parameters(self._definition, parameters)
            except ValueError as error:
                errors.append(f"{trigger.node.path} could not start it. {error}")
        return errors

    def _starts(self) -> Iterator[tuple[CfnResource, dict[str, Any]]]:
        for child in self._pipeline.node.root.node.find_all():
            if not isinstance(child, CfnResource):
                continue
            attribute = _TARGETS.get(child.cfn_resource_type)
            given = getattr(child, attribute, None) if attribute else None
            for target in given if isinstance(given, list) else [given]:
                if getattr(target, "arn", None) == self._arn:
                    yield child, _parameters_of(child, target)


def _parameters_of(trigger: CfnResource, target: Any) -> dict[str, Any]:
    resolved = Stack.of(trigger).resolve(target)
    entries = items_at(resolved, "sageMakerPipelineParameters", "pipelineParameterList")
    return {
        entry["name"]: entry["value"] for _, entry in entries if isinstance(entry.get("name"), str)
    }
