"""`sagekeel lint`: findings with file, line and fix."""

import argparse
import json
import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from sagekeel.lint import check, is_checked, suppress
from sagekeel.lint.findings import Finding, findings_of
from sagekeel.problems import counted
from sagekeel.sources import scan
from sagekeel.sources.document import Document, Skipped
from sagekeel_cli.inputs import PATH_HELP
from sagekeel_cli.terminal import tell
lazy from sagekeel.inference.crd import read_crds
lazy from sagekeel.inference.services import ServicesByFile

MAX_FINDINGS = 100_000


@dataclass
class _Result:
    documents: list[Document] = field(default_factory=list)
    """Those for which there are rules."""
    other_objects: list[Document] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    checked: Counter[str] = field(default_factory=Counter)
    """How many documents of each kind."""
    skipped: list[Skipped] = field(default_factory=list)
    paths_with_no_rules: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help=PATH_HELP)
    parser.add_argument(
        "--crd",
        metavar="FILE",
        help="check manifests strictly against this CustomResourceDefinition",
    )
    parser.add_argument(
        "--suppress",
        action="append",
        default=[],
        type=_suppression,
        metavar="CODE=REASON",
        help="keep a warning quiet; may be repeated",
    )
    parser.add_argument(
        "--allow-unchecked",
        action="store_true",
        help="pass even if a pipeline or manifest is out of reach, as in S3 or until apply",
    )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")


def run(args: argparse.Namespace) -> int:
    crd = None if args.crd is None else read_crds(args.crd)
    result = _Result()
    for path in dict.fromkeys(args.paths):
        _read(path, result)
    _check(result, crd, dict(args.suppress))

    if args.format == "json":
        print(json.dumps([vars(finding) for finding in result.findings], indent=2))
    elif result.checked:
        print(*result.findings, _summary(result), sep="\n")
    sys.stdout.flush()
    for skipped in result.skipped:
        tell(f"not checked: {skipped}")
    for path in result.paths_with_no_rules:
        tell(f"not checked: {path}: It holds only Kubernetes objects that have no rules here.")
    for error in result.errors:
        tell(error)

    if result.errors:
        return 2
    if result.skipped and not args.allow_unchecked:
        tell("What was not checked cannot pass. To accept it, add --allow-unchecked.")
        return 2
    if not result.checked and not result.skipped:
        tell("Nothing could be checked.")
        return 2
    return 1 if any(finding.severity == "error" for finding in result.findings) else 0


def _read(path: str, result: _Result) -> None:
    loaded = scan(path)
    result.errors += loaded.errors
    result.skipped += loaded.skipped
    documents = []
    for document in loaded.documents:
        if is_checked(document):
            documents.append(document)
        else:
            result.other_objects.append(document)
    result.documents += documents
    if not (documents or loaded.errors or loaded.skipped):
        result.paths_with_no_rules.append(path)


def _check(result: _Result, crd: Any, suppressions: dict[str, str]) -> None:
    services = ServicesByFile(result.other_objects) if result.other_objects else None
    for document in result.documents:
        if len(result.findings) > MAX_FINDINGS:
            result.errors.append(
                f"{document.file}: Stopped after {MAX_FINDINGS:,} findings, the limit."
            )
            return
        nearby = services.beside(document) if services else None
        problems = check(document, crd=crd, services=nearby, suppress=suppressions)
        result.checked[document.kind] += 1
        result.findings += findings_of(document, problems)


def _suppression(text: str) -> tuple[str, str]:
    code, _, reason = text.partition("=")
    if message := suppress.complaint(code.strip(), reason):
        raise argparse.ArgumentTypeError(f'{message} Write it as SK110="why this is fine here".')
    return code.strip(), reason


def _summary(result: _Result) -> str:
    severities = Counter(finding.severity for finding in result.findings)
    summary = f"{_listed(severities) or 'No problems'} in {_listed(result.checked)}."
    unchecked = len(result.errors) + len(result.skipped) + len(result.paths_with_no_rules)
    if unchecked:
        summary += f" {unchecked} more could not be checked."
    return summary


def _listed(counts: Counter[str]) -> str:
    return " and ".join(counted(count, noun) for noun, count in sorted(counts.items()))
