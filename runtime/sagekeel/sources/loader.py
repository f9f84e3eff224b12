"""Tells what a PATH is, and hands each part of it to the right reader."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sagekeel.errors import SagekeelError
from sagekeel.nested import value_at
from sagekeel.sources import assembly
from sagekeel.sources.collector import Collector
from sagekeel.sources.document import Document, Loaded
from sagekeel.sources.files import STDIN, display_name, parse_file
from sagekeel.sources.parsed import Parsed, ParseError
from sagekeel.sources.templates import DeployContext, collect_template, is_template
from sagekeel.sources.terraform import collect_terraform, is_terraform

_SUFFIXES = (".json", ".yaml", ".yml", ".template")
_NOT_SOURCES = ("node_modules", "site-packages", "__pycache__", "tsconfig.json", "jsconfig.json")
_CREATE_PIPELINE_KEYS = (
    "PipelineName",
    "PipelineDisplayName",
    "PipelineDescription",
    "RoleArn",
    "ParallelismConfiguration",
)
_NOTHING_FOUND = (
    "It holds no pipeline definition and no Kubernetes manifest. sagekeel reads those on their "
    "own, or in a CloudFormation template, a cdk.out folder or the output of "
    "`terraform show -json`."
)
_WRONG_CASE = (
    "Its keys are in the wrong letter case. Write Version and Steps, or apiVersion and kind."
)


class _Source(NamedTuple):
    file: str
    stack: assembly.Stack | None = None


def load(path: str | os.PathLike[str], *, stand_ins: bool = False) -> Loaded:
    """The pipelines and manifests in a file, a folder, or standard input (`-`).

    A value that is known only at deploy time is a token, or with `stand_ins` something plausible.
    Raises SagekeelError if any part is broken, or if there is no document at all.
    """
    loaded = scan(path, stand_ins=stand_ins)
    if loaded.errors:
        raise SagekeelError("\n".join(loaded.errors))
    if not loaded.documents:
        reasons = "\n".join(map(str, loaded.skipped))
        name = display_name(os.fspath(path))
        raise SagekeelError(f"{name}: Nothing in it could be read:\n{reasons}")
    return loaded


def scan(path: str | os.PathLike[str], *, stand_ins: bool = False) -> Loaded:
    """As `load`, but what is broken goes into `errors`, and costs none of the other documents."""
    file = os.fspath(path)
    errors: list[str] = []
    sources = [_Source(file)]
    if file != STDIN and os.path.isdir(file):  # noqa: PTH112 - Path("") would be the current folder
        sources = list(_sources_under(Path(file), errors))

    # Stand-ins can decide a template's conditions, so it is resolved with them and without.
    parse = cache(parse_file) if stand_ins else parse_file
    loaded = _collect_sources(sources, parse, stand_ins)
    if any(document.stand_ins for document in loaded.documents):
        with_tokens = _collect_sources(sources, parse, uses_stand_ins=False)
        loaded.documents = _paired(loaded.documents, with_tokens.documents)

    loaded.errors = list(dict.fromkeys(errors + loaded.errors))
    if not (loaded.documents or loaded.skipped or loaded.errors):
        is_empty = Path(file).is_file() and Path(file).stat().st_size == 0
        reason = "The file is empty." if is_empty else _NOTHING_FOUND
        loaded.errors.append(f"{display_name(file)}: {reason}")
    return loaded


def _sources_under(folder: Path, errors: list[str]) -> Iterator[_Source]:
    """The files to read. In a cdk.out those are its stacks: CDK leaves old templates there."""
    try:
        if assembly.is_assembly(folder):
            for stack in assembly.stacks(folder):
                yield _Source(str(stack.template), stack)
            return
        for entry in sorted(folder.iterdir()):
            if entry.name.startswith(".") or entry.name in _NOT_SOURCES:
                continue
            if entry.is_dir() and not entry.is_symlink():
                yield from _sources_under(entry, errors)
            elif entry.suffix.lower() in _SUFFIXES and entry.is_file():
                yield _Source(str(entry))
    except SagekeelError as error:
        errors.append(str(error))
    except OSError as error:
        errors.append(f"{error.filename}: {error.strerror}.")


def _collect_sources(
    sources: Sequence[_Source], parse: Callable[[str], list[Parsed]], uses_stand_ins: bool
) -> Loaded:
    by_file: dict[str, Loaded] = {}
    nested_templates: set[Path] = set()
    for file, stack in sources:
        part = by_file[file] = Loaded()
        name = display_name(file)
        collector = Collector(part, name, parse, uses_stand_ins, origin=(name,))
        context = _deploy_context(stack)
        try:
            for parsed in parse(file):
                _collect(parsed, collector, context)
        except ParseError as error:
            by_file[file] = Loaded(errors=[f"{name}: {error}"])
        except SagekeelError as error:
            part.errors.append(str(error))
        nested_templates |= set(context.opened) - {Path(file).resolve()}

    loaded = Loaded()
    for file, part in by_file.items():
        was_read_with_its_parent = Path(file).resolve() in nested_templates
        if part.errors or not was_read_with_its_parent:
            loaded.documents += part.documents
            loaded.skipped += part.skipped
            loaded.errors += part.errors
    return loaded


def _paired(with_stand_ins: list[Document], with_tokens: list[Document]) -> list[Document]:
    """Each document, with the one from the same place that still has its tokens."""
    by_origin = defaultdict(list)
    for document in reversed(with_tokens):
        by_origin[document.origin].append(document)
    paired = []
    for document in with_stand_ins:
        if left := by_origin[document.origin]:
            paired.append(replace(document, with_tokens=left.pop()))
        else:
            paired.append(document)
    return paired


def _deploy_context(stack: assembly.Stack | None) -> DeployContext:
    if stack is None:
        return DeployContext()
    pseudo_parameters = {
        "AWS::StackName": stack.name,
        "AWS::AccountId": stack.account,
        "AWS::Region": stack.region,
    }
    known = {name: value for name, value in pseudo_parameters.items() if value}
    assets = {asset.key: asset.path for asset in stack.files}
    return DeployContext(known | dict(stack.parameters), assets)


def _collect(parsed: Parsed, into: Collector, context: DeployContext) -> None:
    match parsed.value:
        case value if is_template(value):
            collect_template(parsed, into, context)
        case value if is_terraform(value):
            collect_terraform(parsed, into)
        case {"Steps": _} | {"Version": "2020-12-01"}:
            into.pipeline(parsed)
        # describe-pipeline's output, or create-pipeline's input.
        case {"PipelineDefinition": text}:
            properties = {key: parsed.value.get(key) for key in _CREATE_PIPELINE_KEYS}
            into.pipeline_text(parsed.part("PipelineDefinition"), text, properties)
        case {"PipelineDefinitionS3Location": _}:
            into.skip_s3_definition(parsed)
        # describe-pipeline's output with --query PipelineDefinition.
        case str(text) if text.lstrip().startswith("{"):
            into.pipeline_text(parsed, text)
        # A resource of AWS Controllers for Kubernetes.
        case {"kind": "Pipeline", "spec": {"pipelineDefinition": text} as spec}:
            place = parsed.part("spec", "pipelineDefinition")
            into.pipeline_text(place, text, _ack_properties(spec))
        case {"kind": _} | {"apiVersion": _}:
            into.manifests(parsed)
        case list():
            for item in parsed.items():
                if isinstance(item.value, dict):
                    _collect(item, into, context)
        case dict(keys) if _has_keys_in_the_wrong_case(keys):
            into.error(parsed, _WRONG_CASE)


def _ack_properties(spec: Any) -> dict[str, Any]:
    limit = value_at(spec, "parallelismConfiguration", "maxParallelExecutionSteps")
    return {
        "PipelineName": spec.get("pipelineName"),
        "PipelineDisplayName": spec.get("pipelineDisplayName"),
        "PipelineDescription": spec.get("pipelineDescription"),
        "RoleArn": spec.get("roleARN"),
        "ParallelismConfiguration": None if limit is None else {"MaxParallelExecutionSteps": limit},
    }


def _has_keys_in_the_wrong_case(document: dict[str, Any]) -> bool:
    if str(document.get("version")) == "2020-12-01":
        return True
    return {"kind", "apiversion"} <= {key.lower() for key in document}
