"""The policies of a pipeline's roles, which each step's type adds its needs to.

The pipeline's role starts jobs and reads their results. The role that a request names runs the
user's code.
"""

import re
from collections.abc import Mapping
from typing import Any

from sagekeel.nested import mapping_at
from sagekeel.permissions.account import Account
from sagekeel.permissions.athena import allow_query
from sagekeel.permissions.role_policy import RolePolicy
from sagekeel.permissions.uses import Use
from sagekeel.pipeline.declarations import Declarations, steps_behind
from sagekeel.tokens import is_unresolved, token_for

ANY_IMAGE = token_for("image")
"""Stands for an image that is chosen only when the pipeline runs."""

_LOGS = (
    "logs:CreateLogGroup",
    "logs:CreateLogStream",
    "logs:DescribeLogStreams",
    "logs:PutLogEvents",
)
_OWN_METRICS = {
    "StringLike": {"cloudwatch:namespace": ["*SageMaker*", "*Sagemaker*", "*sagemaker*"]}
}
_NETWORK = (
    "ec2:CreateNetworkInterface",
    "ec2:CreateNetworkInterfacePermission",
    "ec2:DeleteNetworkInterface",
    "ec2:DeleteNetworkInterfacePermission",
    "ec2:DescribeDhcpOptions",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSecurityGroups",
    "ec2:DescribeSubnets",
    "ec2:DescribeVpcs",
)
_TEMPORARY_ENDPOINT = (
    "CreateEndpoint",
    "DeleteEndpoint",
    "DescribeEndpoint",
    "InvokeEndpoint",
    "AddTags",
    "ListTags",
    "CreateEndpointConfig",
    "DeleteEndpointConfig",
    "DescribeEndpointConfig",
)
_STARTS_WITH_BUCKET = re.compile(r"s3://[^/]+/")


class Grants:
    """One policy for the pipeline's role, and one for each role that runs a job.

    Args:
        uses: What each step's request names, by the step's name.
        key_arns: The key of each encrypted bucket and queue, by its name or URL.
        queue_arns: The ARN of each queue that was given as an object, by its URL.
    """

    def __init__(
        self,
        declarations: Declarations,
        uses: Mapping[str, list[Use]],
        account: Account,
        key_arns: Mapping[str, str],
        queue_arns: Mapping[str, str],
    ) -> None:
        self.declarations = declarations
        self.uses = uses
        self.account = account
        self.key_arns = key_arns
        self.queue_arns = queue_arns
        self.pipeline = RolePolicy(account, key_arns)
        self.jobs: dict[str, RolePolicy] = {}
        """By the role's ARN."""

    def job_roles(self, step_name: str) -> dict[str, RolePolicy]:
        """The policy of each role that a step's request names, by the role's ARN."""
        roles = {}
        for access, value in self.uses.get(step_name, []):
            if access == "role" and (arn := self.declarations.whole_text(value)):
                roles[arn] = self._job_policy(arn)
        return roles

    def allow(self, role: RolePolicy, step_name: str, use: Use) -> None:
        """Let `role` use what a step names. Roles and training plans are the caller's to grant."""
        match use.access:
            case "read" | "write":
                self._allow_objects(role, step_name, use)
            case "delete":
                self._allow_deletion(role, step_name, use.value)
            case "image":
                role.images[self.declarations.whole_text(use.value) or ANY_IMAGE] = None
            case "key":
                if key := self.text_or_gap(role, step_name, "its KMS key", use.value):
                    role.use_key(key)
            case "vpc":
                # SageMaker tries these without a resource before it starts a job.
                role.allow(_NETWORK, ["*"])
            case "function":
                if arn := self.text_or_gap(role, step_name, "its function", use.value):
                    role.allow(["lambda:InvokeFunction"], [arn])
            case "topic":
                if arn := self.text_or_gap(role, step_name, "its SNS topic", use.value):
                    role.allow(["sns:Publish"], [arn])
            case "feature_group":
                if name := self.text_or_gap(role, step_name, "its feature group", use.value):
                    arns = self.account.sagemaker("feature-group", name)
                    role.allow_sagemaker(["DescribeFeatureGroup", "PutRecord"], arns)
            case "athena":
                self._allow_query(role, step_name, mapping_at(use.value))
            case "other":
                role.gaps.append((step_name, f"what its {use.value} needs"))

    def text_or_gap(self, role: RolePolicy, step_name: str, what: str, value: Any) -> str | None:
        """The text of `value`. If only a run would give it, `what` is noted as a gap."""
        text = self.declarations.whole_text(value)
        if text is None:
            role.gaps.append((step_name, what))
        return text

    def allow_temporary_endpoints(self, role: RolePolicy, *names: str) -> None:
        """For a job that tries a model out on an endpoint of its own."""
        endpoints = self.account.sagemaker("endpoint", *names)
        configs = self.account.sagemaker("endpoint-config", *names)
        role.allow_sagemaker(_TEMPORARY_ENDPOINT, endpoints + configs)

    def _allow_objects(self, role: RolePolicy, step_name: str, use: Use) -> None:
        prefixes = self._prefixes(use.value)
        if prefixes is None:
            role.gaps.append((step_name, f"the place in S3 that it {use.access}s"))
        elif use.access == "read":
            role.reads.update(dict.fromkeys(prefixes))
        else:
            role.writes.update(dict.fromkeys(prefixes))

    def _allow_deletion(self, role: RolePolicy, step_name: str, folder: Any) -> None:
        """Only in that very folder. Its known prefix alone may hold other steps' models too."""
        pattern = self.declarations.text_pattern(folder)
        if pattern.startswith(("s3://", "${Token[")) and not pattern.startswith("s3://*"):
            role.deletes[pattern.rstrip("/")] = None
        elif pattern:
            role.gaps.append((step_name, "the place in S3 where it deletes old checkpoints"))

    def _allow_query(self, role: RolePolicy, step_name: str, query: Mapping[str, Any]) -> None:
        work_group = self.declarations.text_pattern(query.get("WorkGroup") or "primary")
        database = self.declarations.text_pattern(query.get("Database"))
        allow_query(role, work_group, database if is_unresolved(database) else database.lower())
        role.gaps.append((step_name, "the place in S3 of the tables that its Athena query reads"))

    def _job_policy(self, arn: str) -> RolePolicy:
        if arn not in self.jobs:
            policy = RolePolicy(self.account, self.key_arns)
            policy.allow(_LOGS, [self.account.arn("logs", "log-group:/aws/sagemaker/*")])
            policy.allow(["cloudwatch:PutMetricData"], ["*"], _OWN_METRICS)
            self.jobs[arn] = policy
        return self.jobs[arn]

    def _prefixes(self, location: Any, followed: tuple[str, ...] = ()) -> list[str] | None:
        """The S3 URIs that a location starts with, or that the step behind it writes to.

        None if they cannot be told.
        """
        text, is_whole = self.declarations.known_text(location)
        if _STARTS_WITH_BUCKET.match(text) or text.startswith("${Token["):
            return [text]
        if is_whole:
            return [text] if text.startswith("s3://") else []  # An empty default means "none".
        source = next(steps_behind(location), "")
        if source in followed:
            return None
        prefixes = []
        for access, place in self.uses.get(source, []):
            if access == "write":
                prefixes += self._prefixes(place, (*followed, source)) or []
        return prefixes or None
