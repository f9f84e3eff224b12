"""`sagekeel size`: measure a model server and recommend its request limits."""

import argparse
import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from sagekeel.durations import format_duration, parse_duration
from sagekeel.errors import SagekeelError
from sagekeel.lint.findings import printable
from sagekeel.problems import shown
from sagekeel.ranges import Range
lazy from sagekeel_harness.report import sizing_page, write_page
lazy from sagekeel_harness.sizing import Target, size

_CONCURRENCY = Range(1, 4096)
_LARGEST_BODY_FILE = 256 * 2**20
_WIDEST_BAR = 24
_HEADER_NAME = r"[-!#$%&'*+.^_`|~0-9A-Za-z]+"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "url",
        metavar="URL",
        type=_url,
        help="where the model server takes requests; it will be overloaded",
    )
    add(
        "--latency",
        metavar="SECONDS",
        type=_seconds,
        required=True,
        help="the goal for the p99 of served requests",
    )
    add(
        "--body",
        metavar="FILE",
        help="a typical request, or several, one a line: a file, - for stdin, or JSON itself; "
        "default: {}",
    )
    add(
        "--header",
        metavar="NAME:VALUE",
        type=_header,
        action="append",
        default=[],
        help="may be repeated",
    )
    add(
        "--method",
        type=str.upper,
        choices=("POST", "PUT", "GET"),
        default="POST",
        help="default: POST",
    )
    add(
        "--first-byte",
        action="store_true",
        help="the goal is for an answer's first byte, not its last",
    )
    add(
        "--time",
        metavar="SECONDS",
        type=_seconds,
        default=180.0,
        help="send load for at most this long; default: 180",
    )
    add(
        "--max-concurrency",
        metavar="N",
        type=_concurrency,
        default=512,
        help="the sweep's upper end; default: 512",
    )
    add("--format", choices=("text", "json"), default="text", help="default: text")
    add("--html", metavar="FILE", help="also write the result as one self-contained page")


def run(args: argparse.Namespace) -> int:
    target = _target(args)
    # Found out now, not after minutes of load.
    if args.html and not Path(args.html).parent.is_dir():
        raise SagekeelError(f"{args.html}: its folder does not exist.")
    with _progress_bar(args.time) as progress:
        sizing = size(
            target, args.latency, seconds=args.time, most=args.max_concurrency, progress=progress
        )
    result = sizing.to_json()
    if args.format == "json":
        print(json.dumps(result, indent=2))
    else:
        print("\n".join(_lines(result)))
    if args.html:
        write_page(args.html, sizing_page(result))
    return 0 if sizing.met else 1


def _target(args: argparse.Namespace) -> Target:
    headers = dict(args.header)
    if "Authorization" in headers and urlsplit(args.url).username is not None:
        raise SagekeelError(
            "Both the URL and an Authorization header give credentials. Leave one out."
        )
    if args.body is not None:
        body = _read_body(args.body)
    elif args.method == "GET":
        body = b""
    else:
        body = b"{}"
    bodies = [body]
    if body:
        content_type = headers.setdefault("Content-Type", "application/json")
        if re.match(r"[^;]*[/+]json\s*(;|$)", content_type, re.IGNORECASE):
            bodies = _json_requests(body)
    return Target(args.url, bodies, headers, args.method, args.first_byte)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    best = max(point["throughput"] for point in result["sweep"]) or 1
    cap = (result["limits"] or {}).get("maxConcurrentRequests")
    yield f"{'at once':>7} {'per second':>11} {'p50':>9} {'p99':>9} {'errors':>7}"
    for point in result["sweep"]:
        bar = "█" * round(_WIDEST_BAR * point["throughput"] / best)
        if point["concurrency"] == cap:
            bar += "  ← cap"
        yield (
            f"{point['concurrency']:>7} {point['throughput']:>11,.1f} "
            f"{_milliseconds(point['p50']):>9} {_milliseconds(point['p99']):>9} "
            f"{point['errors']:>7}  {bar}"
        )
    yield from ("", result["verdict"], *map(printable, result["notes"]))
    if result["limits"]:
        yield from ("", result["python"], "", result["yaml"].rstrip())


def _milliseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1000:,.0f} ms"


@contextmanager
def _progress_bar(bound: float) -> Iterator[Callable[[str], None]]:
    bar = Progress(
        BarColumn(),
        TimeElapsedColumn(),
        f"of at most {format_duration(bound)}",
        TextColumn("{task.description}"),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    with bar:
        task = bar.add_task("", total=bound)

        def show(doing: str) -> None:
            elapsed = bar.tasks[0].elapsed or 0
            bar.update(task, description=doing, completed=min(elapsed, 0.99 * bound))

        yield show


def _read_body(given: str) -> bytes:
    if given.lstrip().startswith(("{", "[")):
        return given.encode("utf-8", "surrogateescape")
    name = given.removeprefix("@")  # As curl spells it.
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
            body = file.read(_LARGEST_BODY_FILE + 1)
    except OSError as error:
        raise SagekeelError(f"--body {shown(name)}: {error.strerror}.") from None
    if len(body) > _LARGEST_BODY_FILE:
        raise SagekeelError(
            f"--body {shown(name)} is larger than {_LARGEST_BODY_FILE >> 20} MiB, the limit."
        )
    return body


def _json_requests(body: bytes) -> list[bytes]:
    """One JSON value, or one on each line, in what servers read: UTF-8 with no BOM."""
    try:
        text = body.decode(json.detect_encoding(body))
        requests = [text.encode()]
    except UnicodeError as error:
        raise _not_json(str(error)) from None
    fault = _json_fault(text)
    if fault is None:
        return requests
    lines = {
        number: line for number, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()
    }
    if not lines or _json_fault(lines[min(lines)]):
        raise _not_json(fault)
    for number, line in lines.items():
        if _json_fault(line):
            raise SagekeelError(
                f"--body has a request on each line, but line {number} is not JSON."
            )
    return [line.encode() for line in lines.values()]


def _json_fault(text: str) -> str | None:
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return str(error)
    return None


def _not_json(fault: str) -> SagekeelError:
    return SagekeelError(
        f"--body is not JSON ({fault}). "
        "For another kind, add a header such as --header 'Content-Type: text/csv'."
    )


def _url(text: str) -> str:
    text = text.strip()
    if "://" not in text:
        text = f"http://{text}"
    with suppress(ValueError):
        url = urlsplit(text)
        host = (url.hostname or "").encode("idna")
        if url.scheme in ("http", "https") and host and url.port != 0:
            return url.geturl()
    raise argparse.ArgumentTypeError(
        "it must be an http or https URL, such as http://127.0.0.1:8080/invocations."
    )


def _seconds(text: str) -> float:
    with suppress(ValueError):
        has_unit = text.strip()[-1:].isalpha()
        seconds = parse_duration(text.strip()) if has_unit else float(text)
        if 0 < seconds < math.inf:
            return seconds
    raise argparse.ArgumentTypeError(
        f"{shown(text)} must be seconds above 0, such as 0.5, 500ms or 2m."
    )


def _concurrency(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or _CONCURRENCY.complaint("it", int(text)):
        raise argparse.ArgumentTypeError(f"{shown(text)} must be a whole number, {_CONCURRENCY}.")
    return int(text)


def _header(text: str) -> tuple[str, str]:
    name, colon, value = (part.strip() for part in text.partition(":"))
    if not (colon and re.fullmatch(_HEADER_NAME, name) and value.isprintable()):
        # It is not quoted back: it may be a credential.
        raise argparse.ArgumentTypeError("it must be one line of the form 'Name: value'.")
    if name.lower() in ("content-length", "transfer-encoding"):
        raise argparse.ArgumentTypeError(f"{name} follows from the body; leave it out.")
    return name.title(), value
