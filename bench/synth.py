"""Synth of a pipeline, beside a bare CfnPipeline that is handed the same definition ready made.

The bare one is timed twice: with the definition's references to a role and a bucket, and with fixed
text for them. Ours also builds the steps, grants their access, uploads code, and lints. Each run is
a whole process. Most of a default synth is CDK loading its own template validator, so all are also
timed with that turned off.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.timing import interleaved, table
from sagekeel.sources import load

ROUNDS = 5

OURS = """
import sys
from aws_cdk import App, Stack
from sagekeel import ExceptionType, RetryPolicy
from sagekeel_cdk import ParameterInteger, Pipeline, ProcessingStep, TrainingStep

outdir, code, count = sys.argv[1:]
image = "123456789012.dkr.ecr.us-east-1.amazonaws.com/jobs:1"
job = {"image": image, "instance_type": "ml.m5.xlarge"}
depth = ParameterInteger("Depth", 5)
data = "s3://inputs/raw"
steps = []
for index in range(int(count) // 2):
    prepare = ProcessingStep(
        f"Prepare{index}", code=code, inputs={"raw": data}, outputs=["train"], **job
    )
    train = TrainingStep(
        f"Train{index}",
        inputs={"train": prepare.output("train")},
        hyperparameters={"max_depth": depth, "seed": index},
        **job,
    )
    steps += [prepare, train]
    data = train.model_artifacts
app = App(outdir=outdir)
policy = RetryPolicy([ExceptionType.CAPACITY_ERROR], interval_seconds=30, max_attempts=10)
Pipeline(Stack(app, "Bench"), "Nightly", steps=steps, retry_policies=[policy])
app.synth()
"""
BARE = """
import sys
from pathlib import Path
from aws_cdk import App, Stack
from aws_cdk.aws_sagemaker import CfnPipeline

outdir, definition, *literals = sys.argv[1:]
app = App(outdir=outdir)
stack = Stack(app, "Bench")
body = Path(definition).read_text()
role_arn = "arn:aws:iam::123456789012:role/pipeline"
if literals:
    from aws_cdk.aws_iam import Role, ServicePrincipal
    from aws_cdk.aws_s3 import Bucket

    role_arn = Role(stack, "Role", assumed_by=ServicePrincipal("sagemaker.amazonaws.com")).role_arn
    body = body.replace(literals[0], role_arn)
    body = body.replace(literals[1], Bucket(stack, "Bucket").bucket_name)
CfnPipeline(
    stack,
    "Nightly",
    pipeline_name="nightly",
    role_arn=role_arn,
    pipeline_definition={"PipelineDefinitionBody": body},
)
app.synth()
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            _row(Path(scratch), validator, steps)
            for validator in ("true", "false")
            for steps in (50, 500)
        ]
    baselines = ("Bare, same references (s)", "Ratio", "Bare, fixed text (s)", "Ratio")
    print(table(("Steps", "CDK's validator", "Pipeline (s)", *baselines), rows))


def _row(scratch: Path, validator: str, steps: int) -> tuple[object, ...]:
    code = scratch / "prepare.py"
    outdir = scratch / f"ours-{steps}"
    definition = scratch / "definition.json"
    code.write_text("print('prepared')\n")
    _run("false", OURS, outdir, code, steps)
    (document,) = load(outdir, stand_ins=True).documents
    definition.write_text(json.dumps(document.data, separators=(",", ":")))
    request = document.data["Steps"][1]["Arguments"]
    bucket = request["OutputDataConfig"]["S3OutputPath"]["Std:Join"]["Values"][0].split("/")[2]
    bare = partial(_run, validator, BARE, scratch / "bare", definition)
    cases = {
        "ours": partial(_run, validator, OURS, outdir, code, steps),
        "references": partial(bare, request["RoleArn"], bucket),
        "text": bare,
    }
    ours, references, text = interleaved(cases, ROUNDS).values()
    figures = (ours, references, ours / references, text, ours / text)
    return (
        steps,
        "on (default)" if validator == "true" else "off",
        *(f"{figure:.2f}" for figure in figures),
    )


def _run(validator: str, program: str, *arguments: object) -> None:
    environment = {**os.environ, "CDK_VALIDATION": validator}
    subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)],
        env=environment,
        check=True,
        capture_output=True,
    )


if __name__ == "__main__":
    main()
