"""Holds milgrad to PyTorch, scikit-learn and lifelines, and prints each figure beside its limit.

Run it through bench/peers/python.sh, or from one folder with the files of bench/peers.
"""

import argparse
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path

import agreement
import study_parity
import torch
import twins
from agreement import Problem, call, clam_problem, tile_net_problem
from safetensors.torch import load_file
from setting import Setting
from torch import Tensor

Figure = tuple[str, float, float | None]  # What, its value, and its limit if it has one.
COX_LIMIT = 1e-5  # Relative. A GPU sums over all the patients in float32.


@dataclass
class Context:
    setting: Setting
    data: Path | None  # Without it, tiles are generated and weights are seeded.

    def tiles(self, size: int, count: int) -> Tensor:
        """Spread over the tissue of a skin section, a head and neck tumour, and lymph nodes."""
        slides = [self.setting.slide]
        if self.data:
            names = ["slides/CMU-1-Small-Region", "slides/tcga-cr-7395-01a-01-ts1", "pcam-slides/slides/train_002"]
            slides = [self.data / f"{name}.svs" for name in names]
        elif not self.setting.slide.exists():
            self.setting.drive("slide", out=self.setting.slide, tiles=40)
        rgb = torch.cat([call(self.setting, "tiles", {}, slide=s, size=size, tiles=4 * count)["rgb"] for s in slides])
        return rgb[torch.linspace(0, len(rgb) - 1, min(count, len(rgb))).long()].byte()

    def weights(self, name: str) -> Path:
        path = self.setting.work / "weights.safetensors"
        source = {"hub": f"timm/{name}"} if self.data else {"encoder": name.split(".")[0]}
        self.setting.drive("weights", out=path, **source)
        return path


def features(context: Context) -> Iterator[Figure]:
    setting = context.setting
    tiles = {256: context.tiles(256, 64), 96: context.tiles(96, 256)}
    for name in (
        ["resnet50.tv_in1k", "resnet50.a1_in1k", "resnet18.tv_in1k"] if context.data else ["resnet50", "resnet18"]
    ):
        encoder, path = name.split(".")[0], context.weights(name)
        for size, rgb in tiles.items():
            truth = agreement.twin_features(encoder, load_file(path), rgb, setting.device)
            for precision in ("fp32", "fp16" if setting.device == "cuda" else "int16"):
                ours = call(setting, "features", {"rgb": rgb}, encoder=encoder, weights=path, precision=precision)
                error = agreement.worst_vector(ours["features"], truth)
                yield f"{name}, {len(rgb)} of {size} px, {precision}", error, agreement.FEATURE_LIMITS[precision]


def vit(context: Context) -> Iterator[Figure]:
    tiles = {256: context.tiles(256, 16), 96: context.tiles(96, 16)}
    yield from import_module("transformers_parity").compare(context.setting, tiles, real=context.data is not None)


def peers_in_bf16(context: Context) -> Iterator[Figure]:
    """Not a test of ours: it shows whether these would meet the limit that our 16-bit arithmetic is held to."""
    onnx = context.setting.work / "resnet50.onnx"
    for name in ("resnet50.tv_in1k", "resnet50.a1_in1k"):
        weights = load_file(context.weights(name))
        for size, count in ((256, 64), (96, 256)):
            rgb = context.tiles(size, count)
            truth, images = agreement.twin_features("resnet50", weights, rgb), twins.FromPixels()(rgb).contiguous()
            import_module("checks").export_onnx(weights, images[:2], onnx)
            model = import_module("runtime_peers").open_vino_model(onnx, images[:1].shape, "bf16", 1)
            for peer, values in (
                ("PyTorch", agreement.twin_features("resnet50", weights, rgb, bf16=True)),
                ("OpenVINO", torch.cat([torch.tensor(model(image.numpy())[0]) for image in images.split(1)])),
            ):
                yield f"{name}, {size} px, {peer}", agreement.worst_vector(values, truth), None


def steps(context: Context, name: str, problem: Problem) -> Iterator[Figure]:
    setting = context.setting
    ours = problem.ours(setting, "fp32")
    truth, single = (problem.twin(setting.device, dtype) for dtype in (torch.float64, torch.float32))
    drift, own_drift = (
        (trace.losses - truth.losses).abs() / truth.losses.abs().clamp(min=1) for trace in (ours, single)
    )
    yield f"{name}: loss", float(drift[0]), max(1e-5, 3 * float(own_drift[0]))
    yield f"{name}: whole gradient", agreement.gradient_error(ours, truth), None
    yield f"{name}: whole gradient, PyTorch's float32", agreement.gradient_error(single, truth), None
    yield f"{name}: worst tensor's share of its allowance", agreement.worst_gradient(ours, truth, single), 1
    if problem.steps > 1:
        yield f"{name}: worst loss of {problem.steps} steps", float(drift.max()), max(1e-4, 3 * float(own_drift.max()))
        start = agreement.stored(problem.model)
        for kind, statistic in (("weights", False), ("running statistics", True)):
            if true := {key: value for key, value in truth.final.items() if ("running_" in key) == statistic}:
                error, own, moved = (
                    agreement.gap({key: values[key] for key in true}, true)
                    for values in (ours.final, single.final, start)
                )
                yield f"{name}: {kind} after them, against their change", error / moved, max(0.01, 3 * own / moved)
    first, cheap = replace(problem, steps=1), "bf16" if setting.device == "cuda" else "int16"
    limit = agreement.cheap_gradient_limit(first, setting, truth)
    yield f"{name}: whole gradient in {cheap}", agreement.gradient_error(first.ours(setting, cheap), truth), limit


def clam(context: Context) -> Iterator[Figure]:
    sizes = [999, 333, 5, 1, 120]
    for name, problem in {
        "abmil": clam_problem("abmil", sizes, [1, 0, 1, 0, 0], 20, False),
        "clam-sb": clam_problem("clam", sizes, [1, 0, 1, 0, 0], 20, False),
        "clam-mb": clam_problem("clam", sizes, [1, 0, 1, 0, 0], 20, True),
        "subtyping": clam_problem("subtyping", sizes, [2, 0, 1, 0, 1], 20, True, classes=3),
        "clam-mixed": clam_problem("mixed", [999, 333], [1, 0], 20, True),
        "ms-clam": clam_problem("ms-clam", [999, 333, 700], [1, 1, 0], 20, False),
    }.items():
        yield from steps(context, name, problem)


def vgg19(context: Context) -> Iterator[Figure]:
    rgb = context.tiles(224, 4)
    yield from steps(context, "equation 3", tile_net_problem("bags", rgb, 10))
    yield from steps(context, "SimCLR", tile_net_problem("pairs", rgb, 1))


def resnet18(context: Context) -> Iterator[Figure]:
    problem = tile_net_problem("none", context.tiles(224, 8), 10)
    weights = load_file(context.weights("resnet18.tv_in1k"))
    problem.model.trunk = twins.resnet_encoder("resnet18", weights).train()
    yield from steps(context, "baseline", problem)


def metrics(context: Context) -> Iterator[Figure]:
    """On probabilities in sixteenths, so that many tie with one another and with the threshold."""
    oracle, generator = import_module("sklearn.metrics"), torch.Generator().manual_seed(1)
    errors: dict[str, list[float]] = {}
    for classes, slides in [(classes, slides) for classes in (2, 3, 5) for slides in (10, 37, 1000)]:
        labels = torch.arange(slides) % (classes + 1) % classes
        hot = torch.eye(classes)[labels]
        votes = torch.multinomial(1 + hot / 2, 16, replacement=True, generator=generator)
        probabilities = torch.eye(classes)[votes].mean(1)
        ours = call(context.setting, "metrics", {"probabilities": probabilities, "labels": labels})
        counted = [1] if classes == 2 else list(range(classes))
        called = (probabilities[:, 1] >= 0.5).long() if classes == 2 else probabilities.argmax(1)
        specificities = [oracle.recall_score(labels != c, called != c) for c in counted]
        for name, value in {
            "auc": oracle.roc_auc_score(hot[:, counted], probabilities[:, counted]),
            "auprc": oracle.average_precision_score(hot[:, counted], probabilities[:, counted]),
            "f1": oracle.f1_score(labels, called, labels=counted, average="macro"),
            "sensitivity": oracle.recall_score(labels, called, labels=counted, average="macro"),
            "specificity": sum(specificities) / len(counted),
            "accuracy": oracle.accuracy_score(labels, called),
            "brier": oracle.brier_score_loss(labels, probabilities.double(), labels=list(range(classes))),
        }.items():
            errors.setdefault(name, []).append(abs(float(ours[name]) - value))
    for name, values in errors.items():
        yield name, float(torch.tensor(values).max()), 1e-7  # The driver's file holds float32.


def efron(risks: Tensor, times: Tensor, events: Tensor) -> Tensor:
    """Efron's formula as it is printed, one event time after another. Float64 holds e^±300 with no shift."""
    hazards, likelihood = risks.exp(), risks.new_zeros(())
    for time in times[events == 1].unique():
        tied = (times == time) & (events == 1)
        gone = torch.arange(int(tied.sum()), dtype=risks.dtype) / tied.sum()
        totals = hazards[times >= time].sum() - gone * hazards[tied].sum()
        likelihood = likelihood + risks[tied].sum() - totals.log().sum()
    return -likelihood / events.sum()


def cox_cohort(patients: int, distinct_times: int) -> dict[str, Tensor]:
    generator = torch.Generator().manual_seed(patients)
    return {
        "risks": torch.randn(patients, generator=generator),
        "times": torch.randint(distinct_times, (patients,), generator=generator).float(),
        "events": (torch.rand(patients, generator=generator) < 0.6).float(),
    }


def cox(context: Context) -> Iterator[Figure]:
    for patients, distinct_times in ((32, 10**6), (32, 4), (512, 100), (10_000, 2000)):
        cohort = cox_cohort(patients, distinct_times)
        noise, times = cohort["risks"], cohort["times"]
        for name, risks in {
            "usual risks": noise,
            "risks near ±80 at random": 80 * noise.flip(0).sign() + noise,
            "risks near +80 early and -80 late": torch.where(times < times.median(), 80, -80) + noise,
            "risks from +250 down to -250": 250 - 500 * times / distinct_times + 30 * noise.clamp(-1, 1),
        }.items():
            ours = call(context.setting, "cox", cohort | {"risks": risks}, precision="fp32")
            exact = risks.double().requires_grad_()
            truth = efron(exact, times, cohort["events"])
            (gradient,) = torch.autograd.grad(truth, exact)
            what = f"{patients} patients, {distinct_times} times, {name}"
            yield f"{what}: loss", abs(ours["loss"].item() / truth.item() - 1), COX_LIMIT
            yield f"{what}: gradient", float((ours["gradient"] - gradient).norm() / gradient.norm()), COX_LIMIT


def lifelines(context: Context) -> Iterator[Figure]:
    """lifelines fits a model, and its log-likelihood must be ours at the risks that it fitted."""
    for patients, distinct_times in ((32, 4), (512, 100), (10_000, 2000)):
        cohort = cox_cohort(patients, distinct_times)
        cohort["risks"] -= 2 * cohort["times"] / distinct_times  # Something to fit.
        table = import_module("pandas").DataFrame({name: values.double().numpy() for name, values in cohort.items()})
        model = import_module("lifelines").CoxPHFitter().fit(table, "times", "events")
        fitted = cohort["risks"] * float(model.params_["risks"])
        ours = call(context.setting, "cox", cohort | {"risks": fitted}, precision="fp32")
        truth = -model.log_likelihood_ / float(cohort["events"].sum())
        yield f"{patients} patients, {distinct_times} times: loss", abs(float(ours["loss"]) / truth - 1), COX_LIMIT


def test_auc(context: Context, folder: Path | None) -> Iterator[Figure]:
    assert context.data
    yield from import_module("whole_training").compare(context.setting, context.data / "pcam-slides", folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="default: all that can run here, but for peers-bf16")
    parser.add_argument("--bin", type=Path, default=Path("build/bin"))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--features", type=Path, help="those of pcam-slides, if they have been extracted")
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False

    data = Path(os.environ.get("MILGRAD_TEST_DATA", "../shared/data"))
    parts: dict[str, Callable[[Context], Iterator[Figure]]] = {
        "features": features,
        "clam": clam,
        "resnet18": resnet18,
        "vgg19": vgg19,
        "cox": cox,
        "losses": lambda context: study_parity.losses(context.setting),
        "lifelines": lifelines,
        "study": lambda context: study_parity.figures(context.setting),
        "metrics": metrics,
        "vit": vit,
        "auc": partial(test_auc, folder=options.features),
        "peers-bf16": peers_in_bf16,
    }
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part {', '.join(unknown)}: choose from {', '.join(parts)}")
    if not data.is_dir():
        print("No MILGRAD_TEST_DATA: tiles are generated, weights are seeded, and auc and peers-bf16 are skipped.")
    chosen = options.parts or list(parts)[: 6 if options.device == "cuda" else -1]
    chosen = [part for part in chosen if data.is_dir() or part not in ("auc", "peers-bf16")]
    failed = False
    with tempfile.TemporaryDirectory() as work:
        context = Context(Setting(options.bin.resolve(), Path(work), options.device), data if data.is_dir() else None)
        for part in chosen:
            try:
                for what, value, limit in parts[part](context):
                    passed = limit is None or value <= limit
                    failed |= not passed
                    verdict = "" if limit is None else f" (limit {limit:.3g}): {'ok' if passed else 'FAILED'}"
                    print(f"{part}: {what}: {value:.3g}{verdict}", flush=True)
            except Exception:
                failed = True
                print(f"{part} FAILED: {traceback.format_exc()}", flush=True)
    return 1 if failed else 0 if chosen else 77  # To ctest, 77 is a skip.


if __name__ == "__main__":
    sys.exit(main())
