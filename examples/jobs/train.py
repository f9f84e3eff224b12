"""A training job: fits a linear model, and resumes from its checkpoint when it is retried."""

import argparse
import csv
import json
import math
import os
from pathlib import Path
from statistics import fmean

CHECKPOINT = Path("/opt/ml/checkpoints/state.json")

type Row = list[float]  # The label, then the features.


def read_rows(folder: Path) -> list[Row]:
    rows = []
    for file in sorted(folder.glob("*.csv")):
        for fields in csv.reader(file.read_text().splitlines()):
            rows.append([float(field) for field in fields])
    return rows


def error_of(weights: list[float], row: Row) -> float:
    label, *features = row
    return math.sumprod(weights, [1, *features]) - label


def train_one_epoch(weights: list[float], rows: list[Row], learning_rate: float) -> None:
    """Normalized least mean squares, which is stable whatever the features' scale."""
    for row in rows:
        inputs = [1, *row[1:]]
        step = learning_rate * error_of(weights, row) / math.sumprod(inputs, inputs)
        for index, value in enumerate(inputs):
            weights[index] -= step * value


def save_checkpoint(epoch: int, weights: list[float]) -> None:
    if not CHECKPOINT.parent.is_dir():  # The step has no checkpoints.
        return
    # Written aside and then renamed, so that a job that is killed leaves no half of a file.
    partial = CHECKPOINT.with_suffix(".partial")
    partial.write_text(json.dumps({"epoch": epoch, "weights": weights}))
    partial.replace(CHECKPOINT)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--learning-rate", type=float, default=0.01)
    args = parser.parse_args()
    rows = read_rows(Path(os.environ["SM_CHANNEL_TRAIN"]))

    epochs_done = 0
    weights = [0.0] * len(rows[0])
    weights[0] = fmean(row[0] for row in rows)  # The intercept starts at the mean label.
    if CHECKPOINT.exists():
        state = json.loads(CHECKPOINT.read_text())
        epochs_done = state["epoch"]
        weights = state["weights"]
        print(f"resuming after epoch {epochs_done}")

    for epoch in range(epochs_done + 1, args.epochs + 1):
        train_one_epoch(weights, rows, args.learning_rate)
        save_checkpoint(epoch, weights)
        rmse = math.sqrt(fmean(error_of(weights, row) ** 2 for row in rows))
        print(f"epoch {epoch}: rmse={rmse:.2f}")
    Path(os.environ["SM_MODEL_DIR"], "model.json").write_text(json.dumps({"weights": weights}))


if __name__ == "__main__":
    main()
