"""Tells cdk-nag why a resource of ours breaks an AwsSolutions rule.

This goes through CDK, so cdk-nag is optional.
"""

import json
from typing import Any

from aws_cdk import Acknowledgment, Stack, Validations
from aws_cdk import aws_iam as iam
from constructs import IConstruct


def acknowledge(scope: IConstruct, rule: str, reason: str, **findings: Any) -> None:
    """Accept `rule` under `scope`.

    Args:
        findings: For the IAM rules, the only `Action`s, `Resource`s or `Policy`s to accept.
    """
    ids = [] if findings else [rule]
    for kind, values in Stack.of(scope).resolve(findings).items():
        ids += [f"{rule}[{kind}::{_spelled(value)}]" for value in values]
    rules = [Acknowledgment(id=f"AwsSolutions-{id}", reason=reason) for id in ids]
    Validations.of(scope).acknowledge(*rules)


def acknowledge_managed_policies(scope: IConstruct, reason: str) -> None:
    """Accept the managed policies that the roles under `scope` have now, and no later ones."""
    for role in scope.node.find_all():
        if isinstance(role, iam.CfnRole):
            acknowledge(role, "IAM4", reason, Policy=role.managed_policy_arns)


def _spelled(value: Any) -> str:
    """A resolved value as cdk-nag spells it in a finding."""
    match value:
        case str(text) | {"Fn::Sub": str(text)}:
            return text.replace("${", "<").replace("}", ">")
        case {"Fn::Join": [delimiter, parts]}:
            return str(delimiter).join(map(_spelled, parts))
        case {"Ref": name}:
            return f"<{name}>"
        case {"Fn::GetAtt": [resource, attribute]}:
            return f"<{resource}.{attribute}>"
    return json.dumps(value, separators=(",", ":"))
