"""`sagekeel local` as a wrapper round any command."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from sagekeel_cli import main

COUNT_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
print("ready", flush=True)
count = 0
while signal.sigwait([signal.SIGINT, signal.SIGTERM]) == signal.SIGINT:
    count += 1
    print("interrupted", flush=True)
sys.exit(40 + count)
"""


@pytest.mark.parametrize(
    ("script", "status"), [("exit 0", 0), ("exit 7", 7), ("kill -TERM $$", 143)]
)
def test_it_exits_as_the_command_did(script, status):
    assert main(["local", "--", "sh", "-c", script]) == status


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Give a command"),
        (["--", "no-such-program"], "Cannot run no-such-program"),
        (["--fault", "Train", "--", "true"], "STEP:TYPE"),
        (["--crd", "missing.yaml", "--", "true"], "missing.yaml: No such file"),
    ],
)
def test_a_call_that_cannot_work_names_the_cause(arguments, cause, capsys):
    assert main(["local", *arguments]) == 2
    assert cause in capsys.readouterr().err


def test_signals_reach_the_command(sagekeel):
    command = [*sagekeel, "local", "--", sys.executable, "-c", COUNT_SIGNALS]
    # A test run in the background inherits an ignored SIGINT.
    restore = ["env", "--default-signal=INT"]
    with subprocess.Popen(
        [*restore, *command], stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        for number in (signal.SIGINT, signal.SIGTERM):
            process.stdout.readline()
            process.send_signal(number)
    assert process.returncode == 41


def test_ctrl_c_at_a_terminal_reaches_the_command_once(sagekeel):
    keyboard, terminal = pty.openpty()
    command = ["setsid", "--ctty", "env", "--default-signal=INT", *sagekeel, "local", "--"]
    with subprocess.Popen(
        [*command, sys.executable, "-c", COUNT_SIGNALS], stdin=terminal, stdout=subprocess.PIPE
    ) as it:
        it.stdout.readline()
        os.write(keyboard, b"\x03")
        it.stdout.readline()
        it.terminate()
    os.close(keyboard)
    os.close(terminal)
    assert it.returncode == 41


def test_a_fault_meets_the_commands_own_boto3_code(definition, capfd):
    script = f"""
import boto3, time
sagemaker = boto3.client("sagemaker")
role = "arn:aws:iam::123456789012:role/pipeline"
sagemaker.create_pipeline(PipelineName="p", PipelineDefinition={definition()!r}, RoleArn=role)
arn = sagemaker.start_pipeline_execution(PipelineName="p")["PipelineExecutionArn"]
describe = sagemaker.describe_pipeline_execution
while describe(PipelineExecutionArn=arn)["PipelineExecutionStatus"] == "Executing":
    time.sleep(0.01)
steps = sagemaker.list_pipeline_execution_steps(PipelineExecutionArn=arn)["PipelineExecutionSteps"]
print(steps[0]["FailureReason"])
"""
    faults = ["--fault", "Train:CAPACITY_ERROR", "--fault", "Trian:THROTTLING"]
    assert main(["local", *faults, "--", sys.executable, "-c", script]) == 2
    printed = capfd.readouterr()
    assert "CapacityError" in printed.out
    assert "Trian" in printed.err


@pytest.mark.parametrize("before", [None, '{"vpc-provider:account=1:region=r":   "real"}'])
def test_what_cdk_looked_up_locally_is_not_left_for_a_real_deploy(tmp_path, monkeypatch, before):
    monkeypatch.chdir(tmp_path)
    cache = tmp_path / "cdk.context.json"
    if before:
        cache.write_text(before)
    after = json.loads(before or "{}") | {"availability-zones:account=1:region=r": ["made-up"]}
    main(["local", "--", "sh", "-c", 'printf %s "$0" > cdk.context.json', json.dumps(after)])
    assert (cache.read_text() if cache.exists() else None) == before
