"""What the constructs write, deployed to local AWS and run."""

import runpy

import pytest
from aws_cdk import CfnParameter

import sagekeel_cdk as sk
from sagekeel import ExceptionType, RetryPolicy


def test_the_example_trains_on_real_rows_and_registers_only_a_good_model(local_aws, root, tmp_path):
    local_aws.deploy(runpy.run_path(str(root / "examples/app.py"))["app"])
    (tmp_path / "rows.csv").write_text("".join(f"{10 + n % 3},{n}\n" for n in range(30)))
    local_aws.upload("s3://example-data/raw/rows.csv", tmp_path / "rows.csv")
    for name in ("Prepare", "Train", "Evaluate"):
        local_aws.step(name, run="process")
    local_aws.fault("Train:CAPACITY_ERROR:45m")

    good = local_aws.run("nightly")
    strict = local_aws.run("nightly", {"MaxError": 0.01})
    assert (good.status, list(good.steps)[-1]) == ("Succeeded", "Register")
    assert good.steps["Train"].attempt_count > 1
    assert (strict.status, strict.steps["Reject"].failure_reason) == (
        "Failed",
        "The model's error is too large.",
    )


def test_every_type_of_step_runs_under_a_name_that_the_role_may_create(local_aws, everything):
    local_aws.deploy(everything.directory)
    for name in ("Ask", "AskElsewhere"):
        local_aws.step(name, outputs={})
    execution = local_aws.run()
    assert execution.status == "Succeeded"
    made = [(run.step.type.resource, run.attempts[-1].job_name) for run in execution.steps.values()]
    jobs = [(resource, name) for resource, name in made if resource and resource.is_job]
    assert len(jobs) == 7
    for resource, name in jobs:
        arn = f"arn:aws-cn:sagemaker:cn-north-1:111122223333:{resource.arn_type}/{name.lower()}"
        assert everything.granting("P/Role", f"sagemaker:{resource.create}", arn)


def test_each_attempt_has_its_own_name_and_gets_text_as_it_was_given(local_aws, stack, job):
    text = 'say "hi" \\ twice'
    train = sk.TrainingStep(
        "Train",
        hyperparameters={"depth": sk.ParameterInteger("Depth", 5)},
        environment={"NOTE": CfnParameter(stack, "Note", default=text).value_as_string},
        retry_policies=[RetryPolicy([ExceptionType.JOB_INTERNAL_ERROR])],
        arguments={"TrainingJobName": "fixed"},
        **job,
    )
    sk.Pipeline(stack, "P", steps=[train])
    local_aws.deploy(stack.node.root)
    local_aws.fault("Train:JOB_INTERNAL_ERROR:2")
    names = [
        attempt.job_name
        for attempt in local_aws.run(parameters={"Depth": 7}).steps["Train"].attempts
    ]
    assert len(set(names)) == 3
    described = local_aws.client("sagemaker").describe_training_job(TrainingJobName=names[-1])
    assert (described["HyperParameters"], described["Environment"]) == (
        {"depth": "7"},
        {"NOTE": text},
    )


@pytest.mark.parametrize(("limit", "starts"), [(1, [0, 300]), (2, [0, 0])])
def test_an_update_takes_effect_and_loses_nothing_when_parallelism_is_set(
    local_aws, new_stack, job, limit, starts
):
    for names, steps_at_once in (("A", 1), ("AB", limit)):
        stack = new_stack(tags={"team": "ml"})
        steps = [sk.ProcessingStep(name, **job) for name in names]
        sk.Pipeline(
            stack,
            "P",
            steps=steps,
            pipeline_name="n",
            description="kept",
            max_parallel_steps=steps_at_once,
        )
        local_aws.deploy(stack.node.root)
    sagemaker = local_aws.client("sagemaker")
    described = sagemaker.describe_pipeline(PipelineName="n")
    assert described["PipelineDescription"] == "kept"
    assert {"Key": "team", "Value": "ml"} in sagemaker.list_tags(
        ResourceArn=described["PipelineArn"]
    )["Tags"]
    assert [run.attempts[0].started for run in local_aws.run().steps.values()] == starts
