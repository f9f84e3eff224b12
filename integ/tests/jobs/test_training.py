"""Training jobs: script mode, the model, metrics, checkpoints and endings."""

import gzip
import json
import re
import subprocess
import zipfile
from threading import Event

CHECKPOINTS = {"CheckpointConfig": {"S3Uri": "s3://results/checkpoints"}}
LOSS = {"MetricDefinitions": [{"Name": "loss", "Regex": r"loss=(\S+)"}]}
REPORT = """
    import json, os, sys
    variables = {name: value for name, value in os.environ.items() if name.startswith("SM_")}
    report = {"arguments": sys.argv, "folder": os.getcwd(), **variables}
    json.dump(report, open(os.environ["SM_MODEL_DIR"] + "/report.json", "w"))
    open(os.environ["SM_OUTPUT_DATA_DIR"] + "/notes", "w").write("hello")
    print("loss=0.5", "loss=0.25", "loss=unknown", sep="\\n")
"""


def test_script_mode_gives_a_script_what_awss_own_toolkit_does(process, container):
    process.put("s3://data/train/a.csv", "1")
    hyperparameters = {
        "flag": "true",
        "nothing": "null",
        "number": "1.10",
        "text": '"1.10"',
        "words": "two words; $HOME",
        "map": '{"b":2,"a":1}',
        "list": '["x"]',
        "k": "3",
        "_tuning_objective_metric": "loss",
        "sagemaker_region": '"us-east-1"',
        "sagemaker_other": "1",
    }
    channels = [process.channel("my-data", "s3://data/train", ContentType="text/csv")]
    reports = []
    for jobs in (process, container):
        result = jobs.train(
            REPORT,
            hyperparameters=hyperparameters,
            algorithm=LOSS,
            request={"InputDataConfig": channels},
        )
        assert result.model_uri == "s3://results/models/job-1/output/model.tar.gz", result.log
        assert result.metrics == {"loss": 0.25}
        notes = jobs.read_archive("s3://results/models/job-1/output/output.tar.gz")
        assert notes == {"notes": b"hello"}
        reports.append(json.loads(jobs.read_archive(result.model_uri)["report.json"]))
    assert "sagemaker-training-toolkit" in result.log

    ours, toolkits = reports
    our_facts = json.loads(ours.pop("SM_TRAINING_ENV"))
    toolkit_facts = json.loads(toolkits.pop("SM_TRAINING_ENV"))
    assert ours == toolkits
    assert our_facts == {name: toolkit_facts[name] for name in our_facts}
    assert ours["SM_CHANNEL_MY-DATA"] == "/opt/ml/input/data/my-data"


def test_torch_distributed_starts_the_script_under_torchrun(process):
    files = {"torch/__init__.py": "", "torch/distributed/run.py": "import sys; print(sys.argv[1:])"}
    hyperparameters = {"sagemaker_torch_distributed_enabled": "true", "epochs": "2"}
    result = process.train("", files, hyperparameters)
    assert re.search(r"'--nnodes', '1', .*'train.py', '--epochs', '2'\]", result.log), result.log


def test_a_plain_image_stands_in_for_a_framework_image(container):
    plain = "sagekeel-test-plain:" + container.image.rpartition(":")[2]
    dockerfile = f"FROM {container.image}\nRUN rm /usr/local/bin/train"
    build = ["docker", "build", "--quiet", "--force-rm", "--network=none", "--tag", plain, "-"]
    subprocess.run(build, input=dockerfile, text=True, check=True, capture_output=True)
    code = "import sys; print(sys.argv)"
    result = container.train(code, hyperparameters={"k": "3"}, image=plain)
    assert result.log == "['train.py', '-k', '3']\n"


def test_a_failing_script_gives_the_toolkits_reason(jobs):
    result = jobs.train("open('/opt/ml/model/half', 'w'); raise SystemExit(7)")
    assert (result.ending, result.exit_code, result.model_uri) == ("failed", 1, None)
    expected = r"AlgorithmError: ExecuteUserScriptError:\nExitCode 7\n.*, exit code: 1"
    assert re.fullmatch(expected, result.failure_reason, re.DOTALL)
    assert jobs.read("s3://results/") == {}


def test_a_scripts_own_failure_file_is_the_reason(process):
    result = process.train("open('/opt/ml/output/failure', 'w').write('é' * 2000); exit(1)")
    assert result.failure_reason == f"AlgorithmError: {'é' * 1024}, exit code: 1"


def test_requirements_are_installed_for_the_job_alone(process, tmp_path):
    wheel = tmp_path / "wheel.zip"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("only_for_the_job.py", "ANSWER = 42")
        folder = "only_for_the_job-1.dist-info"
        archive.writestr(
            f"{folder}/METADATA", "Metadata-Version: 2.1\nName: only-for-the-job\nVersion: 1\n"
        )
        archive.writestr(f"{folder}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{folder}/RECORD", "")
    files = {
        "only_for_the_job-1-py3-none-any.whl": wheel.read_bytes(),
        "requirements.txt": "--no-index\nboto3\n./only_for_the_job-1-py3-none-any.whl",
    }
    code = "import only_for_the_job; print(only_for_the_job.ANSWER)"
    assert process.train(code, files).log.endswith("\n42\n")
    assert "If the image has 'only_for_the_job', install it" in process.train(code).log


def test_bytecode_is_kept_for_installed_modules_and_never_for_the_jobs_own(
    process, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for answer in "12":  # Both files have the same time and size.
        result = process.train("import csv, settings", {"settings.py": f"print({answer})"})
        assert result.log == f"{answer}\n"
    assert list(tmp_path.glob("cache/sagekeel/bytecode/**/csv.*.pyc"))


def test_a_missing_code_archive_names_the_flag(process):
    result = process.train("", hyperparameters={"sagemaker_submit_directory": '"s3://b/a.tar.gz"'})
    assert "--data s3://b/a.tar.gz=PATH" in result.failure_reason


def test_a_code_archive_cannot_write_outside_its_folder(process):
    result = process.train("", {"../model/planted": "x"})
    assert "outside the destination" in result.failure_reason


def test_a_killed_job_keeps_its_checkpoints_and_nothing_else(jobs):
    code = """
        import os, time
        from pathlib import Path
        folder = Path("/opt/ml/checkpoints")
        print("found", os.listdir(folder), os.listdir("/opt/ml/model"))
        if (folder / "old").exists():
            (folder / "old").rename(folder / "new")
            Path("/opt/ml/model/half").touch()
            print("epoch 2")
            time.sleep(600)
    """
    jobs.put("s3://results/checkpoints/old", "weights")
    jobs.put("s3://results/checkpoints-of-another-job/old", "")
    first = jobs.train(code, request=CHECKPOINTS, kill_on=re.compile("^epoch 2"))
    assert (first.ending, first.exit_code, first.model_uri) == ("killed", 137, None)
    assert jobs.read("s3://results/checkpoints/") == {"new": b"weights"}
    assert "found ['new'] []" in jobs.train(code, request=CHECKPOINTS).log


def test_quick_code_does_not_outrun_the_line_that_kills_it(process):
    code = """
        for epoch in range(1000):
            open("/opt/ml/checkpoints/epoch", "a").write("x")
            print("epoch", epoch + 1)
    """
    process.train(code, request=CHECKPOINTS, kill_on=re.compile("epoch 3$"))
    assert process.read("s3://results/checkpoints/epoch")[""] in (b"xxx", b"xxxx")


def test_checkpoints_go_out_while_the_job_runs(process):
    code = """
        import boto3, time
        open("/opt/ml/checkpoints/a", "w").close()
        while not boto3.client("s3").list_objects_v2(Bucket="results")["KeyCount"] == 2:
            time.sleep(0.2)
    """
    process.put("s3://results/other", "")
    assert process.train(code, request=CHECKPOINTS, time_limit=60).ending == "completed"


def test_a_time_limit_sends_sigterm_and_keeps_the_model(process):
    # A shell, as it sets its trap at once however busy the machine is.
    script = "trap 'echo saved > /opt/ml/model/last; exit' TERM; sleep 600 & wait"
    entrypoint = {"ContainerEntrypoint": ["sh", "-c", script]}
    result = process.train("", algorithm=entrypoint, time_limit=1)
    assert result.ending == "timed_out"
    assert process.read_archive(result.model_uri) == {"last": b"saved\n"}


def test_a_stop_ends_the_job_at_once(jobs):
    stop = Event()
    entrypoint = {"ContainerEntrypoint": ["sh", "-c", "echo started; sleep 600"]}
    result = jobs.train("", algorithm=entrypoint, stop=stop, on_line=lambda line: stop.set())
    assert (result.ending, result.log) == ("stopped", "started\n")


def test_channels_can_be_pipes_or_read_only(jobs):
    jobs.put("s3://data/pipe/a", gzip.compress(b"1"))
    jobs.put("s3://data/pipe/b", gzip.compress(b"2"))
    jobs.put("s3://data/fast/c", "3")
    channels = [
        jobs.channel("pipe", "s3://data/pipe", InputMode="Pipe", CompressionType="Gzip"),
        jobs.channel("fast", "s3://data/fast/", InputMode="FastFile"),
    ]
    script = "cd /opt/ml/input/data; cat pipe_0 pipe_1 fast/c; rm fast/c 2>/dev/null || echo !"
    entrypoint = {"ContainerEntrypoint": ["sh"], "ContainerArguments": ["-c", script]}
    result = jobs.train("", algorithm=entrypoint, request={"InputDataConfig": channels})
    assert result.log == "12123!\n"


def test_a_model_may_be_left_unpacked_or_be_missing(process):
    output = {"S3OutputPath": "s3://results/", "CompressionType": "NONE"}
    entrypoint = {"ContainerEntrypoint": ["touch", "/opt/ml/model/weights"]}
    result = process.train("", algorithm=entrypoint, request={"OutputDataConfig": output})
    assert process.read(result.model_uri) == {"/weights": b""}

    result = process.train("", algorithm={"ContainerEntrypoint": ["true"]})
    assert (result.ending, result.model_uri) == ("completed", None)


def test_the_models_of_several_hosts_are_merged_under_awss_toolkit(container):
    code = "import os; open('/opt/ml/model/' + os.environ['SM_CURRENT_HOST'], 'w')"
    resources = {"InstanceType": "ml.m5.xlarge", "InstanceCount": 2}
    result = container.train(code, request={"ResourceConfig": resources}, time_limit=120)
    assert container.read_archive(result.model_uri) == {"algo-1": b"", "algo-2": b""}
