import json
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def synth_warnings():
    """A stack's warnings, as (construct path, text).

    They are read from cdk.out. Two of CDK's packages install the module that its Python API for
    them needs, and that API works only if the right one was written last.
    """

    def of(stack):
        metadata = Path(stack.node.root.synth().directory, f"{stack.artifact_id}.metadata.json")
        entries = [
            (path, entry)
            for path, found in json.loads(metadata.read_text()).items()
            for entry in found
        ]
        return [
            (path, entry["data"])
            for path, entry in entries
            if entry["type"] in ("aws:cdk:warning", "aws:cdk:error")
        ]

    return of
