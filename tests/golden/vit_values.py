"""Prints the features that tests/models/vit_test.cpp expects, from a vision transformer in numpy and float64.

It follows timm's VisionTransformer and shares no code with milgrad. The weights are those of seeded_weights.h.
"""

import math

import numpy as np

SIDE, PATCH, BLOCKS, HEADS, WIDTH = 32, 8, 2, 2, 32
MEAN, DEVIATION, EPSILON = np.array([0.7, 0.6, 0.5]), np.array([0.2, 0.25, 0.3]), 1e-6
STEP, WORD = 0x9E3779B97F4A7C15, 2**64


def splitmix(x: int) -> int:
    x = (x + STEP) % WORD
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9 % WORD
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB % WORD
    return x ^ (x >> 31)


def random_bits(seed: int, count: int) -> list[int]:
    """The stream of engine/random.h."""
    return [splitmix(splitmix(seed) + STEP * counter) for counter in range(count)]


def seeded(name: str, *shape: int) -> np.ndarray:
    seed = 0
    for letter in name.encode():
        seed = (seed * 131 + letter) % WORD
    if name.endswith("_token") or name == "pos_embed":
        low, high = -1.0, 1.0
    elif len(shape) > 1:
        high = math.sqrt(3 / math.prod(shape[1:]))
        low = -high
    elif name.endswith("bias"):
        low, high = -0.1, 0.1
    else:
        low, high = 0.5, 1.5
    uniform = np.array([(bits >> 11) / 2**53 for bits in random_bits(seed, math.prod(shape))])
    return (low + (high - low) * uniform).astype(np.float32).astype(np.float64).reshape(shape)


def linear(name: str, x: np.ndarray, outputs: int) -> np.ndarray:
    return x @ seeded(f"{name}.weight", outputs, x.shape[-1]).T + seeded(f"{name}.bias", outputs)


def layer_norm(name: str, x: np.ndarray) -> np.ndarray:
    standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + EPSILON)
    return standard * seeded(f"{name}.weight", WIDTH) + seeded(f"{name}.bias", WIDTH)


def attention(name: str, x: np.ndarray) -> np.ndarray:
    queries, keys, values = linear(f"{name}.qkv", x, 3 * WIDTH).reshape(len(x), 3, HEADS, -1).transpose(1, 2, 0, 3)
    weights = np.exp(queries @ keys.transpose(0, 2, 1) / math.sqrt(WIDTH / HEADS))
    weights /= weights.sum(-1, keepdims=True)
    return linear(f"{name}.proj", (weights @ values).transpose(1, 0, 2).reshape(len(x), WIDTH), WIDTH)


def mlp(name: str, x: np.ndarray, *, swiglu: bool) -> np.ndarray:
    if swiglu:
        gate, value = np.split(linear(f"{name}.fc1", x, 4 * WIDTH), 2, axis=-1)
        hidden = gate / (1 + np.exp(-gate)) * value
    else:
        hidden = linear(f"{name}.fc1", x, 2 * WIDTH)
        hidden = hidden * (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2
    return linear(f"{name}.fc2", hidden, WIDTH)


def encode(*, registers: int = 0, swiglu: bool = False, layer_scale: bool = False) -> np.ndarray:
    """The last layer's tokens for one tile of noise."""
    pixels = np.array([bits % 256 for bits in random_bits(1, SIDE * SIDE * 3)]).reshape(SIDE, SIDE, 3)
    image = (pixels / 255 - MEAN) / DEVIATION
    grid = image.reshape(SIDE // PATCH, PATCH, SIDE // PATCH, PATCH, 3)
    patches = np.einsum("iyjxc,ocyx->ijo", grid, seeded("patch_embed.proj.weight", WIDTH, 3, PATCH, PATCH))
    patches = patches.reshape(-1, WIDTH) + seeded("patch_embed.proj.bias", WIDTH)
    x = np.concatenate([seeded("cls_token", 1, WIDTH), seeded("reg_token", registers, WIDTH), patches])
    x = x + seeded("pos_embed", len(x), WIDTH)
    for index in range(BLOCKS):
        block = f"blocks.{index}"
        scales = [seeded(f"{block}.{name}.gamma", WIDTH) if layer_scale else 1 for name in ("ls1", "ls2")]
        x = x + scales[0] * attention(f"{block}.attn", layer_norm(f"{block}.norm1", x))
        x = x + scales[1] * mlp(f"{block}.mlp", layer_norm(f"{block}.norm2", x), swiglu=swiglu)
    return layer_norm("norm", x)


def show(features: np.ndarray) -> None:
    print("{" + ", ".join(f"{value:.6f}" for value in features) + "}")


if __name__ == "__main__":
    show(encode()[0])
    REGISTERS = 4
    tokens = encode(registers=REGISTERS, swiglu=True, layer_scale=True)
    show(np.concatenate([tokens[0], tokens[1 + REGISTERS :].mean(0)]))
