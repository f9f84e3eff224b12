import json

import pytest

from sagekeel import RequestLimits, RetryPolicy, SagekeelError
from sagekeel.sources import load, scan
from sagekeel.tokens import is_unresolved

SHORT_TAGS = """\
AWSTemplateFormatVersion: 2010-09-09
Parameters:
  Tries: {Type: Number, Default: 7}
Resources:
  Role: {Type: AWS::IAM::Role}
  Nightly:
    Type: AWS::SageMaker::Pipeline
    Metadata: {sagekeel/suppress.SK110: a short outage is all that we expect}
    Properties:
      PipelineName: nightly
      ParallelismConfiguration: {MaxParallelExecutionSteps: "2"}
      PipelineDefinition:
        PipelineDefinitionBody: !Sub |
          {"Steps": [{
            "RoleArn": "${Role.Arn}",
            "Uri": "s3://data-${AWS::AccountId}/x",
            "MaxAttempts": ${Tries}}]}
"""


def joined(*parts):
    return {"Fn::Join": ["", list(parts)]}


def test_a_yaml_template_gives_its_definition_with_unknowns_and_true_lines(write):
    [document] = load(write("stack.yaml", SHORT_TAGS)).documents
    assert all(map(is_unresolved, document.data["Steps"][0].values()))
    assert (document.name, document.parallelism, document.stand_ins) == ("nightly", 2, ())
    assert document.line_of(("Steps", 0, "MaxAttempts")) == 17
    assert document.suppressions == {"SK110": "a short outage is all that we expect"}


def test_stand_ins_come_from_defaults_and_resource_types_and_are_reported(write):
    [document] = load(write("stack.yaml", SHORT_TAGS), stand_ins=True).documents
    assert document.data["Steps"] == [
        {
            "RoleArn": "arn:aws:iam::123456789012:role/role",
            "Uri": "s3://data-123456789012/x",
            "MaxAttempts": 7,
        }
    ]
    assert [stand_in.label for stand_in in document.stand_ins] == [
        "Role.Arn",
        "AWS::AccountId",
        "Tries",
    ]


def test_a_value_with_no_default_gets_a_stand_in_that_is_valid_where_it_lands(write, template_of):
    x = {"Fn::ImportValue": "x"}
    body = joined(
        *(
            '{"Steps": [{"ExceptionType": ',
            x,
            ', "IntervalSeconds": ',
            x,
            ', "ExpireAfterMin": ',
            x,
            "}, ",
        ),
        *('{"maxConcurrentRequests": ', x, ', "overflowStatusCode": ', x, "}, "),
        *('{"HyperParameters": {"count": "', x, '"}, "Subnets": ', x, "}], "),
        *('"Parameters": [{"Name": "N", "Type": "Integer", "DefaultValue": ', x, "}]}"),
    )
    [document] = load(write("stack.json", template_of(body)), stand_ins=True).documents
    policy, limits, arguments = document.data["Steps"]
    assert RetryPolicy.from_json(policy).expire_after_min == 60
    assert RequestLimits.from_json(limits) == RequestLimits(10)
    assert arguments == {"HyperParameters": {"count": "1"}, "Subnets": ["stand-in"]}
    assert document.data["Parameters"][0]["DefaultValue"] == 1


def test_a_parameters_default_gets_a_stand_in_that_suits_its_use(write, template_of):
    parameter = {"Name": "Data", "Type": "String", "DefaultValue": {"Fn::ImportValue": "x"}}
    body = {
        "Fn::ToJsonString": {
            "Parameters": [parameter],
            "Steps": [{"S3Uri": {"Get": "Parameters.Data"}}],
        }
    }
    [document] = load(write("stack.json", template_of(body)), stand_ins=True).documents
    assert document.data["Parameters"][0]["DefaultValue"].startswith("s3://")


def test_a_list_that_cdk_stringifies_at_deploy_time_is_looked_through(write, template_of):
    resources = {
        "Text": {
            "Type": "Custom::AWSCDKCfnJsonStringify",
            "Properties": {"Value": {"Ref": "Subnets"}},
        }
    }
    body = joined('{"Steps": ', {"Fn::GetAtt": ["Text", "Value"]}, "}")
    parameters = {"Subnets": {"Type": "CommaDelimitedList", "Default": "a,b"}}
    path = write("stack.json", template_of(body, resources, Parameters=parameters))
    assert is_unresolved(load(path).documents[0].data["Steps"])
    assert load(path, stand_ins=True).documents[0].data["Steps"] == ["a", "b"]


def test_cdks_kubernetes_resource_gives_each_manifest(write, manifest):
    resource = {
        "Type": "Custom::AWSCDK-EKS-KubernetesResource",
        "Properties": {"Manifest": json.dumps([manifest] * 2)},
    }
    assert [
        each.data for each in load(write("stack.json", {"Resources": {"M": resource}})).documents
    ] == [manifest] * 2


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ({"PipelineDefinitionS3Location": {"Bucket": "b", "Key": "k"}}, "in S3"),
        ({"PipelineDefinitionBody": {"Fn::ImportValue": "all"}}, "whole definition"),
        ({"PipelineDefinitionBody": joined('{"Steps": [1', {"Ref": "More"}, "]}")}, "put together"),
    ],
)
def test_a_definition_out_of_reach_is_skipped_and_alone_is_an_error(
    write, template_of, definition, source, why
):
    far = {
        "Far": {"Type": "AWS::SageMaker::Pipeline", "Properties": {"PipelineDefinition": source}}
    }
    loaded = load(write("both.json", template_of(json.dumps(definition), far)))
    assert [document.name for document in loaded.documents] == ["Nightly"]
    [note] = loaded.skipped
    assert note.place.endswith("Far")
    assert why in note.reason
    with pytest.raises(SagekeelError, match=why):
        load(write("alone.json", {"Resources": far}))


def test_a_broken_definition_is_an_error_that_costs_no_other(write, template_of, definition):
    good = {"Good": template_of(json.dumps(definition))["Resources"]["Nightly"]}
    loaded = scan(write("stack.json", template_of('{"Steps": [],}', good)))
    assert [document.name for document in loaded.documents] == ["Good"]
    [error] = loaded.errors
    assert error.endswith(
        "7: Nightly: The definition cannot be read. "
        "This is not valid JSON: JSON allows no trailing comma. Remove it."
    )


def test_a_string_that_is_never_closed_is_refused_in_one_pass(write, template_of):
    body = joined('{"Steps": "', {"Ref": "X"}, '\\"' * 500_000)
    with pytest.raises(SagekeelError, match="Unterminated string"):
        load(write("stack.json", template_of(body)))


def test_a_resource_given_twice_is_an_error_since_the_first_went_unchecked(write):
    twice = SHORT_TAGS + SHORT_TAGS[SHORT_TAGS.index("  Nightly:") :]
    with pytest.raises(
        SagekeelError, match=r'stack\.yaml:18: Nightly: The key "Nightly" is given twice'
    ):
        load(write("stack.yaml", twice))


def test_pipelines_in_a_loop_are_listed_as_skipped(write, template_of, definition):
    loop = {"Fn::ForEach::Teams": ["Team", ["a", "b"], template_of("{}")["Resources"]]}
    [note] = load(write("stack.json", template_of(json.dumps(definition), loop))).skipped
    assert "does not expand Fn::ForEach" in note.reason


def nesting(url, **parameters):
    stack = {
        "Type": "AWS::CloudFormation::Stack",
        "Properties": {"TemplateURL": url, "Parameters": parameters},
    }
    return {"Resources": {"Child": stack}}


def test_a_nested_stack_is_read_once_with_its_parents_values(write, template_of, tmp_path):
    write(
        "child.json",
        template_of({"Fn::Sub": '{"Steps": [${N}]}'}, Parameters={"N": {"Type": "Number"}}),
    )
    parent = write("parent.json", nesting("child.json", N=25))
    assert [document.data for document in load(parent).documents] == [{"Steps": [25]}]
    assert [document.data for document in load(tmp_path).documents] == [{"Steps": [25]}]


def test_a_stack_nested_in_itself_is_an_error(write):
    with pytest.raises(SagekeelError, match="nested in itself"):
        load(write("self.json", nesting("self.json")))
