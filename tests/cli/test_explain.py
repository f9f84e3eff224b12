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
    assert "the 2h cover running as well as waiting" in explain(definition)


def test_only_an_internal_error_is_said_to_come_after_the_expiry(explain, make):
    internal = RetryPolicy([ExceptionType.JOB_INTERNAL_ERROR], 60, expire_after_min=10)
    assert "comes later" in explain(make.pipeline(make.training("Train", internal)))
    capacity = RetryPolicy.surviving("5m")
    assert "comes later" not in explain(make.pipeline(make.training("Train", capacity)))


def test_fallback_types_and_the_jobs_own_retries_are_told(explain, make):
    preferences = [{"InstanceType": name} for name in ("ml.g6.xlarge", "ml.g5.xlarge")]
    arguments = {
        "ResourceConfig": {"InstancePreferences": preferences, "InstanceCount": 1},
        "RetryStrategy": {"MaximumRetryAttempts": 3},
    }
    output = explain(make.pipeline(make.training(arguments=arguments)))
    assert "tries ml.g6.xlarge, then ml.g5.xlarge" in output
    assert "up to 3 times (RetryStrategy)" in output


def deployment(replicas, **settings):
    settings = {"MAX_CONCURRENT_REQUESTS": "4", "MAX_QUEUE_SIZE": "2", **settings}
    env = [{"name": f"SAGEKEEL_{name}", "value": value} for name, value in settings.items()]
    pod = {"containers": [{"name": "proxy", "env": env}], "terminationGracePeriodSeconds": 120}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "chat"},
        "spec": {"replicas": replicas, "selector": {}, "template": {"spec": pod}},
    }


def test_peers_take_a_burst_that_lands_on_one_pod(explain):
    output = explain(deployment(3, PEERS="chat-peers.default.svc"))
    assert "one of 3 pods, 12 run at once and 6 wait; request 19 is the first refused" in output
    assert "refuses requests while others are idle" in explain(deployment(3))
    assert "share slots" not in explain(deployment(1))


def test_priorities_and_tenants_are_told(explain):
    output = explain(deployment(1, PRIORITIES="batch=-10,chat=10", TENANT_HEADER="x-team"))
    assert "chat (10), any other request (0), batch (-10)" in output
    assert "header x-team" in output
