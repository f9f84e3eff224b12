import re

import botocore.session
import pytest
from aws_cdk import CfnParameter
from hypothesis import example, given
from hypothesis import strategies as st

from sagekeel_cdk.cluster import InstanceGroup
from sagekeel_cdk.cluster.instance_groups import check_groups

SAGEMAKER = botocore.session.get_session().get_service_model("sagemaker")


def group(name="gpu", instance_type="ml.g5.8xlarge", **options):
    return InstanceGroup(name, instance_type=instance_type, **options)


def warnings(stack, *groups):
    check_groups(stack, groups)
    return [entry.data for entry in stack.node.metadata if entry.type == "aws:cdk:warning"]


def test_every_type_that_botocore_lists_passes_without_a_warning(stack):
    for index, name in enumerate(SAGEMAKER.shape_for("ClusterInstanceType").enum):
        check_groups(stack, [group(), group(f"other-{index}", name)])

    assert warnings(stack, group()) == []


def test_a_type_that_aws_may_have_added_is_only_a_warning(stack):
    (warning,) = warnings(stack, group(instance_type="ml.g5.9xlarge"))

    assert "does not list ml.g5.9xlarge" in warning


@pytest.mark.parametrize(
    "typed", ["g5.8xlarge", "ML.G5.8XLARGE", "ml.g5.8xlarge ", "ml.g5-8xlarge", "ml.g5.8xlarg"]
)
def test_a_mistyped_type_is_an_error_with_the_right_one(typed):
    with pytest.raises(
        ValueError, match=r"gpu: instance_type is .* Did you mean ml\.g5\.8xlarge\?"
    ):
        group(instance_type=typed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"instance_type": None}, "instance_type is null"),
        ({"instance_count": -1}, "instance_count is -1; SageMaker allows 0 to 6758"),
        ({"instance_count": "2"}, "not a number"),
        ({"volume_size_gb": 0}, "volume_size_gb is 0; SageMaker allows 1 to 16384"),
        ({"lifecycle_script": "on_create.sh"}, "s3://bucket/folder/on_create.sh"),
        ({"lifecycle_script": "s3://bucket/folder/"}, "s3://bucket/folder/on_create.sh"),
        ({"extra": {"TrainingPlanArn": "arn"}}, "Did you mean training_plan_arn"),
    ],
)
def test_a_bad_option_is_named_in_the_call_that_gave_it(options, message):
    with pytest.raises(ValueError, match=message):
        group(**options)


@given(st.text("a1-_ é\n", max_size=5))
@example("a" * 63)
@example("a" * 64)
def test_a_name_is_taken_exactly_when_sagemaker_takes_it(name):
    limits = SAGEMAKER.shape_for("ClusterInstanceGroupName").metadata
    valid = len(name) <= limits["max"] and bool(re.fullmatch(limits["pattern"], name))
    try:
        group(name)
    except ValueError:
        assert not valid
    else:
        assert valid


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([], "no x86 node"),
        ([group(instance_count=0)], "no x86 node"),
        (
            [group(instance_type="ml.m7g.4xlarge"), group("big", "ml.p6e-gb200.36xlarge")],
            "no x86 node",
        ),
        ([group(), group()], 'two groups named "gpu"'),
        ([group(f"g{index}") for index in range(101)], "at most 100"),
        (group(), "must be a list of InstanceGroup"),
    ],
)
def test_groups_that_cannot_run_the_operator_are_refused(stack, make, groups, message):
    with pytest.raises(ValueError, match=message):
        make(stack, instance_groups=groups)


def test_one_small_node_gets_a_warning_that_the_addons_may_not_fit(stack):
    (warning,) = warnings(stack, group(instance_type="ml.g5.xlarge"))

    assert "14 pods" in warning


def test_values_known_only_at_deploy_time_are_passed_over(stack):
    count = CfnParameter(stack, "Count", type="Number").value_as_number
    text = CfnParameter(stack, "Text").value_as_string

    assert warnings(stack, group(text, text, instance_count=count)) == []


def test_a_bad_cluster_name_is_refused(stack, make):
    with pytest.raises(ValueError, match='cluster_name is "my_cluster"; SageMaker allows'):
        make(stack, cluster_name="my_cluster")
