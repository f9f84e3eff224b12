"""Small jobs, run on local AWS with no pipeline around them."""

import io
import subprocess
import sys
import tarfile
import tempfile
import textwrap

import pytest

from sagekeel_harness.aws.local import LocalAws
from sagekeel_harness.jobs import JobSpec, run_job, s3

REGISTRY = "123456789012.dkr.ecr.us-east-1.amazonaws.com"


class Jobs:
    def __init__(self, aws, runtime, image):
        self.aws = aws
        self.runtime = runtime
        self.image = image

    def put(self, uri, content):
        s3.put(
            uri, io.BytesIO(content.encode() if isinstance(content, str) else content), "us-east-1"
        )

    def put_archive(self, uri, files):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for name, text in files.items():
                content = textwrap.dedent(text).encode() if isinstance(text, str) else text
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        self.put(uri, buffer.getvalue())

    def read(self, uri):
        """The objects under a prefix, by the rest of their keys, as boto3 sees them."""
        bucket, prefix = s3.split_uri(uri)
        client = self.aws.client("s3")
        if not s3.objects_under(uri):
            return {}
        listed = client.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]
        return {
            key.removeprefix(prefix): client.get_object(Bucket=bucket, Key=key)["Body"].read()
            for key in (each["Key"] for each in listed)
        }

    def read_archive(self, uri):
        with tarfile.open(fileobj=io.BytesIO(self.read(uri)[""]), mode="r:gz") as archive:
            return {
                each.name: archive.extractfile(each).read() for each in archive if each.isfile()
            }

    def spec(self, kind, request, **options):
        defaults = {
            "runtime": self.runtime,
            "image": self.image,
            "aws_environment": {
                name: value for name, value in self.aws.serve().items() if name.startswith("AWS_")
            },
        }
        arn = f"arn:aws:sagemaker:us-east-1:123456789012:{kind.lower()}-job/job-1"
        return JobSpec(kind=kind, request=request, arn=arn, name="Step", **defaults | options)

    def run(self, kind, request, stop=None, **options):
        return run_job(self.spec(kind, request, **options), stop)

    def process(self, code, inputs=(), upload_mode="EndOfJob", count=1, request=(), **options):
        """Runs Python code as a Processing job that uploads /opt/ml/processing/out to s3://results/."""
        self.put("s3://code/job.py", textwrap.dedent(code))
        sources = [{"S3Uri": "s3://code/job.py", "LocalPath": "/opt/ml/processing/code"}, *inputs]
        output = {
            "S3Uri": "s3://results/",
            "LocalPath": "/opt/ml/processing/out",
            "S3UploadMode": upload_mode,
        }
        whole = {
            "AppSpecification": {
                "ImageUri": f"{REGISTRY}/jobs:1",
                "ContainerEntrypoint": ["python3", "/opt/ml/processing/code/job.py"],
            },
            "ProcessingResources": {"ClusterConfig": {"InstanceCount": count}},
            "ProcessingInputs": [{"InputName": "data", "S3Input": each} for each in sources],
            "ProcessingOutputConfig": {"Outputs": [{"OutputName": "out", "S3Output": output}]},
        }
        return self.run("Processing", whole | dict(request), **options)

    def train(self, code, files=(), hyperparameters=(), algorithm=(), request=(), **options):
        """Runs Python code as a Training job in script mode, as the SDK's estimators write it."""
        self.put_archive("s3://code/sourcedir.tar.gz", {"train.py": code, **dict(files)})
        whole = {
            "AlgorithmSpecification": {
                "TrainingImage": f"{REGISTRY}/sagemaker-scikit-learn:1.4-2-cpu-py3",
                "TrainingInputMode": "File",
                **dict(algorithm),
            },
            "HyperParameters": {
                "sagemaker_program": '"train.py"',
                "sagemaker_submit_directory": '"s3://code/sourcedir.tar.gz"',
                **dict(hyperparameters),
            },
            "ResourceConfig": {"InstanceType": "ml.m5.xlarge", "InstanceCount": 1},
            "OutputDataConfig": {"S3OutputPath": "s3://results/models"},
        }
        return self.run("Training", whole | dict(request), **options)

    @staticmethod
    def channel(name, uri, distribution="FullyReplicated", **keys):
        source = {"S3Uri": uri, "S3DataType": "S3Prefix", "S3DataDistributionType": distribution}
        return {"ChannelName": name, "DataSource": {"S3DataSource": source}, **keys}


@pytest.fixture
def aws(tmp_path, monkeypatch):
    """Local AWS. A test that leaves a job's folder behind fails."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with LocalAws("us-east-1") as opened:
        yield opened
    assert not list(scratch.glob("sagekeel-*"))


@pytest.fixture
def process(aws):
    return Jobs(aws, "process", None)


@pytest.fixture(scope="session")
def image(root):
    """An image with Python, scikit-learn and AWS's training toolkit."""
    builder = root / "integ/tests/jobs/scikit_learn/build_image.py"
    return subprocess.check_output([sys.executable, builder], text=True).strip()


@pytest.fixture
def container(image, aws):
    return Jobs(aws, "container", image)


@pytest.fixture(params=["process", "container"])
def jobs(request):
    """Each runtime in turn."""
    return request.getfixturevalue(request.param)
