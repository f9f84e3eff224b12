import pytest

from sagekeel.sources.document import StandIn
from sagekeel.sources.intrinsics import Resolver
from sagekeel.sources.parsed import ParseError
from sagekeel.tokens import is_unresolved

TEMPLATE = {
    "Parameters": {
        "Stage": {"Default": "prod"},
        "Zones": {"Type": "CommaDelimitedList"},
        "Open": {},
    },
    "Mappings": {"Tries": {"prod": {"Max": 9}}},
    "Conditions": {
        "IsProd": {"Fn::Equals": [{"Ref": "Stage"}, "prod"]},
        "IsOpen": {"Fn::Equals": [{"Ref": "Open"}, True]},
        "Either": {"Fn::Or": [{"Condition": "IsOpen"}, {"Condition": "IsProd"}]},
        "Both": {"Fn::And": [{"Condition": "IsOpen"}, {"Condition": "IsProd"}]},
        "Never": {"Fn::And": [{"Condition": "IsOpen"}, {"Fn::Not": [{"Condition": "IsProd"}]}]},
        "Loop": {"Condition": "Loop"},
    },
}


def resolve(value):
    return Resolver(TEMPLATE, {"Stage": "prod", "Zones": "a, b"}).resolve(value)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"Fn::Join": ["-", ["a", 1, True, {"Ref": "Stage"}]]}, "a-1-true-prod"),
        ({"Fn::Sub": "${Stage} ${!Kept} {x}"}, "prod ${Kept} {x}"),
        ({"Fn::Sub": ["${A}${Stage}", {"A": "${Stage}"}]}, "${Stage}prod"),
        ({"Fn::Sub": "${Role.Arn}/x"}, "${Token[Role.Arn]}/x"),
        ({"Fn::Select": ["1", {"Ref": "Zones"}]}, "b"),
        ({"Fn::Select": [0, {"Fn::Split": ["/", "x/y"]}]}, "x"),
        ({"Fn::Join": ["!", {"Fn::Split": ["e", {"Fn::Sub": "e${Open}e"}]}]}, "!${Token[Open]}!"),
        ({"Fn::FindInMap": ["Tries", {"Ref": "Stage"}, "Max"]}, 9),
        ({"Fn::FindInMap": ["Tries", "dev", "Max", {"DefaultValue": 1}]}, 1),
        ({"Fn::If": ["Either", 1, 2]}, 1),
        ({"Fn::If": ["Never", 1, 2]}, 2),
        ({"a": {"Ref": "AWS::NoValue"}, "b": [{"Ref": "AWS::NoValue"}, None]}, {"b": [None]}),
        ({"Fn::ToJsonString": {"n": {"Fn::Length": [1, 2]}}}, '{"n": 2}'),
        ('{"a":"{{resolve:ssm:/size}}"}', '{"a":"${Token[resolve:ssm:_size]}"}'),
        (
            {"Fn::Join": ["", ["x{{resolve:ssm:", {"Ref": "Open"}, "}}y"]]},
            "x${Token[resolve:ssm:Open]}y",
        ),
        ({"Fn::Base64": "hi"}, "aGk="),
    ],
)
def test_what_the_template_settles_is_resolved(value, expected):
    assert resolve(value) == expected


@pytest.mark.parametrize(
    "value",
    [
        {"Ref": "Open"},
        {"Fn::If": ["Both", 1, 2]},
        {"Fn::ImportValue": 'a"b'},
        {"Fn::Select": [0, {"Fn::Split": [":", {"Fn::Sub": "${Open}:x"}]}]},
        {"Fn::Select": [5, ["a"]]},
        {"Fn::Join": "wrong"},
        "{{resolve:ssm:name}}",
    ],
)
def test_what_it_does_not_settle_is_unresolved_and_safe_inside_json(value):
    assert is_unresolved(resolve(value))
    assert '"' not in resolve(value)


def test_a_default_is_only_a_guess():
    assert is_unresolved(Resolver(TEMPLATE, {}).resolve({"Ref": "Stage"}))
    resolver = Resolver(TEMPLATE, {}, guess=True)
    assert resolver.condition("IsProd") is True
    assert resolver.stand_ins == {"Stage": StandIn("Stage", "prod")}


def test_a_circle_is_refused():
    with pytest.raises(ParseError, match="circle"):
        resolve({"Fn::If": ["Loop", 1, 2]})


def test_text_that_multiplies_without_end_is_refused():
    value = "x" * 1000
    for _ in range(30):
        value = {"Fn::Sub": ["${A}" * 10, {"A": value}]}
    with pytest.raises(ParseError, match="expand"):
        resolve(value)
