"""The PATH of explain and rehearse: read, linted, and with stand-ins for its tokens."""

import argparse
import json
import sys
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from sagekeel.errors import SagekeelError
from sagekeel.inference.limits import OUT_OF_RANGE
from sagekeel.lint import check, is_checked
from sagekeel.lint.findings import Finding, findings_of
from sagekeel.problems import Code, Problem
from sagekeel.sources import Document, load
from sagekeel.sources.document import StandIn
from sagekeel.tokens import token_for
lazy from sagekeel.inference.endpoint import endpoint_of
lazy from sagekeel.lint.pipeline.structure import FRAGMENT
lazy from sagekeel.pipeline.definition import walk_steps, without_branches
lazy from sagekeel.pipeline.request_codes import BAD_VALUE
lazy from sagekeel.pipeline.step_types import type_of

PATH_HELP = (
    "a definition, manifests, a template, a Terraform plan as JSON, a folder such as cdk.out, "
    "or - for stdin"
)


@dataclass
class Inputs:
    pipelines: list[Document] = field(default_factory=list)
    manifests: list[Document] = field(default_factory=list)
    errors: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help=PATH_HELP)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")


def read_inputs(path: str, harmless: Collection[Code] = ()) -> Inputs:
    """Errors go to standard error, and a document with one that is not `harmless` is left out."""
    loaded = load(path, stand_ins=True)
    inputs = Inputs(notes=[f"Not read: {skipped}" for skipped in loaded.skipped])
    for document in loaded.documents:
        written = document.with_tokens or document
        if not is_checked(written):
            continue
        errors = errors_in(written)
        inputs.errors += findings_of(written, errors)
        if any(problem.code not in harmless for problem in errors):
            inputs.notes.append(
                f"{written.name} was left out: AWS would refuse it. Fix its errors first."
            )
            continue
        if document.stand_ins:
            _refuse_wrong_stand_ins(document, harmless)
            document = replace(document, stand_ins=_deciding(document.stand_ins, written))
        if document.kind == "pipeline":
            inputs.pipelines.append(document)
        else:
            inputs.manifests.append(document)

    if not (inputs.pipelines or inputs.manifests or inputs.errors):
        message = f"{path}: It holds no pipeline and no endpoint."
        raise SagekeelError(" ".join([message, *inputs.notes]))
    for finding in inputs.errors:
        print(finding, file=sys.stderr)
    return inputs


def errors_in(document: Document) -> list[Problem]:
    """Lint's errors. A fragment, as on AWS's page, is none here: its policies can still be used."""
    return [problem for problem in check(document) if problem.is_error and problem.code != FRAGMENT]


def _refuse_wrong_stand_ins(document: Document, harmless: Collection[Code]) -> None:
    """Nothing can stand in for a step's name or a whole object, and a default may be wrong."""
    for problem in errors_in(document):
        if document.kind == "manifest":
            matters = problem.code == OUT_OF_RANGE  # Only its limits are rehearsed.
        else:
            matters = problem.code not in (BAD_VALUE, *harmless)
        if matters:
            raise SagekeelError(
                f"{document.name}: {problem.message} That comes from a value known only at deploy "
                "time. Write the value itself, or use a template parameter with a valid Default."
            )


def _deciding(stand_ins: tuple[StandIn, ...], written: Document) -> tuple[StandIn, ...]:
    """The stand-ins that can change a result: numbers and settings, but not a bucket's name."""
    settings: list[object] = [written.data.get("Parameters")]
    if written.kind == "manifest" and (endpoint := endpoint_of(written.data)):
        settings.append(dict(endpoint.sidecar_settings))
    for _, step in walk_steps(written.data):
        settings.append(step.get("RetryPolicies"))
        if type_of(step).branches:
            settings.append(without_branches(step))
    text = json.dumps(settings)
    return tuple(
        stand_in
        for stand_in in stand_ins
        if isinstance(stand_in.value, int | float) or token_for(stand_in.label) in text
    )
