import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagekeel.sources.json_text import parse_json
from sagekeel.sources.parsed import MAX_DEPTH, ParseError

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('ab,:]}"\\\n训'),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.text('ab,:]}"\\', max_size=3), inner, max_size=4)
    ),
    max_leaves=15,
)


def paths(value, path=()):
    yield path, value
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths(child, (*path, key))


@given(values)
def test_each_path_leads_to_the_line_that_holds_its_value(value):
    text = json.dumps(value, indent=1)
    [parsed] = parse_json(text)
    assert parsed.value == value
    opening_lines = [
        number for number, line in enumerate(text.split("\n"), 1) if line.strip()[0] not in "]}"
    ]
    assert [parsed.line_of(path) for path, _ in paths(value)] == opening_lines


def test_a_path_that_is_not_there_gets_the_line_of_its_nearest_parent():
    [parsed] = parse_json('{\n"a": [\n1]}')
    assert parsed.line_of(("a", 5, "b")) == 2
    assert parsed.line_of(("a", 0, "b")) == 3


def test_a_key_given_twice_is_a_problem_at_its_second_line():
    [parsed] = parse_json('{"Steps": [{\n"Name": "a",\n"Name": "b"}]}')
    [problem] = parsed.problems
    assert (problem.code.id, problem.path) == ("SK001", ("Steps", 0, "Name"))
    assert parsed.line_of(problem.path) == 3


def test_values_may_follow_one_another():
    assert [(each.value, each.line_of(())) for each in parse_json('{"a": 1}\n{"b": 2}')] == [
        ({"a": 1}, 1),
        ({"b": 2}, 2),
    ]


@pytest.mark.parametrize(
    ("text", "cause", "line"),
    [
        ('{\n// why\n"a": 1}', "no comments", 2),
        ('{"a": 1}\n/* end */', "no comments", 2),
        ('{\n"a": 1,\n}', "trailing comma", 2),
        ("[\n1,\n\n]", "trailing comma", 2),
        ("{'a': 1}", "as Python prints", 1),
        ('{"a":\nTrue}', "as Python prints", 2),
        ('{"NaN": 1,\n"a": NaN}', "no NaN", 2),
        ('{"a": 1\uff0c"b": 2}', "FULLWIDTH COMMA", 1),
        ('{\n\u00a0"a": 1}', "NO-BREAK SPACE", 2),
        ("```json\n{}\n```", "Markdown fence", 1),
        ('{"a": [1', "cut short", 1),
        ('{"a": "x\ny"}', "line break", 1),
        ("[" + "9" * 5000 + "]", "thousands of digits", 1),
    ],
)
def test_bad_json_is_refused_with_its_cause_and_line(text, cause, line):
    with pytest.raises(ParseError, match=cause) as caught:
        parse_json(text)
    assert caught.value.line == line


def test_nesting_is_allowed_up_to_the_limit():
    assert parse_json("[" * MAX_DEPTH + "]" * MAX_DEPTH)
    for depth in (MAX_DEPTH + 1, 500_000):
        with pytest.raises(ParseError, match="levels deep"):
            parse_json("[" * depth + "]" * depth)
