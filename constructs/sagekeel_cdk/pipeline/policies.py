"""Attaches what a pipeline's steps need to its roles."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from aws_cdk import Annotations, Names
from aws_cdk import aws_iam as iam

from sagekeel.permissions.required import required_permissions
from sagekeel_cdk.images import grant_pull
from sagekeel_cdk.pipeline.supplies import Supplies

if TYPE_CHECKING:
    from sagekeel_cdk.pipeline.pipeline import Pipeline

UNGRANTED = "sagekeel:ungranted"
"""The id of the warning about access that the user must grant."""


def attach_policies(
    pipeline: "Pipeline", definition: Mapping[str, Any], supplies: Supplies
) -> list[iam.Policy]:
    """One policy for each role. They live in the pipeline's stack, so a role from another stack makes no cycle."""
    needs = required_permissions(
        definition, supplies.account, supplies.key_arns, supplies.queue_arns
    )
    holders = [("Policy", "role", pipeline.role, needs.pipeline)]
    for arn, role in supplies.roles.items():
        if arn in needs.jobs:
            is_shared = role is pipeline._job_role
            id = "JobPolicy" if is_shared else f"JobPolicy{role.node.addr[2:10]}"
            holders.append((id, "job_role" if is_shared else "", role, needs.jobs[arn]))

    policies, gaps = [], []
    for id, attribute, role, needed in holders:
        document = iam.PolicyDocument.from_json({"Statement": needed.to_json()})
        # The name is unique in the account, because an imported role may serve the same stack in several regions.
        name = (
            f"{id}-{Names.unique_resource_name(pipeline, max_length=64)}-{supplies.account.region}"
        )
        policy = iam.Policy(pipeline, id, policy_name=name, document=document)
        role.attach_inline_policy(
            policy
        )  # A role that may not be changed refuses, and CDK leaves the policy out.
        for uri in needed.images:
            grant_pull(supplies.images.get(uri, uri), policy)
        policies.append(policy)
        holder = f"the pipeline's {attribute}" if attribute else "the step's role"
        gaps += [
            f"{step}: sagekeel cannot tell {what}. Grant that to {holder} yourself."
            for step, what in needed.gaps
            if step not in supplies.statements
        ]
    policies[0].add_statements(
        *(statement for given in supplies.statements.values() for statement in given)
    )
    if gaps:
        Annotations.of(pipeline).add_warning_v2(UNGRANTED, "\n".join(dict.fromkeys(gaps)))
    return policies
