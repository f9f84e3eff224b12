"""Grants that the constructs' options do not lead to. The rest are in test_access.py."""

import pytest

from sagekeel.permissions.account import Account
from sagekeel.permissions.required import required_permissions
from sagekeel.permissions.uses import uses_in
from sagekeel.pipeline.shapes import request_shape
from sagekeel.pipeline.step_types import STEP_TYPES

ACCOUNT = Account("aws", "us-east-1", "123456789012")
HERE = "us-east-1:123456789012"
ELSEWHERE = "arn:aws:sagemaker:us-east-1:444455556666"
RUN = {"Get": "Execution.PipelineExecutionId"}


@pytest.fixture
def grants_for(make):
    return lambda *steps, **keys: required_permissions(make.pipeline(*steps, **keys), ACCOUNT)


def resources_of(policy, action):
    statements = [each for each in policy.to_json() if action in each["Action"]]
    return {resource for statement in statements for resource in statement["Resource"]}


def test_a_group_given_as_an_arn_is_granted_where_it_is(grants_for):
    arguments = {"ModelPackageGroupName": f"{ELSEWHERE}:model-package-group/Prices"}
    policy = grants_for({"Name": "R", "Type": "RegisterModel", "Arguments": arguments}).pipeline
    assert resources_of(policy, "sagemaker:CreateModelPackage") == {
        f"{ELSEWHERE}:model-package/Prices/*",
        f"{ELSEWHERE}:model-package/prices/*",
    }
    assert resources_of(policy, "sagemaker:DescribeModelPackageGroup") == {
        f"{ELSEWHERE}:model-package-group/Prices",
        f"{ELSEWHERE}:model-package-group/prices",
    }


def test_a_model_made_from_another_accounts_package_may_describe_it(grants_for):
    package = f"{ELSEWHERE}:model-package/prices/3"
    arguments = {"Containers": [{"ModelPackageName": package}]}
    policy = grants_for({"Name": "M", "Type": "Model", "Arguments": arguments}).pipeline
    assert package in resources_of(policy, "sagemaker:DescribeModelPackage")


@pytest.mark.parametrize("on_a_preference", [False, True])
def test_a_training_plan_is_granted_with_its_reservations(grants_for, make, on_a_preference):
    plan = f"arn:aws:sagemaker:{HERE}:training-plan/big"
    config = {"TrainingPlanArn": plan}
    if on_a_preference:
        config = {"InstancePreferences": [{"TrainingPlanArns": [plan]}]}
    policy = grants_for(make.training(arguments={"ResourceConfig": config})).pipeline
    assert resources_of(policy, "sagemaker:CreateTrainingJob") == {
        plan,
        f"arn:aws:sagemaker:{HERE}:reserved-capacity/*",
        f"arn:aws:sagemaker:{HERE}:training-job/pipelines-*",
    }


def test_an_athena_input_is_granted_and_the_data_behind_it_is_a_gap(grants_for, make):
    query = {"Database": "Sales", "WorkGroup": "ml", "OutputS3Uri": "s3://queries/out/"}
    inputs = [{"DatasetDefinition": {"AthenaDatasetDefinition": query}}]
    policy = grants_for(make.processing(arguments={"ProcessingInputs": inputs})).jobs[make.ROLE]
    athena = resources_of(policy, "athena:StartQueryExecution")
    assert athena == {f"arn:aws:athena:{HERE}:workgroup/ml"}
    assert f"arn:aws:glue:{HERE}:table/sales/*" in resources_of(policy, "glue:GetPartitions")
    assert f"arn:aws:glue:{HERE}:table/sales/*" not in resources_of(policy, "glue:DeleteTable")
    assert "arn:aws:s3:::queries/out/*" in resources_of(policy, "s3:PutObject")
    assert policy.gaps == [("Prepare", "the place in S3 of the tables that its Athena query reads")]


def checkpointing(make, name):
    uri = {"Std:Join": {"On": "/", "Values": ["s3://results/p", RUN, name, "checkpoints"]}}
    return make.training(name, arguments={"CheckpointConfig": {"S3Uri": uri}})


def test_a_job_may_delete_its_checkpoints_and_nothing_else(grants_for, make):
    policy = grants_for(checkpointing(make, "Train")).jobs[make.ROLE]
    deletable = resources_of(policy, "s3:DeleteObject")
    assert deletable == {"arn:aws:s3:::results/p/*/Train/checkpoints/*"}


def test_many_steps_checkpoints_share_one_pattern(grants_for, make):
    steps = [checkpointing(make, f"Train{number}") for number in range(21)]
    deletable = resources_of(grants_for(*steps).jobs[make.ROLE], "s3:DeleteObject")
    assert deletable == {"arn:aws:s3:::results/p/*/checkpoints/*"}


def test_a_feature_whose_needs_are_not_known_is_a_gap(grants_for, make):
    train = make.training(arguments={"MlflowConfig": {"MlflowResourceArn": "arn"}})
    assert grants_for(train).jobs[make.ROLE].gaps == [("Train", "what its MlflowConfig needs")]


def test_an_endpoint_captures_data_as_its_models_role(grants_for, make):
    model = {"Name": "M", "Type": "Model", "Arguments": {"ExecutionRoleArn": make.ROLE}}
    arguments = {
        "ProductionVariants": [{"ModelName": {"Get": "Steps.M.ModelName"}}],
        "DataCaptureConfig": {"DestinationS3Uri": "s3://captured/a/"},
    }
    grants = grants_for(model, {"Name": "C", "Type": "EndpointConfig", "Arguments": arguments})
    assert resources_of(grants.jobs[make.ROLE], "s3:PutObject") == {"arn:aws:s3:::captured/a/*"}


def s3_members(shape):
    if shape.type_name in ("list", "map"):
        yield from s3_members(shape.member)
    for key, member in shape.members.items():
        if "s3)://" in (member.pattern or ""):
            yield key
        yield from s3_members(member)


def test_every_place_in_s3_that_a_request_can_name_is_granted():
    resources = {kind.resource for kind in STEP_TYPES.values() if kind.resource}
    keys = {key for resource in resources for key in s3_members(request_shape(resource.create))}
    assert len(keys) > 8
    assert [key for key in keys if not uses_in({key: "s3://a/b"})] == []
