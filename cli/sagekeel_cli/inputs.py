"""The PATH of explain and rehearse: read, linted, and with its deploy-time values stood in for."""

import argparse
import json
import sys
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from sagekeel.errors import SagekeelError
from sagekeel.inference.endpoint import endpoint_of
from sagekeel.inference.limits import OUT_OF_RANGE
from sagekeel.lint import check, is_checked
from sagekeel.lint.findings import Finding, findings_of
from sagekeel.lint.pipeline.arguments import BAD_VALUE
from sagekeel.lint.pipeline.structure import FRAGMENT
from sagekeel.pipeline.definition import walk_steps, without_branches
from sagekeel.problems import Code
from sagekeel.sources import Document, load, scan
from sagekeel.tokens import token_for


@dataclass
class Inputs:
    pipelines: list[Document] = field(default_factory=list)
    manifests: list[Document] = field(default_factory=list)
    errors: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        metavar="PATH",
        help="a definition, manifests, a template, a Terraform plan as JSON, a folder such as cdk.out, or - for stdin",
    )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")


def read_inputs(path: str, harmless: Collection[Code] = ()) -> Inputs:
    """Errors go to standard error, and a document with one that is not `harmless` is left out.

    A fragment, such as the example on AWS's page, is no error here: its policies can still be shown.
    """
    loaded = load(path, stand_ins=True)
    as_written = (
        scan(path).documents if any(document.stand_ins for document in loaded.documents) else []
    )
    if len(as_written) != len(
        loaded.documents
    ):  # Nothing stands in, or a parameter's default was a definition.
        as_written = loaded.documents
    inputs = Inputs(notes=[f"Not read: {reason}" for reason in loaded.skipped])
    for written, runnable in zip(as_written, loaded.documents, strict=True):
        if is_checked(written):
            errors = [
                problem
                for problem in check(written)
                if problem.is_error and problem.code != FRAGMENT
            ]
            inputs.errors += findings_of(written, errors)
            if all(problem.code in harmless for problem in errors):
                _refuse_unfit_stand_ins(runnable, harmless=(FRAGMENT, BAD_VALUE, *harmless))
                told = replace(runnable, stand_ins=_worth_telling(written, runnable.stand_ins))
                (inputs.pipelines if written.kind == "pipeline" else inputs.manifests).append(told)
            else:
                inputs.notes.append(
                    f"{written.name} was left out: AWS would refuse it. Mend its errors first."
                )
    if not (inputs.pipelines or inputs.manifests or inputs.errors):
        raise SagekeelError(
            " ".join([f"{path}: It holds no pipeline and no endpoint.", *inputs.notes])
        )
    for finding in inputs.errors:
        print(finding, file=sys.stderr)
    return inputs


def _refuse_unfit_stand_ins(runnable: Document, harmless: Collection[Code]) -> None:
    """No guess will do for a step's name, a reference or a whole object, and a parameter's default may be wrong."""
    if runnable.stand_ins:
        for problem in check(runnable):
            if runnable.kind == "manifest" and problem.code != OUT_OF_RANGE:
                continue  # Only its limits are rehearsed.
            if problem.is_error and problem.code not in harmless:
                raise SagekeelError(
                    f"{runnable.name}: {problem.message} That comes from a value known only at deploy time. "
                    "Write the value itself, or use a template parameter with a valid Default."
                )


def _worth_telling(written: Document, stand_ins: tuple[str, ...]) -> tuple[str, ...]:
    """The stand-ins that can change a result: numbers, and text in a setting, but not a role's or a bucket's name."""
    endpoint = endpoint_of(written.data) if written.kind == "manifest" else None
    deciding: list[object] = [
        written.data.get("Parameters"),
        endpoint and dict(endpoint.sidecar_settings),
    ]
    for _, step in walk_steps(written.data):
        deciding.append(
            without_branches(step) if step.get("Type") == "Condition" else step.get("RetryPolicies")
        )
    text = json.dumps(deciding)
    return tuple(
        note for note in stand_ins if token_for(note.partition(" ")[0]) in text or '"' not in note
    )
