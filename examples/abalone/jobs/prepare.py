"""Splits the rows three ways, in the form that XGBoost takes: numbers only, the label first."""

import csv
import random
from pathlib import Path

ROOT = Path("/opt/ml/processing")
SEXES = ("M", "F", "I")

rows = []
for file in sorted((ROOT / "raw").glob("*.csv")):
    for sex, *measurements, rings in csv.reader(file.read_text().split()):
        one_hot = [int(sex == each) for each in SEXES]
        rows.append([rings, *measurements, *one_hot])
random.Random(0).shuffle(rows)

train_end = len(rows) * 70 // 100
validation_end = len(rows) * 85 // 100
parts = {
    "train": rows[:train_end],
    "validation": rows[train_end:validation_end],
    "test": rows[validation_end:],
}
for name, part in parts.items():
    with (ROOT / name / f"{name}.csv").open("w", newline="") as output:
        csv.writer(output).writerows(part)
