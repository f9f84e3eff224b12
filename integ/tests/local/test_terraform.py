"""The Terraform example, with the real OpenTofu and AWS provider."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def example(root, tmp_path, monkeypatch):
    """A copy of the example as the working folder, with the provider installed beside tofu."""
    folder = shutil.copytree(root / "examples/terraform", tmp_path / "example")
    prefix = Path(shutil.which("tofu")).resolve().parents[1]
    (provider,) = prefix.glob("plugins/*/hashicorp/aws/*/*")
    # With an override there is no `tofu init`, so no registry is asked.
    settings = tmp_path / "tofurc"
    settings.write_text(
        f'provider_installation {{\n  dev_overrides {{ "hashicorp/aws" = "{provider}" }}\n}}\n'
    )
    monkeypatch.setenv("TF_CLI_CONFIG_FILE", str(settings))
    monkeypatch.setenv("TF_CLI_ARGS", "-no-color")
    monkeypatch.setenv("CHECKPOINT_DISABLE", "1")
    monkeypatch.chdir(folder)
    return folder


def run(*command, stdin=""):
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


def tofu(*arguments):
    done = run("tofu", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_documented_commands_lint_apply_survive_an_outage_and_leave_no_drift(root, example):
    page = (root / "docs/terraform.md").read_text(encoding="utf-8")
    (commands,) = re.findall(r"^```sh\n(sagekeel local --fault.*?)^```", page, re.DOTALL | re.M)

    done = run("sh", "-c", commands)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "No problems in 1 pipeline." in done.stdout
    assert int(re.search(r"Train: Succeeded on attempt (\d+)", done.stdout)[1]) > 1
    assert "No changes." in done.stdout
    tofu("fmt", "-check")


def test_a_definition_known_only_after_apply_fails_lint_until_its_advice_is_taken(
    example, account, sagekeel, monkeypatch
):
    main = example / "main.tf"
    main.write_text(main.read_text().replace("= local.role_arn", "= aws_iam_role.nightly.arn"))
    # A bucket, and the variable that docs/terraform.md says that it needs.
    (example / "bucket.tf").write_text('resource "aws_s3_bucket" "data" { bucket = var.bucket }')

    def plan():
        tofu("plan", "-out=plan")
        return tofu("show", "-json", "plan")

    with monkeypatch.context() as patch:
        patch.setenv("HTTP_PROXY", account.serve()["AWS_ENDPOINT_URL"])
        first_plan = plan()
        tofu("apply", "-auto-approve", "-target=aws_iam_role.nightly", "-target=aws_s3_bucket.data")
        second_plan = plan()

    unchecked = run(*sagekeel, "lint", "-", stdin=first_plan)
    assert unchecked.returncode == 2
    assert "aws_sagemaker_pipeline.nightly" in unchecked.stderr
    assert "apply -target" in unchecked.stderr
    assert run(*sagekeel, "lint", "--allow-unchecked", "-", stdin=first_plan).returncode == 0
    checked = run(*sagekeel, "lint", "-", stdin=second_plan)
    assert (checked.returncode, checked.stdout) == (0, "No problems in 1 pipeline.\n")
