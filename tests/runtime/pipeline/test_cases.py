"""Faults from public reports, each as a small definition in cases/ beside a valid twin."""

import json
from pathlib import Path

import pytest

from sagekeel.lint import check
from sagekeel.pipeline.parameters import bind_parameters
from sagekeel.sources import load

CASES = Path(__file__).parent / "cases"
CODES = {
    "automl-not-ensembling": ["SK263"],
    "empty-parameter-value": [],  # Its fault is the value that an execution is started with.
    "empty-string-argument": ["SK263"],
    "endpoint-volume-on-nvme-instance": ["SK266"],
    "integer-parameter-as-argument": ["SK227"],
    "integer-parameter-as-environment": ["SK227"],
    "lambda-nested-input": ["SK263"],
    "local-path-outside-processing": ["SK263"],
    "pipe-and-fastfile-channels": ["SK260"],
    "rejoin-after-both-branches": ["SK251"],
    "string-parameter-without-type": [],
    "template-body-as-object": ["SK280"],
    "training-image-not-ecr": ["SK264"],
    "transform-of-uncompressed-model": ["SK260"],
    "tuning-no-metric-definition": ["SK261"],
    "tuning-objective-not-defined": ["SK261"],
    "tuning-too-few-combinations": ["SK263"],
    "two-inputs-one-local-path": ["SK262"],
    "two-inputs-one-name": ["SK262"],
    "volume-key-on-nvme-instance": ["SK266"],
    "wait-time-without-spot": ["SK260"],
}


def codes_in(file_name):
    (document,) = load(str(CASES / file_name)).documents
    return [problem.code.id for problem in check(document)]


@pytest.mark.parametrize("case", CODES)
def test_a_reported_fault_is_found_and_its_twin_is_clean(case):
    assert codes_in(f"{case}.json") == CODES[case]
    assert codes_in(f"{case}.ok.json") == []


@pytest.mark.parametrize(("value", "complaint"), [("", "is empty"), ("x" * 1025, "allows 1,024")])
def test_an_execution_cannot_start_with_an_empty_or_overlong_value(value, complaint):
    definition = json.loads((CASES / "empty-parameter-value.json").read_text())
    with pytest.raises(ValueError, match=complaint):
        bind_parameters(definition, {"Mode": value})


def test_a_parameter_with_no_type_is_bound_as_text():
    assert bind_parameters({"Parameters": [{"Name": "Size"}]}, {"Size": "1.10"}) == {"Size": "1.10"}
