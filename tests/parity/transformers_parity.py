"""Vision transformers against timm's and Hugging Face's own classes, each with its own preprocessing."""

import json
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import agreement
import torch
from safetensors.torch import save_file
from setting import Setting
from torch import Tensor, nn

Truth = Callable[[list[Any]], Tensor]  # From Pillow images to features.
REAL = ("facebook/dinov2-small", "google/vit-base-patch16-224")
COLOURS = {"mean": [0.7, 0.6, 0.5], "std": [0.2, 0.25, 0.3]}


def disturb(model: nn.Module) -> None:
    """New models have zeros and ones where a mistake would not show."""
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)


def from_transformers(name: str | Path) -> Truth:
    library = import_module("transformers")
    model = library.AutoModel.from_pretrained(name).eval()
    processor = library.AutoImageProcessor.from_pretrained(name, backend="pil")
    return lambda images: model(**processor(images, return_tensors="pt")).last_hidden_state[:, 0]


def seeded_transformers(folder: Path, kind: str, **options: Any) -> Truth:
    library = import_module("transformers")
    sizes = {"hidden_size": 96, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 200}
    model = library.AutoModel.from_config(library.AutoConfig.for_model(kind, **sizes, **options))
    disturb(model)
    model.save_pretrained(folder)
    images: dict[str, Any] = {"image_processor_type": "ViTImageProcessor", "size": 112}
    if kind != "vit":
        images = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 129}, "resample": 3}
        images |= {"do_center_crop": True, "crop_size": {"height": 112, "width": 112}}
    images |= {"image_mean": COLOURS["mean"], "image_std": COLOURS["std"]}
    (folder / "preprocessor_config.json").write_text(json.dumps(images))
    return from_transformers(folder)


def seeded_timm(folder: Path, size: int = 112, swiglu: bool = False, patch_mean: bool = False, **options: Any) -> Truth:
    timm = import_module("timm")
    arguments = {"embed_dim": 160, "depth": 2, "num_heads": 2, "patch_size": 14} | options
    layers = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": nn.SiLU, "mlp_ratio": 5.3375} if swiglu else {}
    model = timm.create_model("vit_base_patch16_224", img_size=112, dynamic_img_size=True, **arguments, **layers).eval()
    disturb(model)
    folder.mkdir()
    save_file(model.state_dict(), folder / "model.safetensors")
    images = {"input_size": [3, size, size], "crop_pct": 0.875, "interpolation": "bicubic"} | COLOURS
    config = {"architecture": "vit_base_patch16_224", "model_args": arguments, "pretrained_cfg": images}
    (folder / "config.json").write_text(json.dumps(config))
    prepare = timm.data.create_transform(**images)

    def truth(tiles: list[Any]) -> Tensor:
        tokens: Tensor = model.forward_features(torch.stack([prepare(tile) for tile in tiles]))
        patches = tokens[:, model.num_prefix_tokens :].mean(1)
        return torch.cat([tokens[:, 0], patches], 1) if patch_mean else tokens[:, 0]

    return truth


SEEDED: dict[str, Callable[[Path], Truth]] = {
    "timm, plain": lambda folder: seeded_timm(folder, qkv_bias=False),
    "timm, LayerScale, resampled positions": lambda folder: seeded_timm(folder, 84, init_values=0.5),
    "timm, SwiGLU, registers, positions on patches only": lambda folder: seeded_timm(
        folder, 140, swiglu=True, init_values=0.5, reg_tokens=8, no_embed_class=True
    ),
    "virchow2": lambda folder: seeded_timm(folder, swiglu=True, patch_mean=True, init_values=0.5, reg_tokens=4),
    "transformers, ViT": lambda folder: seeded_transformers(folder, "vit", image_size=112),
    "transformers, DINOv2 with SwiGLU": lambda folder: seeded_transformers(folder, "dinov2", use_swiglu_ffn=True),
    "transformers, DINOv2 with registers": lambda folder: seeded_transformers(folder, "dinov2_with_registers"),
}


@torch.no_grad()
def compare(setting: Setting, tiles: dict[int, Tensor], real: bool) -> Iterator[tuple[str, float, float]]:
    torch.manual_seed(1)
    cases: list[tuple[str, str | Path, Truth]] = []
    for index, (name, make) in enumerate(SEEDED.items()):
        cases.append((name, setting.work / f"vit{index}", make(setting.work / f"vit{index}")))
    cases += [(name, name, from_transformers(name)) for name in REAL if real]
    for name, weights, features in cases:
        for size, rgb in tiles.items():
            truth = features([import_module("PIL.Image").fromarray(tile.numpy()) for tile in rgb])
            for precision in ("fp32", "fp16" if setting.device == "cuda" else "int16"):
                options = {"encoder": name, "weights": weights, "precision": precision}
                ours = agreement.call(setting, "features", {"rgb": rgb}, **options)["features"]
                error = agreement.worst_vector(ours, truth)
                yield f"{name}, {len(rgb)} of {size} px, {precision}", error, agreement.FEATURE_LIMITS[precision]
