"""What a training script is given, by AWS's real training toolkit and by our launcher.

Each job runs in a folder that is laid out as SageMaker lays out /opt/ml.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from aws_cdk import CfnParameter
from hypothesis import given
from hypothesis import strategies as st

import sagekeel_cdk as sk
from sagekeel.pipeline.expressions import as_text
from sagekeel_cdk.pipeline.hyperparameters import for_toolkit

SKLEARN = sk.ContainerImage.sklearn("1.2-1")
PYTORCH = sk.ContainerImage.deep_learning("pytorch-training", "2.8.0-gpu-py312")
REPORT = """
import json, os, pathlib, sys
variables = {name: value for name, value in os.environ.items() if name.startswith("SM_")}
pathlib.Path(os.environ["REPORT"]).write_text(json.dumps([sys.argv[1:], variables]))
"""
# What AWS's framework images do. PyTorch's picks torchrun by this hyperparameter.
TOOLKIT = """
from sagemaker_training import entry_point, environment, runner
job = environment.Environment()
torchrun = job.additional_framework_parameters.get("sagemaker_torch_distributed_enabled")
kind = runner.RunnerType.TorchDistributed if torchrun else runner.RunnerType.Process
entry_point.run(
    job.module_dir, job.user_entry_point, job.to_cmd_args(), job.to_env_vars(), runner_type=kind
)
"""
TEXTS = {
    "version": "1.10",
    "commit": "1234e56",
    "nothing": "null",
    "yes": "true",
    "nan": "NaN",
    "padded": " 7 ",
    "object": '{"a": 1}',
    "quoted": '"x"',
    "pattern": r"\d+",
    "words": "two words 准备",
    "empty": "",
    "long": "x" * 300,
}
OTHERS = {"k": 3, "eta": 1.0, "fast": True, "layers": [1, "a"], "by-class": {"b": 2, "a": 1}}
# Loopback names, so that no look-up leaves the machine.
HOSTS = ["localhost", "127.0.0.2"]


@pytest.fixture
def script(tmp_path):
    (tmp_path / "train.py").write_text(REPORT)
    return tmp_path / "train.py"


@pytest.fixture
def run(tmp_path):
    """Runs a step's job, and gives the script's arguments and SM_* variables."""
    root = tmp_path / "ml"
    report = tmp_path / "report.json"

    def run(result, step, parameters=(), hosts=HOSTS[:1], path=None):
        request = started(result, step, dict(parameters))
        request = json.loads(json.dumps(request).replace("/opt/ml", str(root)))
        shutil.rmtree(root, ignore_errors=True)
        lay_out(root, result, request, hosts)
        algorithm = request["AlgorithmSpecification"]
        command = algorithm.get("ContainerEntrypoint", [sys.executable, "-c", TOOLKIT])
        environment = {
            "PATH": path or f"{tmp_path}/bin:{Path(sys.executable).parent}:{os.defpath}",
            "REPORT": str(report),
            "TMPDIR": str(tmp_path),
            "TRAINING_JOB_NAME": "job",
            "SAGEMAKER_BASE_DIR": str(root),
            "SM_STUDIO_LOCAL_MODE": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            **request.get("Environment", {}),
        }
        subprocess.run(
            command + algorithm.get("ContainerArguments", []), env=environment, check=True
        )
        return json.loads(report.read_text().replace(str(root), "/opt/ml"))

    return run


def started(result, step, given):
    """The step's request, with the expressions in its hyperparameters worked out."""
    values = {each["Name"]: each.get("DefaultValue") for each in result.definition()["Parameters"]}
    values |= given

    def resolve(value):
        match value:
            case {"Get": path}:
                return as_text(values[path.removeprefix("Parameters.")])
            case {"Std:Join": {"On": on, "Values": parts}}:
                return on.join(map(resolve, parts))
        return value

    request = result.request(step)
    sent = request.get("HyperParameters", {})
    return request | {"HyperParameters": {name: resolve(value) for name, value in sent.items()}}


def lay_out(root, result, request, hosts):
    for folder in ("input/config", "model", "output/data"):
        (root / folder).mkdir(parents=True)
    channels = {}
    for channel in request["InputDataConfig"]:
        name = channel["ChannelName"]
        uri = channel["DataSource"]["S3DataSource"]["S3Uri"]
        channels[name] = {"TrainingInputMode": "File"}
        (root / "input/data" / name).mkdir(parents=True)
        if not uri.startswith("s3://in/"):
            (root / "input/data" / name / Path(uri).name).write_bytes(result.uploaded(uri))
    resources = {
        "current_host": hosts[-1],
        "hosts": hosts,
        "network_interface_name": "eth0",
        "current_instance_type": "ml.m5.xlarge",
        "current_group_name": "homogeneousCluster",
        "instance_groups": [{"instance_group_name": "homogeneousCluster", "hosts": hosts}],
    }
    files = {
        "hyperparameters": request["HyperParameters"],
        "inputdataconfig": channels,
        "resourceconfig": resources,
    }
    for name, content in files.items():
        (root / f"input/config/{name}.json").write_text(json.dumps(content))


def flags(arguments):
    return dict(zip(arguments[::2], arguments[1::2], strict=True))


def both(job, image=SKLEARN, **options):
    """The same step in an image with the toolkit, and in one without."""
    return (
        sk.TrainingStep("Toolkit", **job | {"image": image}, **options),
        sk.TrainingStep("Launcher", **job, **options),
    )


def test_text_stays_text_from_literals_parameters_joins_and_tokens(
    stack, deployed, job, script, run
):
    version = sk.ParameterString("Version", "1")
    hyperparameters = {
        **TEXTS,
        "parameter": version,
        "regex": sk.ParameterString("Regex", r"\w+\n"),
        "joined": sk.Join(".", [sk.ParameterInteger("Major", 2), "10"]),
        "joined-json": sk.Join("", ['{"v": "', version, '"}']),
        "token": CfnParameter(stack, "Plain").value_as_string,
        "token-json": CfnParameter(stack, "Json").value_as_string,
    }
    sk.Pipeline(stack, "P", steps=both(job, code=script, hyperparameters=hyperparameters))
    result = deployed(stack, Plain="3.10", Json='["a\\n"]')
    expected = {
        **TEXTS,
        "parameter": "1e3",
        "regex": r"\w+\n",
        "joined": "2.10",
        "joined-json": '{"v": "1e3"}',
        "token": "3.10",
        "token-json": '["a\\n"]',
    }
    for step in ("Toolkit", "Launcher"):
        arguments, variables = run(result, step, {"Version": "1e3"})
        assert flags(arguments) == {f"--{name}": text for name, text in expected.items()}
        assert json.loads(variables["SM_HPS"]) == expected
    assert result.warnings == ""


@given(st.text() | st.floats().map(json.dumps) | st.text('"\\ 0e.-[]nul'))
def test_the_toolkits_decoding_gives_any_text_back(text):
    sent = for_toolkit("name", text)
    try:
        assert json.loads(sent) == text
    except ValueError:
        assert sent == text


def test_our_launcher_gives_a_script_what_the_toolkit_gives_it(built, job, script, run):
    hyperparameters = {
        **TEXTS,
        **OTHERS,
        "flag": sk.ParameterBoolean("Flag", False),
        "rate": sk.ParameterFloat("Rate", 0.00001),
        "sagemaker_own": "1",
    }
    inputs = {"train": "s3://in/rows", "held-out": "s3://in/more"}
    result = built(*both(job, code=script, inputs=inputs, hyperparameters=hyperparameters))
    their_arguments, theirs = run(result, "Toolkit", hosts=HOSTS)
    our_arguments, ours = run(result, "Launcher", hosts=HOSTS)
    assert our_arguments == their_arguments
    assert flags(our_arguments)["-k"] == "3"
    assert flags(our_arguments)["--flag"] == "False"

    assert ours.pop("SM_CHANNEL_HELD_OUT") == ours["SM_CHANNEL_HELD-OUT"]
    our_job = json.loads(ours.pop("SM_TRAINING_ENV"))
    their_job = json.loads(theirs.pop("SM_TRAINING_ENV"))
    # The toolkit's is the archive that it unpacks; ours is that file's folder.
    assert theirs.pop("SM_MODULE_DIR").startswith(ours.pop("SM_MODULE_DIR"))
    assert ours == theirs
    about_the_toolkit = {"module_dir", "distribution_hosts"}
    about_the_toolkit |= {key for key in their_job if "smddp" in key or "modelparallel" in key}
    for key in their_job.keys() - about_the_toolkit:
        assert our_job[key] == their_job[key], key


def test_our_launcher_leaves_the_request_and_the_users_own_settings_alone(built, job, script, run):
    step = sk.TrainingStep(
        "Train",
        code=script,
        hyperparameters={"version": "1.10"},
        container_arguments=["--", "own"],
        environment={"SM_MODEL_DIR": "/elsewhere"},
        **job,
    )
    result = built(step)
    assert result.request("Train")["HyperParameters"] == {"version": "1.10"}
    arguments, variables = run(result, "Train")
    assert arguments == ["--", "own"]
    assert variables["SM_MODEL_DIR"] == "/elsewhere"
    assert variables["SM_HP_VERSION"] == "1.10"


@pytest.mark.parametrize("has_python", [True, False])
def test_a_shell_script_gets_the_same_flags_with_or_without_python(
    built, job, run, tmp_path, has_python
):
    (tmp_path / "report.py").write_text(REPORT)
    (tmp_path / "train.sh").write_text(f'exec {sys.executable} {tmp_path}/report.py "$@"')
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bash").symlink_to(shutil.which("bash"))
    hyperparameters = {**OTHERS, "version": "1.10", "sagemaker_own": 1}
    code = tmp_path / "train.sh"
    result = built(sk.TrainingStep("Train", code=code, hyperparameters=hyperparameters, **job))
    arguments, variables = run(result, "Train", path=None if has_python else f"{tmp_path}/bin")
    assert arguments == [
        *("--by-class", "a=1,b=2", "--eta", "1.0", "--fast", "True", "-k", "3"),
        *("--layers", "[1, 'a']", "--version", "1.10"),
    ]
    assert variables["SM_MODEL_DIR"] == "/opt/ml/model"
    assert ("SM_HOSTS" in variables) == has_python


@pytest.mark.parametrize("hosts", [HOSTS[:1], HOSTS], ids=["one host", "two hosts"])
def test_torchrun_is_started_as_the_toolkit_starts_it(built, job, script, run, tmp_path, hosts):
    recorder = tmp_path / "bin/torchrun"
    recorder.parent.mkdir()
    recorder.write_text(f"#!{sys.executable}\n{REPORT}")
    recorder.chmod(0o755)
    options = {"code": script, "torchrun": True, "hyperparameters": {"epochs": 2}}
    result = built(*both(job, PYTORCH, **options))
    theirs, _ = run(result, "Toolkit", hosts=hosts)
    ours, _ = run(result, "Launcher", hosts=hosts)
    assert theirs[:2] == ["--nnodes", str(len(hosts))]
    assert [word.removeprefix("/opt/ml/input/data/code/") for word in ours] == theirs


def test_built_in_algorithms_and_sagemakers_own_keys_are_sent_as_they_are(built, job, script):
    xgboost = job | {"image": sk.ContainerImage.xgboost("1.7-1")}
    given = {"num_round": "50", "eta": sk.ParameterString("Eta", "0.2")}
    own_key = {"sagemaker_container_log_level": "20"}
    result = built(
        sk.TrainingStep("BuiltIn", hyperparameters=given, **xgboost),
        sk.TrainingStep("Script", code=script, hyperparameters=given | own_key, **xgboost),
    )
    sent = result.request("BuiltIn")["HyperParameters"]
    assert sent == {"num_round": "50", "eta": {"Get": "Parameters.Eta"}}
    sent = result.request("Script")["HyperParameters"]
    assert (sent["num_round"], sent["sagemaker_container_log_level"]) == ('"50"', "20")


def test_a_tuned_scripts_categories_stay_text(built, job, script):
    tune = sk.TuningStep(
        "Tune",
        **job | {"image": SKLEARN},
        code=script,
        ranges={"version": sk.Range.categorical(["1.10", "latest", 2])},
        metrics={"loss": "loss=(.*)"},
        minimize="loss",
        strategy="Grid",
    )
    ranges = built(tune).request("Tune")["HyperParameterTuningJobConfig"]["ParameterRanges"]
    assert ranges["CategoricalParameterRanges"][0]["Values"] == ['"1.10"', "latest", "2"]


def test_a_parameter_whose_text_cannot_reach_the_script_is_refused(job, script):
    hyperparameters = {"config": sk.ParameterString("Config", '{"a": 1}')}
    with pytest.raises(ValueError, match="would decode as JSON"):
        both(job, code=script, hyperparameters=hyperparameters)
