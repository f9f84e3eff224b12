"""Transform jobs: requests made of records, and outputs made of answers."""

import gzip

import pytest

from sagekeel import SagekeelError

SCRIPT = """
    def model_fn(folder):
        return open(f"{folder}/prefix").read()

    def transform_fn(model, body, content_type, accept):
        if "bad" in body:
            raise ValueError("A bad record")
        lines = body.splitlines()
        return "\\n".join(f"{model}{line}/{len(lines)}" for line in lines), accept
"""


def transform(jobs, files=None, source=(), output=(), **keys):
    jobs.put_archive(
        "s3://models/model.tar.gz", files or {"prefix": ">", "code/inference.py": SCRIPT}
    )
    request = {
        "ModelName": "model",
        "TransformInput": {
            "DataSource": {"S3DataSource": {"S3Uri": "s3://data/in/", "S3DataType": "S3Prefix"}},
            "ContentType": "text/csv",
            "SplitType": "Line",
            **dict(source),
        },
        "TransformOutput": {"S3OutputPath": "s3://results", "AssembleWith": "Line", **dict(output)},
        "TransformResources": {"InstanceCount": 1},
        **keys,
    }
    model = {"PrimaryContainer": {"Image": "serve:1", "ModelDataUrl": "s3://models/model.tar.gz"}}
    return jobs.run("Transform", request, model=model)


@pytest.mark.parametrize(
    ("strategy", "expected"), [("MultiRecord", b">a/2\n>b/2\n"), ("SingleRecord", b">a/1\n>b/1\n")]
)
def test_each_object_gives_one_output(process, strategy, expected):
    process.put("s3://data/in/one.csv", "a\nb\n")
    process.put("s3://data/in/more/two.csv", "c")
    result = transform(process, BatchStrategy=strategy)
    assert (result.ending, result.exit_code) == ("completed", 0), result.log
    outputs = process.read("s3://results/")
    assert outputs == {"one.csv.out": expected, "more/two.csv.out": b">c/1\n"}


def test_an_object_with_a_bad_record_gives_no_output_and_fails_the_job(process):
    process.put("s3://data/in/a", "good\nbad\n")
    process.put("s3://data/in/b", "good\n")
    result = transform(process, ModelClientConfig={"InvocationsMaxRetries": 1})
    assert result.failure_reason.startswith("AlgorithmError: a: Bad HTTP status")
    assert result.log.count("ValueError: A bad record") == 2
    assert list(process.read("s3://results/")) == ["b.out"]


def test_records_are_unzipped_filtered_and_joined(process):
    process.put("s3://data/in/a.gz", gzip.compress(b"id1,x\r\nid2,y\r\n"))
    steps = {"InputFilter": "$[1:]", "JoinSource": "Input", "OutputFilter": "$[0,-1]"}
    transform(process, source={"CompressionType": "Gzip"}, DataProcessing=steps)
    assert process.read("s3://results/") == {"a.gz.out": b"id1,>x/2\nid2,>y/2\n"}


def test_a_model_that_cannot_load_fails_the_job(process):
    process.put("s3://data/in/a", "x")
    result = transform(process, {"code/inference.py": SCRIPT})
    assert result.failure_reason == "AlgorithmError: The model server ended, exit code: 1"
    assert "FileNotFoundError" in result.log


def test_a_model_archive_cannot_write_outside_its_folder(process, tmp_path):
    process.put("s3://data/in/a", "x")
    result = transform(process, {"../../../../../escaped": "x"})
    assert result.failure_reason.startswith("ClientError: Failed to extract model data")
    assert not list(tmp_path.rglob("escaped"))


def test_process_refuses_a_model_with_no_script(process):
    process.put("s3://data/in/a", "x")
    with pytest.raises(SagekeelError, match=r"names no script.*--run container"):
        transform(process, {"weights": ""})


def test_several_containers_share_the_objects(container):
    script = """
        import socket

        class Model:
            def predict(self, features):
                return [socket.gethostname()]

        def model_fn(folder):
            return Model()
    """
    for name in "ab":
        container.put(f"s3://data/in/{name}", "1,2\n")
    result = transform(
        container,
        {"code/inference.py": script},
        output={"Accept": "text/csv"},
        TransformResources={"InstanceCount": 2},
    )
    assert result.ending == "completed", result.log
    assert container.read("s3://results/") == {"a.out": b"algo-1\n", "b.out": b"algo-2\n"}
