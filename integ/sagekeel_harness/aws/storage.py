"""Local S3 without a request in between, which would hash and copy each file several times."""

from typing import Any

from moto.backends import get_backend
from moto.utilities.utils import get_partition
lazy from moto.s3.models import S3Backend

from sagekeel.errors import SagekeelError
from sagekeel_harness.aws.isolation import ACCOUNT_ID


def has_bucket(name: str, region: str) -> bool:
    return name in _backend(get_partition(region)).buckets


def ensure_bucket(name: str, region: str) -> S3Backend:
    s3 = _backend(get_partition(region))
    if name not in s3.buckets:
        s3.create_bucket(name, region)
    return s3


def read_text(bucket: str, key: str, partition: str) -> str:
    s3 = _backend(partition)
    found = s3.get_object(bucket, key) if bucket in s3.buckets else None
    if found is None:
        raise SagekeelError(f"s3://{bucket}/{key} is not in local S3.")
    return found.value.decode("utf-8-sig", errors="replace")


def definition_in_s3(location: dict[str, Any], account_id: str, partition: str) -> str:
    """Replaces moto's reader, which parses the text that DescribePipeline must give back."""
    return read_text(location["Bucket"], location["ObjectKey"], partition)


def _backend(partition: str) -> S3Backend:
    return get_backend("s3")[ACCOUNT_ID][partition]
