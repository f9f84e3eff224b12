"""One scikit-learn pipeline under both of our runtimes and in the SageMaker SDK's local mode.

The SDK writes the pipeline, and all three run the same scripts; its local mode and `container` use
the same image. It exits with 1 unless all three write the same bytes. Needs Docker Compose.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from statistics import median
from typing import Any

from bench.timing import table
from sagekeel_harness.aws.local import LocalAws
from sagekeel_harness.aws.sagemaker.scenario import Runtime

PIPELINE = Path(__file__).parents[1] / "integ/tests/jobs/scikit_learn"
OUTPUTS = (
    "train.csv",
    "test.csv",
    "features.csv",
    "model.tar.gz",
    "report.json",
    "features.csv.out",
)
SDK = "The SDK's local mode"


@dataclass(frozen=True)
class Run:
    seconds: float
    """From the start of the execution to its end."""
    outputs: dict[str, bytes]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=2000)
    args = parser.parse_args()
    image = subprocess.check_output(
        [sys.executable, PIPELINE / "build_image.py"], text=True
    ).strip()
    with LocalAws("us-east-1") as aws:
        definition = json.loads(_ask_sdk(aws, "define"))

    runs: dict[str, list[Run]] = {SDK: [], "container": [], "process": []}
    for _ in range(args.rounds):
        runs[SDK].append(_run_in_sdk(image, args.rows))
        runs["container"].append(_rehearse(definition, "container", image, args.rows))
        runs["process"].append(_rehearse(definition, "process", None, args.rows))

    seconds = {name: median(run.seconds for run in each) for name, each in runs.items()}
    rows = [
        (name, f"{taken:.1f}", f"{seconds[SDK] / taken:.1f}") for name, taken in seconds.items()
    ]
    print(table(("Runner", "Seconds", "Times as fast"), rows))
    differences = {
        f"{name} wrote another {output}."
        for name, each in runs.items()
        for run in each
        for output in OUTPUTS
        if run.outputs[output] != runs[SDK][0].outputs[output]
    }
    print("\n".join(sorted(differences)) or f"All {len(OUTPUTS)} outputs are the same.")
    return 1 if differences else 0


def _run_in_sdk(image: str, rows: int) -> Run:
    with _aws_with_inputs(rows) as aws:
        seconds = float(_ask_sdk(aws, "run", image))
        return Run(seconds, _outputs(aws))


def _rehearse(definition: Any, runtime: Runtime, image: str | None, rows: int) -> Run:
    with _aws_with_inputs(rows) as aws, redirect_stderr(StringIO()) as log:
        aws.add_pipeline(definition)
        aws.step("*", run=runtime, image=image)
        start = time.perf_counter()
        execution = aws.run()
        seconds = time.perf_counter() - start
        if execution.status != "Succeeded":
            sys.exit(f"{log.getvalue()}\n{runtime}: {execution.failure_reason}")
        return Run(seconds, _outputs(aws))


def _ask_sdk(aws: LocalAws, *arguments: str) -> str:
    python = ["uv", "run", "-q", "--isolated", "--no-project", "--python", sys.executable]
    ran = subprocess.run(
        [*python, "--with", "sagemaker<3", "python", PIPELINE / "sdk_pipeline.py", *arguments],
        env={**os.environ, **aws.serve(), "USE_SHORT_LIVED_CREDENTIALS": "1"},
        capture_output=True,
        text=True,
    )
    if ran.returncode:
        sys.exit(ran.stdout + ran.stderr)
    return ran.stdout.splitlines()[-1]


@contextmanager
def _aws_with_inputs(rows: int) -> Iterator[LocalAws]:
    with LocalAws("us-east-1") as aws:
        aws.upload("s3://inputs/code/", PIPELINE)
        s3 = aws.client("s3")
        s3.put_object(Bucket="inputs", Key="raw/rows.csv", Body=_made_up_rows(rows))
        s3.create_bucket(Bucket="outputs")
        yield aws


def _made_up_rows(count: int) -> str:
    """A label, then eight features that lean toward it."""
    generator = random.Random(0)
    lines = []
    for index in range(count):
        label = index % 2
        features = [f"{generator.gauss(label, 2):.4f}" for _ in range(8)]
        lines.append(f"{label},{','.join(features)}\n")
    return "".join(lines)


def _outputs(aws: LocalAws) -> dict[str, bytes]:
    """By file name, since job names are in the keys. An archive counts by the model in it."""
    with tempfile.TemporaryDirectory() as folder:
        aws.download_all(folder)
        files = {file.name: file for file in Path(folder, "outputs").rglob("*")}
        with tarfile.open(files["model.tar.gz"]) as archive:
            archive.extract("model.joblib", folder, filter="data")
        files["model.tar.gz"] = Path(folder, "model.joblib")
        return {name: files[name].read_bytes() for name in OUTPUTS}


if __name__ == "__main__":
    raise SystemExit(main())
