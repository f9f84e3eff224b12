"""`start.py train` or `start.py serve`: what one of AWS's framework images does with that word.

A test holds the arguments and variables equal to those of AWS's training toolkit.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

CODE = Path("/opt/ml/code")
CONFIG = Path("/opt/ml/input/config")
FAILURE = Path("/opt/ml/output/failure")

# The hyperparameters that the toolkit reads itself. Other sagemaker_* ones are the framework's.
TOOLKIT_KEYS = {
    "_tuning_objective_metric",
    "sagemaker_container_log_level",
    "sagemaker_enable_cloudwatch_metrics",
    "sagemaker_job_name",
    "sagemaker_program",
    "sagemaker_region",
    "sagemaker_s3_output",
    "sagemaker_submit_directory",
}


class ScriptError(Exception):
    """Its text goes into the job's failure file."""


def train() -> None:
    given = {name: parsed(text) for name, text in read_config("hyperparameters").items()}
    program = os.environ.get("SAGEMAKER_PROGRAM") or str(given["sagemaker_program"])
    source = str(given.get("sagemaker_submit_directory", CODE))
    fetch_code(source)
    arguments = command_line(script_hyperparameters(given))
    if program.endswith(".py") and (CODE / "setup.py").exists():
        pip_install(".", *requirements(CODE))
        command = [sys.executable, "-m", program.removesuffix(".py")]
    elif program.endswith(".py"):
        pip_install(*requirements(CODE))
        command = [sys.executable, program]
    else:
        (CODE / program).chmod(0o777)
        command = ["/bin/sh", "-c", '"$0" "$@"', f"./{program}"]
    os.environ.update(training_variables(given, program, source))
    run([*command, *arguments], "ExecuteUserScriptError")


def serve() -> None:
    source = os.environ.get("SAGEMAKER_SUBMIT_DIRECTORY") or "/opt/ml/model/code"
    fetch_code(source)
    pip_install(*requirements(CODE))
    os.chdir(CODE)
    os.execv(sys.executable, [sys.executable, str(Path(__file__).with_name("model_server.py"))])


def fetch_code(source: str) -> None:
    """Puts an archive in S3, or a local archive, folder or file, into /opt/ml/code."""
    CODE.mkdir(parents=True, exist_ok=True)
    if any(CODE.iterdir()):
        return
    if source.startswith("s3://"):
        import boto3  # Here, as it is slow to import and only this case needs it.

        bucket, _, key = source.removeprefix("s3://").partition("/")
        with tempfile.NamedTemporaryFile() as archive:
            shutil.copyfileobj(
                boto3.client("s3").get_object(Bucket=bucket, Key=key)["Body"], archive
            )
            archive.flush()
            unpack(archive.name)
    elif Path(source).is_dir():
        shutil.copytree(source, CODE, dirs_exist_ok=True)
    elif tarfile.is_tarfile(source):
        unpack(source)
    else:
        shutil.copy2(source, CODE)


def unpack(archive: str) -> None:
    with tarfile.open(archive, "r:gz") as opened:
        opened.extractall(CODE, filter="data")


def requirements(folder: Path) -> list[str]:
    return ["-r", "requirements.txt"] if (folder / "requirements.txt").exists() else []


def pip_install(*arguments: str) -> None:
    if arguments:
        run([sys.executable, "-m", "pip", "install", *arguments], "InstallRequirementsError")


def run(command: list[str], error_name: str) -> None:
    code = subprocess.run(command, cwd=CODE, check=False).returncode
    if code < 0:
        code = 128 - code  # As a shell reports a signal.
    if code:
        shown = " ".join(command)
        raise ScriptError(f'{error_name}:\nExitCode {code}\nErrorMessage ""\nCommand "{shown}"')


def read_config(name: str) -> Any:
    return json.loads((CONFIG / f"{name}.json").read_text())


def parsed(text: Any) -> Any:
    try:
        return json.loads(str(text))
    except ValueError:
        return text


def script_hyperparameters(given: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in given.items()
        if name not in TOOLKIT_KEYS and not name.startswith("sagemaker_")
    }


def command_line(hyperparameters: dict[str, Any]) -> list[str]:
    arguments = []
    for name, value in sorted(hyperparameters.items()):
        arguments.append(f"-{name}" if len(name) == 1 else f"--{name}")
        if isinstance(value, dict):
            arguments.append(",".join(f"{key}={item}" for key, item in sorted(value.items())))
        else:
            arguments.append("" if value is None else str(value))
    return arguments


def training_variables(given: dict[str, Any], program: str, source: str) -> dict[str, str]:
    resources = read_config("resourceconfig")
    channels = read_config("inputdataconfig")
    channel_folders = {name: f"/opt/ml/input/data/{name}" for name in channels}
    hyperparameters = script_hyperparameters(given)
    framework_parameters = {
        name: value
        for name, value in given.items()
        if name not in TOOLKIT_KEYS and name not in hyperparameters
    }
    groups = {group["instance_group_name"]: group for group in resources["instance_groups"]}
    # Each of these is both a variable of its own and a key of SM_TRAINING_ENV.
    facts = {
        "current_host": resources["current_host"],
        "current_instance_group": resources["current_group_name"],
        "current_instance_group_hosts": groups[resources["current_group_name"]]["hosts"],
        "current_instance_type": resources["current_instance_type"],
        "distribution_instance_groups": [],
        "framework_module": None,
        "hosts": resources["hosts"],
        "input_config_dir": str(CONFIG),
        "input_data_config": channels,
        "input_dir": "/opt/ml/input",
        "instance_groups": list(groups),
        "instance_groups_dict": groups,
        "is_hetero": len(groups) > 1,
        "log_level": given.get("sagemaker_container_log_level", 20),
        "model_dir": "/opt/ml/model",
        "module_dir": source,
        "module_name": program.removesuffix(".py"),
        "network_interface_name": resources["network_interface_name"],
        "num_cpus": os.cpu_count(),
        "num_gpus": len(list(Path("/dev").glob("nvidia[0-9]*"))),
        "num_neurons": 0,
        "output_data_dir": "/opt/ml/output/data",
        "output_dir": "/opt/ml/output",
        "output_intermediate_dir": "/opt/ml/output/intermediate",
        "resource_config": resources,
        "user_entry_point": program,
    }
    training_env = {
        **facts,
        "additional_framework_parameters": framework_parameters,
        "channel_input_dirs": channel_folders,
        "distribution_hosts": [],
        "hyperparameters": hyperparameters,
        "is_master": resources["current_host"] == resources["hosts"][0],
        "job_name": os.environ["TRAINING_JOB_NAME"],
        "master_hostname": resources["hosts"][0],
    }
    values = {
        **facts,
        **{f"channel_{name}": folder for name, folder in channel_folders.items()},
        **{f"hp_{name}": value for name, value in hyperparameters.items()},
        "channels": sorted(channels),
        "framework_params": framework_parameters,
        "hps": hyperparameters,
        "training_env": training_env,
        "user_args": command_line(hyperparameters),
    }
    return {f"SM_{name.upper()}": as_variable(value) for name, value in values.items()}


def as_variable(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def main() -> None:
    try:
        {"train": train, "serve": serve}[sys.argv[1]]()
    except Exception as error:  # noqa: BLE001  Whatever it is, it becomes the failure reason.
        text = str(error) if isinstance(error, ScriptError) else f"Framework Error: {error!r}"
        if FAILURE.parent.is_dir() and not FAILURE.exists():
            FAILURE.write_text(text)
        sys.exit(text)


if __name__ == "__main__":
    main()
