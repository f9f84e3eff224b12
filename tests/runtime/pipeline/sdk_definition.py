"""Prints a definition that the SageMaker SDK writes for its usual steps and options."""

import socket
from unittest.mock import MagicMock

# The SDK calls home as it is imported. Being lazy, these load only once that is blocked below.
lazy from sagemaker import KMeans, clarify, debugger, image_uris, tuner
lazy from sagemaker.automl.automl import AutoML, AutoMLInput
lazy from sagemaker.estimator import Estimator
lazy from sagemaker.inputs import TrainingInput
lazy from sagemaker.instance_group import InstanceGroup
lazy from sagemaker.lambda_helper import Lambda
lazy from sagemaker.model import Model
lazy from sagemaker.model_monitor import DatasetFormat
lazy from sagemaker.pipeline import PipelineModel
lazy from sagemaker.processing import FrameworkProcessor, ProcessingInput, ProcessingOutput
lazy from sagemaker.pytorch import PyTorch
lazy from sagemaker.sklearn import SKLearn, SKLearnProcessor
lazy from sagemaker.spark import PySparkProcessor
lazy from sagemaker.transformer import Transformer
lazy from sagemaker.workflow import clarify_check_step, quality_check_step, steps
lazy from sagemaker.workflow.automl_step import AutoMLStep
lazy from sagemaker.workflow.callback_step import CallbackStep
lazy from sagemaker.workflow.check_job_config import CheckJobConfig
lazy from sagemaker.workflow.emr_step import EMRStep, EMRStepConfig
lazy from sagemaker.workflow.lambda_step import LambdaStep
lazy from sagemaker.workflow.model_step import ModelStep
lazy from sagemaker.workflow.parameters import ParameterInteger
lazy from sagemaker.workflow.pipeline import Pipeline
lazy from sagemaker.workflow.pipeline_context import PipelineSession
lazy from sagemaker.xgboost import XGBoost


def refuse(*_):
    raise OSError("The SDK's telemetry and look-ups must stay on this machine.")


socket.getaddrinfo = refuse
socket.socket.connect = refuse

ROLE = "arn:aws:iam::123456789012:role/jobs"
IMAGE = "123456789012.dkr.ecr.us-east-1.amazonaws.com/jobs:1"
DATA = "s3://bucket/data/"
CODE = {"entry_point": "train.py", "source_dir": "s3://bucket/code.tar.gz"}
METRICS = [{"Name": "loss", "Regex": "loss=(.*)"}]

SESSION = PipelineSession(boto_session=MagicMock(region_name="us-east-1"), default_bucket="bucket")
SESSION.sagemaker_client._client_config.user_agent = "tests"
COUNT = ParameterInteger("Count", 1)
ACCESS = {"role": ROLE, "sagemaker_session": SESSION}
JOB = {**ACCESS, "instance_count": COUNT, "instance_type": "ml.m5.xlarge"}
XGBOOST = image_uris.retrieve("xgboost", "us-east-1", "1.7-1")


def processing_steps():
    files = {
        "inputs": [ProcessingInput(DATA, "/opt/ml/processing/input")],
        "outputs": [ProcessingOutput("/opt/ml/processing/output")],
    }
    runs = {
        "Sklearn": SKLearnProcessor("1.2-1", **JOB).run("s3://bucket/a.py", **files),
        "Framework": FrameworkProcessor(SKLearn, "1.2-1", **JOB).run(__file__, **files),
        "Spark": PySparkProcessor(framework_version="3.3", **JOB).run(
            "s3://bucket/a.py", spark_event_logs_s3_uri="s3://bucket/logs", **files
        ),
    }
    return [steps.ProcessingStep(name, step_args=run) for name, run in runs.items()]


def training_steps():
    estimators = {
        "BuiltIn": Estimator(XGBOOST, use_spot_instances=True, max_wait=90_000, **JOB),
        "Script": XGBoost(framework_version="1.7-1", hyperparameters={"n": COUNT}, **CODE, **JOB),
        "Torchrun": PyTorch(
            framework_version="2.3.0",
            py_version="py311",
            distribution={"torch_distributed": {"enabled": True}},
            keep_alive_period_in_seconds=600,
            checkpoint_s3_uri="s3://bucket/checkpoints",
            metric_definitions=METRICS,
            **CODE,
            **JOB | {"instance_type": "ml.g5.12xlarge"},
        ),
        "Groups": Estimator(
            IMAGE,
            instance_groups=[InstanceGroup("gpu", "ml.g5.xlarge", 1)],
            rules=[debugger.Rule.sagemaker(debugger.rule_configs.overfit())],
            **ACCESS,
        ),
    }
    channel = TrainingInput(DATA, input_mode="FastFile")
    fits = {name: estimator.fit(channel) for name, estimator in estimators.items()}
    return [steps.TrainingStep(name, step_args=fit) for name, fit in fits.items()]


def tuning_steps():
    def own():
        return Estimator(IMAGE, hyperparameters={"epochs": 9, "rate": 0.1}, **JOB)

    rates = {"rate": tuner.ContinuousParameter(0.001, 1, "Logarithmic")}
    choices = {"rate": tuner.CategoricalParameter([0.1, 0.2])}
    create = tuner.HyperparameterTuner
    tuners = {
        "Bayesian": create(Estimator(XGBOOST, **JOB), "validation:auc", rates, max_jobs=4),
        "Grid": create(own(), "loss", choices, METRICS, strategy="Grid"),
        "Hyperband": create(own(), "loss", rates, METRICS, strategy="Hyperband"),
        "Autotune": create(own(), "loss", rates, METRICS, autotune=True),
    }
    fits = {name: each.fit({"train": DATA}) for name, each in tuners.items()}
    several = create.create(
        {"own": own(), "xgboost": Estimator(XGBOOST, **JOB)},
        {"own": "loss", "xgboost": "validation:auc"},
        {"own": rates, "xgboost": rates},
        {"own": METRICS},
    )
    fits["Several"] = several.fit({"own": DATA, "xgboost": DATA}, include_cls_metadata={})
    return [steps.TuningStep(name, step_args=fit) for name, fit in fits.items()]


def model_steps():
    def model(image):
        return Model(image, "s3://bucket/model.tar.gz", **ACCESS)

    chain = PipelineModel([model(IMAGE), model(XGBOOST)], **ACCESS)
    kmeans = model(image_uris.retrieve(KMeans.repo_name, "us-east-1"))
    create = ModelStep("Create", kmeans.create("ml.m5.large"))
    transformer = Transformer(
        create.properties.ModelName,
        COUNT,
        "ml.m5.large",
        accept="text/csv",
        assemble_with="Line",
        output_path="s3://bucket/scores",
        sagemaker_session=SESSION,
    )
    join = transformer.transform(
        DATA, content_type="text/csv", split_type="Line", join_source="Input"
    )
    return [
        create,
        ModelStep("Chain", chain.create("ml.m5.large")),
        ModelStep("Register", model(IMAGE).register(model_package_group_name="prices")),
        steps.TransformStep("Score", step_args=join),
    ]


def check_steps():
    job = CheckJobConfig(**ACCESS)
    quality = quality_check_step.DataQualityCheckConfig(DATA, DatasetFormat.csv())
    bias = clarify_check_step.DataBiasCheckConfig(
        data_config=clarify.DataConfig(DATA, "s3://bucket/bias", label=0),
        data_bias_config=clarify.BiasConfig([1], 2),
    )
    return [
        quality_check_step.QualityCheckStep(
            "Quality", quality, job, skip_check=True, register_new_baseline=True
        ),
        clarify_check_step.ClarifyCheckStep("Bias", bias, job, model_package_group_name="prices"),
    ]


def other_steps():
    search = AutoML(target_attribute_name="y", mode="ENSEMBLING", **ACCESS)
    function = Lambda("arn:aws:lambda:us-east-1:123456789012:function:f", session=SESSION)
    queue = "https://sqs.us-east-1.amazonaws.com/123456789012/approvals"
    cluster = {"Instances": {"InstanceGroups": [{"InstanceRole": "MASTER"}]}}
    return [
        AutoMLStep("Search", search.fit([AutoMLInput(DATA, "y")])),
        LambdaStep("Call", function, inputs={"count": COUNT}),
        CallbackStep("Ask", queue, inputs={}, outputs=[]),
        EMRStep("Emr", "Emr", "A job", None, EMRStepConfig("a.jar"), cluster_config=cluster),
    ]


groups = (processing_steps, training_steps, tuning_steps, model_steps, check_steps, other_steps)
everything = [step for group in groups for step in group()]
print(Pipeline("nightly", [COUNT], steps=everything, sagemaker_session=SESSION).definition())
