"""AWS's images, against the real SageMaker SDK's look-up."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from aws_cdk import App, Environment, Stack
from aws_cdk.assertions import Annotations, Match
from botocore.session import get_session

from sagekeel.sources.intrinsics import Resolver
from sagekeel_cdk import ContainerImage, Pipeline, ProcessingStep, QualityCheckStep, TrainingStep

# The release that the tables were taken from. A later one may know of more regions and versions.
SDK = "sagemaker-core==2.34.0"
NO_AWS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
}


@pytest.fixture(scope="module")
def expected():
    """The SDK's URIs, by image and region."""
    script = Path(__file__).with_name("sdk_images.py")
    isolated = ["uv", "run", "--quiet", "--isolated", "--no-project", "--python", sys.executable]
    done = subprocess.run(
        [*isolated, "--with", SDK, "python", script],
        env=os.environ | NO_AWS,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    images = {}
    for framework in ("xgboost", "sklearn"):
        for version, uris in found[framework].items():
            images[getattr(ContainerImage, framework)(version)] = uris
    for uris in found["pytorch"].values():
        tag = uris["us-east-1"].rpartition(":")[2]
        images[ContainerImage.deep_learning("pytorch-training", tag)] = uris
    images[ContainerImage.model_monitor()] = found["model-monitor"]
    images[ContainerImage.clarify()] = found["clarify"]
    assert len(images) == 22
    assert all(len(uris) > 25 for uris in images.values())
    return images


@pytest.fixture(scope="module")
def deployed_in():
    """Resolves a value as CloudFormation would in a region."""
    endpoints = get_session().get_component("data_loader").load_data("endpoints")
    suffixes = {
        region: partition["dnsSuffix"]
        for partition in endpoints["partitions"]
        for region in partition["regions"]
    }

    def resolve(region, value, template):
        suffix = suffixes.get(region, "amazonaws.com")
        return Resolver(template, {"AWS::Region": region, "AWS::URLSuffix": suffix}).resolve(value)

    return resolve


def test_each_image_is_the_sdks_in_every_region(expected, deployed_in):
    app = App()
    regions = {region for uris in expected.values() for region in uris}
    stacks = {region: Stack(app, region, env=Environment(region=region)) for region in regions}
    for image, uris in expected.items():
        for region, uri in uris.items():
            value = stacks[region].resolve(image.uri(stacks[region]))
            assert deployed_in(region, value, {}) == uri


def test_each_image_is_the_sdks_when_the_region_is_a_token(expected, deployed_in, stack):
    values = {image: stack.resolve(image.uri(stack)) for image in expected}
    template = stack.node.root.synth().get_stack_by_name("S").template
    for image, uris in expected.items():
        for region, uri in uris.items():
            assert deployed_in(region, values[image], template) == uri


def test_a_step_pulls_its_regions_image_and_the_toolkit_starts_its_code(built, root):
    image = ContainerImage.xgboost("1.7-1")
    job = {"image": image, "instance_type": "ml.m5.large", "code": root / "examples/jobs/train.py"}
    result = built(TrainingStep("Train", **job), ProcessingStep("Work", **job))
    request = result.request("Train")
    assert request["AlgorithmSpecification"]["TrainingImage"] == (
        "450853457545.dkr.ecr.cn-north-1.amazonaws.com.cn/sagemaker-xgboost:1.7-1"
    )
    assert request["HyperParameters"]["sagemaker_program"] == "train.py"
    repository = "arn:aws-cn:ecr:cn-north-1:450853457545:repository/sagemaker-xgboost"
    assert result.granting("P/JobRole", "ecr:BatchGetImage", repository)
    assert "Fn::Split" not in json.dumps(result.template)
    assert result.warnings == ""
    assert result.cfn_lint() == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ContainerImage.xgboost("1.7"), "Did you mean 1.7-1"),
        (lambda: ContainerImage.sklearn(1.2), "scikit-learn images are 0.20.0"),
        (lambda: ContainerImage.deep_learning("pytorch-training:2.8", "gpu"), "repository is"),
        (lambda: ContainerImage.deep_learning("pytorch-training", ""), "tag is"),
    ],
)
def test_an_image_that_aws_does_not_have_raises(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_region_without_the_image_is_named(new_stack):
    stack = new_stack(env=Environment(region="mx-central-1"))
    with pytest.raises(ValueError, match="no sagemaker-xgboost image in mx-central-1"):
        ContainerImage.xgboost("1.7-1").uri(stack)


def test_a_check_pulls_model_monitors_image_which_has_no_tag(built):
    image = ContainerImage.model_monitor()
    job = {"instance_type": "ml.m5.large", "data": "s3://data/in/", "group": "g"}
    result = built(QualityCheckStep("Check", image=image, **job))
    repository = (
        "arn:aws-cn:ecr:cn-north-1:453000072557:repository/sagemaker-model-monitor-analyzer"
    )
    assert result.granting("P/JobRole", "ecr:BatchGetImage", repository)
    assert result.warnings == ""


@pytest.mark.parametrize(
    ("image", "region", "warns"),
    [
        ("763104351884.dkr.ecr.us-east-1.amazonaws.com/pytorch-training:2.8", "eu-west-1", True),
        ("763104351884.dkr.ecr.eu-west-1.amazonaws.com/pytorch-training:2.8", "eu-west-1", False),
        ("763104351884.dkr.ecr.us-east-1.amazonaws.com/pytorch-training:2.8", None, False),
        (ContainerImage.xgboost("1.7-1"), "eu-west-1", False),
    ],
)
def test_an_image_in_another_region_is_a_warning(new_stack, image, region, warns):
    stack = new_stack(env=Environment(region=region))
    Pipeline(stack, "P", steps=[TrainingStep("Train", image=image, instance_type="ml.m5.large")])
    found = Annotations.from_stack(stack).find_warning("*", Match.string_like_regexp("is in us-"))
    assert bool(found) == warns
