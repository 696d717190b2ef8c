"""Runs extract, train, predict and evaluate on real tissue with real weights, on a device and on the CPU."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from whole_job import milgrad, read_predictions

DATA = Path("real")
CUTTING = ("--weights", DATA / "resnet50.safetensors", "--mpp", "0.972", "--tile-size", "96")
LABELS = ("--labels", DATA / "labels.csv", "--annotations", DATA / "annotations")


def predict(run: Path, out: Path, device: str, precision: str) -> dict[str, float]:
    milgrad("predict", DATA / "slides", "--model", run, "--out", out, "--device", device, "--precision", precision)
    return {slide: probability for slide, (_, probability) in read_predictions(out).items()}


def main_job(out: Path, device: str, precision: str) -> dict[str, float]:
    print(f"--device {device} --precision {precision}")
    common = ("--device", device, "--precision", precision)
    milgrad("extract", DATA / "slides", "--out", out / "features", *CUTTING, *common)
    training = ("--folds", "2", "--epochs", "10")
    milgrad("train", "--features", out / "features", *LABELS, *training, "--out", out / "run", *common)
    probabilities = predict(out / "run", out / "predicted", device, precision)
    milgrad("evaluate", out / "predicted", *LABELS)
    test = json.loads((out / "predicted" / "metrics.json").read_text())["test"]
    print(f"  {test['slides']} test slides: AUC {test['auc']['value']:.3f}, Dice {test['dice']['value']:.3f}")
    return probabilities


def agree(what: str, ours: dict[str, float], truth: dict[str, float], tolerance: float) -> bool:
    gaps = [abs(ours[slide] - probability) for slide, probability in truth.items()]
    print(f"{what}: {len(gaps)} probabilities within {max(gaps):.2g} of the CPU's in float32; {tolerance} is allowed")
    return all(gap <= tolerance for gap in gaps)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device
    if not DATA.exists():
        sys.exit("This kit was packed without real slides: set MILGRAD_TEST_DATA, and pack it again.")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        strict = agree("the whole job", main_job(out / "a", device, "fp32"), main_job(out / "b", "cpu", "fp32"), 1e-3)
        # Training on a few slides amplifies rounding, so at the default precision one model is scored both ways.
        ours = main_job(out / "c", device, "auto")
        default = agree("one model", ours, predict(out / "c" / "run", out / "d", "cpu", "fp32"), 0.01)
    return 0 if strict and default else 1


if __name__ == "__main__":
    sys.exit(main())
