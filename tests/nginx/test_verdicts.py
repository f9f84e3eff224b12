"""Lint's verdict on a container's settings is the sidecar's own."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sagekeel.lint.manifest.sidecar_settings import settings_problems
from sagekeel_nginx import IMAGE_VARIABLES, SETTINGS
from sagekeel_nginx.settings import refusals

# What configure.lua asks before it tries the addresses. Each argument is a whole environment.
VERDICTS = r"""
local settings = require("sagekeel.settings")
for _, argument in ipairs(arg) do
    local environment = {}
    for variable, text in argument:gmatch("([^=]+)=([^\1]*)\1") do environment[variable] = text end
    local _, complaint = settings.read(environment)
    for variable, text in pairs(environment) do
        local _, meant = settings.stray(variable, text)
        if meant then complaint = complaint or "a slip" end
    end
    print(complaint or "starts")
end
"""

WORDS = """
    0 1 9 00 399 400 599 600 1024 1025 65535 65536 86400 86401 2147483647 2147483648
    . 0.001 0.0009 - + e x k M g nan inf true OFF maybe
    / /v1/ ? % , = : :: :80 :8080 :8081 :9113 [ ] [::1] 127.0.0.1 0.0.0.0 localhost
    http:// grpc:// h2c:// chat chat=1 CHAT=-2 _
"""
LIKE_ASCII = ["\N{ARABIC-INDIC DIGIT THREE}", "\N{KELVIN SIGN}", "\N{NO-BREAK SPACE}"]
PIECES = [*WORDS.split(), *LIKE_ASCII, " ", "\t", "\r\n", "9" * 33]
texts = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)


def texts_for(setting):
    return texts | texts.map(lambda text: setting.default + text)


def lint_passes(variables):
    entries = {variable: ("env", index) for index, variable in enumerate(variables)}
    problems = settings_problems(variables, entries)
    return all(problem.code.severity != "error" for problem in problems)


def assert_same_verdicts(lua, cases):
    environments = [IMAGE_VARIABLES | variables for variables in cases]
    arguments = [
        "".join(f"{variable}={text}\1" for variable, text in environment.items())
        for environment in environments
    ]
    verdicts = lua(VERDICTS, *arguments).splitlines()
    for variables, environment, verdict in zip(cases, environments, verdicts, strict=True):
        assert lint_passes(variables) == (verdict == "starts"), (variables, verdict)
        if refusal := next(refusals(environment), None):
            assert verdict.startswith(refusal.setting.variable), variables
            assert verdict.endswith(f"; {refusal.reason}."), variables


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: setting.name)
@settings(max_examples=5)
@given(data=st.data())
def test_for_each_setting(lua, setting, data):
    drawn = data.draw(st.lists(texts_for(setting), min_size=20, max_size=20))
    tried = [setting.default, *PIECES, *drawn]
    assert_same_verdicts(lua, [{setting.variable: text} for text in tried])


hosts = st.sampled_from(["", "0.0.0.0", "[::]", "127.0.0.1", "127.0.0.2", "LocalHost", "model"])
addresses = st.builds("{}:{}".format, hosts, st.sampled_from([8080, 8081, 9113]))
sizes = st.sampled_from(["1k", "1024", "100m", "101m", "1g", "2g"])
clashing = st.fixed_dictionaries(
    {"SAGEKEEL_UPSTREAM": addresses},
    optional={
        "SAGEKEEL_LISTEN": addresses,
        "SAGEKEEL_ADMIN_LISTEN": addresses,
        "SAGEKEEL_MAX_BODY_SIZE": sizes,
        "SAGEKEEL_UPLOAD_SPACE": sizes,
    },
)


@settings(max_examples=20)
@given(st.lists(clashing, min_size=20, max_size=20))
def test_for_settings_that_may_contradict_each_other(lua, cases):
    assert_same_verdicts(lua, cases)


@st.composite
def misspelt(draw):
    variable = draw(st.sampled_from(SETTINGS)).variable
    start = draw(st.integers(len("SAGEKEEL_"), len(variable)))
    end = draw(st.integers(start, len(variable)))
    inserted = draw(st.sampled_from(["", "S", "s", "-", "_PORT", "_SERVICE_HOST", "UNRELATED"]))
    text = draw(st.sampled_from(["1", "tcp://127.0.0.1:80"]))
    return {variable[:start] + inserted + variable[end:]: text}


@settings(max_examples=20)
@given(st.lists(misspelt(), min_size=20, max_size=20))
def test_for_misspelt_variables(lua, cases):
    assert_same_verdicts(lua, cases)
