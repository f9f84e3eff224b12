"""CloudFormation's behaviour, on small templates."""

import json
import os
import urllib.request

import boto3
import pytest
from botocore.exceptions import ClientError
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sagekeel.errors import SagekeelError
from sagekeel_harness.aws.account import LocalAccount

ROLE = "arn:aws:iam::123456789012:role/pipeline"
BUCKET = {"Type": "AWS::S3::Bucket"}
BROKEN = {"Type": "AWS::SageMaker::Pipeline", "Properties": {"PipelineName": "broken"}}


@pytest.fixture
def pipeline(definition):
    def resource(step="Train", name="nightly", **properties):
        required = {
            "PipelineName": name,
            "RoleArn": ROLE,
            "PipelineDefinition": {"PipelineDefinitionBody": definition(step)},
        }
        return {"Type": "AWS::SageMaker::Pipeline", "Properties": required | properties}

    return resource


def template(outputs=None, **resources):
    return {
        "Resources": resources,
        "Outputs": {name: {"Value": value} for name, value in (outputs or {}).items()},
    }


def manifest(*names, data="1", label="prune", **properties):
    objects = [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "labels": {label: ""}},
            "data": {"v": data},
        }
        for name in names
    ]
    properties = {
        "Manifest": json.dumps(objects),
        "PruneLabel": label,
        "ClusterName": "cluster",
    } | properties
    return {"Type": "Custom::AWSCDK-EKS-KubernetesResource", "Properties": properties}


def held(account):
    return {each["metadata"]["name"]: each["data"]["v"] for each in account.manifests}


def pipelines(account):
    return [
        each["PipelineName"]
        for each in account.client("sagemaker").list_pipelines()["PipelineSummaries"]
    ]


def buckets(account):
    return [each["Name"] for each in account.client("s3").list_buckets()["Buckets"]]


def statuses(account):
    stacks = account.client("cloudformation").describe_stacks()["Stacks"]
    return {stack["StackName"]: stack["StackStatus"] for stack in stacks}


def tags(**pairs):
    return [{"Key": key, "Value": value} for key, value in pairs.items()]


def test_an_update_takes_effect_and_keeps_the_pipelines_history(
    local_aws, cdk_out, pipeline, definition
):
    sagemaker = local_aws.client("sagemaker")
    parallelism = {"MaxParallelExecutionSteps": "2"}
    first = pipeline(Tags=tags(tier="a", old="x"), ParallelismConfiguration=parallelism)
    stack = template({"Name": {"Ref": "P"}}, P=first)
    outputs = local_aws.deploy(cdk_out(App=stack, tags={"team": "ml"}))
    described = sagemaker.describe_pipeline(PipelineName="nightly")
    arn = described["PipelineArn"]
    assert outputs == {"App": {"Name": "nightly"}}
    assert described["ParallelismConfiguration"] == {"MaxParallelExecutionSteps": 2}
    local_aws.run("nightly")
    sagemaker.add_tags(ResourceArn=arn, Tags=tags(manual="yes"))

    stack = template(P=pipeline("Tune", Tags=tags(tier="b")))
    local_aws.deploy(cdk_out(App=stack, tags={"team": "ml"}))

    described = sagemaker.describe_pipeline(PipelineName="nightly")
    assert described["PipelineDefinition"] == definition("Tune")
    assert "ParallelismConfiguration" not in described
    assert sagemaker.list_tags(ResourceArn=arn)["Tags"] == tags(manual="yes", team="ml", tier="b")
    executions = sagemaker.list_pipeline_executions(PipelineName="nightly")
    assert len(executions["PipelineExecutionSummaries"]) == 1


def test_a_renamed_pipeline_is_replaced(account, cdk_out, pipeline):
    account.deploy(cdk_out(App=template(P=pipeline())))
    account.deploy(cdk_out(App=template(P=pipeline(name="weekly"))))
    assert pipelines(account) == ["weekly"]


def test_a_definition_in_s3_is_described_as_its_text(account, cdk_out, pipeline, definition):
    s3 = account.client("s3")
    sagemaker = account.client("sagemaker")
    s3.create_bucket(Bucket="code")
    s3.put_object(Bucket="code", Key="p.json", Body=definition())
    location = {"PipelineDefinitionS3Location": {"Bucket": "code", "Key": "p.json"}}
    account.deploy(cdk_out(App=template(P=pipeline(PipelineDefinition=location))))
    sagemaker.create_pipeline(
        PipelineName="direct",
        RoleArn=ROLE,
        PipelineDefinitionS3Location={"Bucket": "code", "ObjectKey": "p.json"},
    )
    for name in ("nightly", "direct"):
        assert sagemaker.describe_pipeline(PipelineName=name)["PipelineDefinition"] == definition()


def test_a_failed_update_puts_everything_back(account, cdk_out, pipeline, definition):
    account.deploy(
        cdk_out(App=template(P=pipeline(), Q=pipeline(name="q"), M=manifest("a", "b"), Gone=BUCKET))
    )
    before = (pipelines(account), held(account), buckets(account))
    changed = template(
        P=pipeline("Tune"),
        Q=pipeline(name="r"),
        M=manifest("a", "c", data="2"),
        New=BUCKET,
        X=BROKEN,
    )

    with pytest.raises(SagekeelError, match="App: X: Property RoleArn cannot be empty"):
        account.deploy(cdk_out(App=changed))

    assert (pipelines(account), held(account), buckets(account)) == before
    described = account.client("sagemaker").describe_pipeline(PipelineName="nightly")
    assert described["PipelineDefinition"] == definition()
    assert statuses(account) == {"App": "UPDATE_ROLLBACK_COMPLETE"}


@settings(
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    st.lists(
        st.tuples(st.dictionaries(st.sampled_from("abc"), st.sampled_from("12")), st.booleans()),
        max_size=5,
    )
)
def test_the_account_always_holds_the_last_template_that_deployed(cdk_out, releases):
    expected = {}
    with LocalAccount("us-east-1") as account:
        for versions, fails in releases:
            resources = {"Always": {"Type": "AWS::CDK::Metadata"}}
            for name, version in versions.items():
                resources[f"M{name}"] = manifest(name + version, data=version, label=name)
                resources[f"T{name}"] = {
                    "Type": "AWS::SNS::Topic",
                    "Properties": {"TopicName": name + version},
                }
            if fails:
                with pytest.raises(SagekeelError):
                    account.deploy(cdk_out(App=template(**resources, Last=BROKEN)))
            else:
                account.deploy(cdk_out(App=template(**resources)))
                expected = {name + version: version for name, version in versions.items()}
            topics = account.client("sns").list_topics()["Topics"]
            assert held(account) == expected
            assert {topic["TopicArn"].rpartition(":")[2] for topic in topics} == expected.keys()


def test_a_failed_first_deploy_leaves_nothing_and_can_be_tried_again(account, cdk_out, pipeline):
    with pytest.raises(SagekeelError):
        account.deploy(cdk_out(App=template(P=pipeline(), X=BROKEN)))
    assert pipelines(account) == []
    account.deploy(cdk_out(App=template(P=pipeline())))
    assert pipelines(account) == ["nightly"]


def test_manifests_are_updated_pruned_and_readable_over_http(account, cdk_out):
    account.deploy(cdk_out(App=template(M=manifest("a", "b"), N=manifest("c", label="other"))))
    account.deploy(cdk_out(App=template(M=manifest("a", data="2"))))
    assert held(account) == {"a": "2"}
    url = f"{os.environ['AWS_ENDPOINT_URL']}/_sagekeel/manifests"
    with urllib.request.urlopen(url) as response:
        assert json.load(response) == account.manifests


def test_an_object_that_exists_is_taken_over_only_with_overwrite(account, cdk_out):
    with pytest.raises(SagekeelError, match='ConfigMap "a" already exists'):
        account.deploy(cdk_out(App=template(M=manifest("a"), N=manifest("a"))))
    account.deploy(
        cdk_out(App=template(M=manifest("a"), N=manifest("a", data="2", Overwrite=True)))
    )
    assert held(account) == {"a": "2"}


def test_an_export_reaches_the_next_stack_and_cannot_go_while_it_is_imported(account, cdk_out):
    producer = {
        "Resources": {"B": BUCKET},
        "Outputs": {"Name": {"Value": {"Ref": "B"}, "Export": {"Name": "data"}}},
    }
    weak = {"Fn::GetStackOutput": {"StackName": "Data", "OutputName": "Name"}}
    consumer = template(
        {"Strong": {"Fn::ImportValue": "data"}, "Weak": weak}, Q={"Type": "AWS::SQS::Queue"}
    )
    outputs = account.deploy(cdk_out(Data=producer, App=consumer))
    assert outputs["App"] == dict.fromkeys(["Strong", "Weak"], *buckets(account))
    with pytest.raises(SagekeelError, match="export data as it is in use by App"):
        account.deploy(cdk_out(Data=template(B=BUCKET)))


def test_a_type_that_is_not_simulated_succeeds_and_is_named(account, cdk_out):
    cluster = {"Type": "AWS::EKS::Cluster", "Properties": {"Name": "prod"}}
    objects = manifest("a", data="${Cluster.Endpoint}")
    objects["Properties"]["Manifest"] = {"Fn::Sub": objects["Properties"]["Manifest"]}
    outputs = account.deploy(
        cdk_out(App=template({"Arn": {"Fn::GetAtt": "Cluster.Arn"}}, M=objects, Cluster=cluster))
    )
    assert outputs["App"]["Arn"] == "arn:aws:eks:us-east-1:123456789012:cluster/prod"
    assert held(account) == {"a": "stand-in"}
    assert "Cluster.Endpoint" in account.notes[0]
    assert account.notes[1] == "App: not simulated, and counted as made: AWS::EKS::Cluster."


def test_the_one_region_that_the_stacks_name_becomes_the_accounts(account, cdk_out, pipeline):
    stack = template({"Host": {"Fn::Sub": "${AWS::Partition} ${AWS::URLSuffix}"}}, P=pipeline())
    outputs = account.deploy(cdk_out("aws://111122223333/cn-north-1", App=stack))
    assert outputs["App"]["Host"] == "aws-cn amazonaws.com.cn"
    described = boto3.client("sagemaker").describe_pipeline(PipelineName="nightly")
    assert described["PipelineArn"].startswith("arn:aws-cn:")


def test_a_bucket_with_objects_stops_a_delete_unless_it_is_retained_or_emptied(account, cdk_out):
    def named(name, **more):
        return BUCKET | {"Properties": {"BucketName": name}} | more

    emptier = {"Type": "Custom::S3AutoDeleteObjects", "Properties": {"BucketName": {"Ref": "B"}}}
    stacks = {
        "Full": template(B=named("full")),
        "Kept": template(B=named("kept", DeletionPolicy="Retain")),
        "Emptied": template(E=emptier, B=named("emptied")),
    }
    account.deploy(cdk_out(**stacks))
    cloudformation = account.client("cloudformation")
    for name in stacks:
        account.client("s3").put_object(Bucket=name.lower(), Key="model", Body=b"")
        cloudformation.delete_stack(StackName=name)
    assert statuses(account) == {"Full": "DELETE_FAILED"}
    assert buckets(account) == ["full", "kept"]


def test_boto3_deploys_a_yaml_template_with_parameters_and_conditions(account):
    body = """
    Parameters:
      Stage: {Type: String}
      Size: {Type: "AWS::SSM::Parameter::Value<String>", Default: /size}
    Conditions: {Live: !Equals [!Ref Stage, live]}
    Resources:
      Alerts: {Type: AWS::SNS::Topic, Condition: Live}
      Setting:
        Type: AWS::SSM::Parameter
        Properties: {Name: /setting, Type: String, Value: !Sub "${Stage}-${Size}"}
    """
    cloudformation = account.client("cloudformation")
    ssm = account.client("ssm")
    sns = account.client("sns")

    def state():
        setting = ssm.get_parameter(Name="/setting")["Parameter"]["Value"]
        return setting, len(sns.list_topics()["Topics"])

    ssm.put_parameter(Name="/size", Value="large", Type="String")
    with pytest.raises(ClientError, match=r"Parameters: \[Stage\] must have values"):
        cloudformation.create_stack(StackName="App", TemplateBody=body)
    cloudformation.create_stack(
        StackName="App",
        TemplateBody=body,
        Parameters=[{"ParameterKey": "Stage", "ParameterValue": "test"}],
    )
    assert state() == ("test-large", 0)
    cloudformation.update_stack(
        StackName="App",
        UsePreviousTemplate=True,
        Parameters=[{"ParameterKey": "Stage", "ParameterValue": "live"}],
    )
    assert state() == ("live-large", 1)


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (
            template(A=BUCKET | {"DependsOn": "B"}, B=BUCKET | {"DependsOn": ["A"]}),
            "Circular dependency",
        ),
        (
            template({"Name": {"Ref": "Missing"}}, A=BUCKET),
            r"Unresolved resource dependencies \[Missing\]",
        ),
        (template(M=manifest(Manifest="{")), "Manifest is not JSON"),
        (
            template(M=manifest(Manifest='[{"kind": "Pod"}, 1]')),
            "needs apiVersion, kind and metadata.name",
        ),
        (template(M=manifest(Manifest="[1]")), "needs apiVersion, kind and metadata.name"),
        (template(A=BUCKET, B="text"), "Every Resources object must contain a Type"),
        ({}, "At least one Resources member"),
    ],
)
def test_a_broken_template_is_refused_with_its_cause(account, cdk_out, broken, cause):
    with pytest.raises(SagekeelError, match=cause):
        account.deploy(cdk_out(App=broken))
