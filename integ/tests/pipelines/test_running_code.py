"""Pipelines whose steps run their own code. The job contract itself is tested in ../jobs."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from sagekeel import ExceptionType, RetryPolicy, SagekeelError

RETRY = RetryPolicy([ExceptionType.JOB_INTERNAL_ERROR], 60, max_attempts=2)
CHECKPOINTS = {"CheckpointConfig": {"S3Uri": "s3://results/checkpoints"}}
SPOT = {
    "EnableManagedSpotTraining": True,
    "StoppingCondition": {"MaxRuntimeInSeconds": 3600, "MaxWaitTimeInSeconds": 7200},
}
LOSS = {"loss": r"loss=([0-9.]+)"}
RESUMING = """
    import pathlib, time
    checkpoint = pathlib.Path("/opt/ml/checkpoints/epoch")
    done = int(checkpoint.read_text()) if checkpoint.exists() else 0
    for epoch in range(done + 1, 4):
        checkpoint.write_text(str(epoch))
        pathlib.Path(f"/opt/ml/model/{epoch}").touch()
        print(f"epoch {epoch} loss={1 / epoch:.2f}", flush=True)
        if epoch == 2:
            time.sleep(600)  # Only the fault gets it past this.
"""
AUC = {
    "Std:JsonGet": {"PropertyFile": {"Get": "Steps.Prepare.PropertyFiles.Report"}, "Path": "auc"}
}


def keys_in(local_aws, bucket):
    listed = local_aws.client("s3").list_objects_v2(Bucket=bucket)
    return [each["Key"] for each in listed.get("Contents", [])]


@pytest.fixture
def gate(make):
    good = {"Type": "GreaterThan", "LeftValue": AUC, "RightValue": 0.8}
    return make.condition(good, [], [make.fail()])


def test_a_retry_resumes_from_the_checkpoint_and_only_its_model_is_kept(coded, run_code, local_aws):
    step = coded.training(RESUMING, RETRY, metrics=LOSS, **CHECKPOINTS)
    step = run_code(step, faults=["Train:JOB_INTERNAL_ERROR:1@/epoch 2/"]).steps["Train"]
    killed, resumed = step.attempts
    assert (killed.error, killed.exit_code) == ("SageMaker.JOB_INTERNAL_ERROR", 137)
    assert killed.log == "epoch 1 loss=1.00\nepoch 2 loss=0.50\n"
    assert (resumed.log, resumed.exit_code) == ("epoch 3 loss=0.33\n", 0)
    assert step.metrics == {"loss": 0.33}
    model = f"models/{resumed.job_name}/output/model.tar.gz"
    assert keys_in(local_aws, "results") == ["checkpoints/epoch", model]


def test_a_spot_interruption_resumes_within_one_job(coded, run_code):
    step = coded.training(RESUMING, **CHECKPOINTS, **SPOT)
    step = run_code(step, faults=["Train:SPOT_INTERRUPTION:1@/epoch 2/"]).steps["Train"]
    [attempt] = step.attempts
    assert step.status == "Succeeded"
    assert [restart.cause for restart in attempt.restarts] == ["SPOT_INTERRUPTION"]
    assert [line[:7] for line in attempt.log.splitlines()] == ["epoch 1", "epoch 2", "epoch 3"]


def test_code_that_writes_to_s3_itself_is_shown_to_write_twice(coded, run_code, local_aws):
    code = """
        import boto3, os
        name = os.environ["TRAINING_JOB_NAME"]
        boto3.client("s3").put_object(Bucket="ledger", Key=name, Body=b"")
        job = boto3.client("sagemaker").describe_training_job(TrainingJobName=name)
        print(job["TrainingJobStatus"], boto3.client("sts").get_caller_identity()["Arn"])
    """
    local_aws.client("s3").create_bucket(Bucket="ledger")
    execution = run_code(coded.training(code, RETRY), faults=["Train:JOB_INTERNAL_ERROR:1"])
    step = execution.steps["Train"]
    assert "Permissions not judged: the calls of Train's code to sagemaker." in execution.not_judged
    assert len(keys_in(local_aws, "ledger")) == 2
    assert "it struck as the code ended" in step.notes[0]
    caller = "arn:aws:sts::123456789012:assumed-role/jobs/SageMaker"
    assert step.attempts[-1].log == f"InProgress {caller}\n"


@pytest.mark.parametrize(
    ("fault", "calls"),
    [("JOB_INTERNAL_ERROR:2", 3), ("CAPACITY_ERROR:2", 1), ("THROTTLING:2", 1)],
)
def test_work_runs_on_each_attempt_that_got_an_instance(run, make, local_aws, fault, calls):
    requests = []
    local_aws.step("Train", work=requests.append)
    run(make.training("Train", RetryPolicy(list(ExceptionType))), faults=[f"Train:{fault}"])
    assert len(requests) == calls


@pytest.mark.parametrize(("auc", "status"), [(0.9, "Succeeded"), (0.7, "Failed")])
def test_the_codes_property_file_decides_the_condition(coded, run_code, gate, auc, status):
    code = f"""open("/opt/ml/processing/out/report.json", "w").write('{{"auc": {auc}}}')"""
    execution = run_code(coded.processing(code), gate)
    assert (execution.status, execution.steps["Check"].notes) == (status, [])


def test_a_property_file_that_the_code_did_not_write_fails_its_reader(coded, run_code, gate):
    code = """open("/opt/ml/processing/out/Report.json", "w").write('{"auc": 1}')"""
    reason = run_code(coded.processing(code), gate).steps["Check"].failure_reason
    assert "s3://results/report/report.json does not exist: Prepare did not write it" in reason


def test_a_property_file_that_work_did_not_write_fails_its_reader(run, make, local_aws, gate):
    local_aws.step("Prepare", work=lambda _: None)
    assert "Prepare did not write it" in run(make.processing(), gate).steps["Check"].failure_reason


def test_a_metric_that_the_code_did_not_print_fails_its_reader(coded, run_code, make):
    loss = {"Get": "Steps.Train.FinalMetricDataList['loss'].Value"}
    gate = make.condition({"Type": "LessThan", "LeftValue": loss, "RightValue": 1})
    execution = run_code(coded.training("print('Loss: 0.1')", metrics=LOSS), gate)
    assert "Train ran, but gave nothing for" in execution.steps["Check"].failure_reason


@pytest.mark.parametrize("reader_runs_code", [True, False])
def test_a_model_that_the_code_did_not_save_fails_its_reader(
    coded, run_code, local_aws, reader_runs_code
):
    model = {"Get": "Steps.Train.ModelArtifacts.S3ModelArtifacts"}
    if not reader_runs_code:
        local_aws.step("Prepare", outputs={})
    execution = run_code(coded.training("pass"), coded.processing("pass", inputs={"model": model}))
    assert "Train wrote none" in execution.steps["Prepare"].failure_reason


def test_a_model_that_the_code_did_not_save_cannot_be_registered(coded, run_code, make):
    container = {
        "Image": "123456789012.dkr.ecr.us-east-1.amazonaws.com/server:1",
        "ModelDataUrl": {"Get": "Steps.Train.ModelArtifacts.S3ModelArtifacts"},
    }
    model = {"ExecutionRoleArn": make.ROLE, "PrimaryContainer": container}
    package = {"ModelPackageGroupName": "g", "InferenceSpecification": {"Containers": [container]}}
    execution = run_code(
        coded.training("pass"),
        {"Name": "Model", "Type": "Model", "Arguments": model},
        {"Name": "Register", "Type": "RegisterModel", "Arguments": package},
    )
    for name in ("Model", "Register"):
        assert "Train wrote none" in execution.steps[name].failure_reason


def test_an_input_from_a_step_that_ran_no_code_names_that_step(coded, run_code, local_aws):
    model = {"Get": "Steps.Train.ModelArtifacts.S3ModelArtifacts"}
    local_aws.step("Train", outputs={})
    execution = run_code(coded.training("pass"), coded.processing("pass", inputs={"model": model}))
    assert "an output of Train, which ran no code" in execution.steps["Prepare"].notes[0]


def test_code_finds_its_outputs_bucket_and_is_told_how_to_make_another(coded, run_code, local_aws):
    code = """
        import boto3
        for bucket in ("results", "ledger"):
            boto3.client("s3").put_object(Bucket=bucket, Key="mark", Body=b"")
    """
    step = run_code(coded.training(code)).steps["Train"]
    assert keys_in(local_aws, "results") == ["mark"]
    assert "Make it with --data s3://ledger/=FOLDER" in step.notes[0]


def test_an_image_for_a_step_that_runs_no_code_is_a_mistake(run, make, local_aws):
    local_aws.step("*", image="trainer:dev")
    run(make.training(), make.processing())
    scenario = local_aws.simulation.scenario
    assert scenario.mistakes() == ['"*" was given an image, but ran no code. Add run="container".']
    local_aws.step("Train", run="process")  # One test may serve both runtimes.
    assert scenario.mistakes() == []


def test_a_crash_is_an_algorithm_error_with_its_log_and_is_not_retried(coded, run_code):
    step = run_code(coded.training("1 / 0", RetryPolicy(list(ExceptionType)))).steps["Train"]
    [attempt] = step.attempts
    assert step.failure_reason == "ClientError: AlgorithmError: , exit code: 1"
    assert attempt.log.endswith("ZeroDivisionError: division by zero\n")


def test_independent_steps_run_side_by_side(coded, run_code, local_aws):
    meet = """
        import boto3
        s3 = boto3.client("s3")
        s3.put_object(Bucket="code", Key={own!r}, Body=b"")
        patience = dict(Delay=0.1, MaxAttempts=1200)
        s3.get_waiter("object_exists").wait(Bucket="code", Key={other!r}, WaiterConfig=patience)
    """
    local_aws.step("Long", duration="2h")
    execution = run_code(
        coded.training(meet.format(own="a", other="b"), name="Short"),
        coded.training(meet.format(own="b", other="a"), name="Long"),
    )
    assert (execution.status, execution.duration) == ("Succeeded", 7200)


def test_stopping_the_execution_ends_its_code(coded, run, local_aws, sagemaker, make):
    local_aws.add_pipeline(make.pipeline(coded.training("import time; time.sleep(600)")))
    local_aws.upload("s3://code/", coded.folder)
    local_aws.step("Train", run="process")
    arn = sagemaker.start_pipeline_execution(PipelineName="pipeline")["PipelineExecutionArn"]
    sagemaker.stop_pipeline_execution(PipelineExecutionArn=arn)
    described = sagemaker.describe_pipeline_execution(PipelineExecutionArn=arn)
    assert described["PipelineExecutionStatus"] == "Stopped"


def test_the_runtime_limit_ends_code_in_real_time(coded, run_code):
    limit = {"MaxRuntimeInSeconds": 1}
    code = "import signal, time; signal.signal(signal.SIGTERM, lambda *_: exit()); time.sleep(600)"
    step = coded.training(code, StoppingCondition=limit)
    assert "MaxRuntimeExceeded" in run_code(step).steps["Train"].failure_reason


def test_several_instances_under_process_are_refused(coded, run_code, make):
    resources = make.training_request()["ResourceConfig"] | {"InstanceCount": 2}
    with pytest.raises(SagekeelError, match=r"Train: It has 2 instances.*--run container"):
        run_code(coded.training("pass", ResourceConfig=resources))


def test_a_job_whose_code_cannot_run_here_says_so(run_code):
    step = run_code({"Name": "Tune", "Type": "Tuning"}).steps["Tune"]
    assert step.notes == ["No code ran, and it made no files: a Tuning job is only simulated."]


def test_the_command_runs_several_hosts_in_the_image_that_it_is_given(command, make, root):
    builder = root / "integ/tests/jobs/scikit_learn/build_image.py"
    image = subprocess.check_output([sys.executable, builder], text=True).strip()
    step = make.processing()
    step["Arguments"]["AppSpecification"]["ContainerEntrypoint"] = ["uname", "--nodename"]
    step["Arguments"]["ProcessingResources"]["ClusterConfig"]["InstanceCount"] = 2
    definition = make.pipeline(step)

    status, _, err = command("rehearse", definition, "--run=container")
    assert status == 2
    assert "--image Prepare=IMAGE" in err
    status, _, err = command("rehearse", definition, "--run=container", f"--image=*={image}")
    assert status == 0
    assert sorted(err.splitlines()) == [f"Prepare | [algo-{n}] algo-{n}" for n in (1, 2)]


def test_the_command_streams_output_and_gives_logs_metrics_and_files(
    coded, command, make, tmp_path
):
    definition = make.pipeline(coded.training(RESUMING, RETRY, metrics=LOSS, **CHECKPOINTS))
    status, result, err = command(
        "rehearse",
        definition,
        *("--run", "process", "--data", f"s3://code/={coded.folder}"),
        *("--fault", "Train:JOB_INTERNAL_ERROR:1@/epoch 2/", "--format", "json"),
        *("--keep", tmp_path / "kept", "--html", tmp_path / "page.html"),
    )
    [step] = result["pipelines"][0]["steps"]
    assert (status, step["metrics"]) == (0, {"loss": 0.33})
    assert [attempt["exit_code"] for attempt in step["attempts"]] == [137, 0]
    assert step["attempts"][0]["log"].endswith("epoch 2 loss=0.50\n")
    assert "Train | epoch 3 loss=0.33\n" in err
    assert (tmp_path / "kept/results/checkpoints/epoch").read_text() == "3"
    assert "epoch 2 loss=0.50" in (tmp_path / "page.html").read_text()


def test_the_terminal_ends_with_a_failed_steps_log_as_plain_text(coded, command, make):
    definition = make.pipeline(coded.training(r"print('\x1b[2J\x1b[31mbad rows'); exit(3)"))
    flags = ("--run=process", f"--data=s3://code/={coded.folder}")
    status, out, err = command("rehearse", definition, *flags)
    assert status == 1
    assert "Its log ends:\n        \\x1b[2Jbad rows" in out
    assert "\x1b" not in out + err


def test_data_takes_a_key_and_a_path_that_hold_equals_signs(command, make, tmp_path):
    (rows := tmp_path / "day=2.csv").write_text("1,2")
    flags = (f"--data=s3://data/year=2027/={rows}", "--keep", tmp_path / "kept")
    assert command("rehearse", make.pipeline(make.training()), *flags)[0] == 0
    assert (tmp_path / "kept/data/year=2027/day=2.csv").read_text() == "1,2"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--image=Train=python:3"], "--image is for --run container"),
        (["--run=container", "--image=Trian=python:3"], "Did you mean Train?"),
        (["--run=container", "--image=Reject=python:3"], "only Processing, Training and Transform"),
        (["--fault=Train:JOB_INTERNAL_ERROR@/epoch/"], "Add --run process"),
        (["--fault=Train:CAPACITY_ERROR@/epoch/"], "strikes before any code runs"),
        (["--run=process"], "its program is inside its image"),
        (["--keep", __file__], "File exists"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(command, make, flags, message):
    status, out, err = command("rehearse", make.pipeline(make.training(), make.fail()), *flags)
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    ("value", "message"),
    [("data=.", "s3://bucket/prefix/=PATH"), ("s3://data/=nowhere", 'no file or folder "nowhere"')],
)
def test_wrong_data_is_refused_with_the_right_form(command, make, capsys, value, message):
    with pytest.raises(SystemExit):
        command("rehearse", make.pipeline(make.training()), "--data", value)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_the_command_and_its_code_and_leaves_no_folder(coded, make, tmp_path, number):
    step = coded.training("import time; print('started', flush=True); time.sleep(600)")
    (tmp_path / "nightly.json").write_text(json.dumps(make.pipeline(step)))
    (scratch := tmp_path / "scratch").mkdir()
    flags = ["--run=process", f"--data=s3://code/={coded.folder}", f"--keep={tmp_path}/kept"]
    with subprocess.Popen(
        [sys.executable, "-m", "sagekeel_cli", "rehearse", tmp_path / "nightly.json", *flags],
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # As at a terminal.
    ) as process:
        assert process.stderr.readline() == "Train | started\n"
        process.send_signal(number)
        assert process.communicate(timeout=60)[1] == ""
    assert process.returncode in (128 + number, -number)
    assert (tmp_path / "kept/code/Train.py").exists() == (number == signal.SIGINT)
    deadline = time.monotonic() + 60  # After a kill, it is the janitor that cleans up.
    while any(scratch.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert list(scratch.iterdir()) == []


def test_without_run_the_command_loads_no_runner_and_no_docker(make, tmp_path):
    (tmp_path / "nightly.json").write_text(json.dumps(make.pipeline(make.training())))
    program = """
import sys
from sagekeel_cli import main
main(["rehearse", "nightly.json"])
print({"sagekeel_harness.jobs.run", "testcontainers", "matplotlib", "aiohttp"} & set(sys.modules))
"""
    out = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert out.endswith("set()\n")
