"""Layers that the networks share."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ondelet.scattering.module import Scattering2D

_WIDEST_VECTOR = 16  # floats, with AVX-512


class ScatteringMaps(nn.Module):
    """(N, C, H, W) to (N, C·K, h, w): the coefficients as the channels of a convolutional network."""

    def __init__(self, in_channels: int, scattering: Scattering2D, *after: nn.Module) -> None:
        super().__init__()
        self.scattering, self.after = scattering, nn.Sequential(*after)
        self.out_channels = in_channels * len(scattering.paths)

    def forward(self, images: Tensor) -> Tensor:
        maps: Tensor = self.after(self.scattering(images)).flatten(1, 2)
        # Casting here, rather than in the first convolution, halves the bytes that are reordered.
        device = images.device.type
        dtype = (
            torch.get_autocast_dtype(device) if device != "meta" and torch.is_autocast_enabled(device) else maps.dtype
        )
        return maps.to(dtype, memory_format=torch.channels_last)


class _SubsampleFirst(nn.Conv2d):
    """A strided 1×1 convolution on fewer channels than a vector holds.

    There oneDNN's own backward pass overruns a buffer: it hangs, crashes or gives wrong gradients.
    """

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.conv2d(x[..., :: self.stride[0], :: self.stride[1]], self.weight, self.bias)


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, bias: bool = False) -> nn.Sequential:
    """With He's fan-out initialisation, and BatchNorm after it."""
    kind = _SubsampleFirst if size == 1 and stride > 1 and inputs < _WIDEST_VECTOR else nn.Conv2d
    layer = kind(inputs, outputs, size, stride, size // 2, bias=bias)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


def dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    """The post-activation basic block. `pointwise` puts a 1×1 convolution between its two 3×3 ones."""

    def __init__(
        self, inputs: int, outputs: int, stride: int = 1, dropout: float = 0.0, pointwise: bool = False
    ) -> None:
        super().__init__()
        middle = [convolution(outputs, outputs, 1), nn.ReLU(inplace=True)] if pointwise else []
        self.body = nn.Sequential(
            convolution(inputs, outputs, stride=stride),
            nn.ReLU(inplace=True),
            *middle,
            nn.Dropout(dropout),
            convolution(outputs, outputs),
        )
        self.shortcut = convolution(inputs, outputs, 1, stride) if stride > 1 or inputs != outputs else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.body(x) + self.shortcut(x))


def residual_stages(
    inputs: int, stages: Sequence[tuple[int, int, int]], dropout: float = 0.0, pointwise: bool = False
) -> nn.Sequential:
    """Each stage is (channels, blocks, stride of its first block)."""
    blocks = []
    for channels, count, stride in stages:
        for index in range(count):
            blocks.append(Residual(inputs, channels, 1 if index else stride, dropout, pointwise))
            inputs = channels
    return nn.Sequential(*blocks)


def unit(
    inputs: int, outputs: int, size: int = 3, pool: bool = False, activation: Callable[[], nn.Module] = nn.GELU
) -> nn.Sequential:
    """The layer of our own compact networks."""
    pooling = [nn.MaxPool2d(2, ceil_mode=True)] if pool else []
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return nn.Sequential(layer, *pooling, nn.BatchNorm2d(outputs), activation())


class Skip(nn.Module):
    def __init__(self, channels: int, activation: Callable[[], nn.Module] = nn.GELU) -> None:
        super().__init__()
        self.body = nn.Sequential(*(unit(channels, channels, activation=activation) for _ in range(2)))

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = x + self.body(x)
        return result


class _GlobalAverage(nn.Module):
    """PyTorch's own hands back a channels-first gradient, which slows every layer along a skip connection."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).mean((1, 2), keepdim=True)


def pooled_head(inputs: int, num_classes: int) -> nn.Sequential:
    return nn.Sequential(_GlobalAverage(), nn.Flatten(), nn.Linear(inputs, num_classes))


def scaled(channels: int, width: float) -> int:
    return max(4, round(channels * width))
