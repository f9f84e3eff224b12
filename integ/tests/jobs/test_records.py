"""Cutting bytes into lines of a log, and into a transform's records and requests."""

import io
import struct
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagekeel_harness.jobs.joins import DataProcessing
from sagekeel_harness.jobs.log import lines_of
from sagekeel_harness.jobs.records import BadRecord, batches_of, records_of, without_framing
from sagekeel_harness.jobs.spec import JobFailure

FRAMES = {
    "RecordIO": lambda data: (
        struct.pack("<II", 0xCED7230A, len(data)) + data + bytes(-len(data) % 4)
    ),
    "TFRecord": lambda data: struct.pack("<QI", len(data), 0) + data + bytes(4),
}


@given(st.text("aé\r\n"), st.sets(st.integers(1, 20)))
def test_a_log_has_the_same_lines_however_its_bytes_arrive(text, cuts):
    data = text.encode()
    chunks = [data[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert list(lines_of(filter(None, chunks))) == text.splitlines()


@given(st.sampled_from(sorted(FRAMES)), st.lists(st.binary(max_size=20)), st.integers(40, 200))
def test_requests_hold_every_record_whole_in_order_and_within_the_limit(split_type, items, limit):
    data = b"".join(map(FRAMES[split_type], items))
    records = records_of(io.BytesIO(data), split_type, limit)
    batches = list(batches_of(records, limit, singly=False))
    assert [without_framing(each, split_type) for batch in batches for each in batch] == items
    assert all(sum(map(len, batch)) <= limit for batch in batches)


@pytest.mark.parametrize(
    ("split_type", "data", "problem"),
    [
        ("None", b"x" * 41, "The object is larger"),
        ("Line", b"a\n" + b"x" * 41, "A record is larger"),
        ("RecordIO", b"not a record", "not in the RecordIO format"),
        ("TFRecord", FRAMES["TFRecord"](b"abc")[:-1], "middle of a record"),
    ],
)
def test_a_bad_object_is_refused(split_type, data, problem):
    with pytest.raises(BadRecord, match=problem):
        list(records_of(io.BytesIO(data), split_type, 40))


def processing(**keys):
    source = {"ContentType": "application/jsonlines"}
    return DataProcessing.of({"TransformInput": source, "DataProcessing": keys})


def test_json_records_are_filtered_and_joined():
    steps = processing(
        InputFilter="$.features", JoinSource="Input", OutputFilter="$['id','SageMakerOutput']"
    )
    records = [b'{"id": 1, "features": [2, 3]}\n']
    assert steps.request_body(records) == b"[2,3]\n"
    assert steps.output(records, b"0.5") == b'{"id":1,"SageMakerOutput":0.5}\n'


@given(st.text("$.[]':,*-1a ", max_size=8))
def test_any_filter_works_or_is_refused_with_a_reason(path):
    try:
        body = processing(InputFilter=path).request_body([b'{"a": [1, 2]}\n'])
    except (JobFailure, BadRecord) as refusal:
        body = f"{refusal}\n".encode()
    assert body.endswith(b"\n")
