"""One ridge classifier's features of the training images, before and after a change to their pixels."""

from collections.abc import Callable

import torch
from torch import Tensor

from ondelet.data.samples import Indices
from ondelet.features.store import centre_and_spread
from ondelet.training.linear.ridge import Matrix
from ondelet.training.linear.ridge_ensemble import FittedRidge, RidgeEnsemble


class Probe:
    """Features are standardised, and scaled to a length of about 1."""

    def __init__(self, ensemble: RidgeEnsemble, judge: FittedRidge, rows: Indices) -> None:
        self._store, self._rows = ensemble.store, rows
        self._blocks = [term[0] for term in judge.candidate]
        features = self._store.read(self._blocks, rows)
        self._centre, spread = centre_and_spread(features)
        self._scale = spread * len(spread) ** 0.5
        self.original = (features - self._centre) / self._scale

    def features_after(self, change: Callable[[Tensor], Tensor]) -> Tensor:
        store, batches = self._store, []
        for images in store.preprocessing.batches([store.samples[row] for row in self._rows]):
            by_block = store.source(change(images), self._blocks)
            batches.append(torch.cat([features.flatten(1) for features in by_block], 1))
        return (torch.cat(batches) - self._centre) / self._scale

    @staticmethod
    def kernel(left: Tensor, right: Tensor) -> Matrix:
        return ((left @ right.T).double() + 1).numpy()
