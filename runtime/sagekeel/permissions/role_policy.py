"""The IAM statements that one role needs, gathered without repeats."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sagekeel.permissions.account import Account
from sagekeel.tokens import is_unresolved

_READ = ("s3:GetObject",)
_WRITE = ("s3:AbortMultipartUpload", "s3:GetObject", "s3:PutObject")
_LIST = ("s3:GetBucketLocation", "s3:ListBucket")
_DECRYPT = ("kms:Decrypt", "kms:DescribeKey")
_ENCRYPT = (*_DECRYPT, "kms:Encrypt", "kms:GenerateDataKey*", "kms:ReEncrypt*")
_MAX_PREFIXES_PER_BUCKET = 20


@dataclass(eq=False)
class RolePolicy:
    """Its dicts stand for sets: their order makes each synth give the same template."""

    account: Account
    key_arns: Mapping[str, str]
    """The key of each encrypted bucket, by name."""
    images: dict[str, None] = field(default_factory=dict)
    """The images that the role pulls. They are not in `to_json`: the constructs grant them."""
    reads: dict[str, None] = field(default_factory=dict)
    writes: dict[str, None] = field(default_factory=dict)
    deletes: dict[str, None] = field(default_factory=dict)
    """Folders, as S3 URIs that may hold *."""
    gaps: list[tuple[str, str]] = field(default_factory=list)
    """What could not be worked out: the step's name, and the thing in words."""
    _resources: dict[tuple[tuple[str, ...], str], dict[str, None]] = field(default_factory=dict)

    def allow(
        self, actions: Iterable[str], resources: Iterable[str], condition: object = None
    ) -> None:
        key = (tuple(actions), json.dumps(condition) if condition else "")
        self._resources.setdefault(key, {}).update(dict.fromkeys(resources))

    def allow_sagemaker(self, operations: Iterable[str], arns: Iterable[str]) -> None:
        self.allow([f"sagemaker:{operation}" for operation in operations], arns)

    def allow_on_all(self, operations: Iterable[str], *arn_types: str) -> None:
        """Allow SageMaker's `operations` on every resource of these types in the account."""
        arns = [self.account.arn("sagemaker", f"{arn_type}/*") for arn_type in arn_types]
        self.allow_sagemaker(operations, arns)

    def pass_role(self, arn: str) -> None:
        only_to_sagemaker = {"StringEquals": {"iam:PassedToService": "sagemaker.amazonaws.com"}}
        self.allow(["iam:PassRole"], [arn], only_to_sagemaker)

    def use_key(self, key: str) -> None:
        """`key` is as SageMaker takes it: an ARN, an id or an alias."""
        condition = {}
        if "alias/" in key:  # IAM matches no alias as a resource.
            arn = self.account.arn("kms", "key/*")
            alias = key[key.index("alias/") :]
            condition = {"ForAnyValue:StringEquals": {"kms:ResourceAliases": alias}}
        elif key.startswith("arn:") or is_unresolved(key):
            arn = key
        else:
            arn = self.account.arn("kms", f"key/{key}")
        self.allow(_ENCRYPT, [arn], condition)
        for_aws_only = {**condition, "Bool": {"kms:GrantIsForAWSResource": "true"}}
        self.allow(["kms:CreateGrant"], [arn], for_aws_only)

    def to_json(self) -> list[dict[str, Any]]:
        """The statements of a policy document."""
        only_read = [uri for uri in self.reads if uri not in self.writes]
        self._allow_objects(self.writes, _WRITE, _ENCRYPT)
        self._allow_objects(only_read, _READ, _DECRYPT)
        self._allow_deletions()
        statements = []
        for (actions, condition), resources in self._resources.items():
            statement = {"Effect": "Allow", "Action": list(actions), "Resource": list(resources)}
            if condition:
                statement["Condition"] = json.loads(condition)
            statements.append(statement)
        return statements

    def _allow_objects(
        self, uris: Iterable[str], actions: tuple[str, ...], key_actions: tuple[str, ...]
    ) -> None:
        s3_arn = self.account.s3_arn
        prefixes_by_bucket: dict[str, list[str]] = {}
        for uri in uris:
            if uri.startswith("s3://"):
                bucket, _, prefix = uri.removeprefix("s3://").partition("/")
                prefixes_by_bucket.setdefault(bucket, []).append(prefix)
            else:  # The whole URI is a token, which CloudFormation can take apart.
                self.allow(_LIST, [s3_arn(self.account.select_part(uri, "/", 2))])
                self.allow(actions, [s3_arn(self.account.select_part(uri, "s3://", 1) + "*")])
        for bucket, prefixes in prefixes_by_bucket.items():
            self.allow(_LIST, [s3_arn(bucket)])
            self.allow(actions, [s3_arn(f"{bucket}/{prefix}*") for prefix in _covering(prefixes)])
            if bucket in self.key_arns:
                self.allow(key_actions, [self.key_arns[bucket]])

    def _allow_deletions(self) -> None:
        folders = []
        for uri in self.deletes:
            if uri.startswith("s3://"):
                folders.append(uri.removeprefix("s3://"))
            else:
                folders.append(self.account.select_part(uri, "s3://", 1))
        if len(folders) > _MAX_PREFIXES_PER_BUCKET:
            folders = list(dict.fromkeys(map(_for_any_step, folders)))
        if folders:
            self.allow(["s3:DeleteObject"], [self.account.s3_arn(f"{name}/*") for name in folders])


def _for_any_step(folder: str) -> str:
    """Such as "bucket/*/checkpoints" for "bucket/*/Train/checkpoints", to keep a policy small."""
    before, star, after = folder.partition("/*/")
    return f"{before}{star}{after.rpartition('/')[2]}"


def _covering(prefixes: list[str]) -> list[str]:
    """The fewest prefixes that cover these.

    Where so many would overflow IAM's 10 KB for a role, their common folder stands for them.
    """
    kept: list[str] = []
    for prefix in sorted(prefixes):
        if not kept or not prefix.startswith(kept[-1]):
            kept.append(prefix)
    if len(kept) <= _MAX_PREFIXES_PER_BUCKET:
        return kept
    common_folder = ""
    for first, last in zip(kept[0].split("/")[:-1], kept[-1].split("/")[:-1], strict=False):
        if first != last:
            break
        common_folder += f"{first}/"
    return [common_folder]
