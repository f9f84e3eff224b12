"""Rules on the channels through which a training job gets its data."""

from sagekeel.pipeline.fields import Fields, Problems, distinct
from sagekeel.pipeline.request_codes import CONFLICT, DOUBTFUL, NOT_ALLOWED
from sagekeel.problems import shown


def channel_problems(channels: list[Fields], job_mode: str | None) -> Problems:
    yield from distinct(channels, "ChannelName")
    by_mode = {}
    for channel in channels:
        mode = channel.text("InputMode", default=job_mode)
        by_mode[mode] = channel
        source = channel["DataSource"]["S3DataSource"]
        yield from licence_problems(source)
        yield from wildcard_problems(source)
        yield from _manifest_problems(source, mode)
        if mode in ("File", "FastFile") and channel.value("CompressionType") == "Gzip":
            complaint = f"has no effect in {mode} mode: SageMaker unpacks only in Pipe mode."
            yield channel.problem(DOUBTFUL, "CompressionType", complaint)
    if "Pipe" in by_mode and "FastFile" in by_mode:
        complaint = "is Pipe, and another channel's is FastFile. One job cannot mix the two."
        yield by_mode["Pipe"].problem(CONFLICT, "InputMode", complaint)


def licence_problems(source: Fields) -> Problems:
    """`source` is data in S3, which may be a gated model."""
    if source.has("ModelAccessConfig") and source["ModelAccessConfig"].value("AcceptEula") is False:
        complaint = "is false; SageMaker gives the model only to those who accept its licence."
        yield source["ModelAccessConfig"].problem(NOT_ALLOWED, "AcceptEula", complaint)


def wildcard_problems(source: Fields) -> Problems:
    """`source` is data in S3. A key may hold a *, but far more often a pattern was meant."""
    uri = source.value("S3Uri")
    if isinstance(uri, str) and "*" in uri:
        complaint = f"is {shown(uri)}; SageMaker takes a prefix, in which * matches only itself."
        yield source.problem(DOUBTFUL, "S3Uri", f"{complaint} End the URI before the *.")


def _manifest_problems(source: Fields, mode: str | None) -> Problems:
    data_type = source.value("S3DataType")
    if mode == "FastFile" and data_type in ("ManifestFile", "AugmentedManifestFile"):
        complaint = f"is {data_type}; FastFile mode reads only an S3Prefix. Use another mode."
        yield source.problem(CONFLICT, "S3DataType", complaint)
    elif mode == "File" and data_type == "AugmentedManifestFile":
        complaint = f"is {data_type}, which AWS's guide allows in File mode, but its API does not."
        yield source.problem(DOUBTFUL, "S3DataType", f"{complaint} Pipe mode is safe.")
