"""Runs each page's Python examples as a reader would: in order, in one file, under pytest."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NO_TESTS = 5


def examples(page):
    return re.findall(
        r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_python_examples_run(page, tmp_path):
    code = "\n\n".join(examples(page))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "test_page.py").write_text(code, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "test_page.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == (0 if "def test_" in code else NO_TESTS), done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_each_lint_code_is_documented_with_its_severity():
    source = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "runtime").rglob("*.py"))
    declared = re.findall(r'Code\("(SK\d+)", "(\w+)"\)', source)
    listed = re.findall(
        r"^\| (SK\d+) \| (\w+) \|", (ROOT / "docs/lint-codes.md").read_text(encoding="utf-8"), re.M
    )
    assert sorted(declared) == listed
