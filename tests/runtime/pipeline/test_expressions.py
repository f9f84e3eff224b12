import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagekeel.nested import required_at
from sagekeel.pipeline.expressions import EvaluationError, Unsettled, all_hold, evaluate
from sagekeel.pipeline.parameters import bind_parameters
from sagekeel.pipeline.paths import parse_json_path, parse_path

UNSETTLED = {"Get": "Parameters.Nobody"}


class Scope:
    def get(self, text, path):
        if path[1] == "Nobody":
            raise Unsettled(text)
        return {"Count": 3, "On": True, "Rate": 0.5}[path[1]]

    def read_json(self, uri):
        return {"scores": [{"auc": 0.9}]}


def compare(kind, left, right):
    return {"Type": kind, "LeftValue": left, "RightValue": right}


names = st.from_regex(r"[A-Za-z0-9_-]{1,8}", fullmatch=True)
segments = st.one_of(
    names.map(lambda name: (f".{name}", name)),
    st.integers(0, 999).map(lambda index: (f"[{index}]", index)),
    st.text(st.characters(exclude_characters="'"), max_size=8).map(lambda key: (f"['{key}']", key)),
)


@given(names, st.lists(segments, max_size=6))
def test_a_path_is_read_back_as_it_was_written(root, rest):
    assert parse_path(root + "".join(text for text, _ in rest)) == (
        root,
        *(value for _, value in rest),
    )


@pytest.mark.parametrize(
    "text", ["", ".a", "a.", "a..b", "a[", "a[x]", "a['b'", "a[0]b", "a[-1]", "a b"]
)
def test_a_broken_path_is_refused(text):
    with pytest.raises(ValueError, match="cannot be read from character"):
        parse_path(text)


@pytest.mark.parametrize("text", ["a[0].b", "$.a[0].b", "$['a'][0]['b']", "['a'][0].b"])
def test_a_json_path_may_start_with_a_dollar(text):
    assert parse_json_path(text) == ("a", 0, "b")


def test_a_key_picks_a_lists_entry_by_its_name():
    outputs = [{"OutputName": "a", "Uri": 1}, {"OutputName": "b.c", "Uri": 2}]
    assert required_at({"Outputs": outputs}, parse_path("Outputs['b.c'].Uri")) == 2


def test_join_writes_values_as_json_does():
    values = [
        "a",
        {"Get": "Parameters.Count"},
        {"Get": "Parameters.On"},
        {"Get": "Parameters.Rate"},
    ]
    assert evaluate({"Std:Join": {"On": "/", "Values": values}}, Scope()) == "a/3/true/0.5"


def test_json_get_reads_a_value_and_fails_where_the_file_has_none():
    assert evaluate({"Std:JsonGet": {"S3Uri": "s3://b/k", "Path": "scores[0].auc"}}, Scope()) == 0.9
    with pytest.raises(EvaluationError, match=r"has nothing at scores\[1\]"):
        evaluate({"Std:JsonGet": {"S3Uri": "s3://b/k", "Path": "scores[1]"}}, Scope())


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ([compare("Equals", 3.0, {"Get": "Parameters.Count"})], True),
        ([compare("GreaterThan", 3, 3)], False),
        ([compare("GreaterThanOrEqualTo", 3, 3), compare("LessThanOrEqualTo", 3, 3)], True),
        ([{"Type": "Not", "Condition": compare("LessThan", 1, 2)}], False),
        ([{"Type": "In", "QueryValue": 3, "Values": [1, {"Get": "Parameters.Count"}]}], True),
        (
            [
                {
                    "Type": "Or",
                    "Conditions": [compare("Equals", UNSETTLED, 1), compare("Equals", 1, 1)],
                }
            ],
            True,
        ),
        ([compare("Equals", UNSETTLED, 1), compare("Equals", 1, 2)], False),
    ],
)
def test_conditions_hold_or_not_even_beside_an_unsettled_one(conditions, expected):
    assert all_hold(conditions, Scope()) is expected


def test_a_condition_that_hangs_on_an_unsettled_value_is_unsettled():
    with pytest.raises(Unsettled):
        all_hold([compare("Equals", 1, 1), compare("Equals", UNSETTLED, 1)], Scope())


DECLARED = {
    "Parameters": [
        {"Name": "Count", "Type": "Integer"},
        {"Name": "Fast", "Type": "Boolean", "DefaultValue": False},
        {"Name": "Mode", "Type": "String", "DefaultValue": "a", "EnumValues": ["a", "b"]},
    ]
}


def test_parameters_are_typed_from_text():
    assert bind_parameters(DECLARED, {"Count": "4", "Fast": "True"}) == {
        "Count": 4,
        "Fast": True,
        "Mode": "a",
    }


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "Count has no default"),
        ({"Count": "1.5"}, "not of type Integer"),
        ({"Count": 1, "Fast": "yes"}, "not of type Boolean"),
        ({"Count": 1, "Mode": "c"}, "must be one of"),
        ({"count": 1}, "Did you mean Count"),
    ],
)
def test_a_wrong_parameter_is_named(values, message):
    with pytest.raises(ValueError, match=message):
        bind_parameters(DECLARED, values)
