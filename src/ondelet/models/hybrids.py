"""The networks of *Scaling the Scattering Transform*, and its baselines.

`width` multiplies every hidden width; 1 is the paper's.
"""

from collections import OrderedDict
from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor, nn

from ondelet.models.blocks import ScatteringMaps, convolution, dense, pooled_head, residual_stages, scaled
from ondelet.models.inputs import LocalContrast, Standardize
from ondelet.scattering.module import Scattering2D

Size = tuple[int, int]


def scat_resnet(
    num_classes: int,
    in_channels: int,
    image_size: Size,
    *,
    J: int,
    stem: int,
    stages: Sequence[tuple[int, int, int]],
    width: float = 1.0,
    stem_bias: bool = False,
    dropout: float = 0.0,
    pointwise: bool = False,
    local_contrast: bool = False,
) -> nn.Module:
    maps = ScatteringMaps(in_channels, Scattering2D(J, image_size))
    stem, stages = scaled(stem, width), [(scaled(channels, width), *rest) for channels, *rest in stages]  # type: ignore[misc]
    layers = OrderedDict[str, nn.Module](
        standardize=Standardize(in_channels),
        contrast=LocalContrast(in_channels) if local_contrast else nn.Identity(),
        maps=maps,
        normalize=nn.BatchNorm2d(maps.out_channels, affine=False),
        stem=nn.Sequential(convolution(maps.out_channels, stem, bias=stem_bias), nn.ReLU(inplace=True)),
        stages=residual_stages(stem, stages, dropout, pointwise),
        head=pooled_head(stages[-1][0], num_classes),
    )
    return nn.Sequential(layers)


def scat_fc(num_classes: int, in_channels: int, image_size: Size, *, J: int = 2, width: float = 1.0) -> nn.Module:
    maps, hidden = ScatteringMaps(in_channels, Scattering2D(J, image_size)), scaled(11_000, width)
    features = maps.out_channels * prod(side >> J for side in image_size)
    layers = OrderedDict[str, nn.Module](
        standardize=Standardize(in_channels),
        maps=maps,
        normalize=nn.BatchNorm2d(maps.out_channels, affine=False),
        hidden=nn.Sequential(nn.Flatten(), dense(features, hidden), dense(hidden, hidden), dense(hidden, hidden)),
        head=nn.Linear(hidden, num_classes),
    )
    return nn.Sequential(layers)


class SharedLocalEncoder(nn.Module):
    """Three 1×1 convolutions, F1 to F3, encode each position alone; fully connected layers then classify.

    `pool` averages the encodings down to at most that many positions a side before those layers.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        image_size: Size,
        *,
        J: int = 4,
        width: float = 1.0,
        pool: int | None = None,
    ) -> None:
        super().__init__()
        local, hidden = scaled(1024, width), scaled(1524, width)
        self.standardize = Standardize(in_channels)
        self.maps = ScatteringMaps(in_channels, Scattering2D(J))
        self.normalize = DataSetNorm(self.maps.out_channels)
        widths = (self.maps.out_channels, local, local)
        self.encoder = nn.Sequential(*(nn.Sequential(convolution(n, local, 1), nn.ReLU(inplace=True)) for n in widths))
        rows, columns = (min(side >> J, pool or side) for side in image_size)
        self.head = nn.Sequential(
            nn.AdaptiveAvgPool2d((rows, columns)) if pool else nn.Identity(),
            nn.Flatten(),
            dense(local * rows * columns, hidden),
            dense(hidden, hidden),
            nn.Linear(hidden, num_classes),
        )

    def descriptors(self, images: Tensor, depth: int = 3) -> Tensor:
        """The output of F1, F2 or F3 (`depth` 1 to 3) for images of any size, (N, channels, H / 2^J, W / 2^J)."""
        encoded: Tensor = self.encoder[:depth](self.normalize(self.maps(self.standardize(images))))
        return encoded

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.descriptors(images))
        return scores


class DataSetNorm(nn.BatchNorm2d):
    """Standardise by the mean and variance of all the training batches so far, not of the one at hand."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-12, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        mean, variance, count = (
            self.get_buffer(name) for name in ("running_mean", "running_var", "num_batches_tracked")
        )
        if self.training:
            with torch.no_grad():
                share = 1 / count.add_(1)
                batch_mean, batch_variance = torch.zeros_like(mean), torch.zeros_like(variance)
                # On maps with their channels last, this is many times faster than `var_mean`.
                nn.functional.batch_norm(x, batch_mean, batch_variance, training=True, momentum=1.0)
                variance.lerp_(batch_variance + (1 - share) * (batch_mean - mean) ** 2, share)
                mean.lerp_(batch_mean, share)
        return nn.functional.batch_norm(x, mean, variance, eps=self.eps)


def wrn16_8(num_classes: int, in_channels: int, image_size: Size, *, width: float = 1.0) -> nn.Module:
    stages = [(scaled(channels, width), 2, stride) for channels, stride in ((128, 1), (256, 2), (512, 2))]
    layers = OrderedDict[str, nn.Module](
        standardize=Standardize(in_channels),
        stem=nn.Sequential(convolution(in_channels, 16), nn.ReLU(inplace=True)),
        stages=residual_stages(16, stages),
        head=pooled_head(stages[-1][0], num_classes),
    )
    return nn.Sequential(layers)


def resnet18(num_classes: int, in_channels: int, image_size: Size, *, width: float = 1.0) -> nn.Module:
    """torchvision's layout, from our blocks because its own has one width and three channels."""
    stages = [(scaled(64 * 2**i, width), 2, 2 if i else 1) for i in range(4)]
    stem = convolution(in_channels, stages[0][0], 7, stride=2)
    layers = OrderedDict[str, nn.Module](
        standardize=Standardize(in_channels),
        stem=nn.Sequential(stem, nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)),
        stages=residual_stages(stages[0][0], stages),
        head=pooled_head(stages[-1][0], num_classes),
    )
    return nn.Sequential(layers)
