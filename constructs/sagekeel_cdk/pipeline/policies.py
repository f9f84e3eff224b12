"""Attaches what a pipeline's steps need to its roles."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from aws_cdk import Annotations, Names
from aws_cdk import aws_iam as iam

from sagekeel.permissions.required import required_permissions
from sagekeel.permissions.role_policy import RolePolicy
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.images import grant_pull, region_of
from sagekeel_cdk.pipeline.render_context import RenderContext

UNGRANTED = "sagekeel:ungranted"
"""The id of the warning about access that the user must grant."""
OTHER_REGION = "sagekeel:other-region"
"""The id of the warning about an image that no role could pull, since it is in another region."""


class _Grantee(NamedTuple):
    policy_id: str
    label: str
    role: iam.IRole
    needs: RolePolicy


def attach_policies(
    definition: Mapping[str, Any],
    context: RenderContext,
    role: iam.IRole,
    job_role: iam.IRole | None,
) -> list[iam.Policy]:
    """One policy for each role, in the pipeline's stack: a role from another makes no cycle."""
    grants = required_permissions(definition, context.account, context.key_arns, context.queue_arns)
    grantees = [_Grantee("Policy", "the pipeline's role", role, grants.pipeline)]
    for arn, step_role in context.roles.items():
        if arn not in grants.jobs:
            continue
        if step_role is job_role:
            policy_id = "JobPolicy"
            label = "the pipeline's job_role"
        else:
            policy_id = f"JobPolicy{step_role.node.addr[2:10]}"
            label = "the step's role"
        grantees.append(_Grantee(policy_id, label, step_role, grants.jobs[arn]))

    # Unique in the account, because an imported role may serve one stack in several regions.
    suffix = f"{Names.unique_resource_name(context.scope, max_length=64)}-{context.account.region}"
    policies = [_attach_policy(grantee, suffix, context) for grantee in grantees]
    for statements in context.statements.values():
        policies[0].add_statements(*statements)
    _warn_of_gaps(grantees, context)
    _warn_of_other_regions([grants.pipeline, *grants.jobs.values()], context)
    return policies


def _attach_policy(grantee: _Grantee, name_suffix: str, context: RenderContext) -> iam.Policy:
    policy = iam.Policy(
        context.scope,
        grantee.policy_id,
        policy_name=f"{grantee.policy_id}-{name_suffix}",
        document=iam.PolicyDocument.from_json({"Statement": grantee.needs.to_json()}),
    )
    # A role that may not be changed refuses, and CDK then leaves the policy out.
    grantee.role.attach_inline_policy(policy)
    for uri in grantee.needs.images:
        grant_pull(context.images.get(uri, uri), policy)
    return policy


def _warn_of_gaps(grantees: list[_Grantee], context: RenderContext) -> None:
    warnings = [
        f"{step}: sagekeel cannot tell {what}. Grant that to {grantee.label} yourself."
        for grantee in grantees
        for step, what in grantee.needs.gaps
        if step not in context.statements
    ]
    if warnings:
        Annotations.of(context.scope).add_warning_v2(UNGRANTED, "\n".join(dict.fromkeys(warnings)))


def _warn_of_other_regions(policies: list[RolePolicy], context: RenderContext) -> None:
    region = context.account.region
    if is_unresolved(region):
        return
    images = dict.fromkeys(uri for policy in policies for uri in policy.images)
    warnings = [
        f"The image {uri} is in {region_of(uri)}, but SageMaker pulls only from the pipeline's "
        f"region, {region}. Copy it there; for one of AWS's images, use ContainerImage."
        for uri in images
        if region_of(uri) not in (None, region)
    ]
    if warnings:
        Annotations.of(context.scope).add_warning_v2(OTHER_REGION, "\n".join(warnings))
