"""A clear failure for a fixture that is used in the bare install."""

from importlib.util import find_spec

import pytest


def need_local_extra(module: str) -> None:
    if not find_spec(module):
        pytest.fail(
            'This fixture needs the "local" extra. Install sagekeel as "sagekeel[local]".',
            pytrace=False,
        )
