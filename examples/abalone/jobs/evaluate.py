"""Reports the model's mean squared error on the test rows, in the model registry's form."""

import json
import tarfile
from pathlib import Path

import numpy as np
import xgboost

ROOT = Path("/opt/ml/processing")

with tarfile.open(ROOT / "input/model/model.tar.gz") as archive:
    saved = archive.extractfile("xgboost-model")
    assert saved
    model = xgboost.Booster(model_file=bytearray(saved.read()))

rows = np.loadtxt(ROOT / "input/test/test.csv", delimiter=",", ndmin=2)
errors = model.predict(xgboost.DMatrix(rows[:, 1:])) - rows[:, 0]
report = {"regression_metrics": {"mse": {"value": float(np.mean(errors**2))}}}
(ROOT / "output/evaluation/evaluation.json").write_text(json.dumps(report))
