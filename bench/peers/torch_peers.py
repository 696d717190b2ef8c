"""PyTorch at each row's work. Variants come leanest first, and a graph last, as a failed capture ends the process."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import twins
from safetensors.torch import load_file
from setting import Setting, Timed
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


def start(setting: Setting, tuned: bool = True) -> None:
    torch.manual_seed(1)
    torch.backends.cudnn.benchmark = tuned
    if setting.device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream can't be captured.


def maybe_compiled(function: Callable[..., Tensor], compiled: bool, large: bool = False) -> Callable[..., Tensor]:
    if not compiled:
        return function
    from torch._inductor import config  # Here, so that it adds nothing to an eager run's memory.

    config.freezing = not torch.is_grad_enabled()
    if large:
        config.compile_threads = 4
    return torch.compile(function, dynamic=False)


def autocast(setting: Setting, bf16: bool) -> torch.autocast:
    return torch.autocast(setting.device, torch.bfloat16, enabled=bf16, cache_enabled=False)


def launched_and_replayed(setting: Setting, step: Callable[[], object]) -> Iterator[Timed]:
    yield Timed("", step)
    if setting.device == "cuda":  # Timing the step has warmed it up.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            step()
        yield Timed("CUDA graph", graph.replay)


def training_step(
    setting: Setting, loss: Callable[[], Tensor], optimizer: torch.optim.Optimizer, bf16: bool
) -> Callable[[], None]:
    def step() -> None:
        optimizer.zero_grad()
        with autocast(setting, bf16):
            value = loss()
        torch.autograd.backward(value)
        optimizer.step()

    return step


def clam_step(setting: Setting, tiles: int, compiled: bool = False, bf16: bool = False) -> Iterator[Timed]:
    start(setting)
    model = twins.Clam(1024, 2, multi_branch=True, dropout=0.25).to(setting.device)
    features = torch.empty(tiles, 1024, device=setting.device, dtype=torch.bfloat16 if bf16 else None).uniform_(-1, 1)
    optimizer = twins.clam_adam(model, fused=True, capturable=setting.device == "cuda")
    loss = maybe_compiled(model.clam_loss, compiled)
    yield from launched_and_replayed(setting, training_step(setting, lambda: loss(features, 1), optimizer, bf16))


def tile_net_step(
    setting: Setting, backbone: str, tiles: int, compiled: bool = False, bf16: bool = False, tuned: bool = True
) -> Iterator[Timed]:
    start(setting, tuned)
    vgg = backbone == "vgg19"
    model = (twins.VggAttention(dropout=0.5, channels_last=tuned) if vgg else twins.ResNetBaseline()).to(setting.device)
    if tuned:
        channels_last(model)
    rgb = torch.randint(256, (tiles, 224, 224, 3), dtype=torch.uint8, device=setting.device)
    labels = torch.arange(max(2, tiles // 8) if vgg else tiles, device=setting.device) % 2
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, weight_decay=1e-4, fused=tuned or None)
    loss = maybe_compiled(model, compiled, large=True)
    yield Timed("", training_step(setting, lambda: loss(rgb, labels), optimizer, bf16))


def op(setting: Setting, name: str, compiled: bool = False) -> Iterator[Timed]:
    """Forward and backward, on the shapes and types of the op cases of full size."""
    start(setting)

    def uniform(*shape: int, scale: float = 1, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.empty(shape, device=setting.device, dtype=dtype).uniform_(-scale, scale).requires_grad_()

    labels = torch.randint(2, (2048,), device=setting.device)
    wide = uniform(10_000, 512, scale=4, dtype=torch.bfloat16)
    cases: dict[str, tuple[Callable[..., Tensor], list[Tensor]]] = {
        "gated_attention": (
            partial(twins.gated_attention, dropout=0.25),
            [wide, uniform(2, 256), uniform(2)],
        ),
        "softmax_pool": (twins.softmax_pool, [uniform(10_000, 2, scale=4), wide]),
        "smooth_svm": (lambda x: twins.smooth_svm(x, labels, 0.7), [uniform(2048, 2, scale=2)]),
        "nt_xent_bags": (twins.nt_xent_bags, [uniform(96, 1024), uniform(12, 1024)]),
        "nt_xent_pairs": (twins.nt_xent_pairs, [uniform(96, 1024), uniform(96, 1024)]),
    }
    function, inputs = cases[name]
    forward = maybe_compiled(function, compiled)
    bf16 = any(x is wide for x in inputs)
    with autocast(setting, bf16), torch.no_grad():
        seed = torch.rand_like(function(*inputs))

    def step() -> None:
        with autocast(setting, bf16):
            output = forward(*inputs)
        torch.autograd.grad(output, inputs, seed)

    yield from launched_and_replayed(setting, step)


def adam(setting: Setting) -> Iterator[Timed]:
    start(setting)
    layer = nn.Linear(1024, 512, bias=False, device=setting.device)
    layer.weight.grad = torch.randn_like(layer.weight)
    optimizer = twins.clam_adam(layer, fused=True, capturable=setting.device == "cuda")
    yield from launched_and_replayed(setting, optimizer.step)


def copy(setting: Setting) -> Iterator[Timed]:
    source = torch.rand(2**20 if setting.quick else 2**28, device=setting.device)
    target = torch.empty_like(source)
    yield Timed("", lambda: target.copy_(source), 2 * source.nbytes)


def product(setting: Setting) -> Iterator[Timed]:
    size = 256 if setting.quick else 8192
    matrix = torch.randn(size, size, device=setting.device, dtype=torch.bfloat16)
    yield Timed("", lambda: matrix @ matrix.T, 2 * size**3)


def channels_last(model: nn.Module) -> None:
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)


def folded_encoder(setting: Setting, dtype: str, name: str = "resnet50") -> nn.Module:
    """An encoder from pixels, with each batch norm folded into the convolution before it."""
    network = twins.encoder(name, load_file(setting.weights_of(name)))
    for parent in list(network.modules()):
        children = list(parent.named_children())
        for (conv_name, conv), (norm_name, norm) in zip(children, children[1:], strict=False):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    model = nn.Sequential(twins.FromPixels(), network).to(setting.device, getattr(torch, dtype))
    channels_last(model)
    return model.eval().requires_grad_(False)


def features(
    setting: Setting, batches: list[int], dtype: str = "float32", compiled: bool = False, network: str = "resnet50"
) -> Iterator[Timed]:
    """From pixels in host memory to features in host memory."""
    start(setting)
    torch.set_grad_enabled(False)
    model = maybe_compiled(folded_encoder(setting, dtype, network), compiled, large=True)
    on_gpu = setting.device == "cuda"
    upload = torch.cuda.Stream() if on_gpu else None
    for batch in batches:
        size = twins.TILE_SIZES[network]
        rgb = torch.randint(256, (batch, size, size, 3), dtype=torch.uint8, pin_memory=on_gpu)
        out = torch.empty(batch, 1024 if network == "resnet50" else 768, pin_memory=on_gpu)

        def encode(rgb: Tensor = rgb, out: Tensor = out) -> None:
            if upload:  # Beside the previous batch's arithmetic.
                with torch.cuda.stream(upload):
                    rgb = rgb.cuda()
                rgb.record_stream(torch.cuda.current_stream())
            out.copy_(model(rgb).float(), non_blocking=True)

        yield Timed(f"batch {batch}", encode, batch)
