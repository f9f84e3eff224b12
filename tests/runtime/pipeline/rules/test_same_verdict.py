"""Synth and local AWS give each row of the tables the verdict that lint gives it."""

import json
import re

import boto3
from aws_cdk import App, Stack
from botocore.config import Config
from botocore.exceptions import ClientError

import sagekeel_cdk as sk
from sagekeel.lint.pipeline import check_pipeline
from sagekeel.pipeline.step_types import type_of

from .tables import BROKEN
from .valid_steps import REQUESTS, definition_of, step


def errors_in(problems):
    return [problem for problem in problems if problem.is_error]


def renamed(steps, suffix):
    """Each row's steps get names of their own, so that one pipeline can hold every row."""
    text = json.dumps(steps).replace("Steps.Model.", f"Steps.Model{suffix}.")
    return [each | {"Name": each["Name"] + suffix} for each in json.loads(text)]


def test_synth_refuses_what_lint_refuses_in_the_same_words(tmp_path):
    steps = [each for index, row in enumerate(BROKEN) for each in renamed(row[2:], str(index))]
    expected = errors_in(check_pipeline(definition_of(steps)))
    path = tmp_path / "definition.json"
    path.write_text(json.dumps(definition_of(steps)))
    app = App(outdir=str(tmp_path / "out"))
    try:
        sk.Pipeline.from_definition(Stack(app, "S"), "P", path)
        app.synth()
        refusal = ""
    except (ValueError, RuntimeError) as error:
        refusal = str(error)
    assert len(expected) > 140
    assert [each.message for each in expected if each.message not in refusal] == []


def codes_of_refusal(client, one_step, name):
    """The lint codes with which local AWS refuses the step's request, when it is sent alone."""
    resource = type_of(one_step).resource
    request = dict(one_step["Arguments"])
    if "ModelPackageGroupName" not in request:
        request[resource.name_key] = name
    try:
        resource.call(client, "create", **request)
    except ClientError as error:
        return re.findall("SK[0-9]{3}", str(error))
    return []


def test_local_aws_refuses_the_requests_that_lint_refuses(local_aws):
    client = boto3.client("sagemaker", config=Config(parameter_validation=False))
    candidates = [step(kind) for kind in REQUESTS] + [row[2] for row in BROKEN if len(row) == 3]
    refusals = 0
    for index, one_step in enumerate(candidates):
        kind = type_of(one_step)
        if kind.resource is None or '"Get"' in json.dumps(one_step):
            continue
        errors = errors_in(kind.request_problems(one_step["Arguments"]))
        expected = [problem.code.id for problem in errors]
        assert codes_of_refusal(client, one_step, f"r{index}") == expected, one_step
        refusals += bool(expected)
    assert refusals > 110
