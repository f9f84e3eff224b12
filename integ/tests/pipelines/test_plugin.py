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
"""


def test_a_failure_shows_the_timeline_and_a_misspelt_fault_cannot_pass(tmp_path, make):
    (tmp_path / "nightly.json").write_text(json.dumps(make.pipeline(make.training())))
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "2 failed, 1 passed" in done.stdout
    assert "attempt 5  at 15s         Step.THROTTLING, waits 16s" in done.stdout
    assert 'There is no step or job "Trian". Did you mean Train?' in done.stdout
