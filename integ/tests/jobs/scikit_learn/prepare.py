"""Splits the raw rows, whose first column is the label, and writes the test features apart."""

from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

ROOT = Path("/opt/ml/processing")

rows = np.loadtxt(ROOT / "raw/rows.csv", delimiter=",")
train, test = train_test_split(rows, test_size=0.25, random_state=0)
for name, part in {"train": train, "test": test, "features": test[:, 1:]}.items():
    np.savetxt(ROOT / name / f"{name}.csv", part, delimiter=",", fmt="%.6f")
