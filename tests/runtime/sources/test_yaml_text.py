import contextlib
import json
import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagekeel.sources.parsed import ParseError
from sagekeel.sources.yaml_text import parse_yaml

SCALARS = """
y Y n N yes Yes YES yEs no on On OFF true True tRue ~ null Null nULL 0 -0 +1 007 08
0503 0o17 0x1F -0x1f 0b11 1_000 _1 1_ 1.0 10. .5 -.5 1.5e3 1e3 1E-2 1e 1e999 1.2.3 1:30
190:20:30 2020-12-01 2001-12-14T21:59:43Z 32Gi 0x 0b2 + . = 9223372036854775807
123456789012 012345678901 "1" 'yes' 训练 ５ inf nan 1,000 ._5""".split()  # noqa: RUF001, SIM905
ANCHORS = """
base: &base {a: 1, b: 2}
more: &more {b: 3, c: 4}
after: {<<: *base, a: 9}
before: {a: 9, <<: *base}
several: {<<: [*base, *more]}
quoted: {"<<": 1}
keys: {1: a, on: b, 1.5: c, 0x10: d}
tagged: [!!str 1, !!int "2", !other 3]
empty:
block: |
  1
"""


def value_of(text):
    [parsed] = parse_yaml(text)
    return parsed.value


def test_yaml_is_read_as_kubectl_reads_it(root, tmp_path):
    kubectl = shutil.which("kubectl", path=f"{root / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
    if not kubectl:
        pytest.skip("kubectl is not installed")
    text = (
        "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: sample}\n"
        + ANCHORS
        + "scalars:\n"
    )
    text += "".join(f"- {scalar}\n" for scalar in SCALARS)
    command = [
        kubectl,
        "patch",
        "--local",
        "--type=merge",
        "--patch={}",
        "--filename=-",
        "--output=json",
    ]
    no_cluster = {"HOME": str(tmp_path), "KUBECONFIG": os.devnull}
    theirs = subprocess.run(
        command, input=text.encode(), env=no_cluster, capture_output=True, check=True
    ).stdout
    assert json.dumps(value_of(text), sort_keys=True, indent=1) == json.dumps(
        json.loads(theirs), sort_keys=True, indent=1
    )


def test_empty_documents_are_dropped_and_lines_count_from_the_top_of_the_file():
    first, second = parse_yaml("---\n# none\n---\na: 1\n---\n---\nb:\n  - x\n  - c: 2\n...\n")
    assert (first.value, first.line_of(("a",))) == ({"a": 1}, 4)
    assert second.line_of(("b", 1, "c")) == second.line_of(("b", 1, "missing")) == 9


def test_a_merged_key_points_at_the_line_where_it_is_written():
    [parsed] = parse_yaml("base: &base\n  a: 1\ncopy:\n  <<: *base\n  a: 2\nsame:\n  <<: *base\n")
    assert (parsed.line_of(("copy", "a")), parsed.line_of(("same", "a"))) == (5, 2)
    assert not parsed.problems


def test_a_key_given_twice_is_a_problem():
    [parsed] = parse_yaml("spec:\n  a: 1\n  a: 2\n")
    assert [(problem.path, parsed.line_of(problem.path)) for problem in parsed.problems] == [
        (("spec", "a"), 3)
    ]


def test_short_tags_become_cloudformations_long_forms():
    assert value_of("a: !Ref N\nb: !If [C, !GetAtt R.Arn, !Sub '${X}']") == {
        "a": {"Ref": "N"},
        "b": {"Fn::If": ["C", {"Fn::GetAtt": "R.Arn"}, {"Fn::Sub": "${X}"}]},
    }


def bomb(first):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(bomb("[]"), "aliases expand", id="empty lists"),
        pytest.param(bomb("x" * 100_000), "aliases expand", id="long text"),
        pytest.param("[" * 500_000, "levels deep", id="brackets"),
        pytest.param(
            "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(120)),
            "deep",
            id="chain",
        ),
        ("a: &a [*a]", "no finished anchor"),
        ("a: &a 1\n---\nb: *a", "no finished anchor"),
        ("a: {{ .Values.a }}", "render it first"),
        ("a:\n\tb: 1", "not tabs"),
        ("```yaml\na: 1\n```", "Markdown fence"),
        ("a:\u00a01\nb: 2", "no-break"),
        ("a:\n\u00a0\u00a0b: 2", "no-break"),
        ("a: 1\nb\uff1a2\nc: 3", "full-width colon"),
        ("a: 1\r\r\u2028@b", 'in "@b"'),
        ("a: .inf", "no JSON form"),
        ("a: \x00", "control characters"),
        ("<<: 1", "needs a mapping"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, cause):
    with pytest.raises(ParseError, match=cause):
        parse_yaml(text)


@given(
    st.lists(
        st.sampled_from(
            [*"a1:-[]{},?|>#'\"\n ", ": ", "- ", "&x ", "*x ", "<<", "!Ref ", "!!int ", "---\n"]
        )
    )
)
def test_any_text_gives_json_values_or_a_parse_error(pieces):
    with contextlib.suppress(ParseError):
        for parsed in parse_yaml("".join(pieces)):
            assert json.loads(json.dumps(parsed.value, allow_nan=False)) == parsed.value
