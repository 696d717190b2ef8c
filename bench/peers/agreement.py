"""Runs the same training problem through the driver and through its PyTorch twin, and measures the gap."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import twins
from safetensors.torch import load_file, save_file
from setting import Setting
from torch import Tensor, nn

Tensors = dict[str, Tensor]
FEATURE_LIMITS = {"fp32": 1e-4, "int16": 3e-3, "fp16": 3e-3}


def call(setting: Setting, job: str, inputs: Tensors, **options: object) -> Tensors:
    given, returned = setting.work / "in.safetensors", setting.work / "out.safetensors"
    save_file({name: tensor.contiguous() for name, tensor in inputs.items()}, given)
    setting.drive(job, out=returned, **{"in": given}, **options)
    return load_file(returned)


def worst_vector(values: Tensor, truth: Tensor) -> float:
    """The largest relative L2 distance of a row. NaN if there is one."""
    return float(((values.double() - truth).norm(dim=1) / truth.norm(dim=1)).max())


@torch.no_grad()
def twin_features(name: str, weights: Tensors, rgb: Tensor, device: str = "cpu", bf16: bool = False) -> Tensor:
    network = nn.Sequential(twins.FromPixels(), twins.encoder(name, weights)).to(device)
    with torch.autocast(device, torch.bfloat16, enabled=bf16):
        return torch.cat([network(batch.to(device)).float().cpu() for batch in rgb.split(8)])


def stored(model: nn.Module) -> Tensors:
    state = model.state_dict().items()
    return {name.removeprefix("trunk."): tensor.cpu() for name, tensor in state if "num_batches" not in name}


@dataclass
class Trace:
    losses: Tensor
    gradients: Tensors  # Of the first step.
    final: Tensors


@dataclass
class Problem:
    model: nn.Module
    inputs: Tensors
    loss: Callable[[Any, Tensors, int], Tensor]  # Of the model and the inputs, at a step.
    optimizer: Callable[[nn.Module], torch.optim.Optimizer]
    job: str
    options: dict[str, str]
    steps: int

    def ours(self, setting: Setting, precision: str) -> Trace:
        start = stored(self.model)
        out = call(setting, self.job, start | self.inputs, precision=precision, steps=self.steps, **self.options)
        gradients = {name.removeprefix("grad."): value for name, value in out.items() if name.startswith("grad.")}
        return Trace(out["losses"].double(), gradients, {name: out[name] for name in start})

    def twin(self, device: str, dtype: torch.dtype, bf16: bool = False) -> Trace:
        """Few CPUs convolve bfloat16 quickly, so there `bf16` only rounds the first weights, which does less harm."""
        model = copy.deepcopy(self.model).to(device, dtype)
        inputs = {name: x.to(device, dtype if x.is_floating_point() else x.dtype) for name, x in self.inputs.items()}
        for parameter in model.parameters():
            # A parameter that a step leaves out is still decayed, as in our flat buffers.
            parameter.grad = torch.zeros_like(parameter)
            if bf16 and device == "cpu":
                parameter.data.copy_(parameter.data.bfloat16())
        optimizer, losses, gradients = self.optimizer(model), [], {}
        for step in range(self.steps):
            optimizer.zero_grad(set_to_none=False)
            with torch.autocast(device, torch.bfloat16, enabled=bf16 and device == "cuda"):
                loss = self.loss(model, inputs, step)
            torch.autograd.backward(loss)
            losses.append(loss.item())
            for name, parameter in model.named_parameters() if step == 0 else []:
                assert parameter.grad is not None
                gradients[name.removeprefix("trunk.")] = parameter.grad.to("cpu", copy=True)
            optimizer.step()
        return Trace(torch.tensor(losses, dtype=torch.float64), gradients, stored(model))


def norm(tensors: Tensors) -> float:
    return float(torch.stack([tensor.double().norm() for tensor in tensors.values()]).norm())


def gap(values: Tensors, truth: Tensors) -> float:
    return norm({name: values[name] - truth[name] for name in values | truth})


def gradient_error(trace: Trace, truth: Trace) -> float:
    return gap(trace.gradients, truth.gradients) / norm(truth.gradients)


def worst_gradient(trace: Trace, truth: Trace, single: Trace) -> float:
    """The worst tensor's error as a share of its allowance. `single` is PyTorch in float32."""
    whole, shares = norm(truth.gradients), []
    for name, true in truth.gradients.items():
        allowed = max(1e-4 * true.norm() + 1e-6 * whole, 3 * (single.gradients[name] - true).norm())
        shares.append((trace.gradients[name] - true).norm() / allowed)
    return float(torch.stack(shares).max())


def cheap_gradient_limit(problem: Problem, setting: Setting, truth: Trace) -> float:
    """Int16 must do less harm than bfloat16 weights alone; our bfloat16 at most thrice that of PyTorch's."""
    factor = 3 if setting.device == "cuda" else 1
    return factor * gradient_error(problem.twin(setting.device, torch.float32, bf16=True), truth)


def clam_problem(
    recipe: str, sizes: list[int], labels: list[int], steps: int, multi_branch: bool, classes: int = 2
) -> Problem:
    """In the recipes that read annotations, two in three of the first bag's tiles are tumour."""
    torch.manual_seed(1)
    model = twins.Clam(1024, classes, multi_branch)
    inputs = {f"bag.{bag}": torch.randn(size, 1024).relu() for bag, size in enumerate(sizes)}
    inputs["labels"] = torch.tensor(labels)
    marks = [(torch.arange(size) % 3 > 0) & (bag == 0) for bag, size in enumerate(sizes)]
    inputs["tumor.0"] = marks[0].nonzero()[:, 0]

    def loss(model: twins.Clam, inputs: Tensors, step: int) -> Tensor:
        bag = step % (len(sizes) - (recipe == "ms-clam"))
        features, label = inputs[f"bag.{bag}"], labels[bag]
        if recipe == "ms-clam":
            return model.ms_clam_loss(features, marks[bag].to(features.device), inputs[f"bag.{len(sizes) - 1}"])
        if recipe == "mixed":
            return model.mixed_loss(features, label, marks[bag].to(features.device))
        if recipe == "abmil":
            return model.forward(features).cross_entropy(label)
        return model.clam_loss(features, label, subtyping=recipe == "subtyping")

    return Problem(model, inputs, loss, twins.clam_adam, "clam", {"recipe": recipe}, steps)


def tile_net_problem(contrast: str, rgb: Tensor, steps: int) -> Problem:
    """VGG19 on two bags or, with the contrast "none", the ResNet18 baseline."""
    torch.manual_seed(1)
    baseline = contrast == "none"
    # At 0.001, seeded VGG19 is unstable on one repeated batch: PyTorch's own float32 ends 5 % from its float64.
    rate = 1e-3 if baseline else 1e-4
    return Problem(
        twins.ResNetBaseline() if baseline else twins.VggAttention(contrast),
        {"rgb": rgb, "labels": torch.arange(len(rgb) if baseline else 2) % 2},
        lambda model, inputs, _: model(inputs["rgb"], inputs["labels"]),
        lambda model: torch.optim.SGD(model.parameters(), lr=rate, weight_decay=1e-4),
        "tile-net",
        {"backbone": "resnet18" if baseline else "vgg19", "contrast": contrast, "rate": str(rate)},
        steps,
    )
