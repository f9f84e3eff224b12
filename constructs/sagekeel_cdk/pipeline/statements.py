"""The IAM statements that one role needs, gathered without repeats."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from aws_cdk import Fn

from sagekeel.tokens import is_unresolved

_READ = ("s3:GetObject",)
_WRITE = ("s3:AbortMultipartUpload", "s3:GetObject", "s3:PutObject")
_LIST = ("s3:GetBucketLocation", "s3:ListBucket")
_DECRYPT = ("kms:Decrypt", "kms:DescribeKey")
_ENCRYPT = (*_DECRYPT, "kms:Encrypt", "kms:GenerateDataKey*", "kms:ReEncrypt*")
_PREFIXES_FOR_A_BUCKET = 20


@dataclass(frozen=True)
class Account:
    """Where the pipeline is deployed. Any part may be a token."""

    partition: str
    region: str
    id: str

    def arn(self, service: str, resource: str) -> str:
        return f"arn:{self.partition}:{service}:{self.region}:{self.id}:{resource}"

    def sagemaker(self, kind: str, *names: str) -> list[str]:
        """SageMaker writes a name in lower case in some ARNs and as given in others, and IAM minds the case."""
        spellings = (
            spelling
            for name in names
            for spelling in (name, name if is_unresolved(name) else name.lower())
        )
        return [
            self.arn("sagemaker", f"{kind}/{spelling}") for spelling in dict.fromkeys(spellings)
        ]


@dataclass
class Statements:
    account: Account
    key_arns: Mapping[str, str]
    """The key of each encrypted bucket, by name."""
    images: dict[str, None] = field(default_factory=dict)
    reads: dict[str, None] = field(default_factory=dict)
    writes: dict[str, None] = field(default_factory=dict)
    """Dicts, not sets: their order makes each synth give the same template."""
    _resources: dict[tuple[tuple[str, ...], str], dict[str, None]] = field(default_factory=dict)

    def allow(
        self, actions: Iterable[str], resources: Iterable[str], condition: object = None
    ) -> None:
        key = (tuple(actions), json.dumps(condition) if condition else "")
        self._resources.setdefault(key, {}).update(dict.fromkeys(resources))

    def pass_role(self, arn: str) -> None:
        self.allow(
            ["iam:PassRole"],
            [arn],
            {"StringEquals": {"iam:PassedToService": "sagemaker.amazonaws.com"}},
        )

    def use_key(self, key: str) -> None:
        """`key` is as SageMaker takes it: an ARN, an id or an alias."""
        arn, condition = (
            key
            if key.startswith("arn:") or is_unresolved(key)
            else self.account.arn("kms", f"key/{key}"),
            {},
        )
        if "alias/" in key:  # IAM matches no alias as a resource.
            arn = self.account.arn("kms", "key/*")
            condition = {
                "ForAnyValue:StringEquals": {"kms:ResourceAliases": key[key.index("alias/") :]}
            }
        self.allow(_ENCRYPT, [arn], condition)
        self.allow(
            ["kms:CreateGrant"], [arn], {**condition, "Bool": {"kms:GrantIsForAWSResource": "true"}}
        )

    def to_json(self) -> list[dict[str, Any]]:
        self._allow_objects(self.writes, _WRITE, _ENCRYPT)
        self._allow_objects([uri for uri in self.reads if uri not in self.writes], _READ, _DECRYPT)
        return [
            {"Effect": "Allow", "Action": list(actions), "Resource": list(resources)}
            | ({"Condition": json.loads(condition)} if condition else {})
            for (actions, condition), resources in self._resources.items()
        ]

    def _allow_objects(
        self, uris: Iterable[str], actions: tuple[str, ...], key_actions: tuple[str, ...]
    ) -> None:
        by_bucket: dict[str, list[str]] = {}
        for uri in uris:
            if uri.startswith("s3://"):
                bucket, _, prefix = uri.removeprefix("s3://").partition("/")
                by_bucket.setdefault(bucket, []).append(prefix)
            else:  # The whole URI is a token, which CloudFormation can take apart.
                self.allow(_LIST, [self._s3_arn(Fn.select(2, Fn.split("/", uri)))])
                self.allow(actions, [self._s3_arn(Fn.select(1, Fn.split("s3://", uri)) + "*")])
        for bucket, prefixes in by_bucket.items():
            self.allow(_LIST, [self._s3_arn(bucket)])
            self.allow(
                actions, [self._s3_arn(f"{bucket}/{prefix}*") for prefix in _fewest(prefixes)]
            )
            if bucket in self.key_arns:
                self.allow(key_actions, [self.key_arns[bucket]])

    def _s3_arn(self, path: str) -> str:
        return f"arn:{self.account.partition}:s3:::{path}"


def _fewest(prefixes: list[str]) -> list[str]:
    """Those that no other covers; or, where so many would overflow IAM's 10 KB for a role, their common folder."""
    kept: list[str] = []
    for prefix in sorted(prefixes):
        if not kept or not prefix.startswith(kept[-1]):
            kept.append(prefix)
    if len(kept) <= _PREFIXES_FOR_A_BUCKET:
        return kept
    first, last = (prefix.split("/")[:-1] for prefix in (kept[0], kept[-1]))
    return [
        "".join(
            f"{one}/"
            for one, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
        )
    ]
