import json

import jsii
import pytest
from aws_cdk import (
    CfnDynamicReference,
    CfnDynamicReferenceService,
    CfnParameter,
    IStableListProducer,
    IStableNumberProducer,
    IStableStringProducer,
    Lazy,
    Stack,
)
from aws_cdk import aws_s3 as s3
from hypothesis import given, settings
from hypothesis import strategies as st

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.lint import check
from sagekeel.sources import load
from sagekeel.sources.intrinsics import Resolver
from sagekeel_cdk import ParameterInteger, Pipeline, ProcessingStep, TrainingStep
from sagekeel_cdk.tokens import TokenJson

AWKWARD = 'say "hi" \\ and\tgo\r\n'


def later(interface, value=None):
    """A producer of `.value`, for a Lazy."""

    @jsii.implements(interface)
    class Later:
        def produce(self):
            return self.value

    producer = Later()
    producer.value = value
    return producer


def vpc_arguments(subnets):
    return {"NetworkConfig": {"VpcConfig": {"Subnets": subnets, "SecurityGroupIds": ["sg-1"]}}}


def test_deploy_time_values_arrive_with_their_types_and_lint_skips_them(stack, deployed, job):
    number, size = (
        CfnParameter(stack, "N", type="Number").value_as_number,
        CfnParameter(stack, "Size").value_as_string,
    )
    subnets = CfnParameter(stack, "Subnets", type="List<AWS::EC2::Subnet::Id>").value_as_list
    step = ProcessingStep(
        "Work",
        image=job["image"],
        instance_type=size,
        instance_count=number,
        volume_size_gb=ParameterInteger("Volume", number),
        environment={"COUNT": number},
        retry_policies=[RetryPolicy([ExceptionType.CAPACITY_ERROR], max_attempts=number)],
        arguments=vpc_arguments(subnets),
    )
    Pipeline(stack, "P", steps=[step], max_parallel_steps=number)
    result = deployed(stack, N="3", Size="ml.c5.xlarge", Subnets="subnet-1,subnet-2")
    request = result.request("Work")
    cluster = request["ProcessingResources"]["ClusterConfig"]
    assert (cluster["InstanceType"], cluster["InstanceCount"]) == ("ml.c5.xlarge", 3)
    assert request["Environment"] == {"COUNT": "3"}
    assert request["NetworkConfig"]["VpcConfig"]["Subnets"] == ["subnet-1", "subnet-2"]
    assert result.step("Work")["RetryPolicies"][0]["MaxAttempts"] == 3
    assert result.definition()["Parameters"] == [
        {"Name": "Volume", "Type": "Integer", "DefaultValue": 3}
    ]
    assert result.resources["P"]["Properties"]["ParallelismConfiguration"] == {
        "MaxParallelExecutionSteps": "3"
    }
    assert not result.of_type("AWS::Lambda::Function")
    assert result.cfn_lint() == []
    (document,) = load(stack.node.root.outdir).documents
    assert check(document) == []


@pytest.fixture(scope="module")
def parameterized(new_stack):
    stack = new_stack()
    text = CfnParameter(stack, "Text").value_as_string
    items = CfnParameter(stack, "Items", type="CommaDelimitedList").value_as_list
    data = {
        "plain": text,
        "inside": f'"{text}"',
        "lazy": Lazy.string(later(IStableStringProducer, f'"{text}"')),
        "items": items,
    }
    return stack.resolve(TokenJson(stack, data).text())


@settings(max_examples=50)
@given(st.text('"\\\n\r\t a,n{}$中'))
def test_the_json_is_valid_whatever_text_a_parameter_is_given(parameterized, text):
    body = Resolver({}, {"Text": text, "Items": [text, "last"]}).resolve(parameterized)
    assert json.loads(body) == {
        "plain": text,
        "inside": f'"{text}"',
        "lazy": f'"{text}"',
        "items": [text, "last"],
    }


def test_lazy_values_are_read_at_synth(stack, deployed, job):
    text, number, subnets = map(
        later, (IStableStringProducer, IStableNumberProducer, IStableListProducer)
    )
    step = ProcessingStep(
        "Work",
        instance_count=Lazy.number(number),
        environment={"TEXT": Lazy.string(text), "NUMBER": Lazy.number(number)},
        arguments=vpc_arguments(Lazy.list(subnets)),
        **job,
    )
    Pipeline(stack, "P", steps=[step])
    text.value, number.value, subnets.value = AWKWARD, 2, ["subnet-1", "subnet-2"]
    request = deployed(stack).request("Work")
    assert request["Environment"] == {"TEXT": AWKWARD, "NUMBER": "2"}
    assert request["ProcessingResources"]["ClusterConfig"]["InstanceCount"] == 2
    assert request["NetworkConfig"]["VpcConfig"]["Subnets"] == ["subnet-1", "subnet-2"]


def test_a_lazy_value_is_checked_once_it_is_known(built, job):
    policy = RetryPolicy(
        [ExceptionType.THROTTLING], max_attempts=Lazy.number(later(IStableNumberProducer, 25))
    )
    with pytest.raises(RuntimeError, match="Train: MaxAttempts is 25; SageMaker allows 0 to 20"):
        built(TrainingStep("Train", retry_policies=[policy], **job))


def test_a_bucket_from_another_stack_is_imported(stack, built, job):
    bucket = s3.Bucket(Stack(stack.node.root, "Data"), "B")
    result = built(TrainingStep("Train", inputs={"train": bucket.s3_url_for_object("rows")}, **job))
    (channel,) = result.request("Train")["InputDataConfig"]
    assert channel["DataSource"]["S3DataSource"]["S3Uri"] == "s3://<imported>/rows"
    assert result.granting("P/JobRole", "s3:GetObject", "arn:aws-cn:s3:::<imported>/rows/1.csv")
    assert result.assembled.dependencies == ("Data",)


def test_names_and_arns_of_aws_s_making_are_not_wrapped_in_escapes(built, job, tmp_path):
    (tmp_path / "a.py").touch()
    result = built(ProcessingStep("Work", code=tmp_path / "a.py", outputs=["rows"], **job))
    assert "Fn::Split" not in json.dumps(result.template)


def test_a_dynamic_reference_is_left_for_cloudformation_and_not_linted_as_text(stack, built, job):
    size = CfnDynamicReference(CfnDynamicReferenceService.SSM, "/ml/size").to_string()
    result = built(ProcessingStep("Work", image=job["image"], instance_type=size))
    assert '\\"InstanceType\\":\\"{{resolve:ssm:/ml/size}}\\"' in json.dumps(result.template)
    (document,) = load(stack.node.root.outdir).documents
    assert check(document) == []


@pytest.mark.parametrize("value", [float("nan"), {1, 2}, object()], ids=["nan", "set", "object"])
def test_what_json_cannot_hold_raises(stack, value):
    with pytest.raises(ValueError, match="JSON"):
        TokenJson(stack, {"value": value})
