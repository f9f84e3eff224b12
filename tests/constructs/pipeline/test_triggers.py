"""What starts a pipeline, and what hears of its failure."""

import json

import pytest
from aws_cdk import CfnParameter, Duration, Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as event_targets
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_scheduler_targets as targets
from aws_cdk import aws_sqs as sqs

import sagekeel_cdk as sk

ARN = "arn:aws-cn:sagemaker:cn-north-1:111122223333:pipeline"
STOP = sk.FailStep("Stop")
PARAMETERS = [sk.ParameterString("Key"), sk.ParameterInteger("Depth", 5)]
REFUSED = {
    'no parameter "Dpeth". Did you mean Depth': {"Key": "k", "Dpeth": "3"},
    "Key has no default": {"Depth": "3"},
    "The parameter Depth: ": {"Key": "k", "Depth": "deep"},
}


@pytest.fixture
def pipeline(stack):
    return sk.Pipeline(stack, "P", steps=[STOP], parameters=PARAMETERS, pipeline_name="Nightly")


def schedule(scope, pipeline, parameters):
    listed = [
        targets.SageMakerPipelineParameter(name=name, value=value)
        for name, value in parameters.items()
    ]
    scheduler.Schedule(
        scope,
        f"Daily{pipeline.node.id}",
        schedule=scheduler.ScheduleExpression.rate(Duration.days(1)),
        target=targets.SageMakerStartPipelineExecution(pipeline, pipeline_parameter_list=listed),
    )


@pytest.mark.parametrize("message", REFUSED)
def test_a_rule_that_could_not_start_the_pipeline_raises(pipeline, message):
    with pytest.raises(ValueError, match=message):
        pipeline.as_event_target(REFUSED[message])


@pytest.mark.parametrize("message", REFUSED)
def test_a_schedule_in_any_stack_that_could_not_start_it_fails_synth(stack, pipeline, message):
    schedule(Stack(stack.node.root, "Other"), pipeline, REFUSED[message])
    with pytest.raises(RuntimeError, match=f"Other/DailyP/Resource could not start it.*{message}"):
        stack.node.root.synth()


def test_values_that_come_later_and_other_pipelines_schedules_pass(stack, pipeline, deployed):
    depth = CfnParameter(stack, "Depth").value_as_string
    schedule(stack, pipeline, {"Key": "<aws.scheduler.execution-id>", "Depth": depth})
    other = sk.Pipeline(stack, "Q", steps=[STOP], parameters=[sk.ParameterString("Own")])
    schedule(stack, other, {"Own": "x"})
    assert len(deployed(stack, Depth="3").of_type("AWS::Scheduler::Schedule")) == 2


def test_an_event_rule_starts_it_with_parameters(stack, pipeline, deployed):
    rule = events.Rule(stack, "Rule", event_pattern=events.EventPattern(source=["aws.s3"]))
    rule.add_target(sk.Pipeline(stack, "Q", steps=[STOP]).as_event_target())
    rule.add_target(pipeline.as_event_target({"Key": "$.detail.object.key", "Depth": 5}))
    result = deployed(stack)
    plain, with_parameters = result.resources["Rule"]["Properties"]["Targets"]
    assert plain == {"Arn": f"{ARN}/<Q>", "Id": "Target0", "RoleArn": "<Rule/Target0Role.Arn>"}
    assert with_parameters["SageMakerPipelineParameters"]["PipelineParameterList"] == [
        {"Name": "Key", "Value": "$.detail.object.key"},
        {"Name": "Depth", "Value": "5"},
    ]
    assert result.granting("Rule/Target1Role", "sagemaker:StartPipelineExecution", f"{ARN}/nightly")


def test_only_this_pipelines_failures_reach_the_targets(stack, pipeline, deployed, local_aws):
    for name in ("A", "B"):
        pipeline.on_failure(event_targets.SqsQueue(sqs.Queue(stack, name)))
    result = deployed(stack)
    (rule,) = result.of_type("AWS::Events::Rule")
    assert [target["Arn"] for target in rule["Targets"]] == ["<A.Arn>", "<B.Arn>"]
    assert result.cfn_lint() == []

    bus = local_aws.client("events")
    queues = local_aws.client("sqs")
    url = queues.create_queue(QueueName="heard")["QueueUrl"]
    attributes = queues.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])
    bus.put_rule(Name="failures", EventPattern=json.dumps(rule["EventPattern"]))
    bus.put_targets(
        Rule="failures", Targets=[{"Id": "q", "Arn": attributes["Attributes"]["QueueArn"]}]
    )
    # The event's form is that of the developer guide's "Pipeline execution state change".
    for name in ("Nightly", "nightly", "nightly-2"):
        for status in ("Executing", "Succeeded", "Stopped", "Failed"):
            detail = {"pipelineArn": f"{ARN}/{name}", "currentPipelineExecutionStatus": status}
            event = {
                "Source": "aws.sagemaker",
                "DetailType": "SageMaker Model Building Pipeline Execution Status Change",
                "Detail": json.dumps(detail),
            }
            bus.put_events(Entries=[event])
    messages = queues.receive_message(QueueUrl=url, MaxNumberOfMessages=10)["Messages"]
    heard = [tuple(json.loads(message["Body"])["detail"].values()) for message in messages]
    assert sorted(heard) == [(f"{ARN}/Nightly", "Failed"), (f"{ARN}/nightly", "Failed")]


def test_a_name_that_is_a_token_is_matched_in_any_case(stack, deployed):
    name = CfnParameter(stack, "Name").value_as_string
    pipeline = sk.Pipeline(stack, "P", steps=[STOP], pipeline_name=name)
    pipeline.on_failure(event_targets.SqsQueue(sqs.Queue(stack, "Q")))
    (rule,) = deployed(stack, Name="Nightly").of_type("AWS::Events::Rule")
    assert rule["EventPattern"]["detail"]["pipelineArn"] == [
        {"equals-ignore-case": f"{ARN}/Nightly"}
    ]


def test_a_bare_queue_is_no_target_for_failures(stack, pipeline):
    with pytest.raises(ValueError, match=r"not a Queue\. Wrap it in one from aws_cdk"):
        pipeline.on_failure(sqs.Queue(stack, "Failures"))
