"""Where a job's image comes from: a CDK asset, this machine, or nowhere."""

import os
import subprocess
import uuid

import pytest
from aws_cdk import App, Stack
from aws_cdk.aws_ecr_assets import DockerImageAsset

from sagekeel import SagekeelError
from sagekeel_cdk import Pipeline, ProcessingStep


def app_with_asset(folder, dockerfile):
    context = folder / "image"
    context.mkdir()
    (context / "Dockerfile").write_text(f"ARG BASE\nFROM ${{BASE}}\n{dockerfile}\n")
    app = App(outdir=str(folder / "cdk.out"))
    stack = Stack(app, "Jobs")
    base = os.environ.get("SAGEKEEL_BASE_IMAGE", "debian:13-slim")
    asset = DockerImageAsset(stack, "Image", directory=str(context), build_args={"BASE": base})
    steps = [ProcessingStep(name, image=asset, instance_type="ml.m5.large") for name in "AB"]
    Pipeline(stack, "Nightly", steps=steps)
    return app, f"sagekeel-asset:{asset.image_tag}"


def test_an_image_asset_is_built_once_for_the_steps_that_share_it(local_aws, tmp_path, capfd):
    word = uuid.uuid4().hex
    app, image = app_with_asset(tmp_path, f'ENTRYPOINT ["echo", "{word}"]')
    local_aws.deploy(app)
    local_aws.step("*", run="container")
    try:
        assert local_aws.run().status == "Succeeded"
    finally:
        subprocess.run(["docker", "image", "rm", image], capture_output=True)
    output = capfd.readouterr().err
    assert f"A | {word}" in output
    assert f"B | {word}" in output
    assert output.count("building the step's image asset") == 1


def test_an_asset_that_cannot_be_built_shows_why(local_aws, tmp_path):
    app, _ = app_with_asset(tmp_path, "COPY missing.txt /")
    local_aws.deploy(app)
    local_aws.step("*", run="container")
    with pytest.raises(SagekeelError, match=r"(?s)could not be built.*--image .=IMAGE.*missing"):
        local_aws.run()


def test_nothing_is_pulled_from_ecr(process):
    with pytest.raises(SagekeelError, match=r"nothing is pulled from ECR.*--image Step=IMAGE"):
        process.process("", runtime="container")
