from copy import deepcopy

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from sagekeel.sources.yaml_editor import YamlEditor
from sagekeel.sources.yaml_text import parse_yaml
from sagekeel.sources.yaml_writer import yaml_lines

TRICKY = st.sampled_from(["y", "No", "1e3", "0o7", "null", "a: b", "a:", "- a", "#", "<<", "\x85"])
TEXT = TRICKY | st.text(st.characters(codec="utf-8"), max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-999, 999) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=12,
)
SIMPLE = st.recursive(
    st.none() | st.integers(0, 3) | st.sampled_from(["a", "b\nc\n"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["name", "a", "b"]), inner, max_size=3)
    ),
    max_leaves=12,
)


def edit(text, change):
    (document,) = parse_yaml(text)
    value = deepcopy(document.value)
    change(value)
    editor = YamlEditor(text)
    is_exact = editor.replace(document, value)
    assert [parsed.value for parsed in parse_yaml(editor.text)] == [value]
    return editor.text, is_exact


@settings(derandomize=True, deadline=None)
@given(VALUES)
def test_what_is_written_reads_back_the_same(value):
    (parsed,) = parse_yaml("\n".join(yaml_lines({"key": value})))
    assert parsed.value == {"key": value}


@settings(derandomize=True, deadline=None, max_examples=200)
@given(SIMPLE, SIMPLE, st.sampled_from([2, 4]), st.sampled_from([False, None]))
def test_any_value_becomes_any_other_and_the_comments_around_it_stay(old, new, indent, flow):
    written = yaml.safe_dump({"key": old, "z": {"z": [1]}}, indent=indent, default_flow_style=flow)
    text, is_exact = edit(f"# Above.\n{written}# Below.\n", lambda value: value.update(key=new))
    assert is_exact
    assert text.startswith("# Above.\n")
    assert text.endswith("# Below.\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("list:\n- a: 1 # One.\n  b: 2\n", "list:\n- a: 5 # One.\n  b: 2\n"),
        ("list:\n  -\n    b: 2\n", "list:\n  -\n    b: 2\n    a: 5\n"),
        ("list:\n- {b: 2} # Two.\n", "list:\n- b: 2 # Two.\n  a: 5\n"),
        ("list:\n- b: |\n    x\n\nz: 1", "list:\n- b: |\n    x\n\n  a: 5\nz: 1\n"),
        ("x: &x {b: 2}\nlist:\n- b: *x\n", "x: &x {b: 2}\nlist:\n- b: *x\n  a: 5\n"),
    ],
)
def test_only_the_changed_lines_change(before, after):
    assert edit(before, lambda value: value["list"][0].update(a=5)) == (after, True)


def test_an_item_that_moves_to_another_list_takes_its_comments():
    before = "from:\n  - name: a\n  # About b.\n  - name: b # Last.\nto:\n- name: c\n"
    after = "from:\n  - name: a\nto:\n- name: c\n# About b.\n- name: b # Last.\n"
    assert edit(before, lambda value: value["to"].append(value["from"].pop())) == (after, True)


@pytest.mark.parametrize("text", ["a: &x\n  k: 1\nb: *x\n", "--- {a: {k: 1}, b: {k: 1}}\n"])
def test_a_document_that_cannot_be_edited_in_place_is_written_afresh(text):
    _, is_exact = edit(text, lambda value: value.update(a={"k": 2}))
    assert not is_exact
