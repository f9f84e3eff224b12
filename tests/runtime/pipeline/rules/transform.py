"""Rules on a transform job."""

from .valid_steps import (
    GPU,
    KMEANS,
    MODEL_NAME,
    MODEL_SOURCE,
    container,
    step,
)


def joining(**output):
    source = {"ContentType": "text/csv; header=present", "SplitType": "Line"}
    target = {"Accept": "text/csv", "AssembleWith": "Line"} | output
    return step(
        "Transform",
        DataProcessing={"JoinSource": "Input"},
        TransformInput=source,
        TransformOutput=target,
    )


BROKEN = [
    ("at most 100 MB a request", "SK263", step("Transform", MaxPayloadInMB=101)),
    (
        "at most 100 MB in flight",
        "SK263",
        step("Transform", MaxPayloadInMB=26, MaxConcurrentTransforms=4),
    ),
    (
        "at most 100 instances",
        "SK263",
        step("Transform", TransformResources={"InstanceCount": 101}),
    ),
    (
        "no transform volume key on local storage",
        "SK266",
        step("Transform", TransformResources={"InstanceType": GPU, "VolumeKmsKeyId": "k"}),
    ),
    ("batching needs splitting", "SK269", step("Transform", BatchStrategy="MultiRecord")),
    (
        "a transform loads an archive",
        "SK260",
        container(ModelDataSource=MODEL_SOURCE),
        step("Transform", ModelName=MODEL_NAME),
    ),
    (
        "a built-in algorithm takes no stream",
        "SK260",
        container(Image=KMEANS, ModelDataUrl="s3://a/m.tar.gz"),
        step("Transform", ModelName=MODEL_NAME, MaxPayloadInMB=0),
    ),
    ("a join keeps the media type", "SK260", joining(Accept="application/json")),
    ("a join keeps the delimiter", "SK260", joining(AssembleWith="None")),
    ("a join names its delimiter", "SK269", joining(AssembleWith=None)),
    (
        "the data's prefix is no pattern",
        "SK269",
        step("Transform", TransformInput={"DataSource": {"S3DataSource": {"S3Uri": "s3://a/*"}}}),
    ),
]
VALID = [
    [step("Transform", MaxPayloadInMB=25, MaxConcurrentTransforms=4)],
    [joining()],
    [container(), step("Transform", ModelName=MODEL_NAME, MaxPayloadInMB=0)],
]
