"""Five pipelines built with the SageMaker SDK 2. bench/sdk.py runs this beside the SDK alone.

It writes their definitions, and the files that the SDK would have uploaded, as JSON. It can open
no connection.
"""

# The SDK sends telemetry as it is imported, so the network is shut first.
# ruff: noqa: E402
import base64
import json
import socket
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any


def _refuse(*_: Any, **__: Any) -> Any:
    raise OSError("The comparison may open no connection.")


socket.getaddrinfo = _refuse
socket.socket.connect = _refuse  # type: ignore[method-assign]

import boto3
from botocore.awsrequest import AWSResponse
from botocore.compat import HTTPHeaders
from sagemaker import AutoML, AutoMLInput, clarify, tuner
from sagemaker.estimator import Estimator
from sagemaker.inputs import TrainingInput
from sagemaker.lambda_helper import Lambda
from sagemaker.model import Model
from sagemaker.model_metrics import MetricsSource, ModelMetrics
from sagemaker.model_monitor import DatasetFormat
from sagemaker.network import NetworkConfig
from sagemaker.processing import ProcessingInput, ProcessingOutput, ScriptProcessor
from sagemaker.transformer import Transformer
from sagemaker.workflow import (
    clarify_check_step,
    conditions,
    parameters,
    quality_check_step,
    retry,
    steps,
)
from sagemaker.workflow.automl_step import AutoMLStep
from sagemaker.workflow.callback_step import CallbackOutput, CallbackOutputTypeEnum, CallbackStep
from sagemaker.workflow.check_job_config import CheckJobConfig
from sagemaker.workflow.condition_step import ConditionStep
from sagemaker.workflow.execution_variables import ExecutionVariables
from sagemaker.workflow.fail_step import FailStep
from sagemaker.workflow.functions import Join, JsonGet
from sagemaker.workflow.lambda_step import LambdaOutput, LambdaOutputTypeEnum, LambdaStep
from sagemaker.workflow.model_step import ModelStep
from sagemaker.workflow.pipeline import Pipeline
from sagemaker.workflow.pipeline_context import PipelineSession
from sagemaker.workflow.properties import PropertyFile
from sagemaker.xgboost import XGBoost

from bench import sdk_facts as given

UPLOADS: dict[str, str] = {}


def _answer(request: Any, **_: object) -> Any:
    """Every call succeeds without leaving the process, and each upload is kept."""
    if request.method == "PUT":
        host, _slash, key = request.url.removeprefix("https://").partition("/")
        body = request.body.read() if hasattr(request.body, "read") else request.body
        UPLOADS[f"s3://{host.partition('.')[0]}/{key}"] = base64.b64encode(body).decode()
    return AWSResponse(request.url, 200, HTTPHeaders(), SimpleNamespace(stream=lambda: [b""]))


_boto = boto3.Session("testing", "testing", region_name=given.REGION)
_boto.events.register("before-send", _answer)
SESSION = PipelineSession(_boto, default_bucket=given.BUCKET)
SESSION.default_bucket = lambda: given.BUCKET
JOB: dict[str, Any] = {"role": given.ROLE, "instance_count": 1, "instance_type": given.SIZE}
JOB["sagemaker_session"] = SESSION
QUIET = {"disable_profiler": True, "debugger_hook_config": False}


def _place(pipeline: str, *path: str) -> Join:
    return Join(
        "/", [f"s3://{given.BUCKET}/{pipeline}", ExecutionVariables.PIPELINE_EXECUTION_ID, *path]
    )


def _output(pipeline: str, step: str, name: str) -> ProcessingOutput:
    return ProcessingOutput(
        f"/opt/ml/processing/output/{name}", _place(pipeline, step, name, "data"), name
    )


def _input(name: str, source: object) -> ProcessingInput:
    return ProcessingInput(source, f"/opt/ml/processing/input/{name}", name)


def train_and_gate() -> Pipeline:
    name = "train-and-gate"
    data = parameters.ParameterString("Data", given.DATA)
    depth, limit = (
        parameters.ParameterInteger("Depth", default_value=5),
        parameters.ParameterFloat("Limit", default_value=6.0),
    )
    processor = ScriptProcessor(image_uri=given.XGBOOST, command=["python3"], **JOB)
    prepare = steps.ProcessingStep(
        "Prepare",
        processor.run(
            given.PREPARE,
            [_input("raw", data)],
            [_output(name, "Prepare", "train")],
            ["--split", "0.8"],
        ),
        cache_config=steps.CacheConfig(True, "P30D"),
    )
    prepared = prepare.properties.ProcessingOutputConfig.Outputs["train"].S3Output.S3Uri
    hyperparameters = {"max_depth": depth, "eta": 0.2}
    estimator = Estimator(
        given.XGBOOST,
        output_path=_place(name, "Train"),
        hyperparameters=hyperparameters,
        **JOB,
        **QUIET,
    )
    capacity = [retry.SageMakerJobExceptionTypeEnum.CAPACITY_ERROR]
    train = steps.TrainingStep(
        "Train",
        estimator.fit({"train": TrainingInput(prepared, content_type="text/csv")}),
        retry_policies=[
            retry.SageMakerJobStepRetryPolicy(capacity, interval_seconds=30, max_attempts=10)
        ],
    )
    model = _input("model", train.properties.ModelArtifacts.S3ModelArtifacts)
    evaluate = steps.ProcessingStep(
        "Evaluate",
        processor.run(given.EVALUATE, [model], [_output(name, "Evaluate", "report")]),
        property_files=[PropertyFile("Report", "report", "report.json")],
    )
    good = conditions.ConditionLessThanOrEqualTo(
        JsonGet("Evaluate", "Report", "metrics.rmse"), limit
    )
    fail = FailStep("TooWrong", Join(" ", ["RMSE is over", limit]))
    gate = ConditionStep("Gate", conditions=[good], else_steps=[fail])
    return Pipeline(
        name,
        [data, depth, limit],
        steps=[prepare, train, evaluate, gate],
        sagemaker_session=SESSION,
    )


def tune_and_score() -> Pipeline:
    name = "tune-and-score"
    output = f"s3://{given.BUCKET}/{name}/Tune"
    estimator = Estimator(
        given.XGBOOST, output_path=output, hyperparameters={"num_round": 50}, **JOB, **QUIET
    )
    ranges = {
        "alpha": tuner.ContinuousParameter(0.01, 10, "Logarithmic"),
        "max_depth": tuner.IntegerParameter(3, 9),
        "booster": tuner.CategoricalParameter(["gbtree", "dart"]),
    }
    search = tuner.HyperparameterTuner(
        estimator,
        "validation:rmse",
        ranges,
        objective_type="Minimize",
        max_jobs=8,
        max_parallel_jobs=2,
    )
    tune = steps.TuningStep(
        "Tune", search.fit({"train": TrainingInput(given.DATA, content_type="text/csv")})
    )
    best = tune.get_top_model_s3_uri(0, given.BUCKET, f"{name}/Tune")
    model = Model(given.XGBOOST, best, given.ROLE, sagemaker_session=SESSION)
    create = ModelStep("Best", model.create(instance_type=given.SIZE))
    transformer = Transformer(
        create.properties.ModelName,
        1,
        given.SIZE,
        assemble_with="Line",
        output_path=_place(name, "Score", "data"),
        sagemaker_session=SESSION,
    )
    score = steps.TransformStep(
        "Score", transformer.transform(given.DATA, content_type="text/csv", split_type="Line")
    )
    return Pipeline(name, steps=[tune, create, score], sagemaker_session=SESSION)


def automl_and_register() -> Pipeline:
    name = "automl-and-register"
    status = parameters.ParameterString("Status", "Approved", ["Approved", "PendingManualApproval"])
    job = AutoML(
        given.ROLE,
        "label",
        output_path=_place(name, "Search"),
        problem_type="Regression",
        job_objective={"MetricName": "MSE"},
        total_job_runtime_in_seconds=3600,
        mode="ENSEMBLING",
        sagemaker_session=SESSION,
    )
    search = AutoMLStep(
        "Search", job.fit([AutoMLInput(given.DATA, "label", channel_type="training")])
    )
    report = MetricsSource(
        "application/json", search.properties.BestCandidateProperties.ModelInsightsJsonReportPath
    )
    registration = search.get_best_auto_ml_model(given.ROLE, SESSION).register(
        ["text/csv"],
        ["text/csv"],
        [given.SIZE],
        model_package_group_name="prices",
        approval_status=status,
        model_metrics=ModelMetrics(model_statistics=report),
    )
    return Pipeline(
        name,
        [status],
        steps=[search, ModelStep("Register", registration)],
        sagemaker_session=SESSION,
    )


def drift_checks() -> Pipeline:
    name = "drift-checks"
    skip = parameters.ParameterBoolean("Skip", default_value=True)
    job, shared = CheckJobConfig(**JOB), {"skip_check": skip, "model_package_group_name": "prices"}
    csv = DatasetFormat.csv()
    data = quality_check_step.DataQualityCheckConfig(
        given.DATA, csv, output_s3_uri=_place(name, "Data")
    )
    predictions = quality_check_step.ModelQualityCheckConfig(
        given.DATA,
        csv,
        "Regression",
        "_c0",
        ground_truth_attribute="_c1",
        output_s3_uri=_place(name, "Predictions"),
    )
    config = f"s3://{given.BUCKET}/config"
    bias = clarify_check_step.ModelBiasCheckConfig(
        clarify.DataConfig(
            given.DATA, _place(name, "Bias"), config, label=0, dataset_type="text/csv"
        ),
        clarify.BiasConfig([1], 8),
        clarify.ModelConfig("prices-model", 1, given.SIZE),
        clarify.ModelPredictedLabelConfig(),
    )
    checks = [
        quality_check_step.QualityCheckStep(
            "Data", data, job, register_new_baseline=True, **shared
        ),
        quality_check_step.QualityCheckStep(
            "Predictions", predictions, job, fail_on_violation=False, **shared
        ),
        clarify_check_step.ClarifyCheckStep("Bias", bias, job, depends_on=["Data"], **shared),
    ]
    return Pipeline(name, [skip], steps=checks, sagemaker_session=SESSION)


def locked_down_hand_offs() -> Pipeline:
    name = "locked-down-hand-offs"
    network: dict[str, Any] = {
        "subnets": [given.SUBNET],
        "security_group_ids": [given.SECURITY_GROUP],
    }
    shared = {"output_kms_key": given.KEY, "tags": [{"Key": "team", "Value": "ml"}], **JOB}
    processor = ScriptProcessor(
        image_uri=given.XGBOOST,
        command=["python3"],
        network_config=NetworkConfig(True, **network),
        **shared,
    )
    prepare = steps.ProcessingStep(
        "Prepare", processor.run(given.PREPARE, [], [_output(name, "Prepare", "train")])
    )
    estimator = XGBoost(
        given.TRAIN,
        "1.7-1",
        hyperparameters={"rounds": 50},
        output_path=_place(name, "Train"),
        use_spot_instances=True,
        max_run=3600,
        max_wait=7200,
        checkpoint_s3_uri=_place(name, "Train", "checkpoints"),
        enable_network_isolation=True,
        **network,
        **shared,
        **QUIET,
    )
    prepared = prepare.properties.ProcessingOutputConfig.Outputs["train"].S3Output.S3Uri
    train = steps.TrainingStep("Train", estimator.fit({"train": prepared}))
    score = LambdaStep(
        "Score",
        Lambda(given.FUNCTION, session=SESSION),
        inputs={"model": train.properties.ModelArtifacts.S3ModelArtifacts, "rows": 100},
        outputs=[LambdaOutput("grade"), LambdaOutput("score", LambdaOutputTypeEnum.Float)],
    )
    grade, points = (score.properties.Outputs[key] for key in ("grade", "score"))
    answer = CallbackOutput("approved", CallbackOutputTypeEnum.Boolean)
    approve = CallbackStep("Approve", given.QUEUE, {"grade": grade}, [answer])
    either = [
        conditions.ConditionIn(grade, ["A", "B"]),
        conditions.ConditionGreaterThan(points, 0.9),
    ]
    tests = [
        conditions.ConditionOr(either),
        conditions.ConditionNot(conditions.ConditionEquals(grade, "F")),
    ]
    gate = ConditionStep("Gate", conditions=tests, if_steps=[approve])
    return Pipeline(name, steps=[prepare, train, score, gate], sagemaker_session=SESSION)


if __name__ == "__main__":
    built = [
        build() for build in (train_and_gate, tune_and_score, automl_and_register, drift_checks)
    ]
    definitions = {
        each.name: json.loads(each.definition()) for each in (*built, locked_down_hand_offs())
    }
    Path(sys.argv[1]).write_text(json.dumps({"definitions": definitions, "uploads": UPLOADS}))
