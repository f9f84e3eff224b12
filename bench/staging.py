"""Moves data from a folder to local S3, into a job, and out again.

Each size runs in a process of its own, so that the peak memory is its own.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.timing import table
from sagekeel_harness.aws.local import LocalAws
from sagekeel_harness.jobs import JobSpec, run_job

MEGABYTE = 1024 * 1024
CASES = [  # The number of files, and the bytes in each.
    (1, 1024),
    (1, 256 * MEGABYTE),
    (1, 1024 * MEGABYTE),
    (256, MEGABYTE),
    (1024, MEGABYTE),
    (2_500, 1024),
    (10_000, 1024),
    (2_500, 105 * 1024),
    (10_000, 105 * 1024),
]
FOLDER = "/opt/ml/processing/data"
# The output is the input's own folder, so that the job's code has nothing to do.
REQUEST = {
    "AppSpecification": {"ImageUri": "none", "ContainerEntrypoint": ["true"]},
    "ProcessingInputs": [{"S3Input": {"S3Uri": "s3://inputs/", "LocalPath": FOLDER}}],
    "ProcessingOutputConfig": {
        "Outputs": [{"S3Output": {"S3Uri": "s3://outputs/", "LocalPath": FOLDER}}]
    },
}


def main() -> None:
    rows = []
    for count, size in CASES:
        command = [sys.executable, "-m", "bench.staging", str(count), str(size)]
        upload, job, peak = json.loads(subprocess.check_output(command))
        total = count * size / MEGABYTE
        rows.append((f"{count:,}", f"{total:,.0f}", f"{upload:.2f}", f"{job:.2f}", f"{peak:.0f}"))
    print(table(("Files", "MB", "Upload, s", "Job: in and out, s", "Peak memory, MB"), rows))


def measure(count: int, size: int) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as folder, LocalAws("us-east-1") as aws:
        for index in range(count):
            _write(Path(folder, f"{index}.bin"), size)
        aws.client("s3").create_bucket(Bucket="inputs")
        arn = f"arn:aws:sagemaker:us-east-1:{aws.account_id}:processing-job/staging"
        spec = JobSpec(kind="Processing", request=REQUEST, arn=arn, runtime="process", name="Job")

        start = time.perf_counter()
        aws.upload("s3://inputs/", folder)
        uploaded = time.perf_counter()
        run_job(spec)
        ended = time.perf_counter()

        last = aws.client("s3").head_object(Bucket="outputs", Key=f"{count - 1}.bin")
        assert last["ContentLength"] == size
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return uploaded - start, ended - uploaded, peak


def _write(path: Path, size: int) -> None:
    block = os.urandom(min(size, MEGABYTE))
    with path.open("wb") as file:
        file.writelines([block] * (size // len(block)))


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(*map(int, sys.argv[1:]))))
    else:
        main()
