import json
import textwrap

import boto3
import pytest

from sagekeel_cli import main


@pytest.fixture
def run(local_aws, make):
    """Runs these steps as a pipeline."""

    def run(*steps, faults=(), values=None, **keys):
        local_aws.add_pipeline(make.pipeline(*steps, **keys))
        local_aws.fault(*faults)
        return local_aws.run(parameters=values)

    return run


@pytest.fixture
def sagemaker(local_aws):
    """A client as users make one."""
    return boto3.client("sagemaker")


@pytest.fixture
def sagekeel(capsys):
    """Runs a command, and gives its status, its output and its errors."""

    def sagekeel(*arguments):
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return status, json.loads(out) if "json" in arguments else out, err

    return sagekeel


@pytest.fixture
def command(sagekeel, tmp_path):
    """Like `sagekeel`, on a file of that content."""

    def command(name, content, *flags):
        file = tmp_path / "nightly.json"
        file.write_text(json.dumps(content))
        return sagekeel(name, file, *flags)

    return command


class CodedSteps:
    """Steps that run the Python given to them, once `folder` is at s3://code/."""

    def __init__(self, make, folder):
        self.folder = folder
        self._make = make
        folder.mkdir()

    def training(self, code, *policies, name="Train", metrics=None, **arguments):
        algorithm = self._make.training_request()["AlgorithmSpecification"]
        algorithm["ContainerEntrypoint"] = ["python3", f"/opt/ml/input/data/code/{name}.py"]
        if metrics:
            algorithm["MetricDefinitions"] = [
                {"Name": metric, "Regex": regex} for metric, regex in metrics.items()
            ]
        source = {"S3DataType": "S3Prefix", "S3Uri": self._save(name, code)}
        arguments |= {
            "AlgorithmSpecification": algorithm,
            "InputDataConfig": [{"ChannelName": "code", "DataSource": {"S3DataSource": source}}],
        }
        return self._make.training(name, *policies, arguments=arguments)

    def processing(self, code, name="Prepare", inputs=None, **keys):
        """What the code writes to /opt/ml/processing/out goes to s3://results/report."""
        step = self._make.processing(name, **keys)
        entry_point = ["python3", f"/opt/ml/processing/code/{name}.py"]
        step["Arguments"]["AppSpecification"]["ContainerEntrypoint"] = entry_point
        step["Arguments"]["ProcessingInputs"] = [
            {
                "InputName": key,
                "S3Input": {
                    "S3Uri": uri,
                    "LocalPath": f"/opt/ml/processing/{key}",
                    "S3DataType": "S3Prefix",
                    "S3InputMode": "File",
                },
            }
            for key, uri in {"code": self._save(name, code), **(inputs or {})}.items()
        ]
        return step

    def _save(self, name, code):
        (self.folder / f"{name}.py").write_text(textwrap.dedent(code))
        return f"s3://code/{name}.py"


@pytest.fixture
def coded(make, tmp_path):
    return CodedSteps(make, tmp_path / "code")


@pytest.fixture
def run_code(run, coded, local_aws):
    """Like `run`, but the steps run their own code."""

    def run_code(*steps, **options):
        local_aws.upload("s3://code/", coded.folder)
        local_aws.step("*", run="process")
        return run(*steps, **options)

    return run_code


@pytest.fixture
def cdk_out(tmp_path):
    """Writes a cdk.out. Each stack is its name, its account and its resources."""

    def write(*stacks):
        folder = tmp_path / "cdk.out"
        folder.mkdir(exist_ok=True)
        artifacts = {}
        for name, account, resources in stacks:
            file = f"{name}-{account}.template.json"
            (folder / file).write_text(json.dumps({"Resources": resources}))
            artifacts[f"{name}-{account}"] = {
                "type": "aws:cloudformation:stack",
                "environment": f"aws://{account}/us-east-1",
                "properties": {"templateFile": file, "stackName": name},
            }
        (folder / "manifest.json").write_text(json.dumps({"version": "1", "artifacts": artifacts}))
        return folder

    return write
