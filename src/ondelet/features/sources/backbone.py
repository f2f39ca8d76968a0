"""A pretrained network as a feature source: statistics over the positions of its last and of some middle layers."""

import copy
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from ondelet.errors import InputError, format_cause
from ondelet.features.pretrained import Pretrained, build_network
from ondelet.features.source import Candidate, FeatureRequest, FeatureSource
from ondelet.models.inputs import Resize

_SIDE = 224  # the mean side of the network's input
_DEPTHS = 4  # layers that are looked at, evenly spaced
_IMAGES_AT_ONCE = 8  # on the CPU, more only spill out of the cache
_STATISTICS = {
    "mean": lambda tokens: tokens.mean(1),
    "max": lambda tokens: tokens.amax(1),
    "spread": lambda tokens: (tokens - tokens.mean(1, keepdim=True)).square().mean(1).add(1e-12).sqrt(),
}

_InputSize = tuple[tuple[int, int], dict[str, Any]]  # with the timm arguments that it requires


class Block(NamedTuple):
    depth: int  # 0 is the last layer, 1 the one looked at before it, and so on
    statistic: str  # over the positions; or "class" for a transformer's class token


class Layers(NamedTuple):
    maps: list[Tensor]  # (N, channels, h, w), by depth
    class_token: Tensor | None


class _LoadedNetwork(NamedTuple):
    network: nn.Module
    input_size: tuple[int, int]
    arguments: dict[str, Any]
    normalize: bool
    trial: Layers  # of a blank image


class BackboneSource(FeatureSource):
    name = "backbone"
    prior_share = 0.85
    prefers_gpu = True
    mixing: Tensor
    offset: Tensor

    def __init__(
        self,
        in_channels: int,
        image_size: tuple[int, int],
        blocks: Sequence[Sequence],
        *,
        label: str,
        architecture: str,
        arguments: dict[str, Any],
        input_size: Sequence[int],
        widths: Sequence[int],
        normalize: bool = True,
        network: nn.Module | None = None,
    ) -> None:
        super().__init__(in_channels, image_size, [Block(*block) for block in blocks])
        self._options: dict[str, Any] = {"label": label, "architecture": architecture, "arguments": arguments}
        self._options |= {"input_size": list(input_size), "widths": list(widths), "normalize": normalize}
        self.widths, self.is_ordinary_picture = widths, True
        self.resize = Resize(image_size, (input_size[0], input_size[1]))
        self.network = network or build_network(architecture, arguments)
        self.register_buffer("mixing", torch.zeros(3, in_channels))  # from the image's channels to the network's
        self.register_buffer("offset", torch.zeros(3, 1, 1))

    @classmethod
    def offer(cls, request: FeatureRequest) -> Self | None:
        if request.backbone is None:
            return None
        pretrained, preprocessing = request.backbone, request.preprocessing
        network, input_size, arguments, normalize, trial = _load_working_network(pretrained, preprocessing.size)

        blocks = [Block(0, "class")] if trial.class_token is not None else []
        for depth in range(len(trial.maps)):
            blocks += [Block(depth, statistic) for statistic in _STATISTICS]
        source = cls(
            preprocessing.channels,
            preprocessing.size,
            blocks,
            label=pretrained.label,
            architecture=pretrained.architecture,
            arguments=pretrained.arguments | arguments,
            input_size=input_size,
            widths=[maps.shape[1] for maps in trial.maps],
            normalize=normalize,
            network=network,
        )
        source.is_ordinary_picture = preprocessing.types == ("8-bit",) and preprocessing.channels in (1, 3)
        if source.is_ordinary_picture:
            mean, std = map(torch.tensor, pretrained.mean_and_std)
            source.mixing.copy_((torch.eye(3) if preprocessing.channels == 3 else torch.ones(3, 1)) / std[:, None])
            source.offset.copy_((-mean / std)[:, None, None])
        return source.to(request.device)

    def candidates(self) -> list[Candidate]:
        """The last layer knows objects; the middle ones keep more of a surface's texture."""
        last = [block for block in self.blocks if block.depth == 0 and block.statistic != "spread"]
        return [tuple((block,) for block in blocks) for blocks in (last, self.blocks)]

    def fit(self, images: Tensor) -> None:
        """Scientific images have no usual brightness, so they are standardised. Many bands give three mixtures."""
        if self.is_ordinary_picture:
            return
        pixels = images.transpose(0, 1).flatten(1).double()
        spread, mean = torch.std_mean(pixels, 1)
        spread = spread + 1e-6 * spread.max() + 1e-30
        if self.in_channels <= 3:
            mixtures = torch.eye(self.in_channels, dtype=torch.float64)[torch.arange(3) % self.in_channels]
        else:
            variances, axes = torch.linalg.eigh(torch.cov(pixels / spread[:, None]))
            mixtures = (axes[:, -3:] / variances[-3:].clamp(min=1e-3).sqrt()).T.flip(0)
        self.mixing.copy_(mixtures / spread)
        self.offset.copy_(-((mixtures / spread) @ mean)[:, None, None])

    def shape(self, block: Block) -> tuple[int]:
        return (self.widths[block.depth],)

    def forward(self, images: Tensor, blocks: Sequence[Block]) -> list[Tensor]:
        is_whole = self.mixing.is_cuda or torch.compiler.is_exporting()
        parts = [images] if is_whole else images.split(_IMAGES_AT_ONCE)
        features = [_pool(self._layers(part), blocks) for part in parts]
        return [torch.cat(by_part).to(images.device) for by_part in zip(*features, strict=True)]

    def options(self) -> dict[str, Any]:
        return {"blocks": self.blocks, **self._options}

    def describe(self, block: Block) -> str:
        layer = "last layer" if block.depth == 0 else f"layer at {1 - block.depth / len(self.widths):.0%} of the depth"
        return f"{self._options['label']}, {layer}, {block.statistic}"

    def cost(self) -> float:
        positions = math.prod(self._options["input_size"]) / 14**2
        return positions * sum(parameter.numel() for parameter in self.network.parameters())

    def evidence(self, images: Tensor, weights: Sequence[Tensor], centres: Sequence[Tensor]) -> Tensor:
        """Class activation maps: each position is scored as if it were the mean, or the peak, of its layer."""
        layers = self._layers(images)
        grid = layers.maps[0].shape[2:]
        total = layers.maps[0].new_zeros(len(images), 1, *grid)
        for block, weight in zip(self.blocks, weights, strict=True):
            if block.statistic != "class":
                deviations = layers.maps[block.depth] - layers.maps[block.depth].mean((2, 3), keepdim=True)
                if block.statistic == "spread":
                    deviations = deviations.abs()
                scores = torch.einsum("nchw,nc->nhw", deviations, weight.to(deviations))
                total += nn.functional.adaptive_max_pool2d(scores[:, None], grid)
        return total[:, 0].cpu()

    def keeping(self, blocks: Sequence[Block]) -> Self:
        kept = copy.copy(self)  # shares the network
        kept.blocks = list(blocks)
        return kept

    def _layers(self, images: Tensor) -> Layers:
        resized = self.resize(images.to(self.mixing.device))
        inputs = torch.einsum("oc,nchw->nohw", self.mixing, resized) + self.offset
        return _compute_layers(self.network, inputs, self._options["normalize"])


def _load_working_network(pretrained: Pretrained, image_size: tuple[int, int]) -> _LoadedNetwork:
    """timm does not declare which sizes and options an architecture supports, so a blank image tests them in turn."""
    for input_size, arguments in _list_input_sizes(pretrained, image_size):
        for normalize in (True, False):
            try:
                with torch.random.fork_rng([]):
                    network = pretrained.load(**arguments)
                trial = _compute_layers(network, torch.zeros(1, 3, *input_size), normalize)
                return _LoadedNetwork(network, input_size, arguments, normalize, trial)
            except (RuntimeError, AssertionError, ValueError, TypeError) as error:
                failure = error
    if isinstance(failure, InputError):
        raise failure
    raise InputError(
        f"The backbone {pretrained.label} gives no features for a 3×{input_size[0]}×{input_size[1]} image, "
        f"its native size: {format_cause(failure)}"
    )


def _list_input_sizes(pretrained: Pretrained, image_size: tuple[int, int]) -> list[_InputSize]:
    """In order of preference: the image's aspect ratio, a square of the same area, and the network's native size."""
    *_, native_height, native_width = pretrained.config.get("input_size", (3, _SIDE, _SIDE))
    native: _InputSize = (native_height, native_width), {}
    is_plain_transformer = pretrained.architecture.startswith(("vit_", "deit", "eva", "test_vit"))
    if pretrained.config.get("fixed_input_size") and not is_plain_transformer:
        return [native]
    side = min(_SIDE, native_height)
    patch = int(match[1]) if (match := re.search(r"patch(\d+)", pretrained.architecture)) else 16
    sizes: list[_InputSize] = []
    for stretch in (math.sqrt(image_size[0] / image_size[1]), 1):
        height, width = (patch * max(2, round(length / patch)) for length in (side * stretch, side / stretch))
        sizes.append(((height, width), {"img_size": [height, width]} if is_plain_transformer else {}))
    return [*sizes, native]


def _compute_layers(network: Any, images: Tensor, normalize: bool) -> Layers:
    """`normalize` applies the network's final normalization layer to its intermediate maps."""
    if not hasattr(network, "forward_intermediates"):
        pooled = network(images)
        return Layers([pooled[..., None, None]], None)
    final, maps = network.forward_intermediates(images, norm=normalize)
    chosen = sorted({math.ceil(len(maps) * (step + 1) / _DEPTHS) - 1 for step in range(_DEPTHS)}, reverse=True)
    has_class_token = getattr(network, "cls_token", None) is not None and final.ndim == 3
    return Layers([maps[index] for index in chosen], final[:, 0] if has_class_token else None)


def _pool(layers: Layers, blocks: Sequence[Block]) -> list[Tensor]:
    features = []
    for depth, statistic in blocks:
        if statistic == "class":
            assert layers.class_token is not None
            features.append(layers.class_token)
        else:
            features.append(_STATISTICS[statistic](layers.maps[depth].flatten(2).mT))
    return features
