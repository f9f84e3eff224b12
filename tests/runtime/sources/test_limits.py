"""Files that are small enough in bytes, but dense, are refused before memory runs out."""

import resource
import subprocess
import sys

import pytest

from sagekeel.sources.parsed import MAX_BYTES

ITEMS = MAX_BYTES // 4 - 100
DENSE = {
    "flow.yaml": (lambda: f"kind: A\nspec: [{'{},' * ITEMS}]", "limit for YAML"),
    "documents.yaml": (lambda: "---\nkind: A\n" * 60_000, "50,000 documents"),
    "objects.json": (lambda: f'{{"Steps": [{"{}," * ITEMS}{{}}]}}', "limit for JSON"),
    "lines.json": (lambda: '{"Steps": [1]' + "\n" * 4 * ITEMS + "}", "4,000,000 lines"),
    "values.json": (lambda: "1 " * ITEMS, "50,000 documents"),
    "list.json": (lambda: "[" + '{"kind": "A"},' * 60_000 + "{}]", "50,000 documents"),
    "steps.json": (lambda: f'{{"Steps": [{"{}," * 500_000}{{}}]}}', "400,000 values"),
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))


@pytest.mark.parametrize("name", DENSE)
def test_a_dense_file_meets_a_limit_within_2_gib(write, name):
    text, limit = DENSE[name]
    command = [sys.executable, "-m", "sagekeel_cli", "lint", write(name, text())]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap_memory)
    assert done.returncode == 2
    assert limit in done.stderr
