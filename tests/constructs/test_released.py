"""The first release's examples, unchanged, still give the resources that they gave then.

A new logical id would make CloudFormation delete a deployed resource. In released/, each .txt file
is one page's Python, and logical_ids.json is what that release synthesized from it.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RELEASED = Path(__file__).with_name("released")
SYNTH = """
import runpy
names = runpy.run_path("app.py")
(names.get("app") or names["stack"].node.root).synth()
"""


def logical_ids(program, root, folder):
    """The type of each resource that a program makes, by template and logical id."""
    shutil.copytree(root / "examples/jobs", folder / "examples/jobs")
    shutil.copytree(root / "examples/jobs", folder / "jobs")
    (folder / "chart").mkdir()
    (folder / "chart/Chart.yaml").write_text("name: stand-in")
    shutil.copy(program, folder / "app.py")
    settings = {"CDK_OUTDIR": "cdk.out", "CDK_CONTEXT_JSON": '{"chart": "chart"}'}
    # In a process of its own, since CDK's Node process stays in the folder that it started in.
    subprocess.run([sys.executable, "-c", SYNTH], cwd=folder, env=os.environ | settings, check=True)
    found = {}
    for file in sorted(folder.glob("cdk.out/*.template.json")):
        resources = json.loads(file.read_text())["Resources"]
        found[file.name] = {id: resources[id]["Type"] for id in sorted(resources)}
    return found


@pytest.mark.parametrize("program", sorted(RELEASED.glob("*.txt")), ids=lambda path: path.stem)
def test_a_released_example_keeps_every_logical_id(program, root, tmp_path):
    released = json.loads((RELEASED / "logical_ids.json").read_text())[program.stem]
    current = logical_ids(program, root, tmp_path)
    assert released
    for template, resources in released.items():
        assert {id: current[template].get(id) for id in resources} == resources
