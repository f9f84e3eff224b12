"""A cdk.out folder: its stacks, in stages too, in deploy order, with their assets."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.sources.files import read_values

_MANIFEST = "manifest.json"


@dataclass(frozen=True)
class FileAsset:
    path: Path
    packaging: str
    """"file", or "zip" for a folder that is zipped on upload."""
    bucket: str
    """As CDK writes it, which may be with ${AWS::AccountId} and ${AWS::Region} left in."""
    key: str


@dataclass(frozen=True)
class Stack:
    name: str
    """Its name in CloudFormation."""
    template: Path
    account: str | None
    """None, as is the region, for a stack that deploys to any."""
    region: str | None
    dependencies: tuple[str, ...]
    """The names of the stacks that deploy before it."""
    files: tuple[FileAsset, ...]
    """What it uploads: code, its own template and those of its nested stacks."""
    parameters: Mapping[str, str]
    tags: Mapping[str, str]


def is_assembly(folder: Path) -> bool:
    """Whether CDK wrote this folder. Other tools write a manifest.json too."""
    manifest = folder / _MANIFEST
    return manifest.is_file() and (
        (folder / "cdk.out").is_file() or b'"aws:cloudformation:stack"' in manifest.read_bytes()
    )


def stacks(folder: str | os.PathLike[str]) -> list[Stack]:
    """Every stack, each after those that it depends on. Raises SagekeelError."""
    manifest = Path(folder) / _MANIFEST
    if not manifest.is_file():
        raise SagekeelError(
            f"{folder}: It has no {_MANIFEST}, so it is not a cdk.out folder. Run cdk synth."
        )
    try:
        return list(_stacks(Path(folder)))
    except (
        LookupError,
        TypeError,
        AttributeError,
        ValueError,
        CycleError,
        RecursionError,
    ) as error:
        raise SagekeelError(
            f"{manifest}: It is not as CDK writes it ({error!r:.80}). Run cdk synth again."
        ) from None


def _stacks(folder: Path) -> Iterator[Stack]:
    artifacts = read_values(folder / _MANIFEST)[0].get("artifacts", {})
    order = TopologicalSorter(
        {name: artifact.get("dependencies", []) for name, artifact in artifacts.items()}
    )
    for name in order.static_order():
        kind = artifacts.get(name, {}).get("type")
        if kind == "aws:cloudformation:stack":
            yield _stack(folder, name, artifacts)
        elif kind == "cdk:cloud-assembly":
            yield from _stacks(folder / artifacts[name]["properties"]["directoryName"])


def _stack(folder: Path, name: str, artifacts: Mapping[str, Any]) -> Stack:
    artifact = artifacts[name]
    dependencies = []
    files: list[FileAsset] = []
    for other_name in artifact.get("dependencies", []):
        match artifacts.get(other_name):
            case {"type": "aws:cloudformation:stack", "properties": other_stack}:
                dependencies.append(other_stack.get("stackName", other_name))
            case {"type": "cdk:asset-manifest", "properties": assets}:
                files += _files(folder / assets["file"])

    properties = artifact["properties"]
    account, _, region = artifact.get("environment", "").removeprefix("aws://").partition("/")
    return Stack(
        name=properties.get("stackName", name),
        template=folder / properties["templateFile"],
        account=None if account in ("", "unknown-account") else account,
        region=None if region in ("", "unknown-region") else region,
        dependencies=tuple(dependencies),
        files=tuple(files),
        parameters=properties.get("parameters", {}),
        tags=properties.get("tags", {}),
    )


def _files(manifest: Path) -> Iterator[FileAsset]:
    for asset in read_values(manifest)[0].get("files", {}).values():
        source = asset["source"]
        if "path" not in source:  # A command makes it at deploy time.
            continue
        for destination in asset["destinations"].values():
            yield FileAsset(
                path=manifest.parent / source["path"],
                packaging=source.get("packaging", "file"),
                bucket=destination["bucketName"],
                key=destination["objectKey"],
            )
