"""The abalone pipeline of AWS's tutorials: prepare, train, evaluate, and use only a good model.

It predicts an abalone's rings, and so its age, from its sex and seven measurements. The rows are
those of UCI's Abalone data set, as CSV with no header.
"""

from pathlib import Path

from aws_cdk import App, Stack

from sagekeel import RetryPolicy
from sagekeel_cdk import (
    Condition,
    ConditionStep,
    ContainerImage,
    FailStep,
    Input,
    Join,
    ModelStep,
    Output,
    ParameterFloat,
    ParameterInteger,
    ParameterString,
    Pipeline,
    ProcessingStep,
    RegisterModelStep,
    TrainingStep,
    TransformStep,
)

JOBS = Path(__file__).parent / "jobs"
XGBOOST = ContainerImage.xgboost("1.7-1")
SIZE = "ml.m5.xlarge"

input_data = ParameterString("InputData", "s3://example-data/abalone/rows.csv")
batch_data = ParameterString("BatchData", "s3://example-data/abalone/batch.csv")
max_error = ParameterFloat("MseThreshold", 6.0)

prepare = ProcessingStep(
    "Prepare",
    image=ContainerImage.sklearn("1.2-1"),
    instance_type=SIZE,
    code=JOBS / "prepare.py",
    inputs={"raw": Input(input_data, path="/opt/ml/processing/raw")},
    outputs={
        part: Output(path=f"/opt/ml/processing/{part}") for part in ("train", "validation", "test")
    },
)
train = TrainingStep(
    "Train",
    image=XGBOOST,
    instance_type=SIZE,
    inputs={
        part: Input(prepare.output(part), content_type="text/csv")
        for part in ("train", "validation")
    },
    hyperparameters={
        "objective": "reg:squarederror",
        "num_round": ParameterInteger("Rounds", 50),
        "max_depth": 5,
        "eta": 0.2,
        "subsample": 0.7,
    },
)
evaluate = ProcessingStep(
    "Evaluate",
    image=XGBOOST,
    instance_type=SIZE,
    code=JOBS / "evaluate.py",
    inputs={"model": train.model_artifacts, "test": prepare.output("test")},
    outputs=["evaluation"],
    property_files={"Report": "evaluation/evaluation.json"},
)
register = RegisterModelStep(
    "Register",
    group="abalone",
    image=XGBOOST,
    model_data=train.model_artifacts,
    content_types=["text/csv"],
    approval_status=ParameterString("ModelApprovalStatus", "PendingManualApproval"),
    evaluation=Join("/", [evaluate.output("evaluation"), "evaluation.json"]),
)
model = ModelStep("Model", image=XGBOOST, model_data=train.model_artifacts)
score = TransformStep(
    "Score",
    model=model,
    instance_type=SIZE,
    data=batch_data,
    content_type="text/csv",
    split_type="Line",
)
error = evaluate.json_get("Report", "regression_metrics.mse.value")
good_enough = ConditionStep(
    "GoodEnough",
    conditions=[Condition.less_than_or_equal_to(error, max_error)],
    if_steps=[register, model, score],
    else_steps=[FailStep("Reject", Join(" ", ["The mean squared error is over", max_error]))],
)

app = App()
Pipeline(
    Stack(app, "Abalone"),
    "Pipeline",
    pipeline_name="abalone",
    steps=[prepare, train, evaluate, good_enough],
    retry_policies=[RetryPolicy.surviving("1h")],
)
app.synth()
