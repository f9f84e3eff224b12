"""What a second execution skips."""

import pytest

CACHED = {"CacheConfig": {"Enabled": True, "ExpireAfter": "PT1H"}}
PARAMETERS = [
    {"Name": "Depth", "Type": "Integer", "DefaultValue": 3},
    {"Name": "Size", "Type": "String", "DefaultValue": "ml.m5.xlarge"},
]


@pytest.fixture
def definition(make):
    resources = make.training_request()["ResourceConfig"]
    arguments = {
        "HyperParameters": {"depth": {"Get": "Parameters.Depth"}},
        "ResourceConfig": resources | {"InstanceType": {"Get": "Parameters.Size"}},
    }
    return make.pipeline(
        make.processing(**CACHED),
        make.training(arguments=arguments, DependsOn=["Prepare"], **CACHED),
        make.training("Uncached", DependsOn=["Train"]),
        Parameters=PARAMETERS,
    )


@pytest.fixture
def first(local_aws, definition):
    local_aws.add_pipeline(definition)
    return local_aws.run()


def hits(execution):
    return [name for name, step in execution.steps.items() if step.cached_from]


def test_a_hit_starts_no_job_and_passes_on_the_old_outputs(first, local_aws, sagemaker):
    second = local_aws.run()
    assert (hits(first), hits(second), second.duration) == ([], ["Prepare", "Train"], 300)
    old, new = (each.steps["Train"].properties["ModelArtifacts"] for each in (first, second))
    assert new == old
    assert len(sagemaker.list_processing_jobs()["ProcessingJobSummaries"]) == 1
    listed = sagemaker.list_pipeline_execution_steps(PipelineExecutionArn=second.arn)
    row = listed["PipelineExecutionSteps"][1]
    assert row["CacheHitResult"] == {"SourcePipelineExecutionArn": first.arn}
    assert row["Metadata"]["TrainingJob"]["Arn"].endswith(first.steps["Train"].attempts[0].job_name)


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [({"Depth": 4}, ["Prepare"]), ({"Size": "ml.c5.xlarge"}, ["Prepare", "Train"])],
    ids=["a hyperparameter counts", "the instance type does not"],
)
def test_only_the_documented_keys_count(first, local_aws, parameters, expected):
    assert hits(local_aws.run(parameters=parameters)) == expected


def test_a_result_expires_and_a_hit_does_not_put_that_off(first, local_aws):
    local_aws.clock.advance("40m")
    assert hits(local_aws.run()) == ["Prepare", "Train"]
    local_aws.clock.advance("6m")  # Prepare ended 61 minutes ago.
    assert "Prepare" not in hits(local_aws.run())


def test_a_failed_step_is_not_cached(local_aws, definition):
    local_aws.add_pipeline(definition)
    local_aws.fault("Train:ALGORITHM_ERROR")
    assert local_aws.run().status == "Failed"
    local_aws.clear_faults()
    assert hits(local_aws.run()) == ["Prepare"]


def test_another_pipeline_shares_nothing(first, local_aws, definition):
    local_aws.add_pipeline(definition, "twin")
    assert hits(local_aws.run("twin")) == []


def test_new_data_at_the_same_uri_is_missed_as_on_aws(coded, run_code, local_aws, tmp_path):
    code = "print(open('/opt/ml/processing/data/rows.csv').read())"
    step = coded.processing(code, inputs={"data": "s3://data/"}, **CACHED)
    rows = tmp_path / "rows.csv"
    rows.write_text("old")
    local_aws.upload("s3://data/", rows)
    assert run_code(step).steps["Prepare"].attempts[0].log == "old\n"
    rows.write_text("new")
    local_aws.upload("s3://data/", rows)
    assert local_aws.run().steps["Prepare"].attempts[0].log is None


def test_code_is_not_skipped_for_a_run_in_which_none_ran(coded, run, local_aws):
    assert run(coded.processing("1 / 0", **CACHED)).status == "Succeeded"
    local_aws.upload("s3://code/", coded.folder)
    local_aws.step("*", run="process")
    execution = local_aws.run()
    assert (execution.status, hits(execution)) == ("Failed", [])


def test_code_that_has_run_is_skipped(coded, run_code, local_aws):
    run_code(coded.processing("pass", **CACHED))
    assert hits(local_aws.run()) == ["Prepare"]


def test_a_fault_on_a_cached_step_says_why_it_never_struck(first, local_aws):
    local_aws.fault("Train:CAPACITY_ERROR:1")
    local_aws.run()
    scenario = local_aws.simulation.scenario
    [mistake] = scenario.mistakes()
    assert mistake.endswith("never struck: Train took its result from the cache.")
    local_aws.clock.advance("2h")
    assert local_aws.run().status == "Failed"
