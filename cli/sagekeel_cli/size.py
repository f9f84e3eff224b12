"""`sagekeel size`: measure a model server and recommend its request limits."""

import argparse
import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sagekeel.durations import format_duration, parse_duration
from sagekeel.errors import SagekeelError
from sagekeel.lint.findings import printable
from sagekeel.problems import shown

_MOST_CALLERS = 4096
_TOKEN = r"[-!#$%&'*+.^_`|~0-9A-Za-z]+"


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
        help="a typical request: a file, - for stdin, or JSON itself; default: {}",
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
        type=_callers,
        default=512,
        help="the sweep's upper end; default: 512",
    )
    add("--format", choices=("text", "json"), default="text", help="default: text")
    add("--html", metavar="FILE", help="also write the result as one self-contained page")


def run(args: argparse.Namespace) -> int:
    from sagekeel_harness.sizing import Target, size

    headers = dict(args.header)
    if "Authorization" in headers and urlsplit(args.url).username is not None:
        raise SagekeelError(
            "Both the URL and an Authorization header give credentials. Leave one out."
        )
    body = _body(args.body) if args.body is not None else b"" if args.method == "GET" else b"{}"
    if body and headers.setdefault("Content-Type", "application/json").lower().partition(";")[
        0
    ].endswith("json"):
        body = _as_json(body)
    if (
        args.html and not Path(args.html).parent.is_dir()
    ):  # Found out now, not after minutes of load.
        raise SagekeelError(f"{args.html}: its folder does not exist.")
    target = Target(args.url, body, headers, args.method, args.first_byte)
    with _progress_bar(args.time) as progress:
        result = size(
            target, args.latency, seconds=args.time, most=args.max_concurrency, progress=progress
        ).to_json()
    print(json.dumps(result, indent=2) if args.format == "json" else "\n".join(_lines(result)))
    if args.html:
        from sagekeel_harness.report import sizing_page, write_page

        write_page(args.html, sizing_page(result))
    return int(not result["met"])


def _lines(result: dict[str, Any]) -> Iterator[str]:
    best = max(step["throughput"] for step in result["sweep"]) or 1
    cap = (result["limits"] or {}).get("maxConcurrentRequests")
    yield f"{'at once':>7} {'per second':>11} {'p50':>9} {'p99':>9} {'errors':>7}"
    for step in result["sweep"]:
        p50, p99 = (
            "-" if step[key] is None else f"{step[key] * 1000:,.0f} ms" for key in ("p50", "p99")
        )
        bar = "█" * round(24 * step["throughput"] / best) + (
            "  ← cap" if step["concurrency"] == cap else ""
        )
        yield f"{step['concurrency']:>7} {step['throughput']:>11,.1f} {p50:>9} {p99:>9} {step['errors']:>7}  {bar}"
    yield from ("", result["verdict"], *map(printable, result["notes"]))
    if result["limits"]:
        yield from ("", result["python"], "", result["yaml"].rstrip())


@contextmanager
def _progress_bar(bound: float) -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        BarColumn(),
        TimeElapsedColumn(),
        f"of at most {format_duration(bound)}",
        TextColumn("{task.description}"),
    )
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("", total=bound)
        yield lambda doing: bar.update(
            task, description=doing, completed=min(bar.tasks[0].elapsed or 0, 0.99 * bound)
        )


def _body(given: str) -> bytes:
    if given.lstrip().startswith(("{", "[")):
        return given.encode("utf-8", "surrogateescape")
    name = given.removeprefix("@")  # As curl spells it.
    try:
        return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise SagekeelError(f"--body {shown(name)}: {error.strerror}.") from None


def _as_json(body: bytes) -> bytes:
    """In UTF-8 with no BOM, which is what servers read, however the file was saved."""
    try:
        text = body.decode(json.detect_encoding(body))
        json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SagekeelError(
            f"--body is not JSON ({error}). For another kind, add a header such as --header 'Content-Type: text/csv'."
        ) from None
    return text.encode()


def _url(text: str) -> str:
    text = text.strip() if "://" in text else f"http://{text.strip()}"
    try:
        url = urlsplit(text)
        if (
            url.scheme in ("http", "https")
            and url.hostname
            and url.port != 0
            and url.hostname.encode("idna")
        ):
            return url.geturl()
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        "it must be an http or https URL, such as http://127.0.0.1:8080/invocations."
    )


def _seconds(text: str) -> float:
    number = text.strip().lower().removesuffix("ms")
    try:
        seconds = parse_duration(number) if number[-1:].isalpha() else float(number)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(
            f"{shown(text)} must be seconds above 0, such as 0.5, 500ms or 2m."
        )
    return seconds / 1000 if text.strip().lower().endswith("ms") else seconds


def _callers(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= _MOST_CALLERS:
        raise argparse.ArgumentTypeError(
            f"{shown(text)} must be a whole number, 1 to {_MOST_CALLERS}."
        )
    return int(text)


def _header(text: str) -> tuple[str, str]:
    name, colon, value = (part.strip() for part in text.partition(":"))
    if not (colon and re.fullmatch(_TOKEN, name) and value.isprintable()):
        # It is not quoted back: it may be a credential.
        raise argparse.ArgumentTypeError("it must be one line of the form 'Name: value'.")
    if name.lower() in ("content-length", "transfer-encoding"):
        raise argparse.ArgumentTypeError(f"{name} follows from the body; leave it out.")
    return name.title(), value
