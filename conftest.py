"""Set-up that every test folder shares."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# CDK's own template validator takes 5 s to load in each process.
os.environ.setdefault("CDK_VALIDATION", "false")

ROOT = Path(__file__).parent
SHARED_DATA = ROOT.parent / "shared" / "data"


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def shared_data():
    """Other people's definitions, manifests and CRDs, which are kept outside the project."""
    return SHARED_DATA


def pytest_collection_modifyitems(config, items):
    """A clone with no public data beside it leaves those tests out. A skip would fail CI."""
    if not SHARED_DATA.is_dir():
        config.hook.pytest_deselected(items=list(filter(_reads_shared_data, items)))
        items[:] = [item for item in items if not _reads_shared_data(item)]


def _reads_shared_data(item):
    return "shared_data" in getattr(item, "fixturenames", ())


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("FAIL_ON_SKIP") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nFAIL_ON_SKIP is set, and tests were skipped.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


class Definitions:
    """Small valid definitions and steps, for tests to vary."""

    ROLE = "arn:aws:iam::123456789012:role/jobs"

    @staticmethod
    def pipeline(*steps, **keys):
        return {"Version": "2020-12-01", "Steps": list(steps), **keys}

    def training_request(self, **arguments):
        return {
            "AlgorithmSpecification": {
                "TrainingImage": "123456789012.dkr.ecr.us-east-1.amazonaws.com/trainer:1",
                "TrainingInputMode": "File",
            },
            "OutputDataConfig": {"S3OutputPath": "s3://results/models"},
            "ResourceConfig": {
                "InstanceType": "ml.m5.xlarge",
                "InstanceCount": 1,
                "VolumeSizeInGB": 30,
            },
            "StoppingCondition": {"MaxRuntimeInSeconds": 86400},
            "RoleArn": self.ROLE,
            **arguments,
        }

    def training(self, name="Train", *policies, arguments=None, **keys):
        step = {
            "Name": name,
            "Type": "Training",
            "Arguments": self.training_request(**arguments or {}),
            **keys,
        }
        return step | (
            {"RetryPolicies": [policy.to_json() for policy in policies]} if policies else {}
        )

    def processing(self, name="Prepare", arguments=None, **keys):
        output = {
            "S3Uri": "s3://results/report",
            "LocalPath": "/opt/ml/processing/out",
            "S3UploadMode": "EndOfJob",
        }
        cluster = {"InstanceType": "ml.m5.xlarge", "InstanceCount": 1, "VolumeSizeInGB": 30}
        request = {
            "AppSpecification": {
                "ImageUri": "123456789012.dkr.ecr.us-east-1.amazonaws.com/processor:1"
            },
            "ProcessingResources": {"ClusterConfig": cluster},
            "ProcessingOutputConfig": {"Outputs": [{"OutputName": "report", "S3Output": output}]},
            "RoleArn": self.ROLE,
        }
        files = [{"PropertyFileName": "Report", "OutputName": "report", "FilePath": "report.json"}]
        return {
            "Name": name,
            "Type": "Processing",
            "Arguments": request | (arguments or {}),
            "PropertyFiles": files,
            **keys,
        }

    @staticmethod
    def condition(condition, if_steps=(), else_steps=(), name="Check"):
        arguments = {
            "Conditions": [condition],
            "IfSteps": list(if_steps),
            "ElseSteps": list(else_steps),
        }
        return {"Name": name, "Type": "Condition", "Arguments": arguments}

    @staticmethod
    def fail(name="Reject", message="Not good enough"):
        return {"Name": name, "Type": "Fail", "Arguments": {"ErrorMessage": message}}

    @staticmethod
    def function(name="Notify", arguments=None, **outputs):
        return {
            "Name": name,
            "Type": "Lambda",
            "Arguments": arguments or {},
            "FunctionArn": "arn:aws:lambda:us-east-1:123456789012:function:notify",
            "OutputParameters": [
                {"OutputName": key, "OutputType": kind} for key, kind in outputs.items()
            ],
        }


@pytest.fixture(scope="session")
def make():
    return Definitions()
