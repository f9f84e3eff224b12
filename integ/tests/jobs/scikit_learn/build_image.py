"""Builds an image with scikit-learn and AWS's training toolkit, once, and prints its name.

It holds a copy of this machine's Python and the same releases of the libraries, so that the two
runtimes can be held to the same bytes, and so that building it needs no registry and no compiler.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

RECIPE = Path(__file__).parent / "image"
BASE = os.environ.get("SAGEKEEL_BASE_IMAGE", "debian:13-slim")
PACKAGES = [
    "sagemaker-training",
    *(f"{name}=={version(name)}" for name in ("numpy", "scipy", "scikit-learn")),
]


def build(name, context):
    shutil.copytree(RECIPE, context, dirs_exist_ok=True)
    unused = shutil.ignore_patterns(
        "site-packages", "test", "idlelib", "include", "share", "*.a", "*.opt-?.pyc"
    )
    shutil.copytree(sys.base_prefix, context / "python", symlinks=True, ignore=unused)
    install = ["uv", "pip", "install", "--quiet", "--python", sys.executable]
    subprocess.run([*install, "--target", context / "packages", *PACKAGES], check=True)
    (context / ".dockerignore").write_text("packages/**/tests\n")
    options = ["--quiet", "--force-rm", "--network=none", f"--build-arg=BASE={BASE}"]
    subprocess.run(
        ["docker", "build", *options, "-t", name, context], check=True, stdout=sys.stderr
    )


def main():
    recipe = [file.read_text() for file in sorted(RECIPE.iterdir())]
    digest = hashlib.sha256(repr([BASE, PACKAGES, sys.version, recipe]).encode()).hexdigest()
    name = f"sagekeel-test-scikit-learn:{digest[:12]}"
    if subprocess.run(["docker", "image", "inspect", name], capture_output=True).returncode:
        with tempfile.TemporaryDirectory() as context:
            build(name, Path(context))
    print(name)


main()
