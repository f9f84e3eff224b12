"""Where a job reads and writes in S3."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal

from sagekeel.problems import shown
from sagekeel_cdk.pipeline.expressions import Execution, Expression, Join, Text
from sagekeel_cdk.pipeline.render_context import Deferred, RenderContext

if TYPE_CHECKING:
    from aws_cdk.aws_s3 import IBucket
    from aws_cdk.aws_s3_assets import Asset

OUTPUT_ROOT = Deferred(RenderContext.output_root)
"""The pipeline's folder in its bucket."""


@dataclass(frozen=True)
class S3Prefix:
    """Objects in a CDK bucket. Unlike a URI, it also grants the use of the bucket's KMS key."""

    bucket: IBucket
    prefix: str = ""


type Location = Text | S3Prefix | IBucket | Asset
"""An s3:// URI, an expression that gives one, a bucket, a prefix in one, or an asset."""


@dataclass(frozen=True)
class Input:
    """A job's input, where a bare location does not say enough.

    Args:
        content_type: The MIME type, which AWS's built-in algorithms need. Only for training.
        sharded: Give each instance a share of the objects. By default each gets all.
        mode: File downloads the objects first; the others stream them.
        path: Its folder in a processing job. By default /opt/ml/processing/input/NAME.
    """

    location: Location
    _: KW_ONLY
    content_type: Text | None = None
    sharded: bool = False
    mode: Literal["File", "FastFile", "Pipe"] | None = None
    path: Text | None = None

    @property
    def distribution(self) -> str:
        return "ShardedByS3Key" if self.sharded else "FullyReplicated"


@dataclass(frozen=True)
class Output:
    """A processing job's output, where a bare location does not say enough.

    Args:
        location: By default the pipeline's bucket, apart for each execution.
        path: Its folder in the job. By default /opt/ml/processing/output/NAME.
    """

    location: Location | None = None
    _: KW_ONLY
    path: Text | None = None


type Inputs = Mapping[str, Location | Input]


def named_inputs(inputs: Inputs | None) -> dict[str, Input]:
    if not isinstance(inputs, Mapping | None):
        raise ValueError(
            f"inputs is {shown(inputs)}; it must map names to locations, as in "
            '{"train": "s3://..."}.'
        )
    return {
        name: given if isinstance(given, Input) else Input(given)
        for name, given in (inputs or {}).items()
    }


def s3_uri(location: Location | Deferred) -> Any:
    """A location as it stands in a step's JSON."""
    if isinstance(location, str | Expression | Deferred):
        return location
    if isinstance(location, S3Prefix):
        prefix = location.prefix.lstrip("/")
        return Deferred(lambda context: f"{context.bucket_uri(location.bucket)}/{prefix}")
    # Told apart by their methods, which costs no call into Node and no import.
    if hasattr(location, "add_resource_metadata"):
        asset: Any = location
        return s3_uri(S3Prefix(asset.bucket, asset.s3_object_key))
    if hasattr(location, "s3_url_for_object"):
        bucket: Any = location
        return s3_uri(S3Prefix(bucket))
    raise ValueError(
        f"{location!r} is not a place in S3. Give an s3:// URI, a bucket, an S3Prefix, or a "
        'step\'s output, such as prepare.output("train").'
    )


def optional_s3_uri(location: Location | None) -> Any:
    return None if location is None else s3_uri(location)


def output_uri(given: Location | None, *path: str) -> Any:
    """Where an output goes: by default, a prefix of the pipeline's that is this execution's alone.

    Caching still works. SageMaker leaves outputs out of the key, and a hit gives the earlier URI.
    """
    if given is None:
        return Join("/", [OUTPUT_ROOT, Execution.ID, *path])
    return s3_uri(given)


def data_uri(given: Location | None, *path: str) -> Any:
    """As `output_uri`, for what a later job reads as a prefix: train would match train_labels."""
    return output_uri(given, *path, "data")


def s3_data_source(location: Location | Deferred, **more: str) -> dict[str, Any]:
    return {"S3DataSource": {"S3DataType": "S3Prefix", "S3Uri": s3_uri(location), **more}}
