"""Few images: a ridge classifier for every candidate, and a vote among them by leave-one-out error.

Picking the one best candidate from a hundred images mostly picks noise; a weighted mean of several does better.
It is still one linear classifier, on the union of its members' features.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from ondelet.data.dataset import Dataset
from ondelet.data.samples import Indices
from ondelet.features.source import Candidate, Term, blocks_of
from ondelet.features.store import FeatureStore, centre_and_spread
from ondelet.models.linear import Block
from ondelet.progress import progress
from ondelet.threads import map_in_threads
from ondelet.training.linear.ridge import (
    KernelRidge,
    Matrix,
    balancing_weights,
    class_targets,
    copy_rows,
    gram,
    stack_groups_by_size,
)
from ondelet.training.linear.weights import LinearWeights

_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0)  # against a kernel whose diagonal is about 1
_VOTES = 8


class FittedRidge(NamedTuple):
    candidate: Candidate
    penalty: float
    duals: Matrix  # (images × zooms, classes)
    held_out: Matrix  # (images, classes)
    loss: float


class RidgeEnsemble:
    """Fitted on the store's `rows`. Indices called `subset`, `train` or `test` count within those rows."""

    def __init__(
        self, store: FeatureStore, candidates: list[Candidate], rows: Indices, data: Dataset, classes: int
    ) -> None:
        self.store, self.rows, self.labels, self.groups = store, rows, data.labels[rows], data.groups[rows]
        self.folds = data.assign_folds(5, rows=rows)
        self.weights, self.targets = balancing_weights(self.labels), class_targets(self.labels, classes)
        self._stacked_groups = stack_groups_by_size(self.groups)
        store.compute(blocks_of(candidates), rows)
        terms = list(dict.fromkeys(term for candidate in candidates for term in candidate))
        self.ridges: list[FittedRidge] = []
        # A candidate a thread: BLAS's own threads would spin beside PyTorch's.
        with progress("Cross-validating", len(candidates)) as advance, threadpool_limits(1, "blas"):
            features = (self._standardized(term)[0].numpy() for term in terms)
            self._grams = dict(zip(terms, map_in_threads(gram, features, ahead=1), strict=True))
            for ridge in map_in_threads(self._fit_best_penalty, candidates):
                self.ridges.append(ridge)
                advance(1)
        self.votes = self._vote(np.arange(len(rows)))

    def kernel(self, candidate: Candidate) -> Matrix:
        total = np.sum([self._grams[term] for term in candidate], 0)
        return total.astype(np.float64) / self._width(candidate) + 1  # the constant is the bias

    def ranking(self) -> list[FittedRidge]:
        """The members by their votes, then the other ridges by their own loss."""
        order = sorted(range(len(self.ridges)), key=lambda i: (-self.votes[i], self.ridges[i].loss))
        return [self.ridges[index] for index in order]

    def linear_weights(self) -> LinearWeights:
        centres: dict[Block, Tensor] = {}
        weights: dict[Block, Tensor] = {}
        bias = torch.zeros(self.targets.shape[1])
        for index, votes in self.votes.items():
            candidate = self.ridges[index].candidate
            duals = torch.from_numpy(self.ridges[index].duals * votes / _VOTES).float()
            bias += duals.sum(0)
            for term in candidate:
                features, spread = self._standardized(term)
                # An image is scored at every zoom, and the scores are averaged.
                term_weights = features.T @ duals / (spread[:, None] * self._width(candidate) * len(term))
                for block in term:
                    centres[block] = self.store.read([block], self.rows).mean(0)
                    weights[block] = weights.get(block, 0) + term_weights
        return LinearWeights(centres, weights, bias, self.rows, self.held_out_scores())

    def held_out_scores(self) -> Tensor:
        """The members' own leave-one-out scores flatter the vote, so each fold is scored by a vote without it."""
        folds, scores = self.folds, np.zeros_like(self.targets)
        for fold in np.unique(folds):
            for index, votes in self._vote(np.flatnonzero(folds != fold)).items():
                scores[folds == fold] += self.ridges[index].held_out[folds == fold] * votes / _VOTES
        return torch.from_numpy(scores).float()

    def refit_and_score(self, train: Indices, test: Indices) -> Matrix:
        """The scores of `test`, had the same members only seen `train`."""
        scores = np.zeros((len(test), self.targets.shape[1]))
        for index, votes in self.votes.items():
            candidate, penalty = self.ridges[index][:2]
            kernel, zooms = self.kernel(candidate), len(candidate[0])
            seen, unseen = copy_rows(train, zooms), copy_rows(test, zooms)
            weights = balancing_weights(self.labels[train])
            ridge = KernelRidge(kernel[np.ix_(seen, seen)], self.targets[train], weights, penalty)
            scores += ridge.predict(kernel[np.ix_(unseen, seen)]) * votes / _VOTES
        return scores

    def _fit_best_penalty(self, candidate: Candidate) -> FittedRidge:
        kernel, fits = self.kernel(candidate), []
        for penalty in _PENALTIES:
            ridge = KernelRidge(kernel, self.targets, self.weights, penalty)
            held_out = ridge.held_out_copies(self._stacked_groups).mean(1)
            fits.append(FittedRidge(candidate, penalty, ridge.duals, held_out, self._loss(held_out)))
        return min(fits, key=lambda fit: fit.loss)

    def _loss(self, scores: Matrix) -> float:
        """Minus the cosine between scores and targets: squared error, forgiving the penalty's shrinkage."""
        agreement = np.sum(self.weights[:, None] * scores * self.targets)
        length = np.sqrt(np.sum(self.weights[:, None] * scores**2))
        return -float(agreement / max(length, 1e-30))

    def _vote(self, subset: Indices) -> Counter[int]:
        """Each vote goes to the ridge that most lowers the loss of the mean so far."""
        scale = np.sqrt(self.weights[subset, None])
        scores = np.stack([(ridge.held_out[subset] * scale).ravel() for ridge in self.ridges])
        targets = (self.targets[subset] * scale).ravel()
        agreements, overlaps = np.einsum("ik,k->i", scores, targets), np.einsum("ik,jk->ij", scores, scores)
        counts = np.zeros(len(scores))
        for _ in range(_VOTES):
            trials = counts + np.eye(len(scores))
            lengths = np.sqrt(np.sum((trials @ overlaps) * trials, 1))
            counts = trials[np.argmax(trials @ agreements / lengths.clip(min=1e-30))]
        return Counter({index: int(count) for index, count in enumerate(counts) if count})

    def _standardized(self, term: Term) -> tuple[Tensor, Tensor]:
        """(images × zooms, features), and the spread that they were divided by."""
        features = torch.stack([self.store.read([block], self.rows) for block in term], 1).flatten(0, 1)
        centre, spread = centre_and_spread(features)
        return features.sub_(centre).div_(spread), spread

    def _width(self, candidate: Candidate) -> int:
        return sum(self.store.source.width(term[0]) for term in candidate)
