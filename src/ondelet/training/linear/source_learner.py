"""Fit a linear classifier on one feature source."""

from dataclasses import dataclass

from ondelet.data.dataset import Dataset
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import Indices
from ondelet.data.sampling import draw_balanced
from ondelet.features.source import Candidate, FeatureSource, blocks_of
from ondelet.features.store import FeatureStore
from ondelet.models.linear import Block
from ondelet.training.linear.ridge_ensemble import RidgeEnsemble
from ondelet.training.linear.svm import LARGEST_SYSTEM, fit_svm
from ondelet.training.linear.weights import LinearWeights

_SEARCH_IMAGES = 500  # up to here the ridge ensemble is the model; beyond, it only picks the SVM's features
_WIDEST_CANDIDATE = 200_000  # features; only images with many bands reach it
_SVM_FEATURES = 24_000


@dataclass(frozen=True)
class SourceFit:
    ensemble: RidgeEnsemble
    weights: LinearWeights


class SourceLearner:
    """Fits on any rows of its data, and keeps their features between fits."""

    def __init__(self, source: FeatureSource, data: Dataset, classes: int, preprocessing: Preprocessing) -> None:
        self.source, self.data, self.classes = source, data, classes
        self.store = FeatureStore(data.samples, preprocessing, source)
        self.search_size = max(_SEARCH_IMAGES, min(3 * classes, 2000))
        offered = source.candidates()
        widest = max(_WIDEST_CANDIDATE, min(map(self._width, offered)))
        self.candidates = [candidate for candidate in offered if self._width(candidate) <= widest]

    def search(self, rows: Indices) -> RidgeEnsemble:
        rows = rows[draw_balanced(self.data.labels[rows], self.search_size)]
        return RidgeEnsemble(self.store, self.candidates, rows, self.data, self.classes)

    def fit(self, rows: Indices, final_size: int) -> SourceFit:
        """A fold has fewer rows than the `final_size` that it stands for, but must score the same kind of model."""
        ensemble = self.search(rows)
        if final_size <= self.search_size:
            return SourceFit(ensemble, ensemble.linear_weights())
        blocks = self._best_blocks(ensemble, _SVM_FEATURES if final_size < LARGEST_SYSTEM else LARGEST_SYSTEM)
        return SourceFit(ensemble, fit_svm(self.store, blocks, rows, self.data, self.classes))

    def _best_blocks(self, ensemble: RidgeEnsemble, budget: int) -> list[Block]:
        """The best block, and in rank order each other one that fits the budget."""
        chosen: list[Block] = []
        for block in blocks_of([ridge.candidate for ridge in ensemble.ranking()[:8]]):
            if not chosen or sum(map(self.source.width, [*chosen, block])) < budget:
                chosen.append(block)
        return chosen

    def _width(self, candidate: Candidate) -> int:
        return sum(self.source.width(block) for term in candidate for block in term)
