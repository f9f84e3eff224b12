"""`sagekeel add-retries`: a definition with default retry policies added."""

import argparse
import json
import sys

from sagekeel.add_retries import (
    add_retries,
    policies_surviving,
    steps_that_give_up,
    steps_without_policies,
)
from sagekeel.durations import parse_duration
from sagekeel.errors import SagekeelError
from sagekeel.lint.findings import findings_of
from sagekeel.lint.pipeline.retries import timing_problems
from sagekeel.pipeline.request_codes import ARGUMENT_CODES, UNFILLED
from sagekeel.retry.policy import RetryPolicy, policy_problems
from sagekeel.sources import Document, load
from sagekeel.sources.files import STDIN, display_name, parse_file
from sagekeel.tokens import is_unresolved
from sagekeel_cli.inputs import errors_in
from sagekeel_cli.terminal import tell


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        default=STDIN,
        help="a definition as JSON, or describe-pipeline's output; default: standard input",
    )
    policies = parser.add_mutually_exclusive_group(required=True)
    policies.add_argument(
        "--survive",
        metavar="DURATION",
        type=_outage,
        help="outlast an outage this long, such as 4h",
    )
    policies.add_argument(
        "--policies", metavar="FILE", help="a list of retry policies, as JSON or YAML"
    )


def run(args: argparse.Namespace) -> int:
    if args.policies is None:
        policies = policies_surviving(args.survive)
    elif args.policies == args.file == STDIN:
        raise SagekeelError("The definition and the policies cannot both be standard input.")
    else:
        policies = _read_policies(args.policies)

    document, text = _read_definition(args.file)
    # Terraform's templatefile, or envsubst, will fill in an argument such as "${role_arn}".
    errors = [error for error in errors_in(document) if error.code != UNFILLED]
    for finding in findings_of(document, errors):
        print(finding, file=sys.stderr)
    if any(problem.code not in ARGUMENT_CODES for problem in errors):
        tell(f"{document.name}: AWS would refuse it. Fix its errors first.")
        return 1

    result = add_retries(text, policies)
    print(result, end="\r\n" if "\r\n" in text else "\n", flush=True)
    if len(document.origin) > 1:
        tell(f"Only the definition of {document.name} is printed, not the rest of its file.")
    if args.policies:
        for policy in policies:
            for problem in timing_problems(policy):
                tell(f"{display_name(args.policies)}: {problem.message}")
    for note in steps_without_policies(document.data):
        tell(note)
    if args.survive:
        for note in steps_that_give_up(json.loads(result), args.survive):
            tell(note)
    return 0


def _outage(text: str) -> float:
    try:
        seconds = parse_duration(text.strip())
        policies_surviving(seconds)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return seconds


def _read_definition(file: str) -> tuple[Document, str]:
    name = display_name(file)
    loaded = load(file)
    pipelines = [document for document in loaded.documents if document.kind == "pipeline"]
    if not pipelines:
        raise SagekeelError(f"{name}: It holds no pipeline definition.")
    if len(pipelines) > 1 or loaded.skipped:
        raise SagekeelError(f"{name}: It holds more than one pipeline. Give one definition.")
    [document] = pipelines
    if document.json_text is None:
        raise SagekeelError(
            f"{name}: The definition is not JSON text, and SageMaker takes no other."
        )
    if is_unresolved(document.json_text):
        raise SagekeelError(
            f"{name}: The definition holds values that are known only at deploy time. "
            "Give the JSON that it is made from, or use Pipeline's retry_policies in CDK."
        )
    return document, document.json_text


def _read_policies(file: str) -> list[RetryPolicy]:
    """The file may hold one policy, a list of them, or a step's `RetryPolicies` key."""
    name = display_name(file)
    policies = []
    errors = []
    for parsed in parse_file(file):
        if isinstance(parsed.value, dict) and "RetryPolicies" in parsed.value:
            parsed = parsed.part("RetryPolicies")
        for entry in parsed.items() if isinstance(parsed.value, list) else [parsed]:
            problems = [*entry.problems, *policy_problems(entry.value)]
            errors += [
                f"{name}:{entry.line_of(problem.path)}: {problem.message}"
                for problem in problems
                if problem.is_error
            ]
            if not errors:
                policies.append(RetryPolicy.from_json(entry.value))
    if errors or not policies:
        raise SagekeelError("\n".join(errors) or f"{name}: It holds no retry policy.")
    return policies
