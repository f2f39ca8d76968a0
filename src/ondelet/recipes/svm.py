"""A linear SVM on features too large to hold: only their Gram matrix is ever in memory."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import Indices, Sample
from ondelet.progress import progress
from ondelet.spool import Reader, Spool
from ondelet.training.network.distributed import has_bfloat16

_SLAB = 4096  # features multiplied at a time


class DescriptorStore:
    """Every image's local descriptors, in half precision. Nothing in it depends on any other image."""

    @torch.no_grad()
    def __init__(
        self, features: Callable[[Tensor], Tensor], preprocessing: Preprocessing, samples: Sequence[Sample]
    ) -> None:
        spool = Spool()
        self._slabs: list[list[Reader]] = []  # by position, and then by batch
        magnitudes, peaks = [], []
        with progress("Computing features", len(samples)) as advance:
            for images in preprocessing.batches(samples):
                maps = features(images).flatten(1, -3).flatten(2)  # (images, channels, positions)
                magnitudes.append(maps.abs().mean(2))
                peaks.append(maps.abs().amax(2) + 1e-30)
                scaled = (maps / peaks[-1][..., None]).half()  # within half precision's range
                slabs = scaled.split(max(1, _SLAB // maps.shape[1]), 2)
                self._slabs = self._slabs or [[] for _ in slabs]
                for readers, slab in zip(self._slabs, slabs, strict=True):
                    readers.append(spool.keep(slab.numpy()))
                advance(len(images))
        self._magnitudes, self._peaks = torch.cat(magnitudes), torch.cat(peaks)

    def __len__(self) -> int:
        return len(self._slabs)

    def standardized_slabs(self, train: Indices) -> Iterator[Tensor]:
        """(images, some features). Each position's descriptor is scaled to unit length, as local descriptors usually
        are, and each feature is then standardised. Every statistic comes from the training images alone."""
        usual = self._magnitudes[train].mean(0)
        gain = (self._peaks / (usual + 1e-3 * usual.median() + 1e-30))[..., None]
        for readers in self._slabs:
            maps = torch.from_numpy(np.concatenate([read() for read in readers])).float().mul_(gain)
            lengths = torch.linalg.vector_norm(maps, dim=1, keepdim=True) / maps.shape[1] ** 0.5
            features = maps.div_(lengths + 1e-6).flatten(1)
            centre = features[train].mean(0)
            spread = (features[train] - centre).square_().mean(0).sqrt()
            # A feature that is silent in training would otherwise swamp a test image.
            yield features.sub_(centre).div_(spread + 1e-2 * spread.mean() + 1e-6)


def svm_scores(store: DescriptorStore, train: Indices, labels: Indices, test: Indices) -> NDArray[np.float32]:
    """One class against the rest, on images scaled to unit length. They are separable, so the margin is hard."""
    from sklearn.svm import SVC

    dtype = torch.bfloat16 if has_bfloat16(torch.device("cpu")) else torch.float32
    rows = np.concatenate([train, test])
    gram, squares = torch.zeros(len(rows), len(train)), torch.zeros(len(rows))
    with progress("Multiplying features", len(store)) as advance:
        for slab in store.standardized_slabs(train):
            features = slab[rows].to(dtype)
            gram += features @ features[: len(train)].T
            squares += torch.linalg.vector_norm(features, dim=1, dtype=torch.float32).square()
            advance(1)
    lengths = squares.double().sqrt()
    known, unknown = np.split((gram / lengths[:, None] / lengths[: len(train)]).numpy(), [len(train)])
    scores = []
    for label in range(labels.max() + 1):
        svm = SVC(C=100, kernel="precomputed").fit(known, labels == label)
        scores.append(unknown[:, svm.support_] @ svm.dual_coef_[0] + svm.intercept_)
    return np.stack(scores, 1).astype(np.float32)
