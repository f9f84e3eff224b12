"""Processing jobs: what goes in, and what comes out."""

import json
import re
import shutil

import pytest

from sagekeel import SagekeelError

LIST_INPUT = """
    from pathlib import Path
    folder = Path("/opt/ml/processing/in")
    print(*sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()))
"""


def source(uri, **keys):
    return {"S3Uri": uri, "LocalPath": "/opt/ml/processing/in", **keys}


def test_code_gets_its_inputs_configuration_and_local_aws_and_its_outputs_reach_s3(jobs):
    jobs.put("s3://data/raw/2027/a.csv", "1,2")
    result = jobs.process(
        """
        import json, os, shutil, socket, boto3
        shutil.copytree("/opt/ml/processing/in", "/opt/ml/processing/out/copy")
        os.symlink("/etc/hostname", "/opt/ml/processing/out/link")
        os.symlink("/etc", "/opt/ml/processing/out/folder")
        job = json.load(open("/opt/ml/config/processingjobconfig.json"))
        hosts = json.load(open("/opt/ml/config/resourceconfig.json"))
        socket.gethostbyname(hosts["current_host"])
        print(job["ProcessingJobName"], hosts["hosts"], os.environ["COLOR"])
        boto3.client("s3").put_object(Bucket="data", Key="by-boto3", Body=b"hello")
        open("/opt/ml/output/message", "w").write("All good")
        """,
        inputs=[source("s3://data/raw")],
        request={"Environment": {"COLOR": "red", "AWS_ENDPOINT_URL_S3": "http://127.0.0.1:1"}},
    )
    assert (result.ending, result.exit_code) == ("completed", 0), result.log
    assert result.log == "job-1 ['algo-1'] red\n"
    assert result.exit_message == "All good"
    assert jobs.read("s3://results/") == {"copy/2027/a.csv": b"1,2"}
    assert jobs.read("s3://data/by-boto3") == {"": b"hello"}


@pytest.mark.parametrize(
    ("uri", "files"),
    [
        ("s3://data/raw/", "a.csv b/c.csv"),
        ("s3://data/raw", "a.csv b/c.csv raw-old.csv"),
        ("s3://data/raw/a.csv", "a.csv"),
        ("s3://data", "raw-old.csv raw/a.csv raw/b/c.csv"),
    ],
)
def test_an_input_is_a_prefix_of_keys(process, uri, files):
    for key in ("raw/", "raw/a.csv", "raw/b/c.csv", "raw-old.csv"):
        process.put(f"s3://data/{key}", "")
    assert process.process(LIST_INPUT, [source(uri)]).log == f"{files}\n"


def test_a_manifest_lists_the_files(process):
    for key in ("raw/a.csv", "raw/b/c.csv"):
        process.put(f"s3://data/{key}", "")
    manifest = json.dumps([{"prefix": "s3://data/raw/"}, "b/c.csv"])
    process.put("s3://data/manifest", manifest.encode("utf-8-sig"))
    inputs = [source("s3://data/manifest", S3DataType="ManifestFile")]
    assert process.process(LIST_INPUT, inputs).log == "b/c.csv\n"

    process.put("s3://data/manifest", "a.csv")
    assert "is not a manifest" in process.process(LIST_INPUT, inputs).failure_reason


def test_an_input_with_no_objects_fails_the_job_and_names_the_flag(process):
    result = process.process(LIST_INPUT, [source("s3://data/raw/")])
    assert (result.ending, result.exit_code) == ("failed", None)
    assert re.match(r"ClientError: No S3 objects.*--data s3://data/raw/=", result.failure_reason)


def test_keys_and_local_paths_cannot_write_outside_their_folders(process, tmp_path):
    process.put("s3://data/raw/../../../../../../../escaped", "x")
    result = process.process(LIST_INPUT, [source("s3://data/raw/")])
    assert "cannot be a file inside its folder" in result.failure_reason

    process.put("s3://data/escaped", "x")
    outside = source("s3://data/escaped", LocalPath="/opt/ml/processing/../../../../..")
    assert "The local path" in process.process(LIST_INPUT, [outside]).failure_reason
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize(("mode", "kept"), [("EndOfJob", {}), ("Continuous", {"part": b"1"})])
def test_a_failed_job_keeps_only_continuous_outputs(process, mode, kept):
    code = "open('/opt/ml/processing/out/part', 'w').write('1'); raise SystemExit(3)"
    result = process.process(code, upload_mode=mode)
    assert (result.ending, result.exit_code) == ("failed", 3)
    assert result.failure_reason == "AlgorithmError: , exit code: 3"
    assert process.read("s3://results/") == kept


def test_outputs_can_be_withheld(process):
    result = process.process("open('/opt/ml/processing/out/part', 'w')", keep_outputs=False)
    assert result.ending == "completed"
    assert process.read("s3://results/") == {}


def test_an_isolated_job_has_no_credentials_and_no_network(jobs):
    code = """
        import os, socket
        print("AWS_ACCESS_KEY_ID" in os.environ, [name for _, name in socket.if_nameindex()])
    """
    result = jobs.process(code, request={"NetworkConfig": {"EnableNetworkIsolation": True}})
    assert result.log.startswith("False ['lo'")
    assert "eth" not in result.log


def test_hosts_share_the_objects_and_reach_each_other_and_local_aws(container):
    for name in "abc":
        container.put(f"s3://data/raw/{name}", "")
    code = """
        import json, os, socket, time, boto3
        me = json.load(open("/opt/ml/config/resourceconfig.json"))["current_host"]
        if me == "algo-1":
            heard = socket.create_server(("", 7000)).accept()[0].recv(100).decode()
        else:
            heard = boto3.client("s3").list_buckets()["Buckets"][0]["Name"]
            for _ in range(600):
                try:
                    socket.create_connection(("algo-1", 7000)).sendall(b"hello")
                    break
                except OSError:
                    time.sleep(0.1)
        print(heard, *sorted(os.listdir("/opt/ml/processing/in")))
    """
    sharded = source("s3://data/raw/", S3DataDistributionType="ShardedByS3Key")
    result = container.process(code, [sharded], count=2, time_limit=120)
    assert sorted(result.log.splitlines()) == ["[algo-1] hello a c", "[algo-2] data b"]


def test_a_host_that_has_ended_keeps_its_name(container):
    script = "[ $(hostname) = algo-1 ] || { sleep 2; getent hosts algo-1; }"
    application = {"ImageUri": "jobs:1", "ContainerEntrypoint": ["sh", "-c", script]}
    result = container.process("", count=2, request={"AppSpecification": application})
    assert result.ending == "completed"


def test_one_hosts_failure_ends_the_others(container):
    code = "import socket, time; exit(4) if socket.gethostname() == 'algo-2' else time.sleep(600)"
    result = container.process(code, count=2)
    assert (result.ending, result.exit_code) == ("failed", 4)


def test_process_refuses_what_needs_containers(process):
    with pytest.raises(SagekeelError, match=r"^Step: It has 2 instances.*--run container"):
        process.process("", count=2)
    with pytest.raises(SagekeelError, match=r"inside its image.*--image Step=IMAGE"):
        process.process("", request={"AppSpecification": {"ImageUri": "jobs:1"}})
    application = {"ImageUri": "jobs:1", "ContainerEntrypoint": ["smspark-submit"]}
    with pytest.raises(SagekeelError, match="smspark-submit, which is not on this machine"):
        process.process("", request={"AppSpecification": application})
    application["ContainerEntrypoint"] = ["python3", "/in/the/image.py"]
    with pytest.raises(SagekeelError, match="is in none of its inputs"):
        process.process("", request={"AppSpecification": application})


def test_process_says_how_to_get_bubblewrap(process, monkeypatch, tmp_path):
    for program in ("sh", "rm"):
        (tmp_path / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SagekeelError, match="apt-get install bubblewrap"):
        process.process("")


def test_a_process_sees_neither_the_developers_secrets_nor_an_earlier_attempts_files(
    process, monkeypatch, tmp_path
):
    # The home folder is inside one that the code does see: that of Python's packages.
    credentials = tmp_path / "project/home/.aws/credentials"
    credentials.parent.mkdir(parents=True)
    credentials.write_text("[default]")
    monkeypatch.syspath_prepend(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path / "project/home"))
    monkeypatch.setenv("GITHUB_TOKEN", "secret")
    code = f"""
        import os
        print(os.listdir("{credentials.parent}"), "GITHUB_TOKEN" in os.environ)
        for path in ("/tmp/state", "~/state", "state", "{tmp_path}/project/state"):
            try:
                open(os.path.expanduser(path), "x")
            except OSError as error:
                print(error.strerror)
    """
    for _ in range(2):
        assert process.process(code).log == "[] False\nRead-only file system\n"
