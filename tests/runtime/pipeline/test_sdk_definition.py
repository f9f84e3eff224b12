"""What the real SageMaker SDK writes must get no error. It needs an environment of its own."""

import json
import os
import subprocess
from pathlib import Path

from sagekeel.lint.pipeline import check_pipeline


def test_the_sdks_usual_steps_are_clean():
    script = Path(__file__).with_name("sdk_definition.py")
    sdk = "sagemaker>=2,<3"
    done = subprocess.run(
        ["uv", "run", "--quiet", "--isolated", "--no-project", "--with", sdk, "python", script],
        env=os.environ | {"AWS_DEFAULT_REGION": "us-east-1", "AWS_CONFIG_FILE": os.devnull},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    definition = json.loads(done.stdout.splitlines()[-1])
    assert len(definition["Steps"]) == 22
    assert list(check_pipeline(definition)) == []
