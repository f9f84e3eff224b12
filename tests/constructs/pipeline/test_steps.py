from functools import partial

import pytest
from aws_cdk import Duration

import sagekeel_cdk as sk
from sagekeel import ExceptionType, RetryPolicy

JOB = {
    "image": "123456789012.dkr.ecr.us-east-1.amazonaws.com/jobs:1",
    "instance_type": "ml.m5.xlarge",
}
EXECUTION = {"Get": "Execution.PipelineExecutionId"}
PREPARE = sk.ProcessingStep("Prepare", outputs=["train"], **JOB)

train = partial(sk.TrainingStep, "Train", **JOB)
process = partial(sk.ProcessingStep, "Work", **JOB)
tune = partial(
    sk.TuningStep,
    "Tune",
    ranges={"depth": sk.Range.integer(1, 5)},
    max_jobs=2,
    minimize="loss",
    metrics={"loss": "loss=(.*)"},
    **JOB,
)
clarify = partial(
    sk.ClarifyCheckStep,
    "Bias",
    check_type="DATA_BIAS",
    data="s3://b/k",
    analysis_config={},
    group="g",
    **JOB,
)
call = partial(sk.LambdaStep, "Call", function="arn:aws:lambda:us-east-1:111122223333:function:f")


def test_hyperparameters_become_strings_and_parameters_are_declared_by_use(built):
    depth, kind = (
        sk.ParameterInteger("Depth", 5),
        sk.ParameterString("Kind", "a", enum_values=["a", "b"]),
    )
    given = {
        "depth": depth,
        "kind": kind,
        "eta": 1.0,
        "fast": True,
        "layers": [1, 2],
        "unset": None,
    }
    result = built(train(hyperparameters=given), parameters=[sk.ParameterFloat("Unused", 1)])
    assert result.request("Train")["HyperParameters"] == {
        "depth": {"Std:Join": {"On": "", "Values": [{"Get": "Parameters.Depth"}]}},
        "kind": {"Get": "Parameters.Kind"},
        "eta": "1.0",
        "fast": "true",
        "layers": "[1, 2]",
    }
    assert (
        '"Parameters":[{"Name":"Unused","Type":"Float","DefaultValue":1.0},{"Name":"Depth",'
        in result.body()
    )
    assert result.warnings == ""


def test_outputs_are_apart_for_each_execution_and_no_cache_key_is(built):
    cached = train(inputs={"train": PREPARE.output("train")}, cache_for=Duration.hours(12))
    result = built(PREPARE, cached, pipeline_name="n")
    (output,) = result.request("Prepare")["ProcessingOutputConfig"]["Outputs"]
    assert output["S3Output"]["S3Uri"]["Std:Join"]["Values"] == [
        "s3://<P/Bucket>/n",
        EXECUTION,
        "Prepare",
        "train",
        "data",
    ]
    assert result.step("Train")["CacheConfig"] == {"Enabled": True, "ExpireAfter": "PT12H"}
    assert [
        key for key, value in result.request("Train").items() if "Execution." in str(value)
    ] == ["OutputDataConfig"]


def test_reading_one_output_as_a_prefix_does_not_take_in_another(built):
    outputs = built(process(outputs=["train", "train_labels"])).request("Work")[
        "ProcessingOutputConfig"
    ]["Outputs"]
    short, long = (
        "/".join(map(str, output["S3Output"]["S3Uri"]["Std:Join"]["Values"])) for output in outputs
    )
    assert not long.startswith(short)


def test_a_tuning_steps_best_model_is_found_from_any_execution(built):
    tuned = tune(output="s3://models/tuned/", cache_for="P30D")
    result = built(
        tuned, sk.ModelStep("Model", image=JOB["image"], model_data=tuned.top_model_artifacts(1))
    )
    assert result.request("Model")["PrimaryContainer"]["ModelDataUrl"]["Std:Join"]["Values"] == [
        "s3://models/tuned",
        {"Get": "Steps.Tune.TrainingJobSummaries[1].TrainingJobName"},
        "output/model.tar.gz",
    ]


def test_spot_training_waits_twice_its_runtime_and_keeps_checkpoints_for_its_retries(built):
    request = built(train(spot=True, max_runtime_seconds=600, checkpoints=True)).request("Train")
    assert request["EnableManagedSpotTraining"] is True
    assert request["StoppingCondition"] == {
        "MaxRuntimeInSeconds": 600,
        "MaxWaitTimeInSeconds": 1200,
    }
    assert request["CheckpointConfig"]["S3Uri"]["Std:Join"]["Values"][1:] == [
        EXECUTION,
        "Train",
        "checkpoints",
    ]


def test_raw_arguments_are_merged_over_the_options(built):
    raw = {
        "ResourceConfig": {"KeepAlivePeriodInSeconds": 600, "InstanceCount": None},
        "OutputDataConfig": {"S3OutputPath": {"Get": "Parameters.Out"}},
    }
    result = built(train(arguments=raw), parameters=[sk.ParameterString("Out", "s3://out/models")])
    request = result.request("Train")
    assert request["ResourceConfig"] == {
        "InstanceType": "ml.m5.xlarge",
        "VolumeSizeInGB": 30,
        "KeepAlivePeriodInSeconds": 600,
    }
    assert request["OutputDataConfig"] == raw["OutputDataConfig"]
    assert "P/Bucket" not in result.resources


def test_one_step_serves_two_pipelines(stack, deployed):
    step = train()
    sk.Pipeline(stack, "P", steps=[step], network_isolation=True)
    sk.Pipeline(stack, "Other", steps=[step], experiments=False)
    result = deployed(stack)
    other = result.definition("Other")
    assert result.request("Train")["EnableNetworkIsolation"] is True
    assert "EnableNetworkIsolation" not in other["Steps"][0]["Arguments"]
    assert other["Steps"][0]["Arguments"]["RoleArn"] == "<Other/JobRole.Arn>"
    assert "PipelineExperimentConfig" not in other


def test_every_accessor_refers_to_a_property_that_the_step_has(built):
    trained, auto = (
        train(),
        sk.AutoMLStep("Auto", data="s3://b/k", target="y", validation_data="s3://b/v"),
    )
    model = sk.ModelStep("Model", image=auto.model_image, environment=auto.model_environment)
    score = sk.TransformStep("Score", model=model, instance_type="ml.m5.large", data="s3://b/k")
    register = sk.RegisterModelStep("Register", group="g", image=JOB["image"])
    quality, bias = sk.QualityCheckStep("Quality", data="s3://b/k", group="g", **JOB), clarify()
    gate = sk.ConditionStep(
        "Gate", conditions=[sk.Condition.greater_than_or_equal_to(trained.metric("val:auc"), 0.9)]
    )
    values = [
        *(auto.model_artifacts, score.output_uri, register.model_package_arn, gate.outcome),
        *(quality.calculated_statistics, quality.baseline_statistics),
        *(bias.calculated_constraints, bias.baseline_constraints),
        *(value for name, value in vars(sk.Execution).items() if name.isupper()),
    ]
    report = call(
        inputs={f"v{index}": value for index, value in enumerate(values)},
        depends_on=[model, "Train"],
    )
    result = built(trained, auto, model, score, register, quality, bias, gate, report)
    assert result.request("Call")["v1"] == {"Get": "Steps.Score.TransformOutput.S3OutputPath"}
    assert result.step("Call")["DependsOn"] == ["Model", "Train"]
    assert result.warnings == ""


MISTAKES = {
    'Name is "my step"': lambda: sk.FailStep("my step"),
    "Train: instance_type is .* Did you mean ml.m5.xlarge": lambda: train(
        instance_type="m5.xlarge"
    ),
    "Work: instance_count is 0; SageMaker allows 1 to 100": lambda: process(instance_count=0),
    "Work: inputs has 11 entries": lambda: process(inputs={f"i{n}": "s3://b/k" for n in range(11)}),
    'S3Uri is "data/train.csv"': lambda: train(inputs={"train": "data/train.csv"}),
    "is not a place in S3": lambda: train(inputs={"train": PREPARE}),
    "inputs is .* it must map names": lambda: train(inputs=["s3://b/k"]),
    "outputs is 'train'; it must be a list": lambda: process(outputs="train"),
    "image is None; it must be a URI": lambda: train(image=None),
    "Did you mean KeepAlivePeriodInSeconds": lambda: train(
        arguments={"ResourceConfig": {"KeepAlivePeriod": 1}}
    ),
    "91 characters long": lambda: train(arguments={"TrainingJobName": "a" * 91}),
    "Subnets must be a list": lambda: train(
        arguments={"VpcConfig": {"Subnets": sk.ParameterString("S"), "SecurityGroupIds": ["sg-1"]}}
    ),
    "ISO 8601": lambda: train(cache_for="a month"),
    "spot needs max_wait_seconds": lambda: train(
        spot=True, max_runtime_seconds=sk.ParameterInteger("R")
    ),
    "sagekeel.retry.retrying": lambda: call(
        retry_policies=[RetryPolicy([ExceptionType.THROTTLING])]
    ),
    "use str, int, float or bool": lambda: call(outputs={"rows": list}),
    "Prepare has no output 'trian'. Did you mean train": lambda: PREPARE.output("trian"),
    "Prepare has no property file": lambda: PREPARE.json_get("Report", "loss"),
    "it must be OUTPUT/FILE": lambda: process(outputs=["a"], property_files={"R": "r.json"}),
    "only fixed text": lambda: sk.JsonGet("s3://b/k", sk.Join(".", ["a", "b"])),
    "In place of an f-string, use Join": lambda: f"{PREPARE.output('train')}/rows.csv",
    "Depth: DefaultValue is .* not of type Integer": lambda: sk.ParameterInteger("Depth", "5"),
    "but not both": lambda: tune(maximize="accuracy"),
    "no metric 'acu'": lambda: train(metrics={"auc": "auc=(.*)"}).metric("acu"),
    "no metric 'loss'": lambda: tune(metrics={"auc": "auc=(.*)"}),
    "role is text": lambda: train(role="arn:aws:iam::111122223333:role/jobs"),
    "Train: max_runtime_seconds: .* give its to_seconds": lambda: train(
        max_runtime_seconds=Duration.hours(1)
    ),
    "Tune trains only 2 models": lambda: tune().top_model_artifacts(2),
    "best 50 models": lambda: tune().top_model_artifacts(50),
    "torchrun needs a Python script": lambda: train(torchrun=True),
    "torchrun is the command": lambda: train(torchrun=True, command=["python3"]),
    "needs a PyTorch image": lambda: train(
        torchrun=True, image=sk.ContainerImage.sklearn("1.2-1"), code=__file__
    ),
    "Did you mean ml.g5.xlarge": lambda: train(instance_type=["ml.g6.xlarge", "g5.xlarge"]),
    "instance_types has 0 entries": lambda: train(instance_type=[]),
    "always puts it in": lambda: train(inputs={"a": sk.Input("s3://b/k", path="/opt/ml/a")}),
    "no effect without code": lambda: sk.ModelStep("M", image=JOB["image"], repack={"role": 1}),
    "several DATA_BIAS checks": lambda: sk.RegisterModelStep(
        "Register", group="g", image=JOB["image"], drift_baselines=[clarify(), clarify()]
    ),
    "MODEL_BIAS check needs a model": lambda: clarify(check_type="MODEL_BIAS"),
    "no token or expression": lambda: clarify(analysis_config={"label": sk.ParameterString("L")}),
    "such as Condition.equals": lambda: sk.ConditionStep(
        "Gate", conditions=[PREPARE.output("train") == "x"]
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_raises_in_the_call_that_made_it(message):
    with pytest.raises(ValueError, match=message):
        MISTAKES[message]()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: train(hyperparameter={}),
            "TrainingStep has no option 'hyperparameter'. Did you mean hyperparameters",
        ),
        (
            lambda: sk.ModelStep("Model", image=JOB["image"], volume_size_gb=5),
            "ModelStep has no option 'volume_size_gb'",
        ),
        (lambda: call(retry_policy=[]), "Did you mean retry_policies"),
    ],
)
def test_an_option_that_a_step_cannot_honour_does_not_exist(make, message):
    with pytest.raises(TypeError, match=message):
        make()


def test_adding_text_to_an_expression_points_to_join():
    with pytest.raises(TypeError, match="use Join"):
        PREPARE.output("train") + "/rows.csv"
    with pytest.raises(TypeError, match="use Join"):
        "s3://" + sk.ParameterString("Bucket")
