"""Putting files in local S3, and taking them out."""

import tracemalloc

import pytest

from sagekeel import SagekeelError

MEGABYTE = 1024 * 1024


def test_an_upload_is_an_ordinary_object(aws, tmp_path):
    (tmp_path / "a.txt").write_text("0123456789")
    aws.upload("s3://data/in/", tmp_path / "a.txt")
    s3 = aws.client("s3")
    s3.copy_object(Bucket="data", Key="copy", CopySource="data/in/a.txt")
    part = s3.get_object(Bucket="data", Key="in/a.txt", Range="bytes=2-4")
    assert part["Body"].read() == b"234"

    s3.delete_object(Bucket="data", Key="in/a.txt")
    assert s3.get_object(Bucket="data", Key="copy")["Body"].read() == b"0123456789"


def test_a_key_cannot_leave_the_folder_that_s3_is_kept_in(process, tmp_path):
    process.put("s3://data/../../escaped", "x")
    process.put("s3://data/kept", "y")
    with pytest.raises(SagekeelError, match="cannot be a file inside its folder"):
        process.aws.download_all(tmp_path / "keep")
    assert not list(tmp_path.rglob("escaped"))
    assert (tmp_path / "keep/data/kept").read_text() == "y"


def test_data_goes_through_a_job_without_being_held_in_memory(process, tmp_path):
    (tmp_path / "data").mkdir()
    for index in range(8):
        (tmp_path / f"data/{index}").write_bytes(bytes(8 * MEGABYTE))
    # The input's folder is also the output's.
    inputs = [{"S3Uri": "s3://data/", "LocalPath": "/opt/ml/processing/out"}]
    process.process("")  # Imports what a job needs.

    tracemalloc.start()
    try:
        process.aws.upload("s3://data/", tmp_path / "data")
        process.process("", inputs)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 6 * MEGABYTE
    assert len(process.read("s3://results/")) == 8
