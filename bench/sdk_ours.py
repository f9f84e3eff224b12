"""The five pipelines of bench/sdk_theirs.py, built with sagekeel."""

from typing import Any

from aws_cdk import Duration, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3

import sagekeel_cdk as sk
from bench import sdk_facts as given
from sagekeel import ExceptionType, RetryPolicy

_JOB: dict[str, Any] = {"image": given.XGBOOST, "instance_type": given.SIZE}


def add_pipelines(stack: Stack) -> None:
    role = iam.Role.from_role_arn(stack, "Jobs", given.ROLE)
    bucket = s3.Bucket.from_bucket_name(stack, "Outputs", given.BUCKET)
    for build in (
        train_and_gate,
        tune_and_score,
        automl_and_register,
        drift_checks,
        locked_down_hand_offs,
    ):
        name = build.__name__.replace("_", "-")
        sk.Pipeline(stack, name, pipeline_name=name, job_role=role, bucket=bucket, **build(stack))


def train_and_gate(stack: Stack) -> dict[str, Any]:
    limit = sk.ParameterFloat("Limit", 6)
    prepare = sk.ProcessingStep(
        "Prepare",
        code=given.PREPARE,
        container_arguments=["--split", 0.8],
        inputs={"raw": sk.ParameterString("Data", given.DATA)},
        outputs=["train"],
        cache_for=Duration.days(30),
        **_JOB,
    )
    train = sk.TrainingStep(
        "Train",
        inputs={"train": sk.Input(prepare.output("train"), content_type="text/csv")},
        hyperparameters={"max_depth": sk.ParameterInteger("Depth", 5), "eta": 0.2},
        retry_policies=[
            RetryPolicy([ExceptionType.CAPACITY_ERROR], interval_seconds=30, max_attempts=10)
        ],
        **_JOB,
    )
    evaluate = sk.ProcessingStep(
        "Evaluate",
        code=given.EVALUATE,
        inputs={"model": train.model_artifacts},
        outputs=["report"],
        property_files={"Report": "report/report.json"},
        **_JOB,
    )
    good = sk.Condition.less_than_or_equal_to(evaluate.json_get("Report", "metrics.rmse"), limit)
    fail = sk.FailStep("TooWrong", sk.Join(" ", ["RMSE is over", limit]))
    return {
        "steps": [
            prepare,
            train,
            evaluate,
            sk.ConditionStep("Gate", conditions=[good], else_steps=[fail]),
        ]
    }


def tune_and_score(stack: Stack) -> dict[str, Any]:
    tune = sk.TuningStep(
        "Tune",
        inputs={"train": sk.Input(given.DATA, content_type="text/csv")},
        hyperparameters={"num_round": 50},
        ranges={
            "alpha": sk.Range.continuous(0.01, 10, "Logarithmic"),
            "max_depth": sk.Range.integer(3, 9),
            "booster": sk.Range.categorical(["gbtree", "dart"]),
        },
        minimize="validation:rmse",
        max_jobs=8,
        max_parallel_jobs=2,
        **_JOB,
    )
    best = sk.ModelStep(
        "Best-CreateModel", image=given.XGBOOST, model_data=tune.top_model_artifacts()
    )
    score = sk.TransformStep(
        "Score",
        model=best,
        instance_type=given.SIZE,
        data=given.DATA,
        content_type="text/csv",
        split_type="Line",
    )
    return {"steps": [tune, best, score]}


def automl_and_register(stack: Stack) -> dict[str, Any]:
    search = sk.AutoMLStep(
        "Search",
        data=given.DATA,
        target="label",
        problem_type="Regression",
        metric="MSE",
        total_runtime_seconds=3600,
    )
    register = sk.RegisterModelStep(
        "Register-RegisterModel",
        group="prices",
        image=search.model_image,
        model_data=search.model_artifacts,
        environment=search.model_environment,
        content_types=["text/csv"],
        inference_instance_types=[given.SIZE],
        approval_status=sk.ParameterString(
            "Status", "Approved", enum_values=["Approved", "PendingManualApproval"]
        ),
        evaluation=search.get("BestCandidateProperties.ModelInsightsJsonReportPath"),
    )
    return {"steps": [search, register]}


def drift_checks(stack: Stack) -> dict[str, Any]:
    shared: dict[str, Any] = {"instance_type": given.SIZE, "data": given.DATA, "group": "prices"}
    shared["skip_check"] = sk.ParameterBoolean("Skip", True)
    data = sk.QualityCheckStep("Data", image=given.MONITOR, register_new_baseline=True, **shared)
    predictions = sk.QualityCheckStep(
        "Predictions",
        image=given.MONITOR,
        problem_type="Regression",
        inference_attribute="_c0",
        ground_truth_attribute="_c1",
        fail_on_violation=False,
        **shared,
    )
    analysis = {
        "dataset_type": "text/csv",
        "label": 0,
        "label_values_or_threshold": [1],
        "facet": [{"name_or_index": 8}],
        "methods": {
            "post_training_bias": {"methods": "all"},
            "report": {"name": "report", "title": "Analysis Report"},
        },
        "predictor": {"instance_type": given.SIZE, "initial_instance_count": 1},
    }
    bias = sk.ClarifyCheckStep(
        "Bias",
        check_type="MODEL_BIAS",
        image=given.CLARIFY,
        analysis_config=analysis,
        model="prices-model",
        depends_on=[data],
        **shared,
    )
    return {"steps": [data, predictions, bias]}


def locked_down_hand_offs(stack: Stack) -> dict[str, Any]:
    prepare = sk.ProcessingStep("Prepare", code=given.PREPARE, outputs=["train"], **_JOB)
    train = sk.TrainingStep(
        "Train",
        code=given.TRAIN,
        inputs={"train": prepare.output("train")},
        hyperparameters={"rounds": 50},
        spot=True,
        max_runtime_seconds=3600,
        checkpoints=True,
        **_JOB,
    )
    inputs: dict[str, Any] = {"model": train.model_artifacts, "rows": 100}
    score = sk.LambdaStep(
        "Score", function=given.FUNCTION, inputs=inputs, outputs={"grade": str, "score": float}
    )
    grade = score.output("grade")
    approve = sk.CallbackStep(
        "Approve", queue=given.QUEUE, inputs={"grade": grade}, outputs={"approved": bool}
    )
    tests = [
        sk.Condition.or_(
            sk.Condition.is_in(grade, ["A", "B"]),
            sk.Condition.greater_than(score.output("score"), 0.9),
        ),
        sk.Condition.not_(sk.Condition.equals(grade, "F")),
    ]
    zones = [f"{given.REGION}a"]
    return {
        "steps": [
            prepare,
            train,
            score,
            sk.ConditionStep("Gate", conditions=tests, if_steps=[approve]),
        ],
        "vpc": ec2.Vpc.from_vpc_attributes(
            stack,
            "Vpc",
            vpc_id="vpc-0123456789abcdef0",
            availability_zones=zones,
            private_subnet_ids=[given.SUBNET],
        ),
        "security_groups": [
            ec2.SecurityGroup.from_security_group_id(stack, "Group", given.SECURITY_GROUP)
        ],
        "network_isolation": True,
        "encryption_key": kms.Key.from_key_arn(stack, "Key", given.KEY),
        "tags": {"team": "ml"},
    }
