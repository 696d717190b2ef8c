"""Trains CLAM-SB to the end on both sides: the same features, folds, first weights and slide order, without dropout."""

import csv
import math
import subprocess
from collections.abc import Iterator
from pathlib import Path

import agreement
import h5py
import torch
import twins
from setting import Setting
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from torch import Tensor

EPOCHS, PATIENCE = 70, 20


def fit(model: twins.Clam, bags: list[Tensor], labels: list[int], order: Tensor, validation: list[int]) -> Tensor:
    """Every bag's probability of tumour, at the epoch of the least validation loss."""
    optimizer = twins.clam_adam(model, fused=True)
    best_loss, best_epoch, best_weights = math.inf, 0, {}
    for epoch, steps in enumerate(order.tolist()):
        for bag in steps:
            optimizer.zero_grad()
            torch.autograd.backward(model.clam_loss(bags[bag], labels[bag]))
            optimizer.step()
        with torch.no_grad():
            loss = sum(float(model.forward(bags[bag]).cross_entropy(labels[bag])) for bag in validation)
        if loss < best_loss:
            best_loss, best_epoch = loss, epoch
            best_weights = {name: value.clone() for name, value in model.state_dict().items()}
        if epoch - best_epoch >= PATIENCE:
            break
    model.load_state_dict(best_weights)
    with torch.no_grad():
        return torch.stack([model.forward(bag).logits.softmax(0)[1] for bag in bags])


def compare(setting: Setting, cohort: Path, features: Path | None) -> Iterator[tuple[str, float, float | None]]:
    if not features:
        features = setting.work / "features"
        options = ["--weights", "timm/resnet50.a1_in1k", "--mpp", "0.972", "--tile-size", "96"]
        subprocess.run([setting.bin / "milgrad", "extract", cohort / "slides", "--out", features, *options], check=True)
    slides = list(csv.DictReader((cohort / "labels.csv").read_text().splitlines()))
    labels, bags = [int(slide["label"] == "tumor") for slide in slides], []
    for slide in slides:
        with h5py.File(features / f"{slide['slide_id']}.h5") as file:
            bags.append(torch.from_numpy(file["features"][:]))
    truth, is_test = torch.tensor(labels), torch.tensor([slide["split"] == "test" for slide in slides])
    pool = (~is_test).nonzero()[:, 0]
    inputs = {f"bag.{index}": bag for index, bag in enumerate(bags)} | {"labels": truth}

    def auc(probabilities: Tensor) -> float:
        return float(roc_auc_score(truth[is_test], probabilities[is_test]))

    precisions = ["fp32", "bf16" if setting.device == "cuda" else "int16"]
    folds: dict[str, list[Tensor]] = {side: [] for side in ["PyTorch", *precisions]}
    torch.manual_seed(1)
    for training, validation in StratifiedKFold(5, shuffle=True, random_state=1).split(pool, truth[pool]):
        model = twins.Clam(bags[0].shape[1], 2, multi_branch=False)
        order = torch.stack([pool[training][torch.randperm(len(training))] for _ in range(EPOCHS)])
        given = inputs | agreement.stored(model) | {"order": order, "validation": pool[validation]}
        for precision in precisions:
            folds[precision].append(agreement.call(setting, "fit", given, precision=precision)["probabilities"])
        folds["PyTorch"].append(fit(model, bags, labels, order, pool[validation].tolist()))
        for side, results in folds.items():
            yield f"fold {len(results)}, {side}", auc(results[-1]), None
    ensembles = {side: auc(torch.stack(results).mean(0)) for side, results in folds.items()}
    for side, value in ensembles.items():
        yield f"ensemble, {side}", value, None
    for precision in precisions:
        yield f"ensemble, {precision} from PyTorch", abs(ensembles[precision] - ensembles["PyTorch"]), 0.03
