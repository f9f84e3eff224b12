"""Options that take one of CDK's objects, where AWS's other tools take a name or an ARN."""

from collections.abc import Mapping
from typing import Any

_ROLE = "iam.Role.from_role_arn"
_IMPORTERS = {
    "role": _ROLE,
    "job_role": _ROLE,
    "admin_role": _ROLE,
    "bucket": "s3.Bucket.from_bucket_name",
}


def refuse_names(options: Mapping[str, Any]) -> None:
    for option, importer in _IMPORTERS.items():
        if isinstance(options.get(option), str):
            raise ValueError(
                f"{option} is text; it must be CDK's object, such as {importer}(...) gives."
            )
