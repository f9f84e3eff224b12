import json
import subprocess
import sys

import pytest

from sagekeel_cli import main

LAMBDA = """{{
  "Version": "2020-12-01",
  "Steps": [{{
    "Name": "Notify",
    "Type": {kind},
    "FunctionArn": "arn:aws:lambda:us-east-1:123456789012:function:notify",
    "Arguments": {{}}{more}
  }}]
}}"""
UNKNOWN_UNTIL_APPLY = {
    "address": "aws_sagemaker_pipeline.nightly",
    "type": "aws_sagemaker_pipeline",
    "change": {"after": {"pipeline_name": "p"}, "after_unknown": {"pipeline_definition": True}},
}
FILES = {
    "clean.json": LAMBDA.format(kind='"Lambda"', more=""),
    "wrong.json": LAMBDA.format(kind='"Lambda"', more=',\n"Name": "Again"'),
    "odd.json": LAMBDA.format(kind='"Quantum"', more=""),
    "escape.json": LAMBDA.format(
        kind='"Lambda"', more=',\n"\\u001b[2J\\u009b": 1, "\\u001b[2J\\u009b": 2'
    ),
    "broken.json": "{",
    "plan.json": json.dumps({"resource_changes": [UNKNOWN_UNTIL_APPLY]}),
    "in-s3.json": '{"PipelineDefinitionS3Location": {"Bucket": "b", "ObjectKey": "k"}}',
    "service.yaml": "apiVersion: v1\nkind: Service\n",
}


@pytest.fixture
def lint(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return lambda *arguments: (main(["lint", *arguments]), *capsys.readouterr())


def test_a_clean_file_says_what_was_checked(lint):
    assert lint("clean.json") == (0, "No problems in 1 pipeline.\n", "")
    assert lint("clean.json", "--format", "json") == (0, "[]\n", "")


def test_an_error_is_shown_with_its_file_line_and_path(lint):
    status, out, _ = lint("wrong.json")
    assert status == 1
    assert out.splitlines() == [
        'wrong.json:8: error SK001: The key "Name" is given twice, so one value is lost. '
        "Remove one. [Steps[0].Name]",
        "1 error in 1 pipeline.",
    ]


def test_json_has_the_documented_keys(lint):
    [finding] = json.loads(lint("wrong.json", "--format", "json")[1])
    assert finding.pop("message")
    assert finding == {
        "code": "SK001",
        "severity": "error",
        "file": "wrong.json",
        "line": 8,
        "path": "Steps[0].Name",
    }


def test_a_warning_does_not_fail_and_can_be_suppressed(lint):
    status, out, _ = lint("odd.json", "--format", "json")
    [warning] = json.loads(out)
    assert (status, warning["severity"]) == (0, "warning")
    assert (
        lint("odd.json", "--suppress", f"{warning['code']}=a new type")[1]
        == "No problems in 1 pipeline.\n"
    )


def test_a_suppression_with_no_reason_is_refused(lint, capsys):
    with pytest.raises(SystemExit, match="2"):
        lint("odd.json", "--suppress", "SK110")
    assert "needs a reason" in capsys.readouterr().err


@pytest.mark.parametrize("paths", [("broken.json", "wrong.json"), (".",)])
def test_a_broken_file_fails_the_run_and_costs_no_finding(lint, paths):
    status, out, err = lint(*paths, "--format", "json")
    assert status == 2
    assert "wrong.json" in [finding["file"] for finding in json.loads(out)]
    assert "broken.json:1: This is not valid JSON" in err


def test_other_kinds_are_passed_over_but_alone_are_not_clean(lint):
    status, _, err = lint("service.yaml", "clean.json")
    assert status == 0
    assert "not checked: service.yaml" in err
    status, out, err = lint("service.yaml")
    assert (status, out) == (2, "")
    assert "Nothing could be checked" in err


@pytest.mark.parametrize(("file", "fix"), [("plan.json", "-target"), ("in-s3.json", "local copy")])
@pytest.mark.parametrize("others", [(), ("clean.json",)])
def test_a_pipeline_that_was_not_read_fails_unless_it_is_accepted(lint, file, fix, others):
    status, _, err = lint(file, *others)
    assert status == 2
    assert fix in err
    assert "--allow-unchecked" in err
    status, _, err = lint(file, *others, "--allow-unchecked")
    assert status == 0
    assert f"not checked: {file}" in err


def test_accepting_what_was_not_read_hides_no_error(lint):
    assert lint("plan.json", "wrong.json", "--allow-unchecked")[0] == 1
    assert lint("plan.json", "broken.json", "--allow-unchecked")[0] == 2


def test_a_files_text_cannot_send_the_terminal_an_escape(lint):
    for arguments in (["escape.json"], ["escape.json", "--format", "json"], ["gone\x1b[2J.json"]):
        _, out, err = lint(*arguments)
        assert "[2J" in out + err
        assert (out + err).replace("\n", "").isprintable()


def test_chinese_names_are_printed_in_an_ascii_locale(tmp_path):
    (tmp_path / "a.json").write_bytes('{"Steps": [], "训练": 1, "训练": 2}'.encode("utf-16"))
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-m", "sagekeel_cli", "lint", tmp_path]
    assert (
        '"训练" is given twice'
        in subprocess.run(command, env=ascii_only, capture_output=True).stdout.decode()
    )


def test_linting_a_definition_imports_no_parser_or_client_that_it_does_not_need(tmp_path):
    (tmp_path / "clean.json").write_text(FILES["clean.json"])
    script = (
        "import sys; from sagekeel_cli import main; "
        "main(['lint', 'clean.json']); print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert not {"yaml", "pydantic", "boto3", "httpx", "moto"} & set(done.stdout.split())
