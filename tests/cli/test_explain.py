import json

import pytest

from sagekeel import ExceptionType, RetryPolicy
from sagekeel_cli import main

CAPACITY = ExceptionType.CAPACITY_ERROR
DOUBLING = RetryPolicy([CAPACITY], interval_seconds=30, max_attempts=4)


@pytest.fixture
def explain(tmp_path, capsys):
    def explain(document, *flags):
        (tmp_path / "input.json").write_text(json.dumps(document))
        assert main(["explain", str(tmp_path / "input.json"), *flags]) == 0
        return capsys.readouterr().out

    return explain


def capacity_entry(output):
    [step] = json.loads(output)["pipelines"][0]["steps"]
    [entry] = [entry for entry in step["retries"] if entry["exception_type"] == CAPACITY]
    return entry


def test_the_worst_lateness_is_shown(explain, make):
    definition = make.pipeline(make.training("Train", DOUBLING))
    assert "Resumes at most 4m after an outage ends." in explain(definition)
    assert capacity_entry(explain(definition, "--format", "json"))["worst_lateness"] == 240


def test_a_job_that_waits_survives_only_its_wait_whatever_its_policy(explain, make):
    stopping = {"MaxRuntimeInSeconds": 3600, "MaxWaitTimeInSeconds": {"Get": "Parameters.Wait"}}
    spot = {"EnableManagedSpotTraining": True, "StoppingCondition": stopping}
    definition = make.pipeline(
        make.training("Train", RetryPolicy.surviving("8h"), arguments=spot),
        Parameters=[{"Name": "Wait", "Type": "Integer", "DefaultValue": 7200}],
    )
    assert "Survives an outage of 2h by waiting, and no longer" in explain(definition)
    entry = capacity_entry(explain(definition, "--format", "json"))
    assert (entry["longest_outage"], entry["attempts"]) == (7200, 1)


def test_fallback_types_and_the_jobs_own_retries_are_told(explain, make):
    preferences = [{"InstanceType": name} for name in ("ml.g6.xlarge", "ml.g5.xlarge")]
    arguments = {
        "ResourceConfig": {"InstancePreferences": preferences, "InstanceCount": 1},
        "RetryStrategy": {"MaximumRetryAttempts": 3},
    }
    output = explain(make.pipeline(make.training(arguments=arguments)))
    assert "tries ml.g6.xlarge, then ml.g5.xlarge" in output
    assert "up to 3 times (RetryStrategy)" in output
