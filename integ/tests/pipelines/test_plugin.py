import json
import subprocess
import sys

USERS_TESTS = """
import sys

def test_nothing_heavy_is_imported_before_a_fixture_is_used():
    assert not {"moto", "boto3", "aiohttp", "aws_cdk", "testcontainers"} & set(sys.modules)

def test_outage(local_aws):
    local_aws.add_pipeline("nightly.json")
    local_aws.fault("Train:THROTTLING:45m")
    assert local_aws.run().status == "Succeeded"

def test_misspelt(local_aws):
    local_aws.add_pipeline("nightly.json")
    local_aws.fault("Trian:THROTTLING:45m")
    assert local_aws.run().status == "Succeeded"

def test_too_late(local_aws):
    local_aws.add_pipeline("nightly.json")
    execution = local_aws.run()
    local_aws.fault("Train:CAPACITY_ERROR")
    assert execution.status == "Succeeded"

def test_cleared_before_it_struck(local_aws):
    local_aws.add_pipeline("nightly.json")
    local_aws.fault("Train:RESOURCE_LIMIT")
    local_aws.clock.advance("45m")
    local_aws.clear_faults()
    assert local_aws.run().status == "Succeeded"

def test_withdrawn_before_anything_happened(local_aws):
    local_aws.add_pipeline("nightly.json")
    local_aws.fault("Train:SERVICE_FAULT")
    local_aws.clear_faults()
    assert local_aws.run().status == "Succeeded"

def test_crash(local_aws):
    local_aws.add_pipeline("nightly.json")
    local_aws.upload("s3://code/", "code")
    local_aws.step("Train", run="process")
    assert local_aws.run().status == "Succeeded"
"""


def test_failures_show_timelines_and_logs_and_an_idle_fault_cannot_pass(tmp_path, make, coded):
    step = coded.training("raise SystemExit('no rows')")
    (tmp_path / "nightly.json").write_text(json.dumps(make.pipeline(step)))
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "5 failed, 2 passed" in done.stdout
    assert "attempt 5  at 15s         Step.THROTTLING, waits 16s" in done.stdout
    assert 'There is no step or job "Trian". Did you mean Train?' in done.stdout
    assert "Train:CAPACITY_ERROR never struck: it was added after the last attempt" in done.stdout
    assert "Train:RESOURCE_LIMIT never struck: it was cleared first" in done.stdout
    _, log = done.stdout.split(" log of Train, attempt 1 ")
    assert log.splitlines()[1] == "no rows"
