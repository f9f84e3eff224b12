import json

import pytest

from sagekeel import SagekeelError
from sagekeel.sources import assembly, load, scan


def stack(file, *dependencies, environment="aws://unknown-account/unknown-region", **properties):
    return {
        "type": "aws:cloudformation:stack",
        "environment": environment,
        "properties": {"templateFile": file, **properties},
        "dependencies": dependencies,
    }


def asset(path, key):
    return {
        "source": {"path": path},
        "destinations": {"here": {"bucketName": "assets", "objectKey": key}},
    }


@pytest.fixture
def cdk_out(write, template_of, definition, tmp_path):
    """Two stacks, one with a nested stack and a definition as an asset, and a third in a stage."""
    url = {"Fn::Join": ["", ["https://s3.", {"Ref": "AWS::URLSuffix"}, "/assets/1a.json"]]}
    location = {"PipelineDefinitionS3Location": {"Bucket": "assets", "Key": "2b/definition.json"}}
    resources = {
        "Child": {"Type": "AWS::CloudFormation::Stack", "Properties": {"TemplateURL": url}},
        "Uploaded": {
            "Type": "AWS::SageMaker::Pipeline",
            "Properties": {"PipelineDefinition": location},
        },
    }
    artifacts = {
        "App": stack("App.template.json", "Data", "App.assets"),
        "App.assets": {"type": "cdk:asset-manifest", "properties": {"file": "App.assets.json"}},
        "Data": stack("Data.template.json"),
        "assembly-Prod": {
            "type": "cdk:cloud-assembly",
            "properties": {"directoryName": "assembly-Prod"},
        },
    }
    in_stage = stack(
        "Jobs.template.json", environment="aws://111122223333/cn-north-1", stackName="Prod-Jobs"
    )
    write("manifest.json", {"artifacts": artifacts})
    write("App.template.json", {"Resources": resources})
    write(
        "App.assets.json",
        {
            "files": {
                "1a": asset("Child.json", "1a.json"),
                "2b": asset("asset.2b", "2b/definition.json"),
            }
        },
    )
    write("Child.json", template_of(json.dumps(definition)))
    write("asset.2b", definition)
    write("Data.template.json", {"Resources": {"Bucket": {"Type": "AWS::S3::Bucket"}}})
    write("Removed.template.json", template_of("left from an earlier synth"))
    write("assembly-Prod/manifest.json", {"artifacts": {"Jobs": in_stage}})
    write(
        "assembly-Prod/Jobs.template.json",
        template_of({"Fn::Sub": '{"Steps": ["${AWS::Region}"]}'}),
    )
    return tmp_path


def test_stacks_come_after_their_dependencies_with_their_environment_and_assets(cdk_out):
    stacks = {each.name: each for each in assembly.stacks(cdk_out)}
    assert list(stacks).index("Data") < list(stacks).index("App")
    assert (stacks["App"].dependencies, stacks["App"].account) == (("Data",), None)
    assert stacks["App"].files[0] == assembly.FileAsset(
        cdk_out / "Child.json", "file", "assets", "1a.json"
    )
    assert (stacks["Prod-Jobs"].account, stacks["Prod-Jobs"].region) == (
        "111122223333",
        "cn-north-1",
    )


def test_stages_nested_stacks_and_assets_are_read_but_stale_templates_are_not(cdk_out, definition):
    loaded = load(cdk_out)
    assert [document.data for document in loaded.documents] == [
        {"Steps": ["cn-north-1"]},
        definition,
        definition,
    ]
    assert not loaded.skipped


def test_a_missing_template_costs_no_other_stack(cdk_out):
    (cdk_out / "App.template.json").unlink()
    loaded = scan(cdk_out)
    assert (len(loaded.documents), len(loaded.errors)) == (1, 1)


@pytest.mark.parametrize(
    "manifest", [[], {"artifacts": {"A": {"type": "aws:cloudformation:stack"}}}, ""]
)
def test_a_damaged_manifest_asks_for_a_new_synth(write, manifest):
    write("cdk.out", "{}")
    with pytest.raises(SagekeelError, match="Run cdk synth again"):
        load(write("manifest.json", manifest).parent)
