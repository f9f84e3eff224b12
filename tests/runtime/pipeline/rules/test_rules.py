"""The rules across fields. Each row changes a valid step so that it breaks exactly one rule."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sagekeel.lint.pipeline import check_pipeline
from sagekeel.nested import merged
from sagekeel.permissions.account import Account
from sagekeel.permissions.required import required_permissions
from sagekeel.pipeline.step_types import step_type

from .auto_ml import auto_ml
from .tables import BROKEN, VALID
from .training import resources, spot
from .valid_steps import GPU, TABLE, definition_of, found_in


@pytest.mark.parametrize("row", BROKEN, ids=[name for name, *_ in BROKEN])
def test_a_broken_rule_is_reported_once(row):
    _, code, *steps = row
    found = found_in(steps)
    assert [line[:5] for line in found] == [code], found


@pytest.mark.parametrize("steps", VALID)
def test_what_breaks_no_rule_is_clean(steps):
    assert found_in(steps) == []


def test_a_rule_that_only_a_default_breaks_is_a_warning():
    size = {"Name": "Size", "DefaultValue": GPU}
    train = resources(VolumeKmsKeyId="k")
    train["Arguments"]["ResourceConfig"]["InstanceType"] = {"Get": "Parameters.Size"}
    (found,) = found_in([train], [size])
    assert found.startswith("SK226 Training: With the parameters' defaults, ResourceConfig.Volume")


def test_a_request_sent_alone_gets_the_same_verdict_but_not_the_steps_own_rules():
    (problem,) = step_type("Training").request_problems(spot(1)["Arguments"])
    assert [f"SK263 Training: {problem.message}"] == found_in([spot(1)])
    request = auto_ml(Mode="HYPERPARAMETER_TUNING")["Arguments"]
    assert not list(step_type("AutoML").request_problems(request))


@pytest.mark.parametrize(
    ("mode", "changes"),
    [
        (
            "AUTO",
            {
                "AutoMLJobConfig": {
                    "CandidateGenerationConfig": {
                        "AlgorithmsConfig": [{"AutoMLAlgorithms": ["xgboost"]}]
                    }
                }
            },
        ),
        (
            "HYPERPARAMETER_TUNING",
            {"InputDataConfig": [TABLE | {"SampleWeightAttributeName": "w"}]},
        ),
    ],
)
def test_an_automl_job_outside_a_pipeline_must_fit_its_mode(mode, changes):
    request = merged(auto_ml(Mode=mode)["Arguments"], changes)
    (problem,) = step_type("AutoML").request_problems(request)
    assert problem.code.id == "SK260"


def places(value):
    keys = range(len(value)) if isinstance(value, list) else list(value)
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


JUNK = [
    *(None, True, 0, -1, 10**400, float("inf"), float("nan"), "", "nan", "9" * 5000, "${Token[x]}"),
    *([], [None], [[]], [{}], {}, {"a": {}}, {"Get": []}, {"Get": "Steps."}, {"Std:Join": 1}),
    {"Get": "Parameters.Odd"},
    {"Std:Join": {"Values": [[], {}]}},
]


@settings(max_examples=1500)
@given(row=st.sampled_from(BROKEN), junk=st.sampled_from(JUNK), data=st.data())
def test_no_damage_to_a_request_breaks_a_rule_or_the_grants(row, junk, data):
    steps = copy.deepcopy(list(row[2:]))
    holder, key = data.draw(st.sampled_from(list(places(steps))))
    holder[key] = junk
    definition = definition_of(steps, [{"Name": "Odd", "DefaultValue": [{}]}])

    assert all(problem.message for problem in check_pipeline(definition))
    grants = required_permissions(definition, Account("aws", "us-east-1", "123456789012"))
    for policy in (grants.pipeline, *grants.jobs.values()):
        assert all(statement["Resource"] for statement in policy.to_json())
