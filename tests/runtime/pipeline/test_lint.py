"""Each mistake in a definition's form, values or references gets one clear finding."""

import pytest

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.lint.pipeline import check_pipeline

CAPACITY = [ExceptionType.CAPACITY_ERROR]
PATIENT = RetryPolicy(CAPACITY, 60, max_attempts=8)
TRUE = {"Type": "Equals", "LeftValue": 1, "RightValue": 1}
COUNT = [
    {"Name": "Count", "Type": "Integer", "DefaultValue": 1},
    {"Name": "Text", "Type": "String"},
]
REPORT = {"Get": "Steps.Prepare.PropertyFiles.Report"}


def hyperparameter(make, value):
    train = make.training(arguments={"HyperParameters": {"x": value}})
    return make.pipeline(make.processing(), make.function(score="Float"), train, Parameters=COUNT)


def resources(make, **changes):
    config = make.training_request()["ResourceConfig"] | changes
    return make.pipeline(make.training(arguments={"ResourceConfig": config}), Parameters=COUNT)


def inputs(count):
    source = {"S3Uri": "s3://data/in", "S3DataType": "S3Prefix"}
    return {
        "ProcessingInputs": [
            {
                "InputName": f"in{index}",
                "S3Input": source | {"LocalPath": f"/opt/ml/processing/{index}"},
            }
            for index in range(count)
        ]
    }


def with_policy(step, *policies):
    return step | {"RetryPolicies": [policy.to_json() for policy in policies]}


CASES = {
    "a policy on a Lambda step": (
        "SK106",
        "retrying",
        lambda make: make.pipeline(with_policy(make.function(), PATIENT)),
    ),
    "a policy on a Fail step": (
        "SK106",
        "Remove them",
        lambda make: make.pipeline(with_policy(make.fail(), PATIENT)),
    ),
    "a policy on an EMR step": (
        "SK107",
        "do not agree",
        lambda make: make.pipeline(
            with_policy(
                {"Name": "E", "Type": "EMR", "Arguments": {}}, RetryPolicy(["Step.THROTTLING"])
            )
        ),
    ),
    "one type as a string": (
        "SK105",
        "one string",
        lambda make: make.pipeline(
            make.training(RetryPolicies=[{"ExceptionType": "Step.THROTTLING"}])
        ),
    ),
    "a misspelt policy key": (
        "SK101",
        "Did you mean MaxAttempts",
        lambda make: make.pipeline(
            make.training(RetryPolicies=[{"ExceptionType": ["Step.THROTTLING"], "maxAttempts": 1}])
        ),
    ),
    "brief capacity retries": (
        "SK110",
        "over after 31s",
        lambda make: make.pipeline(make.training("T", RetryPolicy(CAPACITY))),
    ),
    "a type in two policies": (
        "SK111",
        "earlier policy",
        lambda make: make.pipeline(make.training("T", PATIENT, PATIENT)),
    ),
    "a job error on a model": (
        "SK112",
        "never retries",
        lambda make: make.pipeline(
            with_policy({"Name": "M", "Type": "Model", "Arguments": {}}, PATIENT)
        ),
    ),
    "an expiry never reached": (
        "SK113",
        "at most 20s",
        lambda make: make.pipeline(
            make.training("T", RetryPolicy(CAPACITY, 10, 0.5, expire_after_min=5))
        ),
    ),
    "centuries of retries": (
        "SK114",
        "years",
        lambda make: make.pipeline(make.training("T", RetryPolicy(CAPACITY, 43_200, 2, 20))),
    ),
    "a misspelt step key": (
        "SK201",
        "Did you mean RetryPolicies",
        lambda make: make.pipeline(make.training(RetryPolicy=[])),
    ),
    "a type in lower case": (
        "SK201",
        "Did you mean Training",
        lambda make: make.pipeline(make.training(Type="training")),
    ),
    "a bad cache duration": (
        "SK201",
        "ISO 8601",
        lambda make: make.pipeline(
            make.training(CacheConfig={"Enabled": True, "ExpireAfter": "30 days"})
        ),
    ),
    "no steps": ("SK201", "at least one step", lambda make: make.pipeline()),
    "no version": ("SK202", "Version is missing", lambda make: {"Steps": [make.training()]}),
    "a space in a name": ("SK203", "1 to 64", lambda make: make.pipeline(make.training("my step"))),
    "one name in two branches": (
        "SK204",
        "Two steps",
        lambda make: make.pipeline(make.condition(TRUE, [make.fail()], [make.fail()])),
    ),
    "too large": (
        "SK205",
        "1,048,576",
        lambda make: make.pipeline(make.fail(message="x" * 1_048_576)),
    ),
    "201 parameters": (
        "SK205",
        "over 200",
        lambda make: make.pipeline(
            make.fail(), Parameters=[{"Name": f"P{i}", "Type": "String"} for i in range(201)]
        ),
    ),
    "51 steps": (
        "SK206",
        "51 steps",
        lambda make: make.pipeline(*(make.fail(f"F{i}") for i in range(51))),
    ),
    "a newer type": (
        "SK207",
        "cannot check",
        lambda make: make.pipeline({"Name": "A", "Type": "Athena", "Arguments": {}}),
    ),
    "a default of the wrong type": (
        "SK208",
        "not of type Integer",
        lambda make: make.pipeline(
            make.fail(), Parameters=[{"Name": "N", "Type": "Integer", "DefaultValue": "1"}]
        ),
    ),
    "a misspelt argument": (
        "SK220",
        "Did you mean InstanceCount",
        lambda make: resources(make, InstanceCont=1),
    ),
    "no role": (
        "SK221",
        "RoleArn is missing",
        lambda make: make.pipeline(make.training(arguments={"RoleArn": None})),
    ),
    "a number as a hyperparameter": ("SK222", "must be text", lambda make: hyperparameter(make, 5)),
    "a text parameter as a count": (
        "SK222",
        "of type String",
        lambda make: resources(make, InstanceCount={"Get": "Parameters.Text"}),
    ),
    "a parameter as a whole list": (
        "SK222",
        "Subnets must be a list",
        lambda make: make.pipeline(
            make.training(
                arguments={
                    "VpcConfig": {
                        "Subnets": {"Get": "Parameters.Text"},
                        "SecurityGroupIds": ["sg-1"],
                    }
                }
            ),
            Parameters=COUNT,
        ),
    ),
    "a 91-character job name": (
        "SK223",
        "91 characters long; SageMaker allows 1 to 63",
        lambda make: make.pipeline(make.training(arguments={"TrainingJobName": "j" * 91})),
    ),
    "11 processing inputs": (
        "SK223",
        "has 11 entries",
        lambda make: make.pipeline(make.processing(arguments=inputs(11))),
    ),
    "an EC2 instance type": (
        "SK223",
        "Did you mean ml.m5.xlarge",
        lambda make: resources(make, InstanceType="m5.xlarge"),
    ),
    "a newer instance type": (
        "SK224",
        "does not list",
        lambda make: resources(make, InstanceType="ml.z9.2xlarge"),
    ),
    "a number parameter as text": (
        "SK225",
        "Std:Join",
        lambda make: hyperparameter(make, {"Get": "Parameters.Count"}),
    ),
    "Not with Expression": (
        "SK230",
        'takes Condition, but has "Expression"',
        lambda make: make.pipeline(make.condition({"Type": "Not", "Expression": TRUE})),
    ),
    "text compared with a number": (
        "SK231",
        "compares",
        lambda make: make.pipeline(make.condition(TRUE | {"LeftValue": "1"})),
    ),
    "a Join as a JsonGet path": (
        "SK240",
        "only plain text",
        lambda make: hyperparameter(
            make, {"Std:JsonGet": {"PropertyFile": REPORT, "Path": {"Std:Join": {"Values": ["a"]}}}}
        ),
    ),
    "an unknown parameter": (
        "SK241",
        "Did you mean Text",
        lambda make: hyperparameter(make, {"Get": "Parameters.Txt"}),
    ),
    "an unknown variable": (
        "SK241",
        "Did you mean PipelineName",
        lambda make: hyperparameter(make, {"Get": "Execution.Pipelinename"}),
    ),
    "an unknown step": (
        "SK241",
        "Did you mean Prepare",
        lambda make: hyperparameter(make, {"Get": "Steps.Prepar.RoleArn"}),
    ),
    "an unknown property": (
        "SK241",
        "Did you mean S3Uri",
        lambda make: hyperparameter(
            make, {"Get": "Steps.Prepare.ProcessingOutputConfig.Outputs[0].S3Output.S3Url"}
        ),
    ),
    "an unknown output": (
        "SK241",
        "Did you mean report",
        lambda make: hyperparameter(
            make, {"Get": "Steps.Prepare.ProcessingOutputConfig.Outputs['reprot'].S3Output.S3Uri"}
        ),
    ),
    "an unknown Lambda output": (
        "SK241",
        "Did you mean score",
        lambda make: hyperparameter(make, {"Get": "Steps.Notify.OutputParameters['scor']"}),
    ),
    "an unknown dependency": (
        "SK241",
        "no step",
        lambda make: make.pipeline(make.training(DependsOn=["Gone"])),
    ),
    "a JSONPath filter": (
        "SK242",
        "cannot evaluate",
        lambda make: hyperparameter(
            make, {"Std:JsonGet": {"PropertyFile": REPORT, "Path": "a[?(@.b)]"}}
        ),
    ),
    "a cycle": (
        "SK250",
        "A waits for B waits for A",
        lambda make: make.pipeline(
            make.training("A", DependsOn=["B"]), make.training("B", DependsOn=["A"])
        ),
    ),
    "a step after Fail": (
        "SK251",
        "never run",
        lambda make: make.pipeline(make.fail(), make.training(DependsOn=["Reject"])),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_mistake_gets_one_finding_that_says_what_to_do(case, make):
    code, words, build = CASES[case]
    (problem,) = check_pipeline(build(make))
    assert problem.code.id == code
    assert words in problem.message


@pytest.mark.parametrize("duration", ["30d", "P30d", "T12H", "PT1H", "P1DT2H30M"])
def test_cache_durations_are_read_as_loosely_as_aws_does(duration, make):
    assert not list(
        check_pipeline(
            make.pipeline(make.training(CacheConfig={"Enabled": True, "ExpireAfter": duration}))
        )
    )


def test_deploy_time_values_are_passed_over(make):
    policy = {"ExceptionType": ["SageMaker.CAPACITY_ERROR"], "MaxAttempts": "${Token[Retries]}"}
    arguments = {
        "RoleArn": "${Token[Role.Arn]}",
        "ResourceConfig": {
            "InstanceType": "${Token[Size]}",
            "InstanceCount": -1.888154589708815e289,
        },
    }
    assert not list(
        check_pipeline(make.pipeline(make.training(arguments=arguments, RetryPolicies=[policy])))
    )


@pytest.mark.parametrize(
    ("default", "codes"), [("m5.large", ["SK226"]), ("ml.m5.large", []), ("", [])]
)
def test_a_default_that_does_not_fit_where_it_is_used_is_a_warning(make, default, codes):
    resources = {
        "InstanceType": {"Get": "Parameters.Size"},
        "InstanceCount": 1,
        "VolumeSizeInGB": 30,
    }
    size = {"Name": "Size", "Type": "String", "DefaultValue": default}
    definition = make.pipeline(
        make.training(arguments={"ResourceConfig": resources}), Parameters=[size]
    )
    assert [problem.code.id for problem in check_pipeline(definition)] == codes


@pytest.mark.parametrize(
    "arguments",
    [
        {"RoleArn": "${role_arn}"},
        {"AlgorithmSpecification": {"TrainingImage": "${var.image}", "TrainingInputMode": "File"}},
        {"OutputDataConfig": {"S3OutputPath": "${OUTPUT}/models"}},
    ],
)
def test_a_templates_placeholder_is_named_as_the_cause(make, arguments):
    [problem] = check_pipeline(make.pipeline(make.training(arguments=arguments)))
    assert problem.code.id == "SK228"
    assert "still holds the placeholder ${" in problem.message


def test_a_shell_variable_in_a_valid_argument_is_no_placeholder(make):
    step = make.training(arguments={"Environment": {"CACHE": "${HOME}/cache"}})
    assert list(check_pipeline(make.pipeline(step))) == []
