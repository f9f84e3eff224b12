"""A transform's DataProcessing: filters each record, joins its answer to it, and filters that."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sagekeel.problems import shown
from sagekeel_harness.jobs.records import BadRecord
from sagekeel_harness.jobs.spec import JobFailure

# The part of JSONPath that SageMaker takes: .name, ['a','b'], [0,-1], [1:], and *.
_SELECTOR = re.compile(r"\.(?P<name>[^.\[\]]+)|\[(?P<list>[^\]]+)\]")
_SLICE = re.compile(r"(-?\d+)?:(-?\d+)?")

type Selector = slice | list[str] | list[int]


@dataclass(frozen=True)
class DataProcessing:
    input_filter: Sequence[Selector]
    joins_input: bool
    output_filter: Sequence[Selector]
    is_csv: bool

    @classmethod
    def of(cls, request: Mapping[str, Any]) -> DataProcessing:
        given = request.get("DataProcessing", {})
        return cls(
            input_filter=_parse(given.get("InputFilter") or "$"),
            joins_input=given.get("JoinSource") == "Input",
            output_filter=_parse(given.get("OutputFilter") or "$"),
            is_csv="csv" in request["TransformInput"].get("ContentType", ""),
        )

    def request_body(self, records: Sequence[bytes]) -> bytes:
        if not self.input_filter:
            return b"".join(records)
        return b"".join(
            self._write(_select(self._read(each), self.input_filter)) for each in records
        )

    def output(self, records: Sequence[bytes], answer: bytes) -> bytes:
        if not self.joins_input and not self.output_filter:
            return answer
        lines = answer.splitlines() if self.is_csv or len(records) > 1 else [answer]
        results = [self._read(line) for line in lines]
        if self.joins_input:
            if len(results) != len(records):
                raise BadRecord(
                    f"The model gave {len(results)} lines for {len(records)} records, "
                    "so they cannot be joined."
                )
            results = [self._join(*pair) for pair in zip(records, results, strict=True)]
        return b"".join(self._write(_select(each, self.output_filter)) for each in results)

    def _join(self, record: bytes, result: Any) -> Any:
        source = self._read(record)
        if self.is_csv:
            return source + result
        if isinstance(source, dict):
            return {**source, "SageMakerOutput": result}
        return {"SageMakerInput": source, "SageMakerOutput": result}

    def _read(self, record: bytes) -> Any:
        try:
            return next(csv.reader([record.decode()])) if self.is_csv else json.loads(record)
        except (ValueError, csv.Error) as error:
            raise BadRecord(f"A record cannot be filtered or joined: {error}.") from None

    def _write(self, value: Any) -> bytes:
        if not self.is_csv:
            return json.dumps(value, separators=(",", ":")).encode() + b"\n"
        text = io.StringIO()
        row = value if isinstance(value, list) else [value]
        csv.writer(text, lineterminator="\n").writerow(row)
        return text.getvalue().encode()


def _parse(path: str) -> list[Selector]:
    refusal = JobFailure(f"ClientError: {shown(path)} is not a JSONPath that SageMaker takes.")
    if not path.startswith("$") or _SELECTOR.sub("", path[1:]):
        raise refusal
    selectors: list[Selector] = []
    for match in _SELECTOR.finditer(path):
        items = [item.strip() for item in (match["list"] or "").split(",")]
        if match["name"] == "*" or items == ["*"]:
            selectors.append(slice(None))
        elif match["name"]:
            selectors.append([match["name"]])
        elif bounds := _SLICE.fullmatch(match["list"].strip()):
            selectors.append(slice(*(int(each) if each else None for each in bounds.groups())))
        elif all(re.fullmatch(r"-?\d+", item) for item in items):
            selectors.append([int(item) for item in items])
        elif all(re.fullmatch(r"'.*'|\".*\"", item) for item in items):
            selectors.append([item[1:-1] for item in items])
        else:
            raise refusal
    return selectors


def _select(value: Any, selectors: Sequence[Selector]) -> Any:
    try:
        for selector in selectors:
            if selector == slice(None) and isinstance(value, dict):
                value = list(value.values())
            elif isinstance(selector, slice):
                value = value[selector]
            elif len(selector) == 1:
                value = value[selector[0]]
            elif isinstance(value, dict):
                value = {key: value[key] for key in selector}
            else:
                value = [value[index] for index in selector]
    except LookupError, TypeError:
        raise BadRecord(f"A filter selects nothing from {shown(value)}.") from None
    return value
