"""Rules on a processing job, and on the check steps that run one."""

from sagekeel.nested import merged

from .valid_steps import (
    GPU,
    S3,
    step,
)


def inputs(*changes, **more):
    listed = []
    for index, change in enumerate(changes):
        source = S3 | {"LocalPath": f"/opt/ml/processing/{index}"}
        listed.append(merged({"InputName": f"in{index}", "S3Input": source}, change))
    return step("Processing", ProcessingInputs=listed, **more)


def outputs(**change):
    target = {"S3Uri": "s3://a/b", "LocalPath": "/opt/ml/processing/o", "S3UploadMode": "EndOfJob"}
    return {"Outputs": [merged({"OutputName": "out", "S3Output": target}, change)]}


def cluster(**changes):
    return step("Processing", ProcessingResources={"ClusterConfig": changes})


BROKEN = [
    (
        "input and output names differ",
        "SK262",
        inputs({}, ProcessingOutputConfig=outputs(OutputName="in0")),
    ),
    ("local paths differ", "SK262", inputs({}, {"S3Input": {"LocalPath": "/opt/ml/processing/0"}})),
    ("an input has a local path", "SK261", inputs({"S3Input": {"LocalPath": None}})),
    (
        "an input's path is under processing",
        "SK263",
        inputs({"S3Input": {"LocalPath": "/opt/ml/processing2"}}),
    ),
    (
        "an output's path is under processing",
        "SK263",
        inputs(ProcessingOutputConfig=outputs(S3Output={"LocalPath": "/out"})),
    ),
    ("an input has one source", "SK261", inputs({"S3Input": None})),
    (
        "a dataset has one query",
        "SK261",
        inputs({"S3Input": None, "DatasetDefinition": {"LocalPath": "/opt/ml/processing/d"}}),
    ),
    ("an input's Gzip needs Pipe", "SK260", inputs({"S3Input": {"S3CompressionType": "Gzip"}})),
    ("an output has one target", "SK261", inputs(ProcessingOutputConfig=outputs(S3Output=None))),
    (
        "a feature store output is AppManaged",
        "SK260",
        inputs(
            ProcessingOutputConfig=outputs(
                S3Output=None, FeatureStoreOutput={"FeatureGroupName": "f"}
            )
        ),
    ),
    (
        "a processing type or preferences",
        "SK260",
        cluster(InstancePreferences=[{"InstanceType": GPU}]),
    ),
    (
        "no processing volume key on local storage",
        "SK266",
        cluster(InstanceType=GPU, VolumeKmsKeyId="k"),
    ),
    (
        "a processing image is in ECR",
        "SK264",
        step("Processing", AppSpecification={"ImageUri": "python:3"}),
    ),
    (
        "no empty processing argument",
        "SK263",
        step("Processing", AppSpecification={"ContainerEntrypoint": ["sh", ""]}),
    ),
    ("a processing volume fits the disks", "SK266", cluster(InstanceType=GPU, VolumeSizeInGB=251)),
    ("a check has a baseline", "SK268", step("QualityCheck", {"ModelPackageGroupName": None})),
    (
        "a skipped check registers one",
        "SK268",
        step(
            "QualityCheck",
            {"ModelPackageGroupName": None, "SkipCheck": True, "RegisterNewBaseline": False},
        ),
    ),
    ("a check's type is its own", "SK263", step("ClarifyCheck", {"CheckType": "DATA_QUALITY"})),
    (
        "Clarify reaches its model",
        "SK260",
        step("ClarifyCheck", NetworkConfig={"EnableNetworkIsolation": True}),
    ),
    ("an input's prefix is no pattern", "SK269", inputs({"S3Input": {"S3Uri": "s3://a/*.csv"}})),
]
VALID = [
    [inputs({"AppManaged": True, "S3Input": {"LocalPath": None}})],
    [inputs({"S3Input": {"LocalPath": "/stand-in"}})],
    [
        step(
            "QualityCheck",
            {"ModelPackageGroupName": None, "SkipCheck": True, "RegisterNewBaseline": True},
        )
    ],
]
