"""Each image's features from one source, computed once and kept on disk when they outgrow memory."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import Indices, Sample
from ondelet.features.source import FeatureSource
from ondelet.models.linear import Block
from ondelet.progress import progress
from ondelet.spool import Spool

_ABSENT = -1


class FeatureStore:
    """`rows` are indices into `samples`."""

    def __init__(self, samples: Sequence[Sample], preprocessing: Preprocessing, source: FeatureSource) -> None:
        self.samples, self.source = samples, source
        self.preprocessing = replace(preprocessing, channels=source.in_channels, size=source.image_size)
        self._spool = Spool()
        self._offsets: dict[Block, Indices] = {}

    def close(self) -> None:
        self._spool.close()

    def has(self, rows: Indices) -> NDArray[np.bool_]:
        """Whether any features of each row are stored."""
        found = np.zeros(len(rows), bool)
        for offsets in self._offsets.values():
            found |= offsets[rows] != _ABSENT
        return found

    @torch.inference_mode()
    def compute(self, blocks: Sequence[Block], rows: Indices) -> None:
        """Whatever of these is not yet stored."""
        offsets = [self._offsets.setdefault(block, np.full(len(self.samples), _ABSENT)) for block in blocks]
        to_do = rows[np.any([each[rows] == _ABSENT for each in offsets], 0)]
        if not len(to_do):
            return
        with progress(f"Computing features for {self.source.label}", len(to_do)) as advance:
            for images in self.preprocessing.batches([self.samples[row] for row in to_do]):
                batch_rows, to_do = to_do[: len(images)], to_do[len(images) :]
                missing = [block for block in blocks if (self._offsets[block][batch_rows] == _ABSENT).any()]
                for block, features in zip(missing, self.source(images, missing), strict=True):
                    start = self._spool.append(features.numpy())
                    self._offsets[block][batch_rows] = start + features[0].nbytes * np.arange(len(images))
                advance(len(images))

    def read(self, blocks: Sequence[Block], rows: Indices) -> Tensor:
        """The blocks side by side, (rows, features)."""
        features = np.empty((len(rows), sum(map(self.source.width, blocks))), np.float32)
        start = 0
        for block in blocks:
            stop = start + self.source.width(block)
            for target, offset in zip(features[:, start:stop], self._offsets[block][rows].tolist(), strict=True):
                self._spool.read_into(target, offset)
            start = stop
        return torch.from_numpy(features)


def centre_and_spread(features: Tensor) -> tuple[Tensor, Tensor]:
    """A feature that barely varies is rounding noise, and is not blown up."""
    centre = features.mean(0)
    spread = (features - centre).square_().mean(0).sqrt()
    return centre, spread + 1e-3 * spread.mean() + 1e-12
