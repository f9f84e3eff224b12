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

from sagekeel.pipeline import launcher  # The runner puts a copy beside this file.

ROOT = Path("/opt/ml")
CODE = ROOT / "code"
FAILURE = ROOT / "output/failure"

# The hyperparameters that the toolkit reads itself. Other sagemaker_* ones are the framework's.
TOOLKIT_KEYS = {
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
    texts = json.loads((ROOT / "input/config/hyperparameters.json").read_text())
    given = {name: launcher.decoded(text) for name, text in texts.items()}
    program = os.environ.get("SAGEMAKER_PROGRAM") or str(given["sagemaker_program"])
    source = str(given.get("sagemaker_submit_directory", CODE))
    fetch_code(source)

    job = launcher.describe_job(ROOT, program, [])
    job["module_dir"] = source
    job["log_level"] = given.get("sagemaker_container_log_level", job["log_level"])
    for name in TOOLKIT_KEYS:
        job["additional_framework_parameters"].pop(name, None)

    if not program.endswith(".py"):
        (CODE / program).chmod(0o777)
        command = ["/bin/sh", "-c", '"$0" "$@"', f"./{program}"]
    elif (CODE / "setup.py").exists():
        pip_install(".", *requirements(CODE))
        command = [sys.executable, "-m", program.removesuffix(".py")]
    else:
        pip_install(*requirements(CODE))
        command = [sys.executable, program]
        if given.get("sagemaker_torch_distributed_enabled"):
            command[1:1] = ["-m", "torch.distributed.run", *launcher.torchrun_options(job)]

    os.environ.update(launcher.job_variables(job))
    search_path = [str(CODE), os.environ.get("PYTHONPATH", "")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    run([*command, *launcher.flags_of(job["hyperparameters"])], "ExecuteUserScriptError")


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
