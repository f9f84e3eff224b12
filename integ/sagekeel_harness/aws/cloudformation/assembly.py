"""Deploys a cdk.out folder as the CDK CLI would, but in this process."""

import io
import zipfile
from pathlib import Path

from moto.utilities.utils import get_partition

from sagekeel.errors import SagekeelError
from sagekeel.sources import assembly
from sagekeel_harness.aws.cloudformation.cloud import Cloud
from sagekeel_harness.aws.cloudformation.stack import Release
from sagekeel_harness.aws.isolation import ACCOUNT_ID
from sagekeel_harness.aws.storage import ensure_bucket


def deploy_stack(cloud: Cloud, source: assembly.Stack, region: str) -> dict[str, str]:
    """Uploads the stack's files, creates or updates it, and gives its outputs."""
    try:
        for asset in source.files:
            _upload(asset, region)
        body = source.template.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SagekeelError(f"{error.filename}: {error.strerror}. Run cdk synth again.") from None
    release = Release.read(body, source.parameters, source.tags)
    stack = cloud.find(region, source.name)
    if stack and stack.status == "ROLLBACK_COMPLETE":
        stack.delete()
        stack = None
    stack = stack or cloud.add(region, source.name)
    cloud.deploy(stack, release)
    return {name: output.value for name, output in stack.outputs.items()}


def _upload(asset: assembly.FileAsset, region: str) -> None:
    name = asset.bucket
    for placeholder, value in (
        ("AccountId", ACCOUNT_ID),
        ("Region", region),
        ("Partition", get_partition(region)),
    ):
        name = name.replace(f"${{AWS::{placeholder}}}", value)
    s3 = ensure_bucket(name, region)
    s3.put_object(
        name,
        asset.key,
        _zipped(asset.path) if asset.packaging == "zip" else asset.path.read_bytes(),
    )


def _zipped(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for path in sorted(folder.resolve(strict=True).rglob("*")):
            if path.is_file():
                archive.write(path, path.relative_to(folder.resolve()))
    return buffer.getvalue()
