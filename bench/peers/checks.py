"""checks.py BIN WORK ROW [ARGUMENT] prints, by precision, how far a row is from its peer, and the limit."""

import json
import sys
from pathlib import Path

import agreement
import file_peers
import h5py
import numpy as np
import torch
import twins
from safetensors.torch import load_file
from setting import Setting
from torch import Tensor

Verdicts = dict[str, tuple[float, float]]


def random_tiles(count: int, size: int) -> Tensor:
    return torch.randint(256, (count, size, size, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(1))


def export_onnx(weights: agreement.Tensors, images: Tensor, path: Path) -> None:
    network, shapes = twins.encoder(path.stem, weights), [{0: "batch"}]
    torch.onnx.export(network, (images,), path, input_names=["images"], dynamic_shapes=shapes, verbose=False)


def export(setting: Setting, network: str) -> Verdicts:
    """The model for the runtimes, and the features that they must give."""
    rgb, weights = random_tiles(8, twins.TILE_SIZES[network]), load_file(setting.weights_of(network))
    images = twins.FromPixels()(rgb).contiguous()
    export_onnx(weights, images, setting.work / f"{network}.onnx")
    np.savez(setting.work / f"{network}.npz", images=images, features=agreement.twin_features(network, weights, rgb))
    return {}


def against_pytorch(setting: Setting, rgb: Tensor, ours: agreement.Tensors, network: str = "resnet50") -> Verdicts:
    truth = agreement.twin_features(network, load_file(setting.weights_of(network)), rgb)
    return {key: (agreement.worst_vector(ours[key], truth), agreement.FEATURE_LIMITS[key]) for key in ours}


def features(setting: Setting, network: str) -> Verdicts:
    rgb, options = (
        random_tiles(8, twins.TILE_SIZES[network]),
        {"encoder": network, "weights": setting.weights_of(network)},
    )
    ours = {
        precision: agreement.call(setting, "features", {"rgb": rgb}, precision=precision, **options)["features"]
        for precision in ("int16", "fp32")
    }
    return against_pytorch(setting, rgb, ours, network)


def extract(setting: Setting) -> Verdicts:
    """Tiles spread over the file that the timed command wrote, against OpenSlide and PyTorch."""
    with h5py.File(setting.work / "features-int16" / "slide0.h5") as file:
        some = slice(None, None, max(1, len(file["coords"]) // 16))
        corners, ours = file["coords"][some].tolist(), torch.from_numpy(file["features"][some])
    return against_pytorch(setting, torch.tensor(file_peers.tiles_on_white(setting, corners)), {"int16": ours})


def read(setting: Setting) -> Verdicts:
    ours = agreement.call(setting, "tiles", {}, slide=setting.slide, size=256, tiles=64)["rgb"].numpy()
    return {"": (float(np.abs(ours - file_peers.tiles_on_white(setting, setting.corners()[:64])).max()), 0)}


def gradients(setting: Setting, problem: agreement.Problem) -> Verdicts:
    """The whole gradient, with dropout off, against PyTorch's in float64."""
    truth = problem.twin("cpu", torch.float64)
    limits = {
        "fp32": max(1e-4, 3 * agreement.gradient_error(problem.twin("cpu", torch.float32), truth)),
        "int16": agreement.cheap_gradient_limit(problem, setting, truth),
    }
    return {key: (agreement.gradient_error(problem.ours(setting, key), truth), limits[key]) for key in limits}


def main() -> None:
    setting, row = Setting(Path(sys.argv[1]), Path(sys.argv[2])), sys.argv[3]
    if row == "clam":
        verdicts = gradients(setting, agreement.clam_problem("clam", [int(sys.argv[4])], [1], 1, multi_branch=True))
    elif row in ("vgg19", "resnet18"):
        contrast = "bags" if row == "vgg19" else "none"
        verdicts = gradients(setting, agreement.tile_net_problem(contrast, random_tiles(4, 224), 1))
    elif row in ("export", "features"):
        verdicts = (export if row == "export" else features)(setting, sys.argv[4])
    else:
        verdicts = {"extract": extract, "read": read}[row](setting)
    print(json.dumps(verdicts))


if __name__ == "__main__":
    main()
