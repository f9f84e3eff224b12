"""A processing job: splits CSV rows, whose first column is the label, for training and testing."""

import argparse
import random
from pathlib import Path

ROOT = Path("/opt/ml/processing")

parser = argparse.ArgumentParser()
parser.add_argument("--split", type=float, default=0.8, help="the share of rows to train on")
args = parser.parse_args()

rows: list[str] = []
for file in sorted((ROOT / "input/raw").glob("*.csv")):
    rows += file.read_text().splitlines()
random.Random(0).shuffle(rows)

cut = round(len(rows) * args.split)
for name, part in {"train": rows[:cut], "test": rows[cut:]}.items():
    folder = ROOT / "output" / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.csv").write_text("".join(f"{row}\n" for row in part))
    print(f"{len(part)} rows to {name}")
