"""Runs extract, train and predict on generated slides on a device and on the CPU, and compares what they predict."""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Strict float32 differs between devices by the order of its sums alone, which training then amplifies. The default
# precisions differ in every product.
TOLERANCES = {"fp32": 1e-3, "auto": 0.05}


def milgrad(*arguments: str | Path) -> None:
    began = time.monotonic()
    done = subprocess.run(["bin/milgrad", *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"milgrad {arguments[0]} failed:\n{done.stderr}")
    print(f"  {arguments[0]}: {time.monotonic() - began:.1f} s. {done.stderr.splitlines()[0]}")


def read_predictions(folder: Path) -> dict[str, tuple[str, float]]:
    with (folder / "predictions.csv").open(encoding="utf-8-sig") as table:
        return {row["slide_id"]: (row["prediction"], float(row["p_tumor"])) for row in csv.DictReader(table)}


def predictions(demo: Path, device: str, precision: str, out: Path) -> dict[str, tuple[str, float]]:
    print(f"--device {device} --precision {precision}")
    cohort, common = demo / "cohort", ("--device", device, "--precision", precision)
    encoder: tuple[str | Path, ...] = ("--encoder", "resnet18", "--weights", demo / "untrained.safetensors")
    milgrad("extract", cohort / "slides", "--out", out / "features", *encoder, *common)
    labels: tuple[str | Path, ...] = (
        "--labels",
        cohort / "labels.csv",
        "--annotations",
        cohort / "annotations",
        "--folds",
        "2",
        "--epochs",
        "20",
    )
    milgrad("train", "--features", out / "features", *labels, "--out", out / "run", *common)
    model = out / "run" / "model.safetensors"
    milgrad("predict", cohort / "slides", "--model", model, "--out", out / "predicted", *encoder, *common)
    return read_predictions(out / "predicted")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        demo = Path(folder)
        milgrad("demo", "--out", demo)  # Offline, it leaves a cohort and seeded weights. It also tries --device auto.
        for precision, tolerance in TOLERANCES.items():
            ours = predictions(demo, device, precision, demo / f"{precision}-device")
            truth = predictions(demo, "cpu", precision, demo / f"{precision}-cpu")
            gaps = [abs(ours[slide][1] - p) for slide, (_, p) in truth.items()]
            same = sum(ours[slide][0] == label for slide, (label, _) in truth.items())
            print(f"{precision}: {same} of {len(truth)} predictions equal; probabilities within {max(gaps):.2g}")
            passed &= same == len(truth) and all(gap <= tolerance for gap in gaps)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
