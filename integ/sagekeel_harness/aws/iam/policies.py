"""The roles and policies that the stacks made, and what they allow."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

lazy from moto.iam.aws_managed_policies import aws_managed_policies_data

from sagekeel.nested import value_at
from sagekeel.sources import stand_ins
from sagekeel_harness.aws.cloudformation.resource import Made
from sagekeel_harness.aws.iam.statements import (
    Access,
    Answer,
    Statement,
    all_of,
    any_of,
    applies,
    listed,
    negated,
    without_account,
)
from sagekeel_harness.aws.isolation import ACCOUNT_ID

SAGEMAKER = "sagemaker.amazonaws.com"
RESOURCE_TYPES = (
    "AWS::IAM::Role",
    "AWS::IAM::Policy",
    "AWS::IAM::RolePolicy",
    "AWS::IAM::ManagedPolicy",
    "AWS::S3::Bucket",
    "AWS::S3::BucketPolicy",
    "AWS::KMS::Key",
    "AWS::ECR::Repository",
)
"""The CloudFormation types that bear on a verdict."""

_DEFAULT_KEY_PATH = (
    "BucketEncryption",
    "ServerSideEncryptionConfiguration",
    0,
    "ServerSideEncryptionByDefault",
    "KMSMasterKeyID",
)
_ACCOUNT_PRINCIPAL = re.compile(r"\d{12}|arn:[^:]*:iam::\d{12}:root")


@dataclass(frozen=True)
class Denied:
    message: str
    """It names the role, the action, the resource and the cure."""


@dataclass(frozen=True)
class NotJudged:
    message: str


type Verdict = Denied | NotJudged | None
"""None allows."""


@dataclass
class _Role:
    made: Made
    statements: list[Statement] = field(default_factory=list)
    outside_policies: list[str] = field(default_factory=list)
    """The ARNs of its managed policies that no stack made."""

    @property
    def arn(self) -> str:
        return str(self.made.attributes["Arn"])


class Policies:
    """A role is denied only when that is sure. A policy made outside the stacks is not seen."""

    def __init__(self, resources: Iterable[Made]) -> None:
        self._by_type: dict[str, list[Made]] = {name: [] for name in RESOURCE_TYPES}
        for made in resources:
            self._by_type[made.declared.type].append(made)
        self.accounts = {ACCOUNT_ID} | {
            made.declared.account for made in self._by_type["AWS::IAM::Role"]
        }
        """The accounts that the stacks are for."""
        self._managed = {
            without_account(made.ref): _statements(made.declared.properties.get("PolicyDocument"))
            for made in self._by_type["AWS::IAM::ManagedPolicy"]
        }
        self._roles = [self._read_role(made) for made in self._by_type["AWS::IAM::Role"]]
        self._attach_policies()
        self._resource_policies = dict(self._read_resource_policies())
        self._bucket_keys = {
            made.ref: value_at(made.declared.properties, *_DEFAULT_KEY_PATH)
            for made in self._by_type["AWS::S3::Bucket"]
        }

    def knows(self, role_arn: str) -> bool:
        return self._role_of(role_arn) is not None

    def default_key(self, bucket: str) -> str | None:
        """The KMS key that encrypts a bucket of the stacks."""
        return self._bucket_keys.get(bucket)

    def judge(self, role_arn: str, access: Access) -> Verdict:
        role = self._role_of(role_arn)
        if role is None:
            return NotJudged(f"{role_arn}, a role that no deployed stack made")
        what = f"{access.action} on {access.shown_resource} by {role.made.ref}"
        if stand_ins.WORD in access.resource:
            return NotJudged(f"{what}, since the resource is a stand-in")
        known = {"aws:securetransport": "true", "aws:principalarn": role.arn}
        access = replace(access, context={**known, **access.context})

        is_forbidden = self._forbids(role, access)
        is_allowed = self._allows(role, access)
        is_within_boundary = self._is_within_boundary(role, access)
        if all_of([negated(is_forbidden), is_allowed, is_within_boundary]):
            return None
        refusal = (
            f"{role.arn} is not authorized to perform {access.action} on {access.shown_resource}"
        )
        if is_forbidden:
            return Denied(f"{refusal}: a policy denies it. Narrow that Deny statement.")
        resource = access.family or access.shown_resource
        grant = {"Effect": "Allow", "Action": access.action, "Resource": resource}
        if is_allowed is False:
            return Denied(f"{refusal}: no policy allows it. Grant the role {json.dumps(grant)}.")
        if is_within_boundary is False:
            return Denied(f"{refusal}. Add to its permissions boundary {json.dumps(grant)}.")
        return NotJudged(f"{what}, since it depends on a condition or policy that is not known")

    def judge_trust(self, role_arn: str) -> Verdict:
        """Whether SageMaker may assume the role. A role that no stack made is let through."""
        role = self._role_of(role_arn)
        if role is None:
            return None
        for statement in _statements(role.made.declared.properties.get("AssumeRolePolicyDocument")):
            principal = statement.get("Principal")
            services = listed(value_at(principal, "Service"))
            if principal == "*" or any(str(each).startswith("sagemaker.") for each in services):
                return None
        return Denied(
            f"Could not assume role {role.arn}. Allow sts:AssumeRole to the service principal "
            f"{SAGEMAKER} in its trust policy."
        )

    def _forbids(self, role: _Role, access: Access) -> Answer:
        own = _any_applies(role.statements, "Deny", access)
        on_resource = any_of(
            all_of([_names(statement, role, by_account=True), applies(statement, access)])
            for statement in self._resource_policy(access) or ()
            if statement.get("Effect") == "Deny"
        )
        return any_of([own, on_resource])

    def _allows(self, role: _Role, access: Access) -> Answer:
        by_identity = _any_applies(role.statements, "Allow", access)
        if not by_identity:
            outside = (_outside_policy_allows(arn, access) for arn in role.outside_policies)
            by_identity = any_of([by_identity, *outside])
        resource_policy = self._resource_policy(access)

        def resource_allows(by_account: bool) -> Answer:
            return any_of(
                all_of([_names(statement, role, by_account), applies(statement, access)])
                for statement in resource_policy or ()
                if statement.get("Effect") == "Allow"
            )

        if access.action.startswith("kms:") and resource_policy:
            # A role's own policy counts only if the key's policy trusts the account.
            by_identity = all_of([by_identity, resource_allows(by_account=True)])
        return any_of([by_identity, resource_allows(by_account=False)])

    def _is_within_boundary(self, role: _Role, access: Access) -> Answer:
        arn = role.made.declared.properties.get("PermissionsBoundary")
        if arn is None:
            return True
        statements = self._managed.get(without_account(arn))
        if statements is None:
            return _outside_policy_allows(arn, access)
        is_denied = _any_applies(statements, "Deny", access)
        return all_of([_any_applies(statements, "Allow", access), negated(is_denied)])

    def _resource_policy(self, access: Access) -> list[Statement] | None:
        service = access.action.partition(":")[0]
        path = access.resource.split(":", 5)[-1]
        first, _, rest = path.partition("/")  # BUCKET/KEY, key/ID or repository/NAME
        return self._resource_policies.get((service, first if service == "s3" else rest))

    def _role_of(self, arn: str) -> _Role | None:
        parts = arn.split(":", 5)
        if len(parts) < 6 or parts[4] not in self.accounts:
            return None
        return self._role_named(parts[5].rpartition("/")[2], parts[4])

    def _role_named(self, name: str, account: str | None) -> _Role | None:
        """Two accounts may write one name. The second role then has another name locally."""
        for role in self._roles:
            declared = role.made.declared
            if declared.properties.get("RoleName") == name and declared.account == account:
                return role
        return next((role for role in self._roles if role.made.ref == name), None)

    def _read_role(self, made: Made) -> _Role:
        role = _Role(made)
        for policy in listed(made.declared.properties.get("Policies")):
            role.statements += _statements(value_at(policy, "PolicyDocument"))
        for arn in map(str, listed(made.declared.properties.get("ManagedPolicyArns"))):
            if without_account(arn) in self._managed:
                role.statements += self._managed[without_account(arn)]
            else:
                role.outside_policies.append(arn)
        return role

    def _attach_policies(self) -> None:
        for kind in ("AWS::IAM::Policy", "AWS::IAM::RolePolicy", "AWS::IAM::ManagedPolicy"):
            for made in self._by_type[kind]:
                properties = made.declared.properties
                for name in listed(properties.get("Roles") or properties.get("RoleName")):
                    if role := self._role_named(str(name), made.declared.account):
                        role.statements += _statements(properties.get("PolicyDocument"))

    def _read_resource_policies(self) -> Iterator[tuple[tuple[str, str], list[Statement]]]:
        for made in self._by_type["AWS::S3::BucketPolicy"]:
            properties = made.declared.properties
            bucket = str(properties.get("Bucket"))
            yield ("s3", bucket), _statements(properties.get("PolicyDocument"))
        for made in self._by_type["AWS::KMS::Key"]:
            yield ("kms", made.ref), _statements(made.declared.properties.get("KeyPolicy"))
        for made in self._by_type["AWS::ECR::Repository"]:
            policy = made.declared.properties.get("RepositoryPolicyText")
            yield ("ecr", made.ref), _statements(policy)


def _statements(document: Any) -> list[Statement]:
    if isinstance(document, str):
        try:
            document = json.loads(document)
        except ValueError:
            return [{"Effect": "Allow", "Action": "*", "Resource": stand_ins.WORD}]
    found = listed(value_at(document, "Statement"))
    return [statement for statement in found if isinstance(statement, Mapping)]


def _any_applies(statements: Iterable[Statement], effect: str, access: Access) -> Answer:
    return any_of(applies(each, access) for each in statements if each.get("Effect") == effect)


def _names(statement: Statement, role: _Role, by_account: bool) -> Answer:
    """Whether a resource policy's statement is about `role`, or with `by_account` its account."""
    if "Principal" not in statement:
        return None
    principal = statement["Principal"]
    for each in map(str, listed(value_at(principal, "AWS", default=principal))):
        if each == "*" or without_account(each) == without_account(role.arn):
            return True
        if by_account and _ACCOUNT_PRINCIPAL.fullmatch(each):
            return True
        if stand_ins.WORD in each:
            return None
    return False


def _outside_policy_allows(arn: str, access: Access) -> Answer:
    """Only AWS's own managed policies are known, from moto's copy of them."""
    if ":iam::aws:policy/" not in arn:
        return None
    policy = _aws_managed_policies().get(arn.rpartition("/")[2])
    if policy is None:
        return None
    return _any_applies(_statements(policy["Document"]), "Allow", access)


@cache
def _aws_managed_policies() -> dict[str, Any]:
    return dict(json.loads(aws_managed_policies_data))
