"""Builds five pipelines with sagekeel and with the SageMaker SDK 2, and compares them.

They cover every step type. The SDK gets an environment of its own, made-up keys, and no network.
It exits with 1 if any pair differs in meaning.
"""

import base64
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from aws_cdk import App, Environment, Stack

from bench import sdk_facts as given
from bench.sdk_ours import add_pipelines
from bench.timing import table
from sagekeel.pipeline.definition import walk_steps
from sagekeel.sources import assembly, load

# What the SDK spells out although SageMaker, or its training toolkit, assumes it.
_ASSUMED = {
    "AppManaged": False,
    "S3CompressionType": "None",
    "TrainingJobEarlyStoppingType": "Off",
    "EnableInterContainerTrafficEncryption": False,
    "ProfilerConfig": {"DisableProfiler": True},
    "SkipModelValidation": "None",
    "InputMode": "File",
    "sagemaker_container_log_level": "20",
}
_OFFLINE = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required",
}


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        theirs, their_files = _theirs(Path(scratch, "sdk.json"))
        ours, our_files = _ours(Path(scratch, "cdk.out"))
    rows = []
    differences = []
    for name, definition in theirs.items():
        mine = dict(_facts(ours[name], our_files))
        expected = dict(_facts(definition, their_files))
        found = [path for path in mine | expected if mine.get(path) != expected.get(path)]
        differences += [
            f"{name}{path}: ours {mine.get(path)!r}, the SDK's {expected.get(path)!r}"
            for path in found
        ]
        types = dict.fromkeys(step["Type"] for _, step in walk_steps(definition))
        rows.append((name, ", ".join(types), len(mine | expected), len(found)))
    print(
        table(("Pipeline", "Step types", "Values compared", "Differences"), rows),
        *differences,
        sep="\n",
    )
    return 1 if differences else 0


def _theirs(result: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    command = ["uv", "run", "-q", "--isolated", "--no-project", "--python", sys.executable]
    command += ["--with", "sagemaker<3"]
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("AWS_")
    } | _OFFLINE
    ran = subprocess.run(
        [*command, "python", "-m", "bench.sdk_theirs", result],
        env=environment,
        capture_output=True,
        text=True,
    )
    if ran.returncode:
        sys.exit(ran.stdout + ran.stderr)
    data = json.loads(result.read_text())
    return data["definitions"], {
        uri: base64.b64decode(content) for uri, content in data["uploads"].items()
    }


def _ours(outdir: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    app = App(outdir=str(outdir))
    add_pipelines(
        Stack(app, "Compared", env=Environment(account=given.ACCOUNT, region=given.REGION))
    )
    app.synth()
    (stack,) = assembly.stacks(outdir)
    files = {f"s3://{file.bucket}/{file.key}": file.path.read_bytes() for file in stack.files}
    return {document.name: document.data for document in load(outdir).documents}, files


def _facts(value: Any, files: Mapping[str, bytes], path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that a definition sets, by its path. An upload counts by name and content."""
    match value:
        case {"Std:Join": {"On": on, "Values": values}}:
            yield (
                path,
                on.join(part if isinstance(part, str) else json.dumps(part) for part in values),
            )
        case dict():
            for key, member in value.items():
                if key not in _ASSUMED or member != _ASSUMED[key]:
                    yield from _facts(member, files, f"{path}.{key}")
        case list():
            for index, member in enumerate(value):
                is_unordered = path.endswith((".Parameters", ".Steps"))
                yield from _facts(
                    member, files, f"{path}[{member['Name'] if is_unordered else index}]"
                )
        case str() if value in files:
            yield path, _contents(value.rpartition("/")[2], files[value])
        case str() if ".sagemaker_" in path:  # The toolkit takes these as JSON or as plain text.
            yield path, value.strip('"')
        case str() | int() | float():
            yield path, value


def _contents(name: str, content: bytes) -> object:
    if name.endswith(".tar.gz"):
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            return {
                entry.name: file.read() for entry in archive if (file := archive.extractfile(entry))
            }
    return name, json.loads(content) if name.endswith(".json") else content


if __name__ == "__main__":
    raise SystemExit(main())
