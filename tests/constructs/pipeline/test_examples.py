"""The abalone and fine-tuning examples, deployed to local AWS and run."""

import io
import json
import random
import runpy
import tarfile

import numpy as np
import pytest
import xgboost

from sagekeel.lint import check
from sagekeel.sources import load


@pytest.fixture
def example(root, local_aws):
    def deploy(name):
        source = root / "examples" / name / "app.py"
        for shortcut in ("arguments=", ".dkr.ecr."):
            assert shortcut not in source.read_text()
        app = runpy.run_path(str(source))["app"]
        (document,) = load(app.outdir).documents
        assert list(check(document)) == []
        local_aws.deploy(app)

    return deploy


def made_up_abalones(count):
    """Rows of the data set's form, in which the rings follow the length."""
    generator = random.Random(0)
    for _ in range(count):
        sizes = [round(generator.random(), 3) for _ in range(7)]
        rings = round(2 + 18 * sizes[0])
        yield ",".join(map(str, [generator.choice("MFI"), *sizes, rings]))


def built_in_xgboost(s3):
    """Does the job of AWS's built-in algorithm, with the same library."""

    def split(uri):
        bucket, key = uri.removeprefix("s3://").split("/", 1)
        return {"Bucket": bucket, "Key": key}

    def train(request):
        folder = request["InputDataConfig"][0]["DataSource"]["S3DataSource"]["S3Uri"]
        text = s3.get_object(**split(f"{folder}/train.csv"))["Body"].read().decode()
        rows = np.loadtxt(text.splitlines(), delimiter=",")
        settings = {**request["HyperParameters"], "nthread": 1}
        rounds = int(settings.pop("num_round"))
        saved = xgboost.train(settings, xgboost.DMatrix(rows[:, 1:], rows[:, 0]), rounds).save_raw()
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            entry = tarfile.TarInfo("xgboost-model")
            entry.size = len(saved)
            archive.addfile(entry, io.BytesIO(saved))
        job = f"{request['OutputDataConfig']['S3OutputPath']}/{request['TrainingJobName']}"
        s3.put_object(**split(f"{job}/output/model.tar.gz"), Body=packed.getvalue())

    return train


def test_abalone_registers_and_scores_only_a_good_model(example, local_aws, tmp_path):
    example("abalone")
    (tmp_path / "rows.csv").write_text("\n".join(made_up_abalones(400)))
    (tmp_path / "batch.csv").write_text("0.5,0.4,0.1,0.6,0.2,0.1,0.2,1,0,0")
    local_aws.upload("s3://example-data/abalone/", tmp_path)
    local_aws.step("Prepare", run="process")
    local_aws.step("Train", work=built_in_xgboost(local_aws.client("s3")))
    local_aws.step("Evaluate", run="process")

    good = local_aws.run()
    assert good.status == "Succeeded"
    assert {"Register", "Model", "Score"} <= set(good.steps)
    undertrained = local_aws.run("abalone", {"Rounds": 1})
    assert undertrained.steps["Reject"].failure_reason.startswith(
        "The mean squared error is over 6"
    )
    assert "Register" not in undertrained.steps


def test_the_fine_tune_takes_the_type_that_has_capacity(example, local_aws):
    example("fine_tune")
    local_aws.fault("ml.g6*:CAPACITY_ERROR:12h")
    execution = local_aws.run()
    assert execution.status == "Succeeded"
    attempt = execution.steps["FineTune"].attempts[-1]
    assert attempt.instance_type == "ml.g5.12xlarge"
    job = local_aws.client("sagemaker").describe_training_job(TrainingJobName=attempt.job_name)
    assert job["ResourceConfig"]["InstanceCount"] == 2
    sent = job["HyperParameters"]
    assert json.loads(sent["sagemaker_torch_distributed_enabled"]) is True
    assert json.loads(sent["learning-rate"]) == 0.00002
