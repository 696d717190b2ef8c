"""The losses and figures of numbers and survival against PyTorch, SciPy, scikit-learn and lifelines."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np
import torch
from agreement import call
from setting import Setting
from torch import Tensor

Figure = tuple[str, float, float]
LIMIT = 1e-6  # Relative. The driver's file holds float32.


def hazard_loss(logits: Tensor, bins: Tensor, events: Tensor) -> Tensor:
    log_survival = torch.nn.functional.logsigmoid(-logits).cumsum(1)
    before = torch.nn.functional.pad(log_survival, (1, 0)).gather(1, bins)
    died = before + torch.nn.functional.logsigmoid(logits).gather(1, bins)
    return -torch.where(events == 1, died, log_survival.gather(1, bins)).mean()


def losses(setting: Setting) -> Iterator[Figure]:
    generator = torch.Generator().manual_seed(1)
    noise, truth = torch.randn(50, 4, generator=generator), torch.randn(50, 4, generator=generator)
    bins, events = torch.randint(4, (50, 1), generator=generator), torch.randint(2, (50, 1), generator=generator)
    for size, logits in {"usual scores": noise, "scores of ±80": 80 * noise.sign()}.items():
        exact = logits.double().requires_grad_()
        inputs = {"logits": logits, "truth": truth, "bins": bins.float(), "events": events.float()}
        for name, loss in {
            "hazards": hazard_loss(exact, bins, events),
            "smooth-l1": torch.nn.functional.smooth_l1_loss(exact, truth.double()),
        }.items():
            ours = call(setting, "losses", inputs, loss=name, precision="fp32")
            (gradient,) = torch.autograd.grad(loss, exact)
            yield f"{name}, {size}: loss", abs(ours["loss"].item() / loss.item() - 1), LIMIT
            yield (
                f"{name}, {size}: gradient",
                float((ours["gradient"] - gradient.flatten()).norm() / gradient.norm()),
                LIMIT,
            )


def their_figures(predicted: Any, truth: Any, events: Any) -> dict[str, Any]:
    stats, metrics, lifelines = (import_module(name) for name in ("scipy.stats", "sklearn.metrics", "lifelines"))
    high = predicted > 0.5
    test = import_module("lifelines.statistics").logrank_test(truth[high], truth[~high], events[high], events[~high])
    curve = lifelines.KaplanMeierFitter().fit(truth, events)
    columns = (curve.survival_function_, curve.confidence_interval_, curve.event_table[["at_risk"]])
    return {
        "pearson": stats.pearsonr(predicted, truth).statistic,
        "spearman": stats.spearmanr(predicted, truth).statistic,
        "r2": metrics.r2_score(truth, predicted),
        "mae": metrics.mean_absolute_error(truth, predicted),
        "c_index": import_module("lifelines.utils").concordance_index(truth, -predicted, events),
        "log_rank": [test.test_statistic, test.p_value],
        "kaplan_meier": np.hstack([column.loc[np.unique(truth)] for column in columns]),
        "mann_whitney": stats.mannwhitneyu(
            predicted[events == 1], predicted[events == 0], False, "greater", method="asymptotic"
        ).pvalue,
        "q_values": stats.false_discovery_control(predicted),
    }


def figures(setting: Setting) -> Iterator[Figure]:
    """With few levels, most predictions and times are tied. Times start at zero."""
    random = np.random.default_rng(1)
    errors: dict[str, list[float]] = {}
    for patients, levels in ((12, 4), (40, 8), (300, 16), (2000, 4096)):
        predicted = random.integers(levels + 1, size=patients) / levels
        truth = np.floor(random.uniform(size=patients) * levels * (1 - predicted / 4))
        events = (random.uniform(size=patients) < 0.6).astype(float)
        inputs = {"predicted": predicted, "truth": truth, "events": events}
        ours = call(setting, "study", {name: torch.tensor(values).float() for name, values in inputs.items()})
        for name, value in their_figures(predicted, truth, events).items():
            theirs = np.ravel(value)
            error = np.abs(ours[name].numpy() - theirs) / np.maximum(np.abs(theirs), 1e-30)
            errors.setdefault(name, []).append(error.max())
    for name, values in errors.items():
        yield name, float(np.max(values)), LIMIT
