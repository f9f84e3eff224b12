import json
from datetime import timedelta
from pathlib import Path

import pytest

from sagekeel import ExceptionType, RetryPolicy, SagekeelError
from sagekeel.pipeline.step_types import STEP_TYPES

AUC = {
    "Std:JsonGet": {
        "PropertyFile": {"Get": "Steps.Prepare.PropertyFiles.Report"},
        "Path": "metrics.auc",
    }
}


@pytest.fixture
def gated(make):
    good = {"Type": "GreaterThan", "LeftValue": AUC, "RightValue": 0.8}
    message = {"Std:Join": {"On": " ", "Values": ["AUC is", AUC]}}
    return make.processing(), make.condition(good, [make.training()], [make.fail(message=message)])


def test_a_property_file_decides_a_condition(run, gated, local_aws):
    local_aws.step("Prepare", outputs={"Report": {"metrics": {"auc": 0.5}}})
    execution = run(*gated)
    assert (execution.status, list(execution.steps)) == ("Failed", ["Prepare", "Check", "Reject"])
    assert execution.steps["Reject"].failure_reason == "AUC is 0.5"
    assert execution.steps["Check"].notes == []


def test_a_steps_work_can_write_to_s3_itself(run, gated, local_aws):
    def evaluate(request):
        [output] = request["ProcessingOutputConfig"]["Outputs"]
        assert output["S3Output"]["S3Uri"] == "s3://results/report"
        local_aws.client("s3").create_bucket(Bucket="results")
        local_aws.client("s3").put_object(
            Bucket="results", Key="report/report.json", Body='{"metrics": {"auc": 1}}'
        )

    local_aws.step("Prepare", work=evaluate, duration="2h")
    local_aws.step("Check", assume=False)
    execution = run(*gated)
    assert (execution.status, execution.duration) == ("Succeeded", 7500)
    assert execution.steps["Check"].notes == [
        "Not assumed false: its values are known, and it is true."
    ]


@pytest.mark.parametrize(
    ("assume", "last", "note"), [(None, "Train", "true:"), (False, "Reject", "false, as asked:")]
)
def test_a_condition_that_nobody_settled_is_said_to_be_assumed(
    run, gated, local_aws, assume, last, note
):
    local_aws.step("Check", assume=assume)
    execution = run(*gated)
    assert list(execution.steps)[-1] == last
    assert execution.steps["Check"].notes == [
        f"Assumed {note} nobody gave metrics.auc in report.json."
    ]


def test_a_file_that_lacks_the_path_fails_the_condition(run, gated, local_aws):
    local_aws.step("Prepare", outputs={"Report": {"auc": 0.9}})
    assert "has nothing at metrics.auc" in run(*gated).steps["Check"].failure_reason


def test_metrics_that_lack_the_name_fail_the_condition(run, make, local_aws):
    good = {
        "Type": "GreaterThan",
        "LeftValue": {"Get": "Steps.Train.FinalMetricDataList['acu'].Value"},
        "RightValue": 0,
    }
    local_aws.step("Train", outputs={"FinalMetricDataList": [{"MetricName": "auc", "Value": 0.1}]})
    assert "nothing for" in run(make.training(), make.condition(good)).steps["Check"].failure_reason


def test_a_second_script_for_a_step_adds_to_the_first(run, gated, local_aws):
    local_aws.step("Prepare", outputs={"Report": {"metrics": {"auc": 0.5}}})
    local_aws.step("Prepare", duration=timedelta(hours=1))
    execution = run(*gated)
    assert (execution.status, execution.duration) == ("Failed", 3600)


def test_a_message_keeps_what_is_known_of_it(run, gated, local_aws):
    with pytest.raises(ValueError, match="True or False"):
        local_aws.step("Check", assume="false")
    local_aws.step("Check", assume=False)
    assert run(*gated).steps["Reject"].failure_reason == "AUC is stand-in"


@pytest.mark.parametrize(
    ("kind", "status"), [("JOB_INTERNAL_ERROR", "Failed"), ("CAPACITY_ERROR", "Succeeded")]
)
def test_a_job_is_stopped_before_a_fault_that_comes_after_its_max_runtime(run, make, kind, status):
    step = make.training("Train", RetryPolicy(list(ExceptionType)))
    assert run(step, faults=[f"Train:{kind}:1@2d"]).status == status


def test_a_misspelt_output_is_refused(run, gated, local_aws):
    local_aws.step("Prepare", outputs={"report": {}})
    with pytest.raises(SagekeelError, match="Did you mean Report"):
        run(*gated)


def test_work_that_raises_is_an_algorithm_error(run, make, local_aws):
    local_aws.step("Train", work=lambda _: 1 / 0)
    step = run(make.training("Train", RetryPolicy(list(ExceptionType)))).steps["Train"]
    assert step.attempt_count == 1
    assert step.failure_reason == "ClientError: AlgorithmError: ZeroDivisionError: division by zero"


def test_a_job_that_outlasts_its_max_runtime_is_stopped(run, make, local_aws):
    local_aws.step("Train", duration="2d")
    execution = run(make.training())
    assert execution.duration == 86_400
    assert (
        execution.steps["Train"].failure_reason
        == "The job was stopped: it ran for its MaxRuntimeInSeconds (MaxRuntimeExceeded)."
    )


def test_parameters_and_outputs_reach_the_job_typed_as_the_api_wants(run, make, local_aws):
    arguments = {
        "HyperParameters": {
            "depth": {"Get": "Parameters.Depth"},
            "rate": {"Get": "Steps.Notify.OutputParameters['rate']"},
            "data": {
                "Get": "Steps.Prepare.ProcessingOutputConfig.Outputs['report'].S3Output.S3Uri"
            },
            "run": {"Get": "Execution.PipelineName"},
        },
        "StoppingCondition": {"MaxRuntimeInSeconds": {"Get": "Parameters.Depth"}},
    }
    local_aws.step("Notify", work=lambda event: {"rate": event["depth"] / 10})
    function = make.function(arguments={"depth": {"Get": "Parameters.Depth"}}, rate="Float")
    declared = [{"Name": "Depth", "Type": "Integer", "DefaultValue": 5}]
    execution = run(
        make.processing(),
        function,
        make.training(arguments=arguments),
        Parameters=declared,
        values={"Depth": 7},
    )
    job = execution.steps["Train"].properties
    assert job["HyperParameters"] == {
        "depth": "7",
        "rate": "0.7",
        "data": "s3://results/report",
        "run": "pipeline",
    }
    assert job["StoppingCondition"] == {"MaxRuntimeInSeconds": 7}


def test_a_parameters_value_is_checked_where_it_lands(run, make):
    config = make.training_request()["ResourceConfig"] | {
        "InstanceType": {"Get": "Parameters.Size"}
    }
    step = make.training(arguments={"ResourceConfig": config})
    execution = run(
        step, Parameters=[{"Name": "Size", "Type": "String"}], values={"Size": "m5.xlarge"}
    )
    assert "Did you mean ml.m5.xlarge" in execution.steps["Train"].failure_reason


def test_a_metric_that_a_test_gives_can_be_read_by_name(run, make, local_aws):
    local_aws.step(
        "Train", outputs={"FinalMetricDataList": [{"MetricName": "val:auc", "Value": 0.7}]}
    )
    metric = {"Get": "Steps.Train.FinalMetricDataList['val:auc'].Value"}
    execution = run(
        make.training(),
        make.condition({"Type": "LessThan", "LeftValue": metric, "RightValue": 0.6}),
    )
    assert execution.steps["Check"].properties == {"Outcome": False}


def test_branches_share_one_clock_and_a_failure_holds_back_only_what_waits_for_it(
    run, make, local_aws
):
    local_aws.step("Slow", duration="1h")
    steps = make.training("Slow"), make.training("Bad"), make.training("A", DependsOn=["Slow"])
    execution = run(
        *steps, make.training("B", DependsOn=["Bad"]), faults=["Bad:ALGORITHM_ERROR@1m"]
    )
    assert {name: (run.status, run.ended) for name, run in execution.steps.items()} == {
        "Slow": ("Succeeded", 3600),
        "Bad": ("Failed", 60),
        "A": ("Succeeded", 3900),
    }
    assert execution.status == "Failed"


def test_every_type_of_step_runs_even_as_a_fragment_and_unknown_ones_say_so(run, make):
    keys = {"FunctionArn": "arn", "CheckType": "DATA_QUALITY"}
    kinds = [
        kind
        for kind in [*STEP_TYPES, "Newer"]
        if kind not in ("Fail", "Callback", "Endpoint", "EndpointConfig")
    ]
    execution = run(
        *({"Name": kind, "Type": kind, **keys} for kind in kinds), faults=["*:THROTTLING:1"]
    )
    assert {name: step.status for name, step in execution.steps.items()} == dict.fromkeys(
        kinds, "Succeeded"
    )
    assert [name for name, step in execution.steps.items() if step.attempt_count == 1] == [
        "Condition"
    ]
    assert execution.steps["Newer"].notes[0].startswith("Not simulated")


def test_a_model_is_made_deployed_and_registered(run, make, sagemaker):
    container = {
        "Image": "123456789012.dkr.ecr.us-east-1.amazonaws.com/server:1",
        "ModelDataUrl": {"Get": "Steps.Train.ModelArtifacts.S3ModelArtifacts"},
    }
    variant = {
        "VariantName": "all",
        "ModelName": {"Get": "Steps.Model.ModelName"},
        "InstanceType": "ml.m5.xlarge",
    }
    arguments = {
        "Model": {"ExecutionRoleArn": make.ROLE, "PrimaryContainer": container},
        "RegisterModel": {
            "ModelPackageGroupName": "chat",
            "InferenceSpecification": {"Containers": [container]},
        },
        "EndpointConfig": {"ProductionVariants": [variant | {"InitialInstanceCount": 1}]},
        "Endpoint": {
            "EndpointName": "chat",
            "EndpointConfigName": {"Get": "Steps.EndpointConfig.EndpointConfigName"},
        },
    }
    execution = run(
        make.training(),
        *({"Name": kind, "Type": kind, "Arguments": a} for kind, a in arguments.items()),
    )
    assert execution.status == "Succeeded"
    assert sagemaker.describe_endpoint(EndpointName="chat")["EndpointStatus"] == "InService"
    packages = sagemaker.list_model_packages(ModelPackageGroupName="chat")
    assert len(packages["ModelPackageSummaryList"]) == 1
    data = execution.steps["Model"].properties["PrimaryContainer"]["ModelDataUrl"]
    job_name = execution.steps["Train"].attempts[0].job_name
    assert data == f"s3://results/models/{job_name}/output/model.tar.gz"


def test_instance_types_and_variants_that_are_newer_than_moto_are_taken(run, make):
    variant = {"VariantName": "all", "InstanceType": "ml.g6.xlarge", "InitialInstanceCount": 1}
    specification = {
        "Name": "gpu",
        "Containers": [{"Image": "123456789012.dkr.ecr.us-east-1.amazonaws.com/server:1"}],
        "SupportedTransformInstanceTypes": ["ml.g5.xlarge"],
    }
    config = {"ProductionVariants": [variant], "ExecutionRoleArn": make.ROLE}
    package = {"ModelPackageGroupName": "g", "AdditionalInferenceSpecifications": [specification]}
    execution = run(
        {"Name": "Config", "Type": "EndpointConfig", "Arguments": config},
        {"Name": "Register", "Type": "RegisterModel", "Arguments": package},
    )
    assert [step.failure_reason for step in execution.steps.values()] == [None, None]


def test_an_automl_job_offers_its_best_candidate_and_never_retries_an_internal_error(
    run, make, local_aws
):
    source = {"S3DataSource": {"S3DataType": "S3Prefix", "S3Uri": "s3://data/in"}}
    arguments = {
        "InputDataConfig": [{"DataSource": source, "TargetAttributeName": "y"}],
        "OutputDataConfig": {"S3OutputPath": "s3://results/auto"},
        "AutoMLJobConfig": {"Mode": "ENSEMBLING"},
        "RoleArn": make.ROLE,
    }
    policies = [RetryPolicy([ExceptionType.JOB_INTERNAL_ERROR]).to_json()]
    step = {"Name": "Auto", "Type": "AutoML", "Arguments": arguments, "RetryPolicies": policies}
    assert run(step, faults=["Auto:JOB_INTERNAL_ERROR:1"]).steps["Auto"].status == "Failed"
    local_aws.clear_faults()
    properties = local_aws.run().steps["Auto"].properties
    assert properties["BestCandidateProperties"]["ModelInsightsJsonReportPath"].startswith(
        "s3://results/auto/"
    )


def test_each_valid_public_definition_runs_to_its_end_under_throttling(local_aws, shared_data):
    local_aws.fault("*:THROTTLING:1")
    lines = (shared_data / "SOURCES.tsv").read_text().splitlines()
    files = [
        line.split("\t")[0]
        for line in lines
        if line.startswith("pipelines/") and "\tvalid\t" in line
    ]
    for file in files:
        name = Path(file).stem
        local_aws.add_pipeline(json.loads((shared_data / file).read_bytes()), name)
        execution = local_aws.run(name)
        assert execution.status == "Succeeded", file
        assert all(
            step.type.name == "Fail"
            for key, step in execution.declared.items()
            if key not in execution.steps
        )
    assert len(files) == 13
