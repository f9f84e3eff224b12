import copy
import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.explain import explain_pipeline
from sagekeel.lint.pipeline import check_pipeline

CAPACITY = [ExceptionType.CAPACITY_ERROR]
PATIENT = RetryPolicy(CAPACITY, 60, max_attempts=8)
TRUE = {"Type": "Equals", "LeftValue": 1, "RightValue": 1}
COUNT = [
    {"Name": "Count", "Type": "Integer", "DefaultValue": 1},
    {"Name": "Text", "Type": "String"},
]
REPORT = {"Get": "Steps.Prepare.PropertyFiles.Report"}


def hyperparameter(m, value):
    train = m.training(arguments={"HyperParameters": {"x": value}})
    return m.pipeline(m.processing(), m.function(score="Float"), train, Parameters=COUNT)


def resources(m, **changes):
    config = m.training_request()["ResourceConfig"] | changes
    return m.pipeline(m.training(arguments={"ResourceConfig": config}), Parameters=COUNT)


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
        lambda m: m.pipeline(with_policy(m.function(), PATIENT)),
    ),
    "a policy on a Fail step": (
        "SK106",
        "Remove them",
        lambda m: m.pipeline(with_policy(m.fail(), PATIENT)),
    ),
    "a policy on an EMR step": (
        "SK107",
        "do not agree",
        lambda m: m.pipeline(
            with_policy(
                {"Name": "E", "Type": "EMR", "Arguments": {}}, RetryPolicy(["Step.THROTTLING"])
            )
        ),
    ),
    "one type as a string": (
        "SK105",
        "one string",
        lambda m: m.pipeline(m.training(RetryPolicies=[{"ExceptionType": "Step.THROTTLING"}])),
    ),
    "a misspelt policy key": (
        "SK101",
        "Did you mean MaxAttempts",
        lambda m: m.pipeline(
            m.training(RetryPolicies=[{"ExceptionType": ["Step.THROTTLING"], "maxAttempts": 1}])
        ),
    ),
    "brief capacity retries": (
        "SK110",
        "over after 31s",
        lambda m: m.pipeline(m.training("T", RetryPolicy(CAPACITY))),
    ),
    "a type in two policies": (
        "SK111",
        "earlier policy",
        lambda m: m.pipeline(m.training("T", PATIENT, PATIENT)),
    ),
    "a job error on a model": (
        "SK112",
        "never retries",
        lambda m: m.pipeline(with_policy({"Name": "M", "Type": "Model", "Arguments": {}}, PATIENT)),
    ),
    "an expiry never reached": (
        "SK113",
        "at most 20s",
        lambda m: m.pipeline(m.training("T", RetryPolicy(CAPACITY, 10, 0.5, expire_after_min=5))),
    ),
    "centuries of retries": (
        "SK114",
        "years",
        lambda m: m.pipeline(m.training("T", RetryPolicy(CAPACITY, 43_200, 2, 20))),
    ),
    "a misspelt step key": (
        "SK201",
        "Did you mean RetryPolicies",
        lambda m: m.pipeline(m.training(RetryPolicy=[])),
    ),
    "a type in lower case": (
        "SK201",
        "Did you mean Training",
        lambda m: m.pipeline(m.training(Type="training")),
    ),
    "a bad cache duration": (
        "SK201",
        "ISO 8601",
        lambda m: m.pipeline(m.training(CacheConfig={"Enabled": True, "ExpireAfter": "30 days"})),
    ),
    "no steps": ("SK201", "at least one step", lambda m: m.pipeline()),
    "no version": ("SK202", "Version is missing", lambda m: {"Steps": [m.training()]}),
    "a space in a name": ("SK203", "1 to 64", lambda m: m.pipeline(m.training("my step"))),
    "one name in two branches": (
        "SK204",
        "Two steps",
        lambda m: m.pipeline(m.condition(TRUE, [m.fail()], [m.fail()])),
    ),
    "too large": ("SK205", "1,048,576", lambda m: m.pipeline(m.fail(message="x" * 1_048_576))),
    "201 parameters": (
        "SK205",
        "over 200",
        lambda m: m.pipeline(
            m.fail(), Parameters=[{"Name": f"P{i}", "Type": "String"} for i in range(201)]
        ),
    ),
    "51 steps": ("SK206", "51 steps", lambda m: m.pipeline(*(m.fail(f"F{i}") for i in range(51)))),
    "a newer type": (
        "SK207",
        "cannot check",
        lambda m: m.pipeline({"Name": "A", "Type": "Athena", "Arguments": {}}),
    ),
    "a default of the wrong type": (
        "SK208",
        "not of type Integer",
        lambda m: m.pipeline(
            m.fail(), Parameters=[{"Name": "N", "Type": "Integer", "DefaultValue": "1"}]
        ),
    ),
    "a misspelt argument": (
        "SK220",
        "Did you mean InstanceCount",
        lambda m: resources(m, InstanceCont=1),
    ),
    "no role": (
        "SK221",
        "RoleArn is missing",
        lambda m: m.pipeline(m.training(arguments={"RoleArn": None})),
    ),
    "a number as a hyperparameter": ("SK222", "must be text", lambda m: hyperparameter(m, 5)),
    "a text parameter as a count": (
        "SK222",
        "of type String",
        lambda m: resources(m, InstanceCount={"Get": "Parameters.Text"}),
    ),
    "a parameter as a whole list": (
        "SK222",
        "Subnets must be a list",
        lambda m: m.pipeline(
            m.training(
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
        lambda m: m.pipeline(m.training(arguments={"TrainingJobName": "j" * 91})),
    ),
    "11 processing inputs": (
        "SK223",
        "has 11 entries",
        lambda m: m.pipeline(m.processing(arguments=inputs(11))),
    ),
    "an EC2 instance type": (
        "SK223",
        "Did you mean ml.m5.xlarge",
        lambda m: resources(m, InstanceType="m5.xlarge"),
    ),
    "a newer instance type": (
        "SK224",
        "does not list",
        lambda m: resources(m, InstanceType="ml.z9.2xlarge"),
    ),
    "a number parameter as text": (
        "SK225",
        "Std:Join",
        lambda m: hyperparameter(m, {"Get": "Parameters.Count"}),
    ),
    "Not with Expression": (
        "SK230",
        'takes Condition, but has "Expression"',
        lambda m: m.pipeline(m.condition({"Type": "Not", "Expression": TRUE})),
    ),
    "text compared with a number": (
        "SK231",
        "compares",
        lambda m: m.pipeline(m.condition(TRUE | {"LeftValue": "1"})),
    ),
    "a Join as a JsonGet path": (
        "SK240",
        "only plain text",
        lambda m: hyperparameter(
            m, {"Std:JsonGet": {"PropertyFile": REPORT, "Path": {"Std:Join": {"Values": ["a"]}}}}
        ),
    ),
    "an unknown parameter": (
        "SK241",
        "Did you mean Text",
        lambda m: hyperparameter(m, {"Get": "Parameters.Txt"}),
    ),
    "an unknown variable": (
        "SK241",
        "Did you mean PipelineName",
        lambda m: hyperparameter(m, {"Get": "Execution.Pipelinename"}),
    ),
    "an unknown step": (
        "SK241",
        "Did you mean Prepare",
        lambda m: hyperparameter(m, {"Get": "Steps.Prepar.RoleArn"}),
    ),
    "an unknown property": (
        "SK241",
        "Did you mean S3Uri",
        lambda m: hyperparameter(
            m, {"Get": "Steps.Prepare.ProcessingOutputConfig.Outputs[0].S3Output.S3Url"}
        ),
    ),
    "an unknown output": (
        "SK241",
        "Did you mean report",
        lambda m: hyperparameter(
            m, {"Get": "Steps.Prepare.ProcessingOutputConfig.Outputs['reprot'].S3Output.S3Uri"}
        ),
    ),
    "an unknown Lambda output": (
        "SK241",
        "Did you mean score",
        lambda m: hyperparameter(m, {"Get": "Steps.Notify.OutputParameters['scor']"}),
    ),
    "an unknown dependency": (
        "SK241",
        "no step",
        lambda m: m.pipeline(m.training(DependsOn=["Gone"])),
    ),
    "a JSONPath filter": (
        "SK242",
        "cannot evaluate",
        lambda m: hyperparameter(m, {"Std:JsonGet": {"PropertyFile": REPORT, "Path": "a[?(@.b)]"}}),
    ),
    "a cycle": (
        "SK250",
        "A waits for B waits for A",
        lambda m: m.pipeline(m.training("A", DependsOn=["B"]), m.training("B", DependsOn=["A"])),
    ),
    "a step after Fail": (
        "SK251",
        "never run",
        lambda m: m.pipeline(m.fail(), m.training(DependsOn=["Reject"])),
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


def test_public_definitions_get_their_verdicts(shared_data):
    with (shared_data / "SOURCES.tsv").open() as file:
        rows = [
            row
            for row in csv.DictReader(file, delimiter="\t")
            if row["file"].startswith("pipelines/")
        ]
    assert len(rows) == len(list((shared_data / "pipelines").iterdir()))
    for row in rows:
        problems = check_pipeline(json.loads((shared_data / row["file"]).read_bytes()))
        wrong = {
            str(problem.path[-1]).removeprefix("Execution")
            for problem in problems
            if problem.is_error
        }
        placeholders = set() if row["expected"] == "valid" else {"RoleArn"}
        if row["file"].endswith("model-only.json"):
            placeholders.add("Image")
        assert wrong == placeholders, row["file"]


def places(value):
    for key, child in (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    ):
        yield value, key
        yield from places(child)


junk = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "Steps", "Steps.Train", "Training"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["Get", "Std:Join", "Name", "Type", "Values"]), inner, max_size=2
        )
    ),
    max_leaves=3,
)


@settings(max_examples=600)
@given(data=st.data())
def test_no_damage_breaks_lint_and_what_it_passes_can_be_explained(data, make):
    score = {"Std:JsonGet": {"PropertyFile": REPORT, "Path": "auc"}}
    condition = {"Type": "Or", "Conditions": [{"Type": "In", "QueryValue": score, "Values": [1]}]}
    train = make.training(
        "Train", PATIENT, DependsOn=["Prepare"], CacheConfig={"Enabled": True, "ExpireAfter": "P1D"}
    )
    steps = make.processing(), make.condition(condition, [train], [make.function(a="String")])
    definition = copy.deepcopy(make.pipeline(*steps, Parameters=COUNT))
    holder, key = data.draw(st.sampled_from(list(places(definition))))
    holder[key] = data.draw(junk)

    problems = list(check_pipeline(definition))

    assert all(problem.message.strip() for problem in problems)
    assert any(problem.is_error for problem in problems) or explain_pipeline(definition)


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
