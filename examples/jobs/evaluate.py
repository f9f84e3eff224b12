"""A processing job: scores the model on the test rows, in a report that a Condition step reads."""

import csv
import json
import math
import tarfile
from pathlib import Path
from statistics import fmean

ROOT = Path("/opt/ml/processing")

with tarfile.open(ROOT / "input/model/model.tar.gz") as archive:
    model = archive.extractfile("model.json")
    assert model is not None
    weights = json.load(model)["weights"]

errors = []
for file in (ROOT / "input/test").glob("*.csv"):
    for fields in csv.reader(file.read_text().splitlines()):
        label, *features = map(float, fields)
        errors.append(math.sumprod(weights, [1, *features]) - label)
rmse = math.sqrt(fmean(error**2 for error in errors))
print(f"rmse={rmse:.2f} on {len(errors)} test rows")

report = ROOT / "output/report/report.json"
report.parent.mkdir(parents=True, exist_ok=True)
report.write_text(json.dumps({"metrics": {"rmse": rmse}}))
