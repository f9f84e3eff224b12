"""Inference code goes into the model's archive. The steps really run, on local AWS."""

import io
import tarfile

import pytest

import sagekeel_cdk as sk

SKLEARN = sk.ContainerImage.sklearn("1.2-1")
TRAIN = """
import os, pathlib
model = pathlib.Path(os.environ["SM_MODEL_DIR"])
(model / "factor").write_text("3")
(model / "code").mkdir()
(model / "code/stale.py").touch()
"""
SERVE = """
import pathlib
from helpers.scale import scaled

def model_fn(folder):
    return int(pathlib.Path(folder, "factor").read_text())

def input_fn(body, content_type):
    return int(body)

def predict_fn(number, factor):
    return scaled(number, factor)

def output_fn(answer, accept):
    return str(answer)
"""
LONG_NAME = f"helpers/{'x' * 120}.txt"


@pytest.fixture
def code(tmp_path):
    files = {
        "serve.py": SERVE,
        "helpers/scale.py": "def scaled(number, factor):\n    return number * factor",
        LONG_NAME: "",
    }
    (tmp_path / "serving/helpers").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "serving" / name).write_text(text)
    return {"code": tmp_path / "serving", "entry_point": "serve.py"}


def test_a_trained_model_is_served_and_registered_with_its_code(local_aws, stack, code, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    (tmp_path / "number.txt").write_text("14")
    size = {"instance_type": "ml.m5.large"}
    train = sk.TrainingStep("Train", image=SKLEARN, code=tmp_path / "train.py", **size)
    served = {"image": SKLEARN, "model_data": train.model_artifacts, **code}
    model = sk.ModelStep("Model", **served)
    score = sk.TransformStep(
        "Score", model=model, data="s3://data/in/", output="s3://data/out", **size
    )
    register = sk.RegisterModelStep("Register", group="g", **served)
    gate = sk.ConditionStep("Gate", conditions=[sk.Condition.equals(1, 1)], if_steps=[register])
    sk.Pipeline(stack, "P", steps=[train, model, score, gate])
    local_aws.deploy(stack.node.root)
    local_aws.upload("s3://data/in/number.txt", tmp_path / "number.txt")
    for name in ("Train", "Model-Repack", "Score", "Register-Repack"):
        local_aws.step(name, run="process")

    assert local_aws.run().status == "Succeeded"
    s3 = local_aws.client("s3")
    assert s3.get_object(Bucket="data", Key="out/number.txt.out")["Body"].read() == b"42"
    sagemaker = local_aws.client("sagemaker")
    (version,) = sagemaker.list_model_packages(ModelPackageGroupName="g")["ModelPackageSummaryList"]
    package = sagemaker.describe_model_package(ModelPackageName=version["ModelPackageArn"])
    (container,) = package["InferenceSpecification"]["Containers"]
    assert container["Environment"]["SAGEMAKER_PROGRAM"] == "serve.py"
    bucket, key = container["ModelDataUrl"].removeprefix("s3://").split("/", 1)
    archive = io.BytesIO(s3.get_object(Bucket=bucket, Key=key)["Body"].read())
    with tarfile.open(fileobj=archive) as opened:
        names = {entry.name for entry in opened if entry.isfile()}
    assert names == {"factor", "code/serve.py", "code/helpers/scale.py", f"code/{LONG_NAME}"}


def test_the_added_step_waits_and_is_placed_as_its_model_is(built, job, code):
    first = sk.ProcessingStep("First", **job)
    model = sk.ModelStep(
        "Model",
        image=job["image"],
        model_data="s3://models/model.tar.gz",
        depends_on=[first],
        network_isolation=True,
        repack={"volume_size_gb": 500},
        **code,
    )
    result = built(first, model)
    assert result.step("Model-Repack")["DependsOn"] == ["First"]
    request = result.request("Model-Repack")
    assert request["NetworkConfig"] == {"EnableNetworkIsolation": True}
    assert request["ProcessingResources"]["ClusterConfig"]["VolumeSizeInGB"] == 500
    assert result.granting("P/JobRole", "s3:GetObject", "arn:aws-cn:s3:::models/model.tar.gz")
    assert result.warnings == ""
