"""Scores the model on the test rows."""

import json
import tarfile
from pathlib import Path

import joblib
import numpy as np
from sklearn.metrics import accuracy_score, log_loss

ROOT = Path("/opt/ml/processing")

with tarfile.open(ROOT / "model/model.tar.gz") as archive:
    model = joblib.load(archive.extractfile("model.joblib"))
rows = np.loadtxt(ROOT / "test/test.csv", delimiter=",")
labels = rows[:, 0]
features = rows[:, 1:]
report = {
    "accuracy": accuracy_score(labels, model.predict(features)),
    "log_loss": log_loss(labels, model.predict_proba(features)),
}
(ROOT / "report/report.json").write_text(json.dumps(report))
