"""`sagekeel explain`: when each step retries, and who runs, waits or is refused at each endpoint."""

import argparse
import json
from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.durations import format_duration
from sagekeel.explain import explain_endpoint, explain_pipeline
from sagekeel.inference.endpoint import endpoint_of
from sagekeel.lint.findings import printable
from sagekeel.lint.pipeline.arguments import ARGUMENT_CODES
from sagekeel.sources import Document
from sagekeel_cli.inputs import add_arguments, read_inputs

_TIMES_SHOWN = 10
_NAMES_SHOWN = 12


def configure(parser: argparse.ArgumentParser) -> None:
    add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    inputs = read_inputs(
        args.path, harmless=ARGUMENT_CODES
    )  # A wrong argument does not change the retries.
    pipelines, endpoints = (
        list(map(_pipeline, inputs.pipelines)),
        list(map(_endpoint, inputs.manifests)),
    )
    if args.format == "json":
        errors = [vars(finding) for finding in inputs.errors]
        result = {
            "pipelines": pipelines,
            "endpoints": endpoints,
            "errors": errors,
            "notes": inputs.notes,
        }
        print(json.dumps(result, indent=2))
    else:
        blocks = [*map(_pipeline_lines, pipelines), *map(_endpoint_lines, endpoints), inputs.notes]
        print(*filter(None, ("\n".join(map(printable, block)) for block in blocks)), sep="\n\n")
    return int(bool(inputs.errors))


def _pipeline(document: Document) -> dict[str, Any]:
    return {
        "name": document.name,
        "steps": explain_pipeline(document.data),
        "notes": list(document.stand_ins),
    }


def _endpoint(document: Document) -> dict[str, Any]:
    endpoint = endpoint_of(document.data)
    assert endpoint
    return explain_endpoint(endpoint) | {"notes": list(document.stand_ins)}


def _pipeline_lines(pipeline: Mapping[str, Any]) -> Iterator[str]:
    yield f"Pipeline {pipeline['name']}: times are from a step's first attempt, if each attempt fails at once."
    alike: dict[tuple[str, ...], list[str]] = {}
    for step in pipeline["steps"]:
        alike.setdefault((*_retry_lines(step["retries"]), *step["notes"]), []).append(step["name"])
    for lines, names in alike.items():
        more = len(names) - _NAMES_SHOWN
        yield f"  {', '.join(names[:_NAMES_SHOWN])}{f' and {more} more' * (more > 0)}"
        yield from (f"    {line}" for line in lines or ["Nothing to retry."])
    yield from (f"  {note}" for note in pipeline["notes"])


def _retry_lines(retries: list[Mapping[str, Any]]) -> Iterator[str]:
    alike: dict[str, list[str]] = {}
    for entry in retries:
        alike.setdefault(_retry_text(entry), []).append(entry["exception_type"])
    for text, types in alike.items():
        yield f"{', '.join(types)}:"
        yield f"  {text}"


def _retry_text(entry: Mapping[str, Any]) -> str:
    if entry["attempts"] is None:
        return f"Endless retries: {entry['ends_because']}."
    if entry["attempts"] == 1:
        return "Never retried" + ("." if entry["policy"] else ": no policy covers this.")
    count, last = entry["attempts"] - 1, format_duration(entry["longest_outage"])
    times = [format_duration(seconds) for seconds in entry["retry_times"][:_TIMES_SHOWN]]
    if count > _TIMES_SHOWN:
        times[-2:] = ["...", last]
    source = " by default" if entry["policy"] == "automatic" else ""
    noun = "retry" if count == 1 else "retries"
    return f"Survives an outage of {last}{source}: {count:,} {noun}, at {', '.join(times)}."


def _endpoint_lines(endpoint: Mapping[str, Any]) -> Iterator[str]:
    cap, queue, pods = (
        endpoint["max_concurrent_requests"],
        endpoint["max_queue_size"],
        endpoint["replicas"],
    )
    count = "" if pods is None else f", {pods} pod{'s' * (pods != 1)}"
    yield f"Endpoint {endpoint['name']} ({endpoint['kind']}{count}): on each pod,"
    if cap is None:
        yield "  every request goes straight to the model. There is no limit."
    else:
        status = f"HTTP {endpoint['overflow_status']}"
        yield f"  {_requests(1, cap)} at once,"
        if queue:
            wait = format_duration(endpoint["queue_timeout"])
            yield f"  {_requests(cap + 1, cap + queue, 'wait')} up to {wait} for a slot, and else {status},"
        yield f"  request {endpoint['first_refused']} and later ones are refused at once with {status}."
    yield from (f"  {note}" for note in endpoint["notes"])


def _requests(first: int, last: int, verb: str = "run") -> str:
    return f"request {first} {verb}s" if first == last else f"requests {first} to {last} {verb}"
