"""Lint takes any JSON, however it is damaged."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.explain import explain_pipeline
from sagekeel.lint.pipeline import check_pipeline

CAPACITY = [ExceptionType.CAPACITY_ERROR]
PATIENT = RetryPolicy(CAPACITY, 60, max_attempts=8)
COUNT = [
    {"Name": "Count", "Type": "Integer", "DefaultValue": 1},
    {"Name": "Text", "Type": "String"},
]
REPORT = {"Get": "Steps.Prepare.PropertyFiles.Report"}


def places(value):
    """Each container inside `value`, with each of its keys or indexes."""
    keys = range(len(value)) if isinstance(value, list) else list(value)
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


junk = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "Steps", "Steps.Train", "Training"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["Get", "Std:Join", "Name", "Type", "Values"]), inner, max_size=2
        )
    ),
    max_leaves=3,
)


@settings(max_examples=600)
@given(data=st.data())
def test_no_damage_breaks_lint_and_what_it_passes_can_be_explained(data, make):
    score = {"Std:JsonGet": {"PropertyFile": REPORT, "Path": "auc"}}
    condition = {"Type": "Or", "Conditions": [{"Type": "In", "QueryValue": score, "Values": [1]}]}
    train = make.training(
        "Train", PATIENT, DependsOn=["Prepare"], CacheConfig={"Enabled": True, "ExpireAfter": "P1D"}
    )
    steps = make.processing(), make.condition(condition, [train], [make.function(a="String")])
    definition = copy.deepcopy(make.pipeline(*steps, Parameters=COUNT))
    holder, key = data.draw(st.sampled_from(list(places(definition))))
    holder[key] = data.draw(junk)

    problems = list(check_pipeline(definition))

    assert all(problem.message.strip() for problem in problems)
    assert any(problem.is_error for problem in problems) or explain_pipeline(definition)
