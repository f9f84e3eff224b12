"""Deploys a cdk.out folder as the CDK CLI would, but in this process."""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path

from moto.utilities.utils import get_partition

from sagekeel.errors import SagekeelError
from sagekeel.sources import assembly
from sagekeel_harness.aws.cloudformation.cloud import Cloud
from sagekeel_harness.aws.cloudformation.release import Release
from sagekeel_harness.aws.isolation import ACCOUNT_ID
from sagekeel_harness.aws.storage import ensure_bucket


def deploy_stack(
    cloud: Cloud,
    source: assembly.Stack,
    region: str,
    uploads: Callable[[assembly.FileAsset], bool] = lambda asset: True,
) -> dict[str, str]:
    """Creates or updates the stack, with the files that `uploads` picks, and gives its outputs."""
    try:
        for asset in filter(uploads, source.files):
            _upload(asset, region)
        body = source.template.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SagekeelError(f"{error.filename}: {error.strerror}. Run cdk synth again.") from None
    release = Release.read(body, source.parameters, source.tags)
    account = source.account or ACCOUNT_ID
    stack = cloud.stacks.find(account, region, source.name)
    if stack and stack.status == "ROLLBACK_COMPLETE":  # Such a stack cannot be updated.
        cloud.delete(stack)
        stack = None
    stack = stack or cloud.stacks.add(account, region, source.name)
    cloud.deploy(stack, release)
    return stack.output_values()


def _upload(asset: assembly.FileAsset, region: str) -> None:
    bucket = (
        asset.bucket.replace("${AWS::AccountId}", ACCOUNT_ID)
        .replace("${AWS::Region}", region)
        .replace("${AWS::Partition}", get_partition(region))
    )
    content = _zipped(asset.path) if asset.packaging == "zip" else asset.path.read_bytes()
    ensure_bucket(bucket, region).put_object(bucket, asset.key, content)


def _zipped(folder: Path) -> bytes:
    folder = folder.resolve(strict=True)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                archive.write(path, path.relative_to(folder))
    return buffer.getvalue()
