"""The models and losses in PyTorch, written from the papers' formulas. Only the parameter names are ours.

Nothing here reads a value back or uploads one, so that a step can be compiled whole and captured as a CUDA graph.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as fn
from torchvision.models import resnet18, resnet50, vgg

RANKED = 8  # CLAM's B


def smooth_svm(scores: Tensor, labels: Tensor, temperature: float = 1) -> Tensor:
    wrong = torch.arange(scores.shape[1], device=scores.device) != labels[:, None]
    margins = scores + wrong - scores.gather(1, labels[:, None])
    return temperature * torch.logsumexp(margins / temperature, 1).mean()


def gated_attention(gates: Tensor, weight: Tensor, bias: Tensor, dropout: float) -> Tensor:
    content, gate = gates.chunk(2, 1)
    return fn.linear(fn.dropout(content.tanh() * gate.sigmoid(), dropout), weight, bias)


def softmax_pool(scores: Tensor, values: Tensor) -> Tensor:
    return scores.T.softmax(1) @ values


def nt_xent_bags(tiles: Tensor, bags: Tensor, temperature: float = 0.5) -> Tensor:
    """Equation 3 of Leiby et al.: the denominator holds the other bags alone."""
    similarity = fn.normalize(tiles) @ fn.normalize(bags).T / temperature
    bag_of_tile = torch.arange(len(tiles), device=tiles.device)[:, None] // (len(tiles) // len(bags))
    own = bag_of_tile == torch.arange(len(bags), device=tiles.device)
    return (similarity.masked_fill(own, -math.inf).logsumexp(1) - (similarity * own).sum(1)).mean()


def nt_xent_pairs(first: Tensor, second: Tensor, temperature: float = 0.5) -> Tensor:
    rows = fn.normalize(torch.cat([first, second]))
    index = torch.arange(len(rows), device=rows.device)
    similarity = (rows @ rows.T / temperature).masked_fill(index[:, None] == index, -math.inf)
    return fn.cross_entropy(similarity, (index + len(first)) % len(rows))


def negative_entropy(weights: Tensor) -> Tensor:
    return torch.xlogy(weights, weights).sum() / math.log(len(weights)) if len(weights) > 1 else 0 * weights.sum()


class Bag:
    """What CLAM makes of one slide."""

    def __init__(self, logits: Tensor, scores: Tensor, hidden: Tensor) -> None:
        self.logits, self.scores, self.hidden = logits, scores, hidden
        self.ranked = min(RANKED, len(hidden) // 2)

    def cross_entropy(self, label: int) -> Tensor:
        return -self.logits.log_softmax(0)[label]

    def ends(self, label: int, count: int, top: bool = True) -> Tensor:
        """The hidden vectors of the tiles that a class attends to most, or least."""
        column = self.scores[:, label if self.scores.shape[1] > 1 else 0]
        return self.hidden.index_select(0, column.detach().topk(count, largest=top).indices)


class Clam(nn.Module):
    def __init__(self, inputs: int, classes: int, multi_branch: bool, dropout: float = 0) -> None:
        super().__init__()
        self.classes, self.multi_branch, self.dropout = classes, multi_branch, dropout
        self.embed = nn.Linear(inputs, 512)
        self.attention = nn.ModuleDict(
            {"gates": nn.Linear(512, 2 * 256), "score": nn.Linear(256, classes if multi_branch else 1)}
        )
        self.classify = nn.Linear(512, classes)
        self.instance = nn.Linear(512, 2 * classes)
        for name, parameter in self.named_parameters():
            nn.init.zeros_(parameter) if name.endswith("bias") else nn.init.xavier_normal_(parameter)

    def forward(self, features: Tensor) -> Bag:
        hidden = fn.dropout(self.embed(features).relu(), self.dropout)
        # A mask on each of two factors is one mask on their product, which is cheaper.
        both = 1 - (1 - self.dropout) ** 2
        weight, bias = self.attention["score"].parameters()
        scores = gated_attention(self.attention["gates"](hidden), weight, bias, both)
        pooled = softmax_pool(scores, hidden)
        return Bag((pooled * self.classify.weight).sum(1) + self.classify.bias, scores, hidden)

    def tile_logits(self, head: int, ones: Tensor, zeros: Tensor) -> tuple[Tensor, Tensor]:
        """One instance head's logits for tiles that are to be 1 and 0, and those labels."""
        logits = self.instance(torch.cat([ones, zeros]))[:, 2 * head : 2 * head + 2].to(self.instance.bias.dtype)
        return logits, (torch.arange(len(logits), device=logits.device) < len(ones)).long()

    def clam_loss(self, features: Tensor, label: int, subtyping: bool = False) -> Tensor:
        bag = self.forward(features)
        if bag.ranked == 0:
            return 0.7 * bag.cross_entropy(label)
        top, bottom = bag.ends(label, bag.ranked), bag.ends(label, bag.ranked, top=False)
        instance = smooth_svm(*self.tile_logits(label, top, bottom))
        if subtyping:
            for other in set(range(self.classes)) - {label}:
                instance = instance + smooth_svm(*self.tile_logits(other, top[:0], bag.ends(other, bag.ranked)))
            instance = instance / self.classes
        return 0.7 * bag.cross_entropy(label) + 0.3 * instance

    def mixed_loss(self, features: Tensor, label: int, tumor: Tensor) -> Tensor:
        """Phase 1 of Tourniaire et al., for a bag so small that its sample is every tile. `tumor` is a mask."""
        bag = self.forward(features)
        zeros = bag.hidden[~tumor] if label == 1 else bag.ends(1, bag.ranked)
        return 0.5 * bag.cross_entropy(label) + 0.5 * smooth_svm(*self.tile_logits(1, bag.hidden[tumor], zeros))

    def ms_clam_loss(self, tumor_features: Tensor, tumor: Tensor, normal_features: Tensor) -> Tensor:
        """`tumor` marks no tile, or two in three, so that the sample is again every tile."""
        sick, normal = self.forward(tumor_features), self.forward(normal_features)
        attention = negative_entropy(normal.scores[:, 0].softmax(0))
        if tumor.any():
            ones, zeros = sick.hidden[tumor], sick.hidden[~tumor]
            weights = sick.scores[:, 0].softmax(0)
            attention = attention + weights[~tumor].sum() - weights[tumor].sum() + negative_entropy(weights[tumor])
        else:
            ones, zeros = sick.ends(1, RANKED), sick.ends(1, RANKED // 2, top=False)
        zeros = torch.cat([zeros, normal.ends(1, len(ones) - len(zeros))])
        slides = (sick.cross_entropy(1) + normal.cross_entropy(0)) / 2
        return 0.6 * slides + 0.4 * fn.cross_entropy(*self.tile_logits(1, ones, zeros)) + attention


def clam_adam(model: nn.Module, fused: bool = False, capturable: bool = False) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), lr=2e-4, weight_decay=1e-5, fused=fused, capturable=capturable)


class FromPixels(nn.Module):
    """From uint8 NHWC to ImageNet's scale, as NCHW in channels-last memory."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]), persistent=False)
        self.register_buffer("deviation", 255 * torch.tensor([0.229, 0.224, 0.225]), persistent=False)

    def forward(self, rgb: Tensor) -> Tensor:
        return ((rgb - self.mean) / self.deviation).permute(0, 3, 1, 2)


def resnet_encoder(name: str, weights: dict[str, Tensor] | None = None) -> nn.Module:
    """ResNet50 up to layer3, or all of ResNet18, then the global mean."""
    network: nn.Module = resnet50() if name == "resnet50" else resnet18()
    network.fc = nn.Identity()
    if name == "resnet50":
        network.layer4 = nn.Identity()
    if weights is not None:
        network.load_state_dict({key: weights[key] for key in network.state_dict() if "num_batches" not in key})
    return network.eval()


def binary_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return fn.binary_cross_entropy_with_logits(logits[:, 0], labels.to(logits.dtype))


class ResNetBaseline(nn.Module):
    """ResNet18 on single tiles, with batch norm in training mode."""

    def __init__(self) -> None:
        super().__init__()
        self.pixels = FromPixels()
        self.trunk = resnet_encoder("resnet18").train()
        self.head = nn.ModuleDict({"classifier": nn.Sequential(nn.Linear(512, 1))})

    def forward(self, rgb: Tensor, labels: Tensor) -> Tensor:
        return binary_cross_entropy(self.head["classifier"](self.trunk(self.pixels(rgb))), labels)


class VggAttention(nn.Module):
    """The network of Leiby et al., with its loss. There is a bag for each label."""

    def __init__(self, contrast: str = "bags", dropout: float = 0, channels_last: bool = True) -> None:
        super().__init__()
        self.contrast, self.dropout, self.channels_last = contrast, dropout, channels_last
        self.pixels = FromPixels()
        self.features = vgg.make_layers(vgg.cfgs["E"])
        for name, parameter in self.features.named_parameters():
            if name.endswith("weight"):
                nn.init.kaiming_normal_(parameter)
        attention = [nn.Linear(256 * 49, 256), nn.Linear(256, 256), nn.Linear(256, 1, bias=False)]
        classifier = [nn.Linear(1024, 1024), nn.Linear(1024, 256), nn.Linear(256, 1)]
        self.head = nn.ModuleDict(
            {
                "feature": nn.Linear(512 * 49, 1024),
                "attention": nn.ModuleList(attention),
                "classifier": nn.ModuleList(classifier),
            }
        )

    def perceptron(self, name: str, x: Tensor) -> Tensor:
        first, second, third = self.head[name].children()
        result: Tensor = third(second(fn.dropout(first(x).relu(), self.dropout)).relu())
        return result

    def forward(self, rgb: Tensor, labels: Tensor) -> Tensor:
        maps = self.pixels(rgb) if self.channels_last else self.pixels(rgb).contiguous()
        for index, layer in enumerate(self.features):
            maps = layer(maps)
            if index == 17:  # The ReLU after conv3_4.
                scores = self.perceptron("attention", fn.adaptive_avg_pool2d(maps, 7).flatten(1))
        tiles = self.head["feature"](fn.adaptive_avg_pool2d(maps, 7).flatten(1))
        weights = scores.view(len(labels), -1, 1).softmax(1)
        bags = (weights * tiles.view(len(labels), -1, 1024)).sum(1)
        loss = binary_cross_entropy(self.perceptron("classifier", bags), labels)
        if self.contrast == "bags":
            return loss + nt_xent_bags(tiles, bags)
        return loss + nt_xent_pairs(tiles, bags.repeat_interleave(len(tiles) // len(bags), 0))


class VitEncoder(nn.Module):
    """ViT with GELU and heads of 64, from timm's tensors. It gives the class token, and so ends on that row alone."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.depth = sum(name.endswith("qkv.weight") for name in weights)
        self.held = nn.ParameterDict({name.replace(".", "_"): value for name, value in weights.items()})
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        def of(layer: str) -> tuple[Tensor, Tensor]:
            return self.held[f"{layer}_weight"], self.held[f"{layer}_bias"]

        def norm(x: Tensor, layer: str) -> Tensor:
            return nn.functional.layer_norm(x, x.shape[-1:], *of(layer), 1e-6)

        linear = nn.functional.linear
        x = nn.functional.conv2d(images, *of("patch_embed_proj"), stride=16).flatten(2).transpose(1, 2)
        x = torch.cat([self.held["cls_token"].expand(x.shape[0], -1, -1), x], 1) + self.held["pos_embed"]
        for index in range(self.depth):
            block = f"blocks_{index}"
            qkv = linear(norm(x, f"{block}_norm1"), *of(f"{block}_attn_qkv")).unflatten(2, (3, -1, 64))
            mixed = nn.functional.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4)).transpose(1, 2).flatten(2)
            if index == self.depth - 1:
                x, mixed = x[:, :1], mixed[:, :1]
            x = x + linear(mixed, *of(f"{block}_attn_proj"))
            hidden = nn.functional.gelu(linear(norm(x, f"{block}_norm2"), *of(f"{block}_mlp_fc1")))
            x = x + linear(hidden, *of(f"{block}_mlp_fc2"))
        return norm(x[:, 0], "norm")


TILE_SIZES = {"resnet50": 256, "vit-base": 224}


def encoder(name: str, weights: dict[str, Tensor]) -> nn.Module:
    return VitEncoder(weights).eval() if name.startswith("vit") else resnet_encoder(name, weights)
