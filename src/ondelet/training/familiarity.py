"""Fit the test for unfamiliar images."""

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor

from ondelet.data.dataset import Dataset
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import Indices
from ondelet.data.sampling import draw_balanced
from ondelet.models.familiarity import DECOY_MARGIN, Familiarity, ImageDescriptor, Metric, distances

_PROTOTYPES, _MOST_PROTOTYPES = 400, 2000
_FALSE_ALARMS = 0.012
_EXPOSURE_WEIGHT = 2.0  # beside the texture's 1


def fit_familiarity(data: Dataset, preprocessing: Preprocessing) -> Familiarity:
    return FamiliarityLearner(data, preprocessing).fit(np.arange(len(data)))


class FamiliarityLearner:
    """Fits on any rows of its data. Each image's descriptors are computed once for all the fits."""

    @torch.no_grad()
    def __init__(self, data: Dataset, preprocessing: Preprocessing) -> None:
        self.data, self.preprocessing = data, preprocessing
        class_count = int(data.labels.max()) + 1
        self._prototype_count = max(_PROTOTYPES, min(10 * class_count, _MOST_PROTOTYPES))
        self._descriptor = ImageDescriptor(preprocessing.channels, preprocessing.size)
        rows = self._draw_prototypes(np.arange(len(data)))
        # The brightness scale is shared by all the fits, as it is for the classifier's features.
        scale_samples = [data.samples[row] for row in rows[:: math.ceil(len(rows) / 32)]]
        self._descriptor.standardize.fit(preprocessing.load(scale_samples))
        self._decoy_descriptors = self._descriptor(_decoys(self._descriptor, preprocessing))
        self._cached_descriptors: dict[int, tuple[Tensor, Tensor]] = {}

    @torch.no_grad()
    def fit(self, rows: Indices) -> Familiarity:
        rows = self._draw_prototypes(rows)
        exposure, texture = self._compute_descriptors(rows)
        widths = [exposure.shape[1], texture.shape[1]]
        model = Familiarity(self.preprocessing.channels, self.preprocessing.size, widths, 0, 0)
        model.describe = self._descriptor
        labels, groups = torch.from_numpy(self.data.labels[rows]), self.data.groups[rows]
        texture_std = float(texture.std(0).mean())
        _fit_metric(model.exposure_metric, exposure, labels, least_spread=0.02, weight=_EXPOSURE_WEIGHT)
        _fit_metric(model.texture_metric, texture, labels, least_spread=0.05 * texture_std, weight=1.0)
        embedding = model.embed(exposure, texture)

        # Each training image is scored as a new one would be: without its own group.
        same_group = torch.from_numpy(groups[:, None] == groups)
        nearest = distances(embedding, embedding).masked_fill(same_group, torch.inf).amin(1).nan_to_num(posinf=0)
        decoys = model.embed(*self._decoy_descriptors)
        would_flag = DECOY_MARGIN * distances(embedding, decoys) < nearest[:, None].clamp(min=float(nearest.median()))
        model.prototypes, model.decoys = embedding.half(), decoys[~would_flag.any(0)].half()
        model.threshold.fill_(_threshold(nearest, groups=len(np.unique(groups))))
        model.settings |= {"prototypes": len(model.prototypes), "decoys": len(model.decoys)}
        return model.eval()

    @torch.no_grad()
    def compute_novelty(self, training_rows: Indices, held_out_rows: Indices) -> Tensor:
        """What a run trained on `training_rows` would give for `held_out_rows`."""
        return self.fit(training_rows).compute_novelty(*self._compute_descriptors(held_out_rows))

    def _draw_prototypes(self, rows: Indices) -> Indices:
        return rows[draw_balanced(self.data.labels[rows], self._prototype_count)]

    def _compute_descriptors(self, rows: Indices) -> tuple[Tensor, Tensor]:
        missing_rows = [row for row in rows.tolist() if row not in self._cached_descriptors]
        batches = self.preprocessing.batches([self.data.samples[row] for row in missing_rows])
        descriptors = [pair for images in batches for pair in zip(*self._descriptor(images), strict=True)]
        self._cached_descriptors.update(zip(missing_rows, descriptors, strict=True))
        exposure, texture = zip(*(self._cached_descriptors[row] for row in rows.tolist()), strict=True)
        return torch.stack(exposure), torch.stack(texture)


def _fit_metric(metric: Metric, features: Tensor, labels: Tensor, least_spread: float, weight: float) -> None:
    """Afterwards a usual image lies `weight` from the mean of its class."""
    metric.centre.copy_(features.mean(0))
    metric.scale.copy_(1 / (features.std(0) + least_spread + 1e-6))
    scaled = metric(features)
    sums = scaled.new_zeros(int(labels.max()) + 1, scaled.shape[1]).index_add_(0, labels, scaled)
    counts = torch.bincount(labels)[labels, None]
    residuals = (scaled - sums[labels] / counts)[counts[:, 0] > 1]
    if len(residuals) < 2:  # one image a class
        residuals = scaled

    _, sizes, directions = torch.linalg.svd(residuals, full_matrices=False)
    rank = min(len(metric.directions), len(residuals) // 10, len(sizes) - 1)
    metric.directions[:rank] = directions[:rank]
    metric.shrinkage[:rank] = 1 - (sizes[rank] + 1e-6) / (sizes[:rank] + 1e-6)
    lengths = (metric(residuals / metric.scale + metric.centre)).norm(dim=1)
    metric.scale.mul_(weight / max(float(lengths.median()), 0.1))


def _threshold(nearest: Tensor, groups: int) -> float:
    """A high quantile. Too few images to show it get a margin instead."""
    quantile = float(nearest.quantile(1 - _FALSE_ALARMS))
    margin = max(1.0, 1 / (_FALSE_ALARMS * groups)) ** 0.25
    return max(quantile * margin, 1e-3)


def _decoys(describe: ImageDescriptor, preprocessing: Preprocessing) -> Tensor:
    """Noise of several strengths and brightnesses, as from a covered lens or a broken cable."""
    random, images = torch.Generator().manual_seed(0), []
    mean, spread = describe.standardize.mean, describe.standardize.spread
    for offset, strength in product((-1.5, 0, 1.5), (0.03, 0.25, 0.5, 1, 2)):
        shape = (1 if offset else preprocessing.channels, *preprocessing.size)
        images.append(mean + spread * (offset + strength * torch.randn(shape, generator=random)))
    uniform = torch.rand(preprocessing.channels, *preprocessing.size, generator=random) - 0.5
    return torch.stack([*images, mean + spread * math.sqrt(12) * uniform, mean + spread * 8 * uniform])
