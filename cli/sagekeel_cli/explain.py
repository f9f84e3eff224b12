"""`sagekeel explain`: when each step retries, and who runs, waits or is refused at an endpoint."""

import argparse
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sagekeel.durations import format_duration
from sagekeel.explain import explain_endpoint, explain_pipeline
from sagekeel.lint.findings import printable
from sagekeel.pipeline.request_codes import ARGUMENT_CODES
from sagekeel.problems import counted
from sagekeel.sources import Document
from sagekeel_cli.inputs import add_arguments, read_inputs
lazy from sagekeel.inference.endpoint import endpoint_of

_TIMES_SHOWN = 10
_NAMES_SHOWN = 12
_PEERS_ASKED = 8


def configure(parser: argparse.ArgumentParser) -> None:
    add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    # A wrong argument does not change the retries.
    inputs = read_inputs(args.path, harmless=ARGUMENT_CODES)
    pipelines = [_pipeline(document) for document in inputs.pipelines]
    endpoints = [_endpoint(document) for document in inputs.manifests]
    if args.format == "json":
        result = {
            "pipelines": pipelines,
            "endpoints": endpoints,
            "errors": [vars(finding) for finding in inputs.errors],
            "notes": inputs.notes,
        }
        print(json.dumps(result, indent=2))
    else:
        blocks: list[Iterable[str]] = [
            *map(_pipeline_lines, pipelines),
            *map(_endpoint_lines, endpoints),
            inputs.notes,
        ]
        paragraphs = ["\n".join(map(printable, lines)) for lines in blocks]
        print("\n\n".join(paragraph for paragraph in paragraphs if paragraph))
    return 1 if inputs.errors else 0


def _pipeline(document: Document) -> dict[str, Any]:
    steps = explain_pipeline(document.data)
    return {"name": document.name, "steps": steps, "notes": document.notes}


def _endpoint(document: Document) -> dict[str, Any]:
    endpoint = endpoint_of(document.data)
    assert endpoint
    return explain_endpoint(endpoint) | {"notes": document.notes}


def _pipeline_lines(pipeline: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"Pipeline {pipeline['name']}: times are from a step's first attempt, "
        "if each attempt fails at once."
    )
    names_by_lines: dict[tuple[str, ...], list[str]] = {}
    for step in pipeline["steps"]:
        lines = (*_retry_lines(step["retries"]), *step["notes"])
        names_by_lines.setdefault(lines, []).append(step["name"])
    for lines, names in names_by_lines.items():
        heading = ", ".join(names[:_NAMES_SHOWN])
        if len(names) > _NAMES_SHOWN:
            heading += f" and {len(names) - _NAMES_SHOWN} more"
        yield f"  {heading}"
        for line in lines or ["Nothing to retry."]:
            yield f"    {line}"
    for note in pipeline["notes"]:
        yield f"  {note}"


def _retry_lines(retries: list[Mapping[str, Any]]) -> Iterator[str]:
    types_by_lines: dict[tuple[str, ...], list[str]] = {}
    for entry in retries:
        types_by_lines.setdefault(tuple(_outcome_lines(entry)), []).append(entry["exception_type"])
    for lines, types in types_by_lines.items():
        yield f"{', '.join(types)}:"
        for line in lines:
            yield f"  {line}"


def _outcome_lines(entry: Mapping[str, Any]) -> Iterator[str]:
    if entry["job_waits"]:
        wait = format_duration(entry["job_waits"])
        yield f"Survives an outage of {wait} by waiting, and no longer: {entry['ends_because']}."
    elif entry["attempts"] is None:
        yield f"Endless retries: {entry['ends_because']}."
    elif entry["attempts"] == 1:
        yield "Never retried." if entry["policy"] else "Never retried: no policy covers this."
    else:
        yield _schedule_line(entry)
        yield f"Resumes at most {format_duration(entry['worst_lateness'])} after an outage ends."


def _schedule_line(entry: Mapping[str, Any]) -> str:
    count = entry["attempts"] - 1
    outage = format_duration(entry["longest_outage"])
    times = [format_duration(seconds) for seconds in entry["retry_times"][:_TIMES_SHOWN]]
    if count > _TIMES_SHOWN:
        times[-2:] = ["...", outage]
    source = " by default" if entry["policy"] == "automatic" else ""
    noun = "retry" if count == 1 else "retries"
    return f"Survives an outage of {outage}{source}: {count:,} {noun}, at {', '.join(times)}."


def _endpoint_lines(endpoint: Mapping[str, Any]) -> Iterator[str]:
    about = endpoint["kind"]
    if endpoint["replicas"] is not None:
        about += f", {counted(endpoint['replicas'], 'pod')}"
    yield f"Endpoint {endpoint['name']} ({about}): on each pod,"
    for line in (*_limit_lines(endpoint), *_fleet_lines(endpoint), *_order_lines(endpoint)):
        yield f"  {line}"
    for note in endpoint["notes"]:
        yield f"  {note}"


def _limit_lines(endpoint: Mapping[str, Any]) -> Iterator[str]:
    cap = endpoint["max_concurrent_requests"]
    if cap is None:
        yield "every request goes straight to the model. There is no limit."
        return
    status = f"HTTP {endpoint['overflow_status']}"
    yield f"{_requests(1, cap, 'run')} at once,"
    if endpoint["max_queue_size"]:
        waiters = _requests(cap + 1, cap + endpoint["max_queue_size"], "wait")
        wait = format_duration(endpoint["queue_timeout"])
        yield f"{waiters} up to {wait} for a slot, and else {status},"
    yield f"request {endpoint['first_refused']} and later ones are refused at once with {status}."


def _fleet_lines(endpoint: Mapping[str, Any]) -> Iterator[str]:
    fleet = endpoint["fleet"]
    if fleet is None:
        return
    if not fleet["peers"]:
        yield "The pods do not share slots: a full pod refuses requests while others are idle."
        return
    yield "The pods share slots: a request that finds none free runs on a peer that has one."
    yield (
        f"Of a burst on one of {fleet['pods']} pods, {fleet['running']} run at once and "
        f"{fleet['waiting']} wait; request {fleet['first_refused']} is the first refused."
    )
    if fleet["pods"] > _PEERS_ASKED + 1:
        yield f"A request asks {_PEERS_ASKED} peers, so refusals can begin somewhat sooner."


def _order_lines(endpoint: Mapping[str, Any]) -> Iterator[str]:
    if priorities := endpoint["priorities"]:
        ranks = [*priorities.items(), ("any other request", 0)]
        ranks.sort(key=lambda entry: entry[1], reverse=True)
        listed = ", ".join(f"{name} ({rank})" for name, rank in ranks)
        yield f"A free slot goes to the highest rank: {listed}."
    if header := endpoint["tenant_header"]:
        yield f"Tenants, told apart by the header {header}, share the slots evenly."


def _requests(first: int, last: int, verb: str) -> str:
    if first == last:
        return f"request {first} {verb}s"
    return f"requests {first} to {last} {verb}"
