import json

import pytest

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.pipeline.definition import walk_steps
from sagekeel_cdk import Pipeline, RawStep

POLICY = RetryPolicy(
    [ExceptionType.CAPACITY_ERROR, ExceptionType.THROTTLING], interval_seconds=30, max_attempts=10
)
ROLE = "arn:aws:iam::111122223333:role/jobs"
SAGEMAKER = "arn:aws-cn:sagemaker:cn-north-1:111122223333"
PROCESSING = {
    "RoleArn": ROLE,
    "AppSpecification": {"ImageUri": "123456789012.dkr.ecr.us-east-1.amazonaws.com/jobs:1"},
    "ProcessingResources": {
        "ClusterConfig": {"InstanceType": "ml.m5.large", "InstanceCount": 1, "VolumeSizeInGB": 1}
    },
}
INPUT = {
    "S3Input": {"S3Uri": "s3://b/k", "LocalPath": "/opt/ml/processing/in", "S3DataType": "S3Prefix"}
}


def definition(arguments=None, parameters=(), **fields):
    step = {
        "Name": "Work",
        "Type": "Processing",
        "Arguments": PROCESSING | (arguments or {}),
        **fields,
    }
    return {"Version": "2020-12-01", "Parameters": list(parameters), "Steps": [step]}


def verdicts(shared_data, valid):
    rows = (line.split("\t") for line in (shared_data / "SOURCES.tsv").read_text().splitlines())
    return [
        shared_data / row[0]
        for row in rows
        if row[0].startswith("pipelines/") and (row[1] == "valid") == valid
    ]


def test_each_valid_public_definition_is_unchanged_but_for_the_policies(
    stack, deployed, shared_data
):
    files = verdicts(shared_data, valid=True)
    assert len(files) > 10
    for file in files:
        Pipeline.from_definition(stack, file.stem, file, retry_policies=[POLICY])
    result = deployed(stack)
    for file in files:
        original, adopted = json.loads(file.read_text()), result.definition(file.stem)
        for (_, before), (_, after) in zip(walk_steps(original), walk_steps(adopted), strict=True):
            own = before.get("RetryPolicies", [])
            if before["Type"] in ("Processing", "Training", "Tuning", "Transform"):
                assert after["RetryPolicies"] == [*own, POLICY.to_json()]
            if "RetryPolicies" in before:
                del after["RetryPolicies"][len(own) :]
            else:
                after.pop("RetryPolicies", None)
        assert json.dumps(adopted) == json.dumps(original), (
            file.name
        )  # As text, in which 1.0 is not 1.
    assert "sagekeel:ungranted" not in result.warnings
    assert result.cfn_lint() == []


def test_each_invalid_public_definition_fails_synth(new_stack, deployed, shared_data):
    files = verdicts(shared_data, valid=False)
    assert files
    for file in files:
        Pipeline.from_definition(stack := new_stack(), "P", file)
        with pytest.raises(RuntimeError, match="RoleArn is"):
            deployed(stack)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_floats_nulls_and_any_text_survive(stack, deployed, tmp_path, encoding):
    text = '训练 🚀 "quoted" \\ ${HOME} ${AWS::Region} {{resolve:ssm:secret}}'
    given = definition(
        {"Environment": {"A": text}}, [{"Name": "Rate", "Type": "Float", "DefaultValue": 1.0}]
    )
    given["PipelineExperimentConfig"] = None
    path = tmp_path / "definition.json"
    path.write_text(json.dumps(given, indent=2, ensure_ascii=False), encoding, newline="\r\n")
    Pipeline.from_definition(stack, "P", str(path))
    body = deployed(stack).body()
    assert json.dumps(json.loads(body)) == json.dumps(given)
    assert body.isascii()
    assert "{{resolve:" not in body


def test_text_a_mapping_and_describe_output_give_the_same_pipeline(stack, deployed, tmp_path):
    given = definition()
    described = {
        "PipelineDefinition": json.dumps(given),
        "ParallelismConfiguration": {"MaxParallelExecutionSteps": 3},
    }
    (tmp_path / "described.json").write_text(json.dumps(described))
    sources = {
        "Text": json.dumps(given),
        "Mapping": given,
        "Described": tmp_path / "described.json",
    }
    for id, source in sources.items():
        Pipeline.from_definition(stack, id, source, retry_policies=[POLICY])
    result = deployed(stack)
    assert len({result.body(id) for id in sources}) == 1
    assert given == definition()
    assert result.resources["Described"]["Properties"]["ParallelismConfiguration"] == {
        "MaxParallelExecutionSteps": 3
    }


def test_a_described_pipeline_that_loses_its_name_draws_a_warning(new_stack, deployed, tmp_path):
    file = tmp_path / "described.json"
    described = {"PipelineName": "nightly", "PipelineDefinition": json.dumps(definition())}
    file.write_text(json.dumps(described))

    def warnings(source, **options):
        stack = new_stack()
        Pipeline.from_definition(stack, "P", source, retry_policies=[POLICY], **options)
        return deployed(stack).warnings

    assert "Whatever starts nightly goes on starting the old pipeline" in warnings(file)
    assert "sagekeel:renamed" not in warnings(file, pipeline_name="nightly")
    assert "sagekeel:renamed" not in warnings(definition())


def test_the_made_role_can_start_the_jobs_under_their_own_names(stack, deployed):
    pipeline = Pipeline.from_definition(stack, "P", definition({"ProcessingJobName": "Prepare"}))
    result = deployed(stack)
    assert sorted(result.resources) == ["P", "P/Policy", "P/Role"]
    assert result.granting("P/Role", "iam:PassRole", ROLE)
    assert result.granting(
        "P/Role", "sagemaker:CreateProcessingJob", f"{SAGEMAKER}:processing-job/prepare-abc-1"
    )
    assert not result.granting(
        "P/Role", "sagemaker:StopProcessingJob", f"{SAGEMAKER}:processing-job/another"
    )
    with pytest.raises(ValueError, match="An adopted pipeline has no job_role"):
        _ = pipeline.job_role


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "definition.json"),
        ("", "is empty"),
        ('{"Steps": [],}', "trailing comma"),
        ('{"Steps": []} {"Steps": []}', "holds 2"),
    ],
)
def test_a_file_that_cannot_be_read_raises_in_the_call(stack, tmp_path, text, message):
    if text is not None:
        (tmp_path / "definition.json").write_text(text)
    for source in [tmp_path / "definition.json", *([text] if text else [])]:
        with pytest.raises(ValueError, match=message):
            Pipeline.from_definition(stack, "P", source)


def condition(test):
    step = {
        "Name": "Gate",
        "Type": "Condition",
        "Arguments": {"Conditions": [test], "IfSteps": [], "ElseSteps": []},
    }
    return {"Version": "2020-12-01", "Steps": [step]}


JOINED = {"Std:Join": {"On": ".", "Values": ["a", "b"]}}
SUBNETS = {"VpcConfig": {"Subnets": {"Get": "Parameters.Subnets"}, "SecurityGroupIds": ["sg-1"]}}
MISTAKES = {
    "91 characters long": definition({"ProcessingJobName": "a" * 91}),
    "has 11 entries": definition(
        {"ProcessingInputs": [{"InputName": f"i{n}", **INPUT} for n in range(11)]}
    ),
    "Subnets must be a list": definition(
        {"NetworkConfig": SUBNETS}, [{"Name": "Subnets", "Type": "String"}]
    ),
    "Expression": condition(
        {"Type": "Not", "Expression": {"Type": "Equals", "LeftValue": 1, "RightValue": 1}}
    ),
    "only plain text": condition(
        {
            "Type": "Equals",
            "LeftValue": {"Std:JsonGet": {"S3Uri": "s3://b/k", "Path": JOINED}},
            "RightValue": 1,
        }
    ),
    "is given twice": json.dumps(definition()).replace('"Name"', '"Name": "Lost", "Name"'),
    "Arguments is": definition(Arguments=[1]),
    "Steps is": {"Version": "2020-12-01", "Steps": "none", "Parameters": 5},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_that_would_fail_on_aws_fails_synth(stack, deployed, message):
    Pipeline.from_definition(stack, "P", MISTAKES[message], retry_policies=[POLICY])
    with pytest.raises(RuntimeError, match=message):
        deployed(stack)


@pytest.mark.parametrize(
    "change",
    [
        {"ExceptionType": []},
        {"ExceptionType": ["SageMaker.CAPACITY"]},
        {"IntervalSeconds": -1},
        {"IntervalSeconds": 43_201},
        {"IntervalSeconds": 1.5},
        {"BackoffRate": -0.5},
        {"MaxAttempts": -1},
        {"MaxAttempts": 21},
        {"MaxAttempts": "5"},
        {"ExpireAfterMin": -1},
        {"ExpireAfterMin": 14_401},
        {"MaxAttempts": 5, "ExpireAfterMin": 5},
        {"MaxAttemps": 5},
    ],
    ids=json.dumps,
)
def test_an_invalid_policy_is_refused_in_an_adopted_definition_and_in_a_raw_step(
    stack, deployed, change
):
    policies, key = [{"ExceptionType": ["Step.THROTTLING"], **change}], next(iter(change))
    with pytest.raises(ValueError, match=f"Work: .*{key}"):
        RawStep("Work", "Processing", PROCESSING, fields={"RetryPolicies": policies})
    Pipeline.from_definition(
        stack, "P", definition(RetryPolicies=policies), retry_policies=[POLICY]
    )
    with pytest.raises(RuntimeError, match=rf"SK10\d Work: .*{key}"):
        deployed(stack)
