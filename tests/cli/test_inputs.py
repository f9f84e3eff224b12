import json

import pytest

from sagekeel import SagekeelError
from sagekeel_cli.inputs import read_inputs

IMPORTED = {"Fn::ImportValue": "x"}


@pytest.fixture
def read(tmp_path):
    def read(body, **parameters):
        properties = {"PipelineDefinition": {"PipelineDefinitionBody": body}}
        resources = {"Nightly": {"Type": "AWS::SageMaker::Pipeline", "Properties": properties}}
        (tmp_path / "stack.json").write_text(
            json.dumps({"Parameters": parameters, "Resources": resources})
        )
        return read_inputs(str(tmp_path / "stack.json"))

    return read


@pytest.mark.parametrize(
    "keys",
    [
        {"DependsOn": [IMPORTED]},
        {"arguments": {"RoleArn": {"Get": IMPORTED}}},
        {"arguments": {"ResourceConfig": IMPORTED}},
        {
            "RetryPolicies": [
                {"ExceptionType": ["Step.THROTTLING"], "MaxAttempts": {"Ref": "Tries"}}
            ]
        },
    ],
)
def test_a_value_that_nothing_can_stand_in_for_is_refused_with_what_to_give(read, make, keys):
    with pytest.raises(SagekeelError, match=r"Nightly: Train: .* with a valid Default"):
        read({"Fn::ToJsonString": make.pipeline(make.training(**keys))}, Tries={"Default": 25})


def test_a_definition_that_is_a_parameters_default_can_be_rehearsed(read, make):
    definition = make.pipeline(make.training())
    assert (
        read({"Ref": "Body"}, Body={"Default": json.dumps(definition)}).pipelines[0].data
        == definition
    )
