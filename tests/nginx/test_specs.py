"""Runs each case of the *_spec.lua files beside this one."""

import re
from pathlib import Path

import pytest

CASES = [
    pytest.param(spec, name, id=f"{spec.stem}-{name}")
    for spec in sorted(Path(__file__).parent.glob("*_spec.lua"))
    for name in re.findall(r"^function spec\.(\w+)", spec.read_text(), re.MULTILINE)
]


@pytest.mark.parametrize(("spec", "name"), CASES)
def test_lua(lua, spec, name):
    assert (
        lua('local file, name = ...; dofile(file)[name](); print("passed")', spec, name) == "passed"
    )
