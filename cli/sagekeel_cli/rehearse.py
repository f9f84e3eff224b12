"""`sagekeel rehearse`: pipelines under faults on local AWS, and a burst against each endpoint on real nginx."""

import argparse
import json
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.inference.endpoint import endpoint_of
from sagekeel.lint.findings import printable
from sagekeel.problems import shown
from sagekeel.sources import Document
from sagekeel_cli.inputs import add_arguments, read_inputs
from sagekeel_harness.rehearsal.terminal import endpoint_lines, pipeline_lines


def configure(parser: argparse.ArgumentParser) -> None:
    add_arguments(parser)
    for flag, metavar, reader, summary in (
        (
            "--fault",
            "F",
            str,
            "STEP:TYPE, STEP:TYPE:3 or STEP:TYPE:45m, with @3h if each attempt takes that long",
        ),
        ("--parameter", "K=V", _pair, "a pipeline parameter's value"),
        (
            "--assume",
            "STEP=true",
            _assumption,
            "the outcome of a Condition step whose value nobody gave",
        ),
    ):
        parser.add_argument(
            flag,
            metavar=metavar,
            type=reader,
            action="append",
            default=[],
            help=f"{summary}; may be repeated",
        )
    parser.add_argument(
        "--html", metavar="FILE", help="also write the result as one self-contained page"
    )


def run(args: argparse.Namespace) -> int:
    inputs = read_inputs(args.path)
    pipelines, notes = _pipelines(inputs.pipelines, args, is_whole=not inputs.errors)
    result: dict[str, Any] = {
        "pipelines": pipelines,
        "endpoints": [_burst(document) for document in inputs.manifests],
        "errors": [vars(finding) for finding in inputs.errors],
        "notes": inputs.notes + notes,
    }
    if args.format == "json":
        print(json.dumps(result, indent=2))
    else:
        blocks = [*map(pipeline_lines, pipelines), *map(endpoint_lines, result["endpoints"])]
        print(*filter(None, map("\n".join, [*blocks, map(printable, result["notes"])])), sep="\n\n")
    if args.html:
        from sagekeel_harness.report import rehearsal_page, write_page

        write_page(args.html, rehearsal_page(result))
    return int(
        bool(inputs.errors) or any(pipeline["status"] != "Succeeded" for pipeline in pipelines)
    )


def _pipelines(
    documents: list[Document], args: argparse.Namespace, is_whole: bool
) -> tuple[list[dict[str, Any]], list[str]]:
    if not documents:
        if is_whole and (args.fault or args.parameter or args.assume):
            raise SagekeelError(
                f"{args.path}: --fault, --parameter and --assume are for pipelines, and it holds none."
            )
        return [], []
    from sagekeel_harness.rehearsal.pipelines import rehearse_pipelines

    return rehearse_pipelines(documents, args.fault, dict(args.parameter), dict(args.assume))


def _burst(document: Document) -> dict[str, Any]:
    from sagekeel_harness.pods import rehearse_burst

    endpoint = endpoint_of(document.data)
    assert endpoint
    burst = rehearse_burst(endpoint).to_json()
    burst["notes"] += document.stand_ins
    if endpoint.kind != "Deployment":
        burst["notes"].append(
            "This is what AWS documents, shown on sagekeel's sidecar; AWS's own is not public."
        )
    return burst


def _pair(text: str) -> tuple[str, str]:
    key, found, value = text.partition("=")
    if not key.strip() or not found:
        raise argparse.ArgumentTypeError(f"{shown(text)} must have the form NAME=VALUE.")
    return key.strip(), value


def _assumption(text: str) -> tuple[str, bool]:
    step, _, outcome = (part.strip() for part in text.partition("="))
    if not step or outcome.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(
            f"{shown(text)} must have the form STEP=true or STEP=false."
        )
    return step, outcome.lower() == "true"
