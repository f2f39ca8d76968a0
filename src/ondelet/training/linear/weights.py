"""What a fit yields: linear weights on blocks of features."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ondelet.data.samples import Indices
from ondelet.features.source import FeatureSource
from ondelet.features.store import FeatureStore
from ondelet.models.linear import Block, LinearClassifier

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class LinearWeights:
    """Scores are Σ (features − centre) · weights + bias."""

    centres: dict[Block, Tensor]
    weights: dict[Block, Tensor]
    bias: Tensor
    held_out_rows: Indices  # training images, each scored by a fit that had not seen its group
    held_out_scores: Tensor

    def scaled(self, factor: float) -> Self:
        weights = {block: values * factor for block, values in self.weights.items()}
        return replace(self, weights=weights, bias=self.bias * factor, held_out_scores=self.held_out_scores * factor)

    def scores(self, store: FeatureStore, rows: Indices) -> Tensor:
        blocks = list(self.weights)
        store.compute(blocks, rows)
        centre = torch.cat([self.centres[block] for block in blocks])
        weights = torch.cat([self.weights[block] for block in blocks])
        parts = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        return torch.cat([(store.read(blocks, part) - centre) @ weights for part in parts]) + self.bias

    @torch.no_grad()
    def classifier(self, source: FeatureSource) -> LinearClassifier:
        model = LinearClassifier(source.keeping(list(self.weights)), len(self.bias))
        for block, centre, weights in zip(model.blocks, model.centres, model.weights, strict=True):
            centre.copy_(self.centres[block].view_as(centre))
            weights.copy_(self.weights[block].reshape_as(weights))
        model.bias.copy_(self.bias)
        return model.eval()
