"""Tells what a PATH is, and hands each part of it to the right reader."""

import os
from collections.abc import Iterator
from pathlib import Path

from sagekeel.errors import SagekeelError
from sagekeel.nested import value_at
from sagekeel.sources import assembly
from sagekeel.sources.collector import Collector
from sagekeel.sources.document import Loaded
from sagekeel.sources.files import STDIN, display_name, parse_file
from sagekeel.sources.parsed import Parsed
from sagekeel.sources.templates import Surroundings, collect_template, is_template
from sagekeel.sources.terraform import collect_terraform, is_terraform

_SUFFIXES = (".json", ".yaml", ".yml", ".template")
_NOT_SOURCES = ("node_modules", "site-packages", "__pycache__", "tsconfig.json", "jsconfig.json")
_NOTHING = (
    "It holds no pipeline definition and no Kubernetes manifest. sagekeel reads those on their own, "
    "or in a CloudFormation template, a cdk.out folder or the output of `terraform show -json`."
)


def load(path: str | os.PathLike[str], *, stand_ins: bool = False) -> Loaded:
    """The pipelines and manifests in a file, a folder, or standard input (`-`).

    A value that is known only at deploy time is an unknown, or with `stand_ins` something plausible.
    Raises SagekeelError if any part is broken, or if there is no document at all.
    """
    loaded = scan(path, stand_ins=stand_ins)
    if loaded.errors:
        raise SagekeelError("\n".join(loaded.errors))
    return loaded


def scan(path: str | os.PathLike[str], *, stand_ins: bool = False) -> Loaded:
    """As `load`, but what is broken goes into `errors`, and costs none of the other documents."""
    file = os.fspath(path)
    loaded = Loaded()
    nested: set[Path] = set()
    is_folder = file != STDIN and os.path.isdir(file)  # noqa: PTH112 - Path("") would be the current folder
    found = {}
    for source, stack in _sources(Path(file), loaded) if is_folder else [(file, None)]:
        found[source] = part = Loaded()
        around = _surroundings(stack)
        try:
            for parsed in parse_file(source):
                _collect(parsed, Collector(part, display_name(source), stand_ins), around)
        except SagekeelError as error:
            part.errors.append(str(error))
        nested.update(opened for opened in around.opened if opened != Path(source).resolve())
    for source, part in found.items():
        if (
            part.errors or Path(source).resolve() not in nested
        ):  # Or it was read already, with its parent's values.
            loaded.documents += part.documents
            loaded.skipped += part.skipped
            loaded.errors += part.errors
    if not loaded.documents and not loaded.errors:
        why = (
            "Nothing in it could be read:\n" + "\n".join(loaded.skipped)
            if loaded.skipped
            else _NOTHING
        )
        return Loaded(errors=[f"{display_name(file)}: {why}"])
    loaded.errors = list(dict.fromkeys(loaded.errors))
    return loaded


def _sources(folder: Path, loaded: Loaded) -> Iterator[tuple[str, assembly.Stack | None]]:
    """The files to read under `folder`. In a cdk.out those are its stacks: CDK leaves old templates lying there."""
    try:
        if assembly.is_assembly(folder):
            yield from ((str(stack.template), stack) for stack in assembly.stacks(folder))
            return
        for entry in sorted(folder.iterdir()):
            if entry.name.startswith(".") or entry.name in _NOT_SOURCES:
                continue
            if entry.is_dir() and not entry.is_symlink():
                yield from _sources(entry, loaded)
            elif entry.suffix.lower() in _SUFFIXES and entry.is_file():
                yield str(entry), None
    except SagekeelError as error:
        loaded.errors.append(str(error))
    except OSError as error:
        loaded.errors.append(f"{error.filename}: {error.strerror}.")


def _surroundings(stack: assembly.Stack | None) -> Surroundings:
    if stack is None:
        return Surroundings()
    pseudo = {
        "AWS::StackName": stack.name,
        "AWS::AccountId": stack.account,
        "AWS::Region": stack.region,
    }
    given = {name: value for name, value in pseudo.items() if value} | dict(stack.parameters)
    return Surroundings(given, {asset.key: asset.path for asset in stack.files})


def _collect(parsed: Parsed, into: Collector, around: Surroundings) -> None:
    match parsed.value:
        case value if is_template(value):
            collect_template(parsed, into, around)
        case value if is_terraform(value):
            collect_terraform(parsed, into)
        case {"Steps": _} | {"Version": "2020-12-01"}:
            into.pipeline(parsed)
        case {
            "PipelineDefinition": text
        } as described:  # describe-pipeline's output, or create-pipeline's input
            limit = value_at(described, "ParallelismConfiguration", "MaxParallelExecutionSteps")
            into.pipeline_text(
                parsed.part("PipelineDefinition"), text, described.get("PipelineName"), limit
            )
        case {"PipelineDefinitionS3Location": _}:
            into.skip_s3_definition(parsed)
        case str(text) if text.lstrip().startswith(
            "{"
        ):  # The same, with --query PipelineDefinition
            into.pipeline_text(parsed, text)
        case {
            "kind": "Pipeline",
            "spec": {"pipelineDefinition": text} as spec,
        }:  # AWS Controllers for Kubernetes
            limit = value_at(spec, "parallelismConfiguration", "maxParallelExecutionSteps")
            into.pipeline_text(
                parsed.part("spec", "pipelineDefinition"), text, spec.get("pipelineName"), limit
            )
        case {"kind": "List", "items": []}:
            into.skip(parsed, "The list is empty.")
        case {"kind": _} | {"apiVersion": _}:
            into.manifests(parsed)
        case list(items):
            for index in range(len(items)):
                if isinstance(items[index], dict):
                    _collect(parsed.part(index), into, around)
        case dict(keys) if str(keys.get("version")) == "2020-12-01" or {"kind", "apiversion"} <= {
            *map(str.lower, keys)
        }:
            into.error(
                parsed,
                "Its keys are in the wrong letter case. Write Version and Steps, or apiVersion and kind.",
            )
