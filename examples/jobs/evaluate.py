"""A processing job: scores the model on the test set, and writes a report that a Condition step can read."""

import argparse
import json
import math
import tarfile
from pathlib import Path
from statistics import fmean

parser = argparse.ArgumentParser()
parser.add_argument("--root", type=Path, default=Path("/opt/ml/processing"))
root = parser.parse_args().root

with tarfile.open(root / "input/model/model.tar.gz") as archive:
    model = archive.extractfile("model.json")
    assert model is not None
    prediction = json.load(model)["mean"]
files = (root / "input/test").glob("*.csv")
labels = [float(row.partition(",")[0]) for file in files for row in file.read_text().splitlines()]
report = root / "output/report/report.json"
report.parent.mkdir(parents=True, exist_ok=True)
report.write_text(
    json.dumps(
        {"metrics": {"rmse": math.sqrt(fmean((label - prediction) ** 2 for label in labels))}}
    )
)
