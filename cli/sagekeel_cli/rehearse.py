"""`sagekeel rehearse`: pipelines under faults on local AWS, and a burst against each endpoint."""

import argparse
import json
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.lint.findings import printable
from sagekeel.problems import shown
from sagekeel_cli.inputs import Inputs, add_arguments, read_inputs
lazy from sagekeel_harness.rehearsal.endpoints import endpoint_lines, rehearse_endpoint
lazy from sagekeel_harness.rehearsal.pipelines import Options, rehearse_pipelines
lazy from sagekeel_harness.rehearsal.terminal import pipeline_lines
lazy from sagekeel_harness.report import rehearsal_page, write_page

_PIPELINE_FLAGS = ("fault", "parameter", "assume", "data", "image", "keep")


def configure(parser: argparse.ArgumentParser) -> None:
    add_arguments(parser)

    def add_repeatable(flag: str, metavar: str, reader: Any, summary: str) -> None:
        summary += "; may be repeated"
        parser.add_argument(
            flag, metavar=metavar, type=reader, action="append", default=[], help=summary
        )

    add_repeatable(
        "--fault",
        "F",
        str,
        "STEP:TYPE, STEP:TYPE:3 or STEP:TYPE:45m; then @3h if each attempt takes that long, or "
        "@/pattern/ to strike when the code prints that. STEP may be * or instance types, ml.g5.*",
    )
    add_repeatable("--parameter", "K=V", _pair, "a pipeline parameter's value")
    add_repeatable(
        "--assume", "STEP=true", _assumption, "the outcome of a Condition whose value nobody gave"
    )
    parser.add_argument(
        "--run",
        dest="runtime",
        choices=("process", "container"),
        help="run the steps' own code, with this machine's Python or in their images",
    )
    add_repeatable("--data", "S3URI=PATH", _data, "put a file or a folder in local S3 first")
    add_repeatable(
        "--image", "STEP=IMAGE", _image, "a local image in place of the step's own; STEP may be *"
    )
    parser.add_argument("--keep", metavar="DIR", help="afterwards, local S3 is in DIR/BUCKET/KEY")
    parser.add_argument(
        "--html", metavar="FILE", help="also write the result as one self-contained page"
    )


def run(args: argparse.Namespace) -> int:
    if args.image and args.runtime != "container":
        raise SagekeelError("--image is for --run container. Nothing else uses an image.")
    inputs = read_inputs(args.path)
    result: dict[str, Any] = {
        "pipelines": [],
        "endpoints": [],
        "errors": [vars(finding) for finding in inputs.errors],
        "idle_faults": [],
        "notes": list(inputs.notes),
    }
    if inputs.pipelines:
        _make_keep_folder(args.keep)
        rehearsed = rehearse_pipelines(inputs.pipelines, _options(args))
        result["pipelines"] = rehearsed.pipelines
        result["idle_faults"] = rehearsed.idle_faults
        result["notes"] += rehearsed.notes
    else:
        _refuse_pipeline_flags(args, inputs)
    result["endpoints"] = [rehearse_endpoint(document) for document in inputs.manifests]

    if args.format == "json":
        print(json.dumps(result, indent=2))
    else:
        print(_as_text(result))
    if args.html:
        write_page(args.html, rehearsal_page(result))
    all_succeeded = all(pipeline["status"] == "Succeeded" for pipeline in result["pipelines"])
    return 0 if all_succeeded and not result["errors"] and not result["idle_faults"] else 1


def _options(args: argparse.Namespace) -> Options:
    return Options(
        faults=args.fault,
        parameters=dict(args.parameter),
        assumed=dict(args.assume),
        runtime=args.runtime,
        data=args.data,
        images=dict(args.image),
        keep=args.keep,
    )


def _make_keep_folder(folder: str | None) -> None:
    """Now, so that a long run does not end with nowhere to put its outputs."""
    try:
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SagekeelError(f"--keep {folder}: {error.strerror}.") from None


def _refuse_pipeline_flags(args: argparse.Namespace, inputs: Inputs) -> None:
    given = [f"--{flag}" for flag in _PIPELINE_FLAGS if getattr(args, flag)]
    if args.runtime:
        given.append("--run")
    if given and not inputs.errors:
        raise SagekeelError(f"{args.path}: It holds no pipeline for {' and '.join(given)}.")


def _as_text(result: dict[str, Any]) -> str:
    name_counts = Counter(pipeline["name"] for pipeline in result["pipelines"])
    blocks: list[Iterable[str]] = [
        pipeline_lines(pipeline, with_place=name_counts[pipeline["name"]] > 1)
        for pipeline in result["pipelines"]
    ]
    blocks += [endpoint_lines(endpoint) for endpoint in result["endpoints"]]
    if closing := result["notes"] + result["idle_faults"]:
        blocks.append(map(printable, closing))
    return "\n\n".join("\n".join(block) for block in blocks)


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


def _image(text: str) -> tuple[str, str]:
    step, _, image = (part.strip() for part in text.partition("="))
    if not step or not image:
        raise argparse.ArgumentTypeError(f"{shown(text)} must have the form STEP=IMAGE.")
    return step, image


def _data(text: str) -> tuple[str, str]:
    """A key or a path may itself hold "=", as in date=2025, so the path is the one that exists."""
    splits = [(text[:at], text[at + 1 :]) for at, char in enumerate(text) if char == "="]
    if not text.startswith("s3://") or not splits:
        raise argparse.ArgumentTypeError(
            f"{shown(text)} must have the form s3://bucket/prefix/=PATH."
        )
    for uri, path in splits:
        if path and Path(os.path.expanduser(path)).exists():  # noqa: PTH111 - Path's raises on ~nobody
            return uri, path
    raise argparse.ArgumentTypeError(f"There is no file or folder {shown(splits[-1][1])}.")
