"""`sagekeel lint`: findings with file, line and fix."""

import argparse
import json
import sys
from collections import Counter

from sagekeel.lint import check, is_checked, suppress
from sagekeel.lint.findings import Finding, findings_of, printable
from sagekeel.sources import scan


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a definition, manifests, a template, a Terraform plan as JSON, a folder such as cdk.out, or - for stdin",
    )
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
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")


def run(args: argparse.Namespace) -> int:
    crd = None
    if args.crd is not None:
        from sagekeel.inference.crd import read_crds

        crd = read_crds(args.crd)

    findings: list[Finding] = []
    checked: Counter[str] = Counter()
    errors, notes = [], []
    for path in dict.fromkeys(args.paths):
        loaded = scan(path)
        documents = list(filter(is_checked, loaded.documents))
        errors += loaded.errors
        notes += loaded.skipped
        if not documents and not loaded.errors:
            notes.append(
                f"{path}: It holds only kinds of Kubernetes object that sagekeel has no rules for."
            )
        for document in documents:
            checked[document.kind] += 1
            findings += findings_of(
                document, check(document, crd=crd, suppress=dict(args.suppress))
            )
    if not checked and not errors:
        errors.append("Nothing could be checked.")

    if args.format == "json":
        print(json.dumps([vars(finding) for finding in findings], indent=2))
    elif checked:
        print(*findings, _summary(findings, checked, len(errors) + len(notes)), sep="\n")
    sys.stdout.flush()
    for message in (*(f"not checked: {note}" for note in notes), *errors):
        print("sagekeel:", *map(printable, message.split("\n")), file=sys.stderr)
    return 2 if errors else int(any(finding.severity == "error" for finding in findings))


def _suppression(text: str) -> tuple[str, str]:
    code, _, reason = text.partition("=")
    if message := suppress.complaint(code.strip(), reason):
        raise argparse.ArgumentTypeError(f'{message} Write it as SK110="why this is fine here".')
    return code.strip(), reason


def _summary(findings: list[Finding], checked: Counter[str], unchecked: int) -> str:
    def counted(counts: Counter[str]) -> str:
        return " and ".join(
            f"{count} {noun}{'s' * (count != 1)}" for noun, count in sorted(counts.items())
        )

    found = counted(Counter(finding.severity for finding in findings)) or "No problems"
    return f"{found} in {counted(checked)}." + (
        f" {unchecked} more could not be checked." if unchecked else ""
    )
