"""The sidecar's settings, as its Lua reads them."""

import json
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sagekeel import RequestLimits
from sagekeel.inference.limits import QUEUE_WAIT_SECONDS
from sagekeel_nginx import SETTINGS

NUMBERS = [
    -1,
    0,
    1,
    1.5,
    10.0,
    399,
    400,
    429,
    599,
    600,
    2**31 - 1,
    2**31,
    10**30,
    float("inf"),
    float("nan"),
    True,
    "x",
]
READ = """
local name, text = ...
local environment = { ["SAGEKEEL_" .. name:upper()] = text }
local values, complaint = require("sagekeel.settings").read(environment)
local value = values and values[name]
print(complaint or type(value) == "table" and value.host .. " " .. value.port or tostring(value))
"""


@pytest.mark.parametrize("name", asdict(RequestLimits()))
@pytest.mark.parametrize("value", NUMBERS)
def test_lua_and_request_limits_allow_the_same_values(lua, name, value):
    read = lua(READ, name, str(value))
    try:
        expected = str(getattr(RequestLimits(**{name: value}), name))
    except ValueError:
        expected = f'SAGEKEEL_{name.upper()} (--{name.replace("_", "-")}) is "{value}"'
    assert read.partition(";")[0] == expected


def test_the_defaults_are_those_that_aws_documents():
    aws = {**asdict(RequestLimits()), "queue_timeout": QUEUE_WAIT_SECONDS}
    defaults = {setting.variable: setting.default for setting in SETTINGS}
    assert {name: int(defaults[f"SAGEKEEL_{name.upper()}"]) for name in aws} == aws


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: setting.name)
def test_the_docs_give_each_setting_with_its_default(root, setting):
    default = f"`{setting.default}`" if setting.default else "none"
    if setting.kind == "switch":
        default = ""
    assert f"| `{setting.flag}` | {default}" in (root / "docs/sidecar.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("max_queue_size", " 5\r\n", "5"),
        ("max_queue_size", "010", "10"),
        ("queue_timeout", "0.5", "0.5"),
        ("max_body_size", "2M", "2097152"),
        ("max_body_size", "1000", "1000"),
        ("upload_space", "200m", "209715200"),
        ("shed_late", "False", "false"),
        ("listen", ":80", " 80"),
        ("listen", "[::1]:80", "::1 80"),
        ("upstream", "http://model.local:8000/", "model.local 8000"),
        ("health_path", "/v2/health/ready", "/v2/health/ready"),
    ],
)
def test_a_setting_is_read_as_people_type_it(lua, name, text, value):
    assert lua(READ, name, text) == value


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("max_concurrent_requests", "", "whole number"),
        ("max_queue_size", "0x10", "whole number"),
        ("queue_timeout", "0", "seconds"),
        ("queue_timeout", "60s", "seconds"),
        ("max_body_size", "0", "size"),
        ("max_body_size", "1m; include /etc/passwd", "size"),
        ("upload_space", "1k", "the largest body"),
        ("shed_late", "maybe", "true or false"),
        ("listen", "8081", "HOST:PORT"),
        ("listen", ":65536", "65535"),
        ("upstream", "127.0.0.1:80;\n}", "HOST:PORT"),
        ("upstream", "https://127.0.0.1:443", "HOST:PORT"),
        ("upstream", "grpc://127.0.0.1:8001", "gRPC"),
        ("health_path", "ping", "path"),
        ("health_path", "/ping\nHost: x", "path"),
    ],
)
def test_a_bad_value_gets_one_line_with_the_setting_and_the_cause(lua, name, text, cause):
    (line,) = lua(READ, name, text).splitlines()
    assert line.startswith(f"SAGEKEEL_{name.upper()} (--")
    assert cause in line.rpartition("it must be")[2]


@pytest.mark.parametrize(
    ("variable", "text", "verdict"),
    [
        ("SAGEKEEL_MAX_CONCURENT_REQUESTS", "1", "true\tSAGEKEEL_MAX_CONCURRENT_REQUESTS"),
        ("SAGEKEEL_QUEUE_SIZE", "1", "true\tSAGEKEEL_MAX_QUEUE_SIZE"),
        ("SAGEKEEL_NO_SHED_LATE", "1", "true\tSAGEKEEL_SHED_LATE"),
        ("sagekeel_upstream", "x:1", "true\tSAGEKEEL_UPSTREAM"),
        ("SAGEKEEL_LISTEN_PORT", "80", "true\tSAGEKEEL_LISTEN"),
        ("SAGEKEEL_BASE_IMAGE", "x", "true\tnil"),
        ("SAGEKEEL_UPSTREAM", "x:1", "false"),
        ("SAGEKEEL_MODEL_SERVICE_HOST", "127.0.0.1", "false"),
        ("SAGEKEEL_MODEL_SERVICE_PORT_HTTP", "80", "false"),
        ("SAGEKEEL_ADMIN_PORT", "tcp://127.0.0.1:80", "false"),
        ("SAGEKEEL_ADMIN_PORT_80_TCP_ADDR", "127.0.0.1", "false"),
        ("PATH", "/bin", "false"),
    ],
)
def test_a_misspelt_variable_is_told_from_those_of_kubernetes_services(
    lua, variable, text, verdict
):
    assert lua('print(require("sagekeel.settings").stray(...))', variable, text) == verdict


@settings(max_examples=50)
@given(st.binary().filter(lambda text: 0 not in text))
def test_any_bytes_are_quoted_as_one_line_of_json(lua, text):
    quoted = lua('print(require("sagekeel.json").quoted(...))', text)
    assert quoted.isprintable()
    assert json.loads(quoted).encode("latin-1") == text


def test_the_default_upload_space_grows_to_fit_the_largest_body(lua):
    read = 'require("sagekeel.settings").read({ SAGEKEEL_MAX_BODY_SIZE = "2g" })'
    assert float(lua(f"print({read}.upload_space)")) == 2 * 2**30
