import json
import runpy
import subprocess
import sys
from importlib import import_module

import pytest
from aws_cdk import CfnOutput, Duration, NestedStack, Stack, Tags
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_scheduler_targets as targets
from aws_cdk.assertions import Template

import sagekeel_cdk
from sagekeel import ExceptionType, RetryPolicy
from sagekeel.sources import assembly, load
from sagekeel_cdk import (
    FailStep,
    LambdaStep,
    ModelStep,
    ParameterString,
    Pipeline,
    ProcessingStep,
    TrainingStep,
)

CAPACITY, INTERNAL = ExceptionType.CAPACITY_ERROR, ExceptionType.JOB_INTERNAL_ERROR
ARN = "arn:aws-cn:sagemaker:cn-north-1:111122223333:pipeline"
STOP = FailStep("Stop")


@pytest.fixture(scope="module")
def nightly(new_stack, deployed, job, tmp_path_factory):
    script = tmp_path_factory.mktemp("code") / "prepare.py"
    script.write_text("print('prepared')")
    no_capacity = RetryPolicy(
        [CAPACITY, INTERNAL], interval_seconds=30, backoff_rate=2, max_attempts=10
    )
    prepare = ProcessingStep("Prepare", code=script, outputs=["train"], **job)
    train = TrainingStep(
        "Train", inputs={"train": prepare.output("train")}, retry_policies=[no_capacity], **job
    )
    stack = new_stack()
    Pipeline(stack, "P", steps=[prepare, train])
    return deployed(stack)


def test_logical_ids_and_the_made_name_stay_as_they_are(nightly):
    assert sorted(nightly.template["Resources"]) == [
        "P4E0919BE",
        "PBucketCD6F86BB",
        "PBucketPolicy3DE6144A",
        "PJobPolicy6E031C1F",
        "PJobRole4F17BAB3",
        "PPolicy23C1072C",
        "PRole07BDC907",
    ]
    assert nightly.resources["P"]["Properties"]["PipelineName"] == "s-p-f1d5d0f1"


def test_two_steps_need_no_role_or_bucket_and_draw_no_warning(nightly):
    assert nightly.resources["P"]["Properties"]["RoleArn"] == "<P/Role.Arn>"
    assert nightly.request("Train")["RoleArn"] == "<P/JobRole.Arn>"
    assert nightly.step("Train")["RetryPolicies"] == [
        {
            "ExceptionType": [CAPACITY, INTERNAL],
            "IntervalSeconds": 30,
            "BackoffRate": 2,
            "MaxAttempts": 10,
        }
    ]
    assert nightly.warnings == ""


def test_the_pipeline_waits_for_its_policies(nightly):
    policies = {
        id
        for id, resource in nightly.template["Resources"].items()
        if resource["Type"] == "AWS::IAM::Policy"
    }
    assert len(policies) == 2
    assert policies <= set(nightly.resources["P"]["DependsOn"])


def test_the_made_bucket_is_private_encrypted_and_kept(nightly):
    bucket = nightly.resources["P/Bucket"]
    assert bucket["DeletionPolicy"] == bucket["UpdateReplacePolicy"] == "Retain"
    assert list(bucket["Properties"]["PublicAccessBlockConfiguration"].values()) == [True] * 4
    assert "AES256" in str(bucket["Properties"]["BucketEncryption"])
    (policy,) = nightly.of_type("AWS::S3::BucketPolicy")
    assert policy["PolicyDocument"]["Statement"][0]["Condition"] == {
        "Bool": {"aws:SecureTransport": "false"}
    }


def test_nothing_is_made_that_is_given_or_not_needed(stack, built, job):
    role, job_role = (iam.Role.from_role_name(stack, name, name) for name in ("Starts", "Runs"))
    bucket = s3.Bucket.from_bucket_name(stack, "B", "outputs")
    result = built(
        TrainingStep("Train", **job), role=role, job_role=job_role, bucket=bucket, pipeline_name="n"
    )
    assert sorted(result.resources) == ["P", "P/JobPolicy", "P/Policy"]
    assert (
        result.request("Train")["OutputDataConfig"]["S3OutputPath"]["Std:Join"]["Values"][0]
        == "s3://outputs/n"
    )


def test_a_role_that_may_not_be_changed_gets_no_policy(stack, built, job):
    role = iam.Role.from_role_name(stack, "R", "locked", mutable=False)
    result = built(ModelStep("Model", image=job["image"]), role=role, job_role=role)
    assert list(result.resources) == ["P"]
    assert "DependsOn" not in result.resources["P"]


def test_default_policies_fill_in_only_what_a_step_can_use_and_lacks(built, job):
    default = RetryPolicy([CAPACITY, ExceptionType.THROTTLING], interval_seconds=60)
    never = RetryPolicy([CAPACITY], max_attempts=0)
    steps = (
        TrainingStep("Train", retry_policies=[never], **job),
        ModelStep("Model", image=job["image"]),
        STOP,
    )
    result = built(*steps, retry_policies=[default])
    summary = {
        step.name: [
            (p["ExceptionType"], p["MaxAttempts"])
            for p in result.step(step.name).get("RetryPolicies", [])
        ]
        for step in steps
    }
    throttling = ([ExceptionType.THROTTLING], 5)
    assert summary == {"Train": [([CAPACITY], 0), throttling], "Model": [throttling], "Stop": []}


def test_a_useless_policy_is_a_warning_that_a_reason_silences(new_stack, deployed, job):
    step = TrainingStep("Train", retry_policies=[RetryPolicy([CAPACITY])], **job)
    loud, quiet = new_stack(), new_stack()
    Pipeline(loud, "P", steps=[step])
    Pipeline(quiet, "P", steps=[step], suppress={"SK110": "It is started again each hour."})
    assert "SK110 Train: The retries" in deployed(loud).warnings
    assert deployed(quiet).warnings == ""
    (document,) = load(quiet.node.root.outdir).documents
    assert document.suppressions == {"SK110": "It is started again each hour."}


def test_the_definition_is_linted_once_however_often_the_app_is_synthesized(stack, monkeypatch):
    checked = []
    monkeypatch.setattr(
        "sagekeel_cdk.checks.check", lambda document: checked.append(document) or []
    )
    Pipeline(stack, "P", steps=[STOP])
    for _ in range(2):
        stack.node.root.synth(force=True)
    assert len(checked) == 1


def test_synth_reports_every_error_at_once(built, job):
    forgotten = ProcessingStep("Prepare", outputs=["train"], **job)
    train = TrainingStep("Train", inputs={"train": forgotten.output("train")}, **job)
    with pytest.raises(RuntimeError, match=r'(?s)There is no step "Prepare".*Stop'):
        built(train, STOP, STOP)


def test_a_definition_too_large_for_a_template_is_an_error_at_synth(built, job):
    # Within SageMaker's limit, until it is quoted again.
    wide = {f"h{index}": '"' * 2400 for index in range(60)}
    with pytest.raises(
        RuntimeError,
        match=r"takes about 1,1\d\d,\d{3} bytes of the template; CloudFormation allows",
    ):
        built(*(TrainingStep(name, hyperparameters=wide, **job) for name in "AB"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pipeline_name": "my_pipeline"}, "pipeline_name is"),
        ({"max_parallel_steps": 0}, "max_parallel_steps is 0; SageMaker allows 1 or more"),
        ({"retry_policies": RetryPolicy([CAPACITY])}, "it must be a list of RetryPolicy"),
        ({"suppress": {"SK110": ""}}, "needs a reason"),
        ({"steps": ["Train"]}, "it must be a list of Step"),
        (
            {"parameters": [ParameterString("A", "x"), ParameterString("A", "y")]},
            "Two parameters are named A",
        ),
    ],
)
def test_a_bad_option_raises_in_the_call(stack, options, message):
    with pytest.raises(ValueError, match=message):
        Pipeline(stack, "P", **{"steps": [STOP], **options})


def test_a_misspelt_option_is_not_passed_over(stack):
    with pytest.raises(TypeError, match="Did you mean retry_policies"):
        Pipeline(stack, "P", steps=[STOP], retry_policy=[])


def test_stack_tags_reach_the_pipeline_and_its_own_win(new_stack, deployed, job):
    stack = new_stack(tags={"team": "ml", "tier": "stack"})
    Pipeline(
        stack,
        "P",
        steps=[TrainingStep("Train", tags={"step": "train"}, **job)],
        tags={"tier": "pipeline"},
    )
    Tags.of(stack).add("cost", "42")
    stack.add_stack_tag("late", "yes")
    result = deployed(stack)
    tags = {tag["Key"]: tag["Value"] for tag in result.resources["P"]["Properties"]["Tags"]}
    assert tags == {"team": "ml", "tier": "pipeline", "cost": "42", "late": "yes"}
    assert result.request("Train")["Tags"] == [
        {"Key": "tier", "Value": "pipeline"},
        {"Key": "step", "Value": "train"},
    ]


def test_a_pipeline_in_a_nested_stack_gets_its_parents_tags_and_assets(new_stack, job, tmp_path):
    (tmp_path / "a.py").touch()
    nested = NestedStack(new_stack(tags={"team": "ml"}), "Inner")
    Pipeline(nested, "P", steps=[ProcessingStep("Prepare", code=tmp_path / "a.py", **job)])
    (pipeline,) = Template.from_stack(nested).find_resources("AWS::SageMaker::Pipeline").values()
    assert pipeline["Properties"]["Tags"] == [{"Key": "team", "Value": "ml"}]
    (parent,) = assembly.stacks(nested.node.root.outdir)
    assert any(file.key.endswith("/a.py") for file in parent.files)


def test_the_scheduler_takes_it_as_a_target(stack, deployed):
    pipeline = Pipeline(stack, "P", steps=[STOP], pipeline_name="Nightly")
    role = iam.Role(stack, "R", assumed_by=iam.ServicePrincipal("scheduler.amazonaws.com"))
    target = targets.SageMakerStartPipelineExecution(pipeline, role=role)
    scheduler.Schedule(
        stack, "Daily", schedule=scheduler.ScheduleExpression.rate(Duration.days(1)), target=target
    )
    result = deployed(stack)
    assert result.resources["Daily"]["Properties"]["Target"]["Arn"] == f"{ARN}/<P>"
    for spelling in ("Nightly", "nightly"):
        assert result.granting("R", "sagemaker:StartPipelineExecution", f"{ARN}/{spelling}")
    assert not result.granting("R", "sagemaker:StartPipelineExecution", f"{ARN}/nightly-2")


def test_failed_executions_can_be_alarmed_on(stack, deployed):
    pipeline = Pipeline(stack, "P", steps=[STOP])
    pipeline.metric_failed(period=Duration.hours(1)).create_alarm(
        stack, "A", threshold=1, evaluation_periods=1
    )
    pipeline.metric("StepFailed", step=STOP).create_alarm(
        stack, "B", threshold=1, evaluation_periods=1
    )
    failed, step = deployed(stack).of_type("AWS::CloudWatch::Alarm")
    assert (failed["Namespace"], failed["MetricName"]) == (
        "AWS/Sagemaker/ModelBuildingPipeline",
        "ExecutionFailed",
    )
    assert (failed["Statistic"], failed["Period"]) == ("Sum", 3600)
    assert failed["Dimensions"] == [{"Name": "PipelineName", "Value": "<P>"}]
    assert {"Name": "StepName", "Value": "Stop"} in step["Dimensions"]


def test_a_function_that_a_step_invokes_can_be_granted_the_pipeline_without_a_cycle(
    stack, deployed
):
    code = lambda_.Code.from_inline("def handler(event, context): pass")
    function = lambda_.Function(
        stack, "F", runtime=lambda_.Runtime.PYTHON_3_13, handler="index.handler", code=code
    )
    pipeline = Pipeline(
        stack, "P", steps=[LambdaStep("Call", function=function)], pipeline_name="n"
    )
    for grant in (pipeline.grant_read, pipeline.grant_control, pipeline.grant_callback):
        grant(function)
    Template.from_stack(stack)  # It refuses a template with a cycle.
    result = deployed(stack)
    for action in (
        "ListPipelineExecutionSteps",
        "StopPipelineExecution",
        "SendPipelineExecutionStepFailure",
    ):
        assert result.granting("F/ServiceRole", f"sagemaker:{action}", f"{ARN}/n/execution/abc")


def test_roles_and_a_key_from_another_stack_make_no_cycle(stack, deployed, job):
    shared = Stack(stack.node.root, "Shared")
    role = iam.Role(shared, "R", assumed_by=iam.ServicePrincipal("sagemaker.amazonaws.com"))
    pipeline = Pipeline(
        stack,
        "P",
        steps=[TrainingStep("Train", **job)],
        role=role,
        job_role=role,
        encryption_key=kms.Key(shared, "K"),
    )
    CfnOutput(stack, "Name", value=pipeline.pipeline_ref.pipeline_name)
    result = deployed(stack)
    assert result.assembled.dependencies == ("Shared",)
    assert result.request("Train")["RoleArn"] == "<imported>"
    assert "AWS::IAM::Policy" not in json.dumps(deployed(shared).template)


def test_the_package_exports_each_subpackages_names():
    names = {"ContainerImage"}
    for subpackage in ("pipeline", "inference", "cluster"):
        names.update(import_module(f"sagekeel_cdk.{subpackage}").__all__)
    assert set(sagekeel_cdk.__all__) == names
    assert all(getattr(sagekeel_cdk, name) for name in sagekeel_cdk.__all__)
    assert not hasattr(sagekeel_cdk, "Nothing")


def test_an_app_with_only_a_pipeline_loads_few_of_cdks_modules(job, tmp_path):
    program = f"""
import sys
from aws_cdk import App, Stack
from sagekeel_cdk import Pipeline, TrainingStep
app = App(outdir={str(tmp_path)!r})
Pipeline(Stack(app, "S"), "P", steps=[TrainingStep("Train", **{job!r})])
app.synth()
print(*sys.modules)
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "aws_cdk.aws_sagemaker" in loaded
    unused = ("aws_eks", "aws_ec2", "aws_ecs", "aws_ecr_assets", "aws_cloudwatch", "aws_lambda")
    assert loaded.isdisjoint(f"aws_cdk.{name}" for name in unused)


def test_without_cdk_the_package_names_the_extra_to_install(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ModuleNotFoundError, match=r"sagekeel\[cdk\]"):
        runpy.run_path(sagekeel_cdk.__file__)
