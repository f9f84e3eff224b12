"""What a cluster's roles may do with the user's models, scripts, certificates and zones.

Each grant is a policy in the stack that asks for it, so that the roles' own stack never has to
refer to the resource.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

from aws_cdk import Aws, Names
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from constructs import Construct

from sagekeel.tokens import is_unresolved
from sagekeel_cdk.cluster.nag import acknowledge
from sagekeel_cdk.cluster.roles import Statement, allow, wildcards

TLS_BUCKET_PREFIX = "hyperpod-tls"


def bucket_listing(bucket: s3.IBucket) -> Statement:
    # Mountpoint lists the bucket's root when a volume names no prefix, so this cannot be narrowed.
    return allow("s3", "ListBucket", [bucket.bucket_arn])


def folder_reading(bucket: s3.IBucket, prefix: str) -> list[Statement]:
    folder = _as_pattern(prefix)
    keys = [f"{folder}/*", folder] if folder else ["*"]
    objects = [bucket.arn_for_objects(key) for key in keys]
    statements = [bucket_listing(bucket), allow("s3", "GetObject", objects)]
    if encryption_key := bucket.encryption_key:
        statements.append(allow("kms", "Decrypt", [encryption_key.key_arn]))
    return statements


def tls_management(
    certificate_arn: str | None, hosted_zone_id: str | None, output_uri: str | None
) -> list[Statement]:
    """What an endpoint's TLS and DNS settings need beyond the operator's managed policy."""
    statements = []
    if certificate_arn:
        statements.append(allow("acm", "DescribeCertificate GetCertificate", [certificate_arn]))
    if hosted_zone_id:
        zone = f"arn:{Aws.PARTITION}:route53:::hostedzone/{hosted_zone_id}"
        actions = "GetHostedZone ListResourceRecordSets ChangeResourceRecordSets"
        statements.append(allow("route53", actions, [zone]))
    if output_uri and output_uri.startswith("s3://"):
        folder = output_uri.removeprefix("s3://")
        if not folder.startswith(TLS_BUCKET_PREFIX):
            objects = f"arn:{Aws.PARTITION}:s3:::{_as_pattern(folder)}/*"
            actions = "GetObject PutObject PutObjectTagging DeleteObject"
            statements.append(allow("s3", actions, [objects]))
    return statements


def grant(
    scope: Construct, id: str, roles: Sequence[iam.IRole], statements: Sequence[Statement]
) -> Construct:
    """Something to depend on. It is empty when there is no role, or nothing to grant."""
    taken = sum(child.node.id.startswith(id) for child in scope.node.children)
    holder = Construct(scope, f"{id}{taken or ''}")
    if not (roles and statements):
        return holder
    iam.Policy(
        holder,
        "Policy",
        # CDK's default name leaves the stack out, so on a shared role, one stack's policy would
        # overwrite another's.
        policy_name=Names.unique_resource_name(holder, max_length=128),
        roles=list(roles),
        document=iam.PolicyDocument.from_json({"Statement": list(statements)}),
    )
    # CDK refuses an id with a stray bracket, which a prefix can have. cdk-nag then reports it.
    with suppress(RuntimeError):
        reason = "Every file in this one folder is needed."
        acknowledge(holder, "IAM5", reason, **wildcards(statements))
    return holder


def _as_pattern(path: str) -> str:
    """A path in which IAM sees no wildcard and no variable."""
    path = path.strip("/")
    if is_unresolved(path):
        return path
    return re.sub(r"[*?$]", r"${\g<0>}", path)
