import io
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.add_retries import add_retries, policies_surviving
from sagekeel.explain import explain_pipeline
from sagekeel.pipeline.definition import with_default_policies
from sagekeel_cli import main

FOUR_HOURS = 4 * 3600
BRIEF = RetryPolicy([ExceptionType.CAPACITY_ERROR], interval_seconds=60, max_attempts=1)
ALWAYS = {"Type": "Equals", "LeftValue": 1, "RightValue": 1}


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, *flags):
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=2)
        file = tmp_path / "definition"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["add-retries", str(file), *(flags or ("--survive", "4h"))])
        return status, *capsys.readouterr()

    return run


def shortest_outages(text):
    """By step, the shortest outage of any type that makes it fail."""
    return {
        step["name"]: min(entry["longest_outage"] for entry in step["retries"])
        for step in explain_pipeline(json.loads(text))
        if step["retries"]
    }


def is_subsequence(part, whole):
    characters = iter(whole)
    return all(character in characters for character in part)


def test_every_step_survives_in_branches_too(run, make):
    branches = make.condition(ALWAYS, [make.training("If")], [make.processing("Else")])
    status, out, err = run(make.pipeline(make.training(), branches))
    assert (status, err) == (0, "")
    outages = shortest_outages(out)
    assert list(outages) == ["Train", "If", "Else"]
    assert min(outages.values()) >= FOUR_HOURS


def test_nothing_else_changes(run, make):
    step = json.dumps(make.training())
    metadata = r'{"z": 1.0, "y": 1.10, "x": 1E3, "w": null, "v": "\u8bad练\/", "u": -0}'
    text = f'{{"Steps":\t[ {step} ],\r\n "Metadata": {metadata}, "Version": "2020-12-01"}}\r\n'
    _, out, _ = run(text.encode("utf-8-sig"))
    before, added = out.split(', "RetryPolicies": [')
    assert before + added[added.index("}]}") + 2 :] == text


@pytest.mark.parametrize(("role", "is_reported"), [("${role_arn}", False), ("role", True)])
def test_a_wrong_argument_is_reported_unless_it_is_a_templates_variable(
    run, make, role, is_reported
):
    status, out, err = run(make.pipeline(make.training(arguments={"RoleArn": role})))
    assert status == 0
    assert "RetryPolicies" in out
    assert ("RoleArn" in err) == is_reported


def test_running_it_again_changes_nothing(run, make):
    _, once, _ = run(make.pipeline(make.training("Train", BRIEF), make.processing()))
    assert run(once)[1] == once


@given(
    own=st.lists(st.sampled_from(["none", None, [], [BRIEF.to_json()]]), min_size=3, max_size=3),
    indent=st.sampled_from([None, 0, 4, "\t"]),
    separators=st.sampled_from([None, (",", ":"), (" , ", " : ")]),
    sort_keys=st.booleans(),
)
def test_the_text_gets_what_the_construct_adds(make, own, indent, separators, sort_keys):
    first, second, third = (
        make.training(f"Step{index}", **({} if policies == "none" else {"RetryPolicies": policies}))
        for index, policies in enumerate(own)
    )
    definition = make.pipeline(make.condition(ALWAYS, [first], [second]), third)
    text = json.dumps(definition, indent=indent, separators=separators, sort_keys=sort_keys)
    policies = policies_surviving(FOUR_HOURS)
    result = add_retries(text, policies)
    assert json.loads(result) == with_default_policies(definition, policies)
    assert is_subsequence(text.replace("null", ""), result)


def test_each_step_that_will_not_survive_is_named_with_the_cause(run, make):
    stopping = {"MaxRuntimeInSeconds": 3600, "MaxWaitTimeInSeconds": 7200}
    spot = {"EnableManagedSpotTraining": True, "StoppingCondition": stopping}
    steps = [make.training("Own", BRIEF), make.training("Spot", arguments=spot), make.function()]
    status, _, err = run(make.pipeline(*steps, make.fail()))
    assert status == 0
    notify, own, spot = err.splitlines()
    assert "Notify cannot take a policy" in notify
    assert "Own keeps its own policy for SageMaker.CAPACITY_ERROR, which survives only 1m" in own
    assert "Spot waits only 2h" in spot


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([BRIEF.to_json()]),
        json.dumps(BRIEF.to_json()),
        yaml.safe_dump({"RetryPolicies": [BRIEF.to_json()]}),
    ],
)
def test_a_file_of_policies(run, make, tmp_path, text):
    (tmp_path / "policies").write_text(text)
    _, out, _ = run(make.pipeline(make.training()), "--policies", str(tmp_path / "policies"))
    assert json.loads(out)["Steps"][0]["RetryPolicies"] == [BRIEF.to_json()]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- ExceptionType: [Step.THROTTLING]\n  MaxAttempts: 25", ":2: MaxAttempts"),
        ("", "no retry"),
    ],
)
def test_a_wrong_file_of_policies_is_refused(run, make, tmp_path, text, message):
    (tmp_path / "policies").write_text(text)
    status, out, err = run(make.pipeline(make.training()), "--policies", str(tmp_path / "policies"))
    assert (status, out) == (2, "")
    assert message in err


def test_describe_pipelines_output_on_standard_input_gives_the_definition(
    make, monkeypatch, capsys
):
    described = {"PipelineDefinition": json.dumps(make.pipeline(make.training()))}
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(described).encode())))
    assert main(["add-retries", "--survive", "4h"]) == 0
    assert shortest_outages(capsys.readouterr().out)["Train"] >= FOUR_HOURS


def test_what_cannot_be_printed_whole_prints_nothing(run, make):
    definition = make.pipeline(make.training())
    for content, expected_status, message in [
        (yaml.safe_dump(definition), 2, "not JSON"),
        (json.dumps(definition) * 2, 2, "more than one pipeline"),
        ("kind: Service", 2, "no pipeline"),
        (make.pipeline(make.training(RetryPolicies=3)), 1, "SK101"),
    ]:
        status, out, err = run(content)
        assert (status, out) == (expected_status, "")
        assert message in err


def test_each_public_step_survives_or_is_named(run, shared_data):
    checked = 0
    for file in sorted((shared_data / "pipelines").glob("*.json")):
        status, out, err = run(file.read_bytes())
        if status == 0:
            checked += 1
            named = {line.split()[1] for line in err.splitlines() if line.startswith("sagekeel:")}
            failing = {
                name for name, outage in shortest_outages(out).items() if outage < FOUR_HOURS
            }
            assert failing <= named, file.name
    assert checked >= 13


def loop(*body):
    arguments = {"IterableItems": [1, 2], "MaxConcurrency": 2, "ForEachBody": list(body)}
    return {"Name": "Each", "Type": "ForEach", "Arguments": arguments}


def test_the_steps_in_a_loop_survive_or_are_named(run, make):
    status, out, err = run(make.pipeline(loop(make.training(), make.function())))
    assert status == 0
    assert shortest_outages(out)["Train"] >= FOUR_HOURS
    assert "Notify cannot take a policy" in err


@pytest.mark.parametrize("change", [{"RetryPolicies": 3}, {"Name": None}, {"Arguments": []}])
def test_a_malformed_step_in_a_loop_is_refused(run, make, change):
    status, out, err = run(make.pipeline(loop(make.training() | change)))
    assert (status, out) == (1, "")
    assert "ForEachBody[0]" in err


def test_a_policy_too_brief_to_help_is_added_with_a_warning(run, make, tmp_path):
    (tmp_path / "policies").write_text("ExceptionType: [SageMaker.CAPACITY_ERROR]")
    status, _, err = run(make.pipeline(make.training()), "--policies", str(tmp_path / "policies"))
    assert status == 0
    assert "are over after 31s" in err


def test_a_template_is_told_that_only_its_definition_is_printed(run, make):
    body = {"PipelineDefinitionBody": json.dumps(make.pipeline(make.training()))}
    role = "arn:aws:iam::123456789012:role/jobs"
    properties = {"PipelineName": "nightly", "RoleArn": role, "PipelineDefinition": body}
    resource = {"Type": "AWS::SageMaker::Pipeline", "Properties": properties}
    status, out, err = run({"Resources": {"Nightly": resource}})
    assert status == 0
    assert "Resources" not in json.loads(out)
    assert "Only the definition of nightly is printed" in err
