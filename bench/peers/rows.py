"""What is compared with what, and the target of each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import ours
from setting import Result, Setting
from worker import Peer


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    ours: Callable[[Setting, float, str], Result] | None
    targets: dict[str, float | None]  # By our precision: how many times as fast as the best peer.
    peers: list[Peer]
    unit: str = "ms"
    needs: tuple[str, ...] = ()  # Of "slide", "onnx", "vit" and "vit-onnx".
    check: list[str] = field(default_factory=list)  # The arguments of checks.py.


def kernels(name: str, rate: str = "") -> Callable[[Setting, float, str], Result]:
    return partial(ours.benchmark, program="kernels", name=name, rate=rate)


def eager_and_compiled(function: str, suffix: str = "", **options: Any) -> list[Peer]:
    return [
        Peer(f"PyTorch eager{suffix}", f"torch_peers.{function}", options),
        Peer(f"PyTorch compiled{suffix}", f"torch_peers.{function}", options | {"compiled": True}),
    ]


def clam_row(tiles: int, targets: dict[str, float | None], peers: list[Peer]) -> Row:
    step = kernels(f"clam_step/tiles:{tiles}/width:1024")
    return Row(f"clam-{tiles}", f"CLAM-MB step, {tiles:,} tiles", step, targets, peers, check=["clam", str(tiles)])


def tile_net_row(backbone: str, tiles: int, targets: dict[str, float | None], peers: list[Peer]) -> Row:
    work = f"{'VGG19' if backbone == 'vgg19' else 'ResNet18'} step, {tiles} tiles of 224 px"
    return Row(backbone, work, kernels(f"{backbone}_step/tiles:{tiles}/size:224"), targets, peers, check=[backbone])


def cpu_rows(setting: Setting) -> list[Row]:
    flags = Path("/proc/cpuinfo").read_text().split()
    has_bf16 = bool({"avx512_bf16", "amx_bf16", "bf16"} & set(flags))

    def in_bf16(name: str, function: str, **options: Any) -> list[Peer]:
        return [Peer(f"{name} bf16", function, options, counts=False)] * has_bf16

    def trained(function: str, **options: Any) -> list[Peer]:
        extra = in_bf16("PyTorch eager", f"torch_peers.{function}", bf16=True, **options)
        return eager_and_compiled(function, **options) + extra

    onnx_runtime = Peer("ONNX Runtime", "runtime_peers.onnx_runtime")
    encoders = [
        onnx_runtime,
        Peer("OpenVINO", "runtime_peers.open_vino", {"precision": "f32"}),
        Peer("PyTorch eager", "torch_peers.features", {"batches": [1, 4, 16]}),
        Peer("PyTorch compiled", "torch_peers.features", {"batches": [4], "compiled": True}),
        *in_bf16("OpenVINO", "runtime_peers.open_vino", precision="bf16"),
        *in_bf16("PyTorch eager", "torch_peers.features", batches=[4], dtype="bfloat16"),
    ]
    encode = kernels("resnet50_features/tiles:64/size:256", "tiles")
    read = partial(ours.benchmark, program="slide", name="read_tiles/as_stored", rate="items_per_second")
    load = partial(ours.benchmark, program="cohort", name="load_features/10000")
    return [
        Row(
            "features",
            "ResNet50 features, 256 px",
            encode,
            {"int16": 2, "fp32": 1.35},
            encoders,
            "tiles/s",
            ("onnx", "slide"),
            ["features", "resnet50"],
        ),
        Row(
            "vit",
            "ViT-B/16 features, 224 px",
            kernels("vit-base_features/tiles:10/size:224", "tiles"),
            {"int16": 1.5, "fp32": None},
            [
                Peer("ONNX Runtime", "runtime_peers.onnx_runtime", {"network": "vit-base"}),
                *eager_and_compiled("features", batches=[4], network="vit-base"),
            ],
            "tiles/s",
            ("vit", "vit-onnx", "slide"),
            ["features", "vit-base"],
        ),
        Row(
            "extract",
            "Slide file to feature file, against a bare forward pass",
            ours.extract,
            {"int16": 1},
            [onnx_runtime],
            "tiles/s",
            ("onnx", "slide"),
            ["extract"],
        ),
        *(
            clam_row(tiles, {"int16": 3, "fp32": None}, trained("clam_step", tiles=tiles))
            for tiles in ([100] if setting.quick else [100, 1_000, 10_000, 50_000])
        ),
        *(
            tile_net_row(name, 8, {"int16": target, "fp32": None}, trained("tile_net_step", backbone=name, tiles=8))
            for name, target in (("vgg19", 4), ("resnet18", 2))
        ),
        Row(
            "read",
            "JPEG slide to RGB tiles, one core",
            read,
            {"": 4},
            [Peer("openslide-python", "file_peers.read_tiles")],
            "tiles/s",
            ("slide",),
            ["read"],
        ),
        Row("load", "Feature file of 10,000 × 1,024", load, {"": None}, [Peer("h5py", "file_peers.load_features")]),
    ]


def gpu_rows(setting: Setting) -> list[Row]:
    """With --device cpu, the same code runs in the CPU's precision, as a rehearsal."""
    trains, encodes = ("bf16", "fp16") if setting.device == "cuda" else ("int16", "int16")
    copies, vgg_tiles, encoded, batch = (2, 8, 64, 2) if setting.quick else (8, 96, 4096, 256)
    ops = ("gated_attention", "softmax_pool", "smooth_svm", "nt_xent_bags", "nt_xent_pairs")
    vgg = {"backbone": "vgg19", "tiles": vgg_tiles}
    return [
        Row("copy", "Ceiling: copy, read plus written", None, {}, [Peer("PyTorch", "torch_peers.copy")], "GB/s"),
        Row("product", "Ceiling: bf16 product", None, {}, [Peer("PyTorch", "torch_peers.product")], "TFLOP/s"),
        *(
            clam_row(tiles, {trains: 3}, eager_and_compiled("clam_step", " bf16", tiles=tiles, bf16=True))
            for tiles in ([100] if setting.quick else [1_000, 10_000, 100_000])
        ),
        *(
            Row(op, f"{op}, forward and backward", kernels(f"op/{op}"), {trains: 2}, eager_and_compiled("op", name=op))
            for op in ops
        ),
        Row("adam", "Adam, 524,288 weights", ours.adam, {trains: 2}, [Peer("PyTorch fused", "torch_peers.adam")]),
        Row(
            "features",
            "ResNet50 features, 256 px, host to host",
            kernels(f"resnet50_features/tiles:{encoded}/size:256", "tiles"),
            {encodes: None},
            eager_and_compiled("features", " fp16", batches=[batch], dtype="float16"),
            "tiles/s",
            ("slide",),
        ),
        Row(
            "vit",
            "ViT-B/16 features, 224 px, host to host",
            kernels(f"vit-base_features/tiles:{10 if setting.quick else 2656}/size:224", "tiles"),
            {encodes: None},
            eager_and_compiled("features", " fp16", batches=[batch], dtype="float16", network="vit-base"),
            "tiles/s",
            ("vit", "slide"),
        ),
        Row(
            "extract",
            "Slide files to feature files",
            partial(ours.extract, copies=copies),
            {encodes: 2},
            [Peer("PyTorch fp16 and OpenSlide", "pipeline_peer.extract", {"copies": copies})],
            "tiles/s",
            ("slide",),
        ),
        tile_net_row(
            "vgg19",
            vgg_tiles,
            {trains: 1.3},
            [
                *eager_and_compiled("tile_net_step", " bf16", bf16=True, **vgg),
                Peer("PyTorch's defaults", "torch_peers.tile_net_step", vgg | {"tuned": False}, counts=False),
            ],
        ),
    ]
