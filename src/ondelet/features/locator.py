"""Where a flaw is: the kinds of spot and line that stand out more in its class than in good images.

A classifier can tell a defect without seeing its place, so this is learned beside it, from the same labels.
"""

import math
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ondelet.data.dataset import Dataset
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import Sample
from ondelet.data.sampling import draw_balanced
from ondelet.features.sources.full_resolution import (
    MAX_PIXELS,
    SHORTEST_SIDE,
    Block,
    FullResolutionSource,
    count_levels,
)
from ondelet.progress import progress

_SMALLEST_IMAGE = 128  # mean side
_IMAGES_A_CLASS, _MOST_PIXELS = 24, 2**28


class FlawLocator(nn.Module):
    """It looks at each image at its own size."""

    effect_sizes: Tensor  # (classes, channels): how much higher the class's peaks are, in standard deviations

    def __init__(self, preprocessing: Preprocessing, classes: int, levels: int) -> None:
        super().__init__()
        self.preprocessing, self.levels = preprocessing, levels
        blocks = [Block(halvings, "levelled") for halvings in range(levels)]
        self.source = FullResolutionSource(preprocessing.channels, preprocessing.size, blocks)
        self.register_buffer("effect_sizes", torch.zeros(classes, sum(map(self.source.width, blocks))))

    @classmethod
    @torch.no_grad()
    def fit(cls, data: Dataset, preprocessing: Preprocessing, classes: int, normal: int) -> Self | None:
        """None for images so small that a place in them means little."""
        height, width = data.info.median_size
        if math.sqrt(height * width) < _SMALLEST_IMAGE or min(height, width) < SHORTEST_SIDE:
            return None
        locator = cls(preprocessing, classes, count_levels(*_within_limit(int(height), int(width))))
        locator.source.black.fill_(min(0.0, preprocessing.value_range[0]))
        is_first_of_group = np.isin(np.arange(len(data)), np.unique(data.groups, return_index=True)[1])
        count = min(_IMAGES_A_CLASS * classes, max(4 * classes, int(_MOST_PIXELS / (height * width))))
        data = data.take(draw_balanced(data.labels, count, first=is_first_of_group))

        rows = []
        with progress("Learning where the flaws are", len(data)) as advance:
            for sample in data.samples:
                rows.append(torch.cat(locator.source(locator._load(sample), locator.source.blocks), 1)[0])
                advance(1)
        peaks, labels = torch.stack(rows), torch.from_numpy(data.labels)
        means = torch.stack([peaks[labels == label].mean(0) for label in range(classes)])
        spread = (peaks - means[labels]).square().mean(0).sqrt()
        locator.effect_sizes.copy_(((means - means[normal]) / (spread + spread.mean() + 1e-6) * 2).clamp(min=0))
        return locator

    @torch.no_grad()
    def forward(self, sample: Sample, shares: Tensor) -> tuple[Tensor, float]:
        """A map with a peak of 1, for a mixture of classes; and from 0 to 1, how far their flaws stand out at all."""
        all_weights = shares @ self.effect_sizes.square()
        weights = all_weights.chunk(self.levels)
        levels = []
        for (_, heights), weight in zip(self.source.maps(self._load(sample), self.source.blocks), weights, strict=True):
            levels.append(torch.einsum("c,nchw->nhw", weight, heights.clamp(min=0))[:, None])
        total = torch.stack([interpolate(level, levels[0].shape[2:], mode="bilinear") for level in levels]).sum(0)
        return (total[0, 0] / total.max().clamp(min=1e-30)) ** 4, min(1.0, float(all_weights.max().sqrt()))

    def _load(self, sample: Sample) -> Tensor:
        pixels = sample.pixels(at_least=math.isqrt(MAX_PIXELS))
        height, width = (max(side, SHORTEST_SIDE << self.levels - 1) for side in _within_limit(*pixels.shape[:2]))
        return replace(self.preprocessing, channels=self.source.in_channels, size=(height, width)).convert(pixels[None])


def _within_limit(height: int, width: int) -> tuple[int, int]:
    shrink = min(1.0, math.sqrt(MAX_PIXELS / (height * width)))
    return int(height * shrink), int(width * shrink)
