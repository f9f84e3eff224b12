"""The options that a ported pipeline needs, and defaults that must suit the rest of a step."""

import pytest
from aws_cdk import aws_kms as kms

import sagekeel_cdk as sk

KMEANS = "390948362332.dkr.ecr.cn-north-1.amazonaws.com.cn/kmeans:1"
XGBOOST = sk.ContainerImage.xgboost("1.7-1")
GPUS = ["ml.g6.xlarge", "ml.g5.xlarge"]
PREFERENCES = [{"InstanceType": name} for name in GPUS]
TUNING = {
    "ranges": {"depth": sk.Range.integer(1, 5)},
    "max_jobs": 2,
    "minimize": "loss",
    "metrics": {"loss": "loss=(.*)"},
}


def clarify(name, check_type, job, **options):
    options = {"data": "s3://in/a", "analysis_config": {}, "group": "g", **job, **options}
    return sk.ClarifyCheckStep(name, check_type=check_type, **options)


def test_several_instance_types_are_tried_in_order(built, job):
    several = job | {"instance_type": GPUS, "instance_count": 2}
    result = built(
        sk.TrainingStep("Train", max_pending_seconds=1800, keep_alive_seconds=600, **several),
        sk.ProcessingStep("Work", **several),
        sk.TuningStep("Tune", **TUNING, **several),
        sk.TrainingStep("One", **job | {"instance_type": GPUS[:1]}),
    )
    sizes = {"InstanceCount": 2, "VolumeSizeInGB": 30}
    train = result.request("Train")
    assert train["ResourceConfig"] == {
        **sizes,
        "InstancePreferences": PREFERENCES,
        "KeepAlivePeriodInSeconds": 600,
    }
    assert train["StoppingCondition"]["MaxPendingTimeInSeconds"] == 1800
    cluster = result.request("Work")["ProcessingResources"]["ClusterConfig"]
    assert cluster == {**sizes, "InstancePreferences": PREFERENCES}
    tuned = result.request("Tune")["TrainingJobDefinition"]["HyperParameterTuningResourceConfig"]
    assert tuned == {"InstanceConfigs": [each | sizes for each in PREFERENCES]}
    assert result.request("One")["ResourceConfig"]["InstanceType"] == GPUS[0]
    assert result.warnings == ""


def test_a_processing_job_keeps_the_folders_that_its_script_names(built, job):
    step = sk.ProcessingStep(
        "Work",
        inputs={"raw": sk.Input("s3://in/a", path="/opt/ml/processing/input")},
        outputs={
            "train": sk.Output(path="/opt/ml/processing/train"),
            "test": sk.Output("s3://out/test", path="/opt/ml/processing/test"),
            "rest": "s3://out/rest",
        },
        **job,
    )
    request = built(step).request("Work")
    assert request["ProcessingInputs"][0]["S3Input"]["LocalPath"] == "/opt/ml/processing/input"
    train, test, rest = (each["S3Output"] for each in request["ProcessingOutputConfig"]["Outputs"])
    assert train["LocalPath"] == "/opt/ml/processing/train"
    assert train["S3Uri"]["Std:Join"]["Values"][-3:] == ["Work", "train", "data"]
    assert (test["LocalPath"], test["S3Uri"]) == ("/opt/ml/processing/test", "s3://out/test")
    assert rest["LocalPath"] == "/opt/ml/processing/output/rest"


def test_a_version_keeps_the_baselines_of_its_checks(built, job):
    quality = {"data": "s3://in/a", "group": "g", **job}
    checks = [
        sk.QualityCheckStep("Data", **quality),
        sk.QualityCheckStep("Scores", problem_type="Regression", **quality),
        clarify("Before", "DATA_BIAS", job),
        clarify("After", "MODEL_BIAS", job, model="m"),
        clarify("Why", "MODEL_EXPLAINABILITY", job, model="m"),
    ]
    register = sk.RegisterModelStep(
        "Register",
        group="g",
        image=job["image"],
        drift_baselines=checks,
        evaluation="s3://e/e.json",
    )
    result = built(*checks, register)
    request = result.request("Register")

    def files(member):
        return {
            f"{section}.{key}": file["S3Uri"]
            for section, entries in request[member].items()
            for key, file in entries.items()
        }

    def of(step, name):
        return {"Get": f"Steps.{step}.{name}"}

    used = "BaselineUsedForDriftCheck"
    assert files("DriftCheckBaselines") == {
        "ModelDataQuality.Statistics": of("Data", f"{used}Statistics"),
        "ModelDataQuality.Constraints": of("Data", f"{used}Constraints"),
        "ModelQuality.Statistics": of("Scores", f"{used}Statistics"),
        "ModelQuality.Constraints": of("Scores", f"{used}Constraints"),
        "Bias.PreTrainingConstraints": of("Before", f"{used}Constraints"),
        "Bias.PostTrainingConstraints": of("After", f"{used}Constraints"),
        "Explainability.Constraints": of("Why", f"{used}Constraints"),
    }
    metrics = files("ModelMetrics")
    assert metrics["ModelQuality.Statistics"] == "s3://e/e.json"
    assert metrics["ModelQuality.Constraints"] == of("Scores", "CalculatedBaselineConstraints")
    assert metrics["Bias.PostTrainingReport"] == of("After", "CalculatedBaselineConstraints")
    assert result.warnings == ""


@pytest.mark.parametrize(
    ("image", "options", "runtime", "wait"),
    [
        (KMEANS, {}, 3600, 3600),
        (KMEANS, {"max_runtime_seconds": 600}, 600, 1200),
        (KMEANS, {"max_runtime_seconds": 3000}, 3000, 3600),
        (KMEANS, {"max_wait_seconds": 900}, 900, 900),
        (XGBOOST, {}, 86_400, 172_800),
    ],
)
def test_spots_default_times_suit_the_algorithm(built, job, image, options, runtime, wait):
    result = built(sk.TrainingStep("Train", spot=True, **job | {"image": image}, **options))
    limits = result.request("Train")["StoppingCondition"]
    assert limits == {"MaxRuntimeInSeconds": runtime, "MaxWaitTimeInSeconds": wait}


def test_a_skipped_check_with_no_baseline_makes_the_first(built, job):
    options = {"data": "s3://in/a", "skip_check": True, **job}
    result = built(
        sk.QualityCheckStep("First", **options), sk.QualityCheckStep("Later", group="g", **options)
    )
    assert result.step("First")["RegisterNewBaseline"] is True
    assert result.step("Later")["RegisterNewBaseline"] is False


def test_the_pipelines_volume_key_is_for_instances_that_have_a_volume(stack, built, job):
    steps = [sk.TrainingStep("Ebs", **job), sk.TrainingStep("Own", **job | {"instance_type": GPUS})]
    result = built(*steps, volume_encryption_key=kms.Key(stack, "K"))
    assert result.request("Ebs")["ResourceConfig"]["VolumeKmsKeyId"] == "<K.Arn>"
    assert "VolumeKmsKeyId" not in result.request("Own")["ResourceConfig"]


def test_isolation_is_lifted_from_a_clarify_check_only_when_the_step_says_so(
    new_stack, deployed, job
):
    def synth(**options):
        stack = new_stack()
        check = clarify("Bias", "MODEL_BIAS", job, model="m", **options)
        sk.Pipeline(stack, "P", steps=[check], network_isolation=True)
        return deployed(stack)

    with pytest.raises(RuntimeError, match=r"Bias: .*Clarify calls the model"):
        synth()
    network = synth(network_isolation=False).request("Bias")["NetworkConfig"]
    assert network == {"EnableNetworkIsolation": False}


def test_what_aws_would_refuse_across_fields_fails_synth_by_lints_rules(stack, built, job):
    def train(name, **options):
        return sk.TrainingStep(name, **job | options)

    def tune(name, **options):
        return sk.TuningStep(name, **job | TUNING | options)

    function = "arn:aws:lambda:us-east-1:111122223333:function:f"
    mistakes = {
        "without spot": train("A", max_wait_seconds=90_000),
        "needs 86400 or more": train("B", spot=True, max_wait_seconds=10),
        "InstanceCount is 0": train("C", instance_count=0),
        "reports its own metrics": train("D", image=XGBOOST, metrics={"a": "a=(.*)"}),
        "kmeans image": train("E", image=KMEANS, metrics={"a": "a=(.*)"}),
        "InstancePreferences .*spot": train("F", instance_type=GPUS, spot=True),
        "KeepAlive.*spot": train("G", keep_alive_seconds=60, spot=True),
        "own encrypted disks": train(
            "H", instance_type=GPUS[0], volume_encryption_key=kms.Key(stack, "K")
        ),
        "MaxNumberOfTrainingJobs": tune("I", max_jobs=None),
        "StaticHyperParameters too": tune("J", hyperparameters={"depth": 3}),
        "Swap them": tune("K", ranges={"depth": sk.Range.integer(5, 1)}),
        "ProblemType": sk.AutoMLStep("L", data="s3://b/k", target="y", metric="MSE"),
        "only single values": sk.LambdaStep("M", function=function, inputs={"rows": [1]}),
        "FunctionArn": sk.LambdaStep("Q", function="notify"),
        "no baseline": sk.QualityCheckStep("N", data="s3://b/k", **job),
        "CheckType is": clarify("O", "BIAS", job),
        "must begin with /opt/ml/processing": sk.ProcessingStep(
            "P", outputs={"a": sk.Output(path="/data")}, **job
        ),
    }
    with pytest.raises(RuntimeError) as refusal:
        built(*mistakes.values())
    for message, step in mistakes.items():
        refusal.match(rf"SK\d+ {step.name}: .*{message}")


def test_a_cache_that_can_never_hit_draws_a_warning(built, job):
    model = sk.ModelStep("Model", image=job["image"], cache_for="P1D")
    score = sk.TransformStep(
        "Score", model=model, instance_type="ml.m5.large", data="s3://b/k", cache_for="P1D"
    )
    train = sk.TrainingStep("Train", cache_for="P1D", checkpoints=True, **job)
    warnings = built(model, score, train).warnings
    for name in ("Model", "Score", "Train"):
        assert f"SK270 {name}: " in warnings
