"""Each entry point is really run, in a folder that is laid out like a container's."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from sagekeel_cdk import ClarifyCheckStep, Pipeline, ProcessingStep, Range, TrainingStep, TuningStep

XGBOOST = "450853457545.dkr.ecr.cn-north-1.amazonaws.com.cn/sagemaker-xgboost:1.7-1"
REPORT = "import json, sys; print(json.dumps(sys.argv[1:]))"


@pytest.fixture
def project(tmp_path):
    files = {
        "main.py": "import lib.report",
        "lib/report.py": REPORT,
        "run.sh": "exec python3 main.py from-shell",
        ".env": "SECRET=1",
        "lib/__pycache__/report.pyc": "",
        "env/pyvenv.cfg": "",
    }
    for name, text in files.items():
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text(text)
    return tmp_path / "project"


@pytest.fixture
def run(tmp_path):
    def run(result, step):
        request = result.request(step)
        app = request["AppSpecification"]
        (code,) = (each["S3Input"] for each in request["ProcessingInputs"])
        uri = code["S3Uri"]
        folder = code["LocalPath"]
        target = Path(f"{tmp_path}{folder}", uri.rpartition("/")[2])
        target.parent.mkdir(parents=True)
        target.write_bytes(result.uploaded(uri))
        command = [
            part.replace("/opt/ml", f"{tmp_path}/opt/ml") for part in app["ContainerEntrypoint"]
        ]
        environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "TMPDIR": str(tmp_path),
        }
        return json.loads(
            subprocess.check_output(command + app.get("ContainerArguments", []), env=environment)
        )

    return run


def code_channel(request):
    (channel,) = (each for each in request["InputDataConfig"] if each["ChannelName"] == "code")
    return channel["DataSource"]["S3DataSource"]["S3Uri"]


def names_in(archive):
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as opened:
        return opened.getnames()


@pytest.mark.parametrize("name", ["prepare.py", "my $(job) 准备.py"])
def test_a_script_runs_with_its_arguments(built, job, run, tmp_path, name):
    (tmp_path / name).write_text(REPORT)
    result = built(
        ProcessingStep("Work", code=tmp_path / name, container_arguments=["--split", 0.8], **job)
    )
    assert run(result, "Work") == ["--split", "0.8"]


def test_a_folder_runs_with_its_imports_and_arguments_stay_text(built, job, run, project):
    arguments = ["two words", "$(id) 'a' \"b\""]
    result = built(
        ProcessingStep(
            "Work", code=project, entry_point="main.py", container_arguments=arguments, **job
        )
    )
    assert run(result, "Work") == arguments


def test_a_shell_script_in_a_folder_runs(built, job, run, project):
    result = built(ProcessingStep("Work", code=project, entry_point="run.sh", **job))
    assert run(result, "Work") == ["from-shell"]


def test_aws_framework_images_start_the_script_themselves(built, project):
    options = {"image": XGBOOST, "instance_type": "ml.m5.large", "code": project / "main.py"}
    tune = TuningStep(
        "Tune", ranges={"depth": Range.integer(1, 5)}, minimize="loss", max_jobs=2, **options
    )
    result = built(TrainingStep("Train", **options), tune)
    train = result.request("Train")
    assert "ContainerEntrypoint" not in train["AlgorithmSpecification"]
    assert train["HyperParameters"] == {
        "sagemaker_program": "main.py",
        "sagemaker_submit_directory": "/opt/ml/input/data/code/"
        + code_channel(train).rpartition("/")[2],
        "sagemaker_region": "cn-north-1",
    }
    assert names_in(result.uploaded(code_channel(train))) == ["main.py"]
    assert (
        result.request("Tune")["TrainingJobDefinition"]["StaticHyperParameters"]
        == train["HyperParameters"]
    )
    assert result.granting(
        "P/JobRole", "s3:GetObject", code_channel(train).replace("s3://", "arn:aws-cn:s3:::")
    )


def test_a_folders_archive_leaves_secrets_and_clutter_out_and_changes_only_with_the_code(
    new_stack, deployed, job, project
):
    def upload():
        Pipeline(
            stack := new_stack(),
            "P",
            steps=[TrainingStep("Train", code=project, entry_point="main.py", **job)],
        )
        result = deployed(stack)
        uri = code_channel(result.request("Train"))
        return uri, names_in(result.uploaded(uri))

    uri, names = upload()
    assert names == ["lib/report.py", "main.py", "run.sh"]
    os.utime(project / "main.py", (1, 1))
    assert upload()[0] == uri
    (project / "main.py").write_text("changed")
    assert upload()[0] != uri


def test_clarifys_configuration_is_uploaded_under_the_name_that_it_looks_for(built, job):
    config = {"dataset_type": "text/csv"}
    result = built(
        ClarifyCheckStep(
            "Bias",
            check_type="DATA_BIAS",
            data="s3://in/a",
            analysis_config=config,
            group="g",
            **job,
        )
    )
    uri = result.request("Bias")["ProcessingInputs"][0]["S3Input"]["S3Uri"]
    assert uri.endswith("/analysis_config.json")
    assert json.loads(result.uploaded(uri)) == config


def test_code_in_s3_is_used_where_it_is(built, job):
    result = built(ProcessingStep("Work", code="s3://code/v1/prepare.R", **job))
    entry_point = result.request("Work")["AppSpecification"]["ContainerEntrypoint"]
    assert entry_point == ["Rscript", "/opt/ml/processing/input/code/prepare.R"]
    assert result.granting("P/JobRole", "s3:GetObject", "arn:aws-cn:s3:::code/v1/prepare.R")


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        ("missing.py", {}, "there is no"),
        (".", {}, "Name its script with entry_point"),
        (".", {"entry_point": "mian.py"}, "not among the files"),
        (".", {"entry_point": ".env"}, "not among the files"),
        ("lib", {"entry_point": "../main.py"}, "not among the files"),
        ("main.py", {"entry_point": "main.py"}, "Leave entry_point out"),
        (".env", {}, "Say so with command"),
        ("main.py", {"inputs": {"code": "s3://b/k"}}, "Rename it"),
    ],
)
def test_code_that_could_not_run_raises_in_the_call(job, project, code, options, message):
    with pytest.raises(ValueError, match=message):
        ProcessingStep("Work", code=project / code, **options, **job)


@pytest.mark.parametrize(("target", "message"), [("..", "leads back"), ("gone", "cannot be read")])
def test_a_link_that_cannot_be_followed_raises(job, project, target, message):
    (project / "lib" / "link").symlink_to(target)
    with pytest.raises(ValueError, match=message):
        ProcessingStep("Work", code=project, entry_point="main.py", **job)


def test_tuning_refuses_code_that_nothing_would_start(job, project):
    ranges = {"depth": Range.integer(1, 5)}
    with pytest.raises(ValueError, match="set script_mode=True"):
        TuningStep(
            "Tune", code=project / "main.py", ranges=ranges, minimize="loss", max_jobs=2, **job
        )
