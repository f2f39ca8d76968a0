"""Many images: one linear support vector machine, on features that are streamed from the store.

The squared hinge loss is least squares once scores past the margin count as their own targets.
So every iteration solves the same linear system, which is factorised once.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ondelet.data.dataset import Dataset
from ondelet.data.samples import Indices
from ondelet.evaluation.calibration import calibrate
from ondelet.features.store import FeatureStore, centre_and_spread
from ondelet.models.linear import Block
from ondelet.progress import progress
from ondelet.training.linear.ridge import balancing_weights, gram
from ondelet.training.linear.weights import LinearWeights

LARGEST_SYSTEM = 8192  # unknowns: images, or else features
_PENALTIES = (0.01, 0.1, 1.0, 10.0)  # against a kernel whose diagonal is about 1
_ITERATIONS = 10
_CHUNK = 2048
_MOST_VALIDATION = 10_000

Advance = Callable[[float], None]


def fit_svm(store: FeatureStore, blocks: Sequence[Block], rows: Indices, data: Dataset, classes: int) -> LinearWeights:
    """Choose the penalty on a validation fold, then fit on all the `rows` of `data`."""
    store.compute(blocks, rows)
    design = DesignMatrix(store, blocks, rows, data.labels[rows], classes)
    folds = max(5, min(20, len(rows) // _MOST_VALIDATION))
    is_validation = data.select_validation(folds, rows=rows)
    train, validation = np.flatnonzero(~is_validation), np.flatnonzero(is_validation)
    solver = _DualSolver(design) if len(rows) < min(design.width, LARGEST_SYSTEM) else _PrimalSolver(design)
    with progress("Fitting", 3 + 2 * _ITERATIONS) as advance:
        solver.add(train)
        advance(2)
        weights = solver.solve(_PENALTIES, advance)
        scores = torch.cat([weights[:0], *(chunk @ weights for _, chunk in design.chunks(validation))])
        scores_by_penalty = scores.unflatten(1, (len(_PENALTIES), classes)).unbind(1)
        validation_labels = design.labels[torch.from_numpy(validation)]
        losses = [calibrate(each, validation_labels).log_loss for each in scores_by_penalty]
        best = int(np.argmin(losses))
        solver.add(validation)
        advance(1)
        weights = solver.solve([_PENALTIES[best]], advance)
    return design.linear_weights(weights, rows[validation], scores_by_penalty[best])


class DesignMatrix:
    """Standardised features with a constant for the bias. Too many for the solver are hashed into fewer.

    A `subset` counts within the store's `rows`.
    """

    def __init__(
        self, store: FeatureStore, blocks: Sequence[Block], rows: Indices, labels: Indices, classes: int
    ) -> None:
        self.store, self.blocks, self.rows, self.classes = store, blocks, rows, classes
        self.labels = torch.from_numpy(labels)
        self.sample_weights = torch.from_numpy(balancing_weights(labels)).float()
        some_rows = rows[np.random.default_rng(0).permutation(len(rows))[:_CHUNK]]
        centres, gains = [], []
        for block in blocks:
            centre, spread = centre_and_spread(store.read([block], some_rows))
            centres.append(centre)
            gains.append(1 / (spread * (len(spread) * len(blocks)) ** 0.5))  # each block has the same say
        self.centre, self.gain = torch.cat(centres), torch.cat(gains)
        self.width, self.buckets = len(self.centre), None
        if min(len(rows), self.width) >= LARGEST_SYSTEM:
            random = torch.Generator().manual_seed(0)
            self.buckets = torch.randperm(self.width, generator=random) % LARGEST_SYSTEM
            self.gain *= torch.randint(2, (self.width,), generator=random) * 2 - 1
            self.width = LARGEST_SYSTEM

    def chunks(self, subset: Indices) -> Iterator[tuple[Indices, Tensor]]:
        for start in range(0, len(subset), _CHUNK):
            part = subset[start : start + _CHUNK]
            features = self.store.read(self.blocks, self.rows[part]).sub_(self.centre).mul_(self.gain)
            if self.buckets is None:
                yield part, torch.nn.functional.pad(features, (0, 1), value=1.0)
            else:
                hashed = features.new_zeros(len(part), self.width + 1)
                hashed.scatter_add_(1, self.buckets.expand_as(features), features)
                hashed[:, -1] = 1
                yield part, hashed

    def targets(self, subset: Indices, scores: Tensor) -> Tensor:
        """±1, or the score itself where it is past that. Columns are the classes, once for each penalty."""
        is_own_class = self.labels[subset, None] == torch.arange(scores.shape[1]) % self.classes
        signs = is_own_class * 2.0 - 1
        return torch.where(scores * signs > 1, scores, signs)

    def linear_weights(self, weights: Tensor, held_out_rows: Indices, held_out_scores: Tensor) -> LinearWeights:
        by_feature = weights[:-1] if self.buckets is None else weights[self.buckets]
        widths = [self.store.source.width(block) for block in self.blocks]
        centres = dict(zip(self.blocks, self.centre.split(widths), strict=True))
        by_block = dict(zip(self.blocks, (by_feature * self.gain[:, None]).split(widths), strict=True))
        return LinearWeights(centres, by_block, weights[-1], held_out_rows, held_out_scores)


class _PrimalSolver:
    """The system has a row for each feature."""

    def __init__(self, design: DesignMatrix) -> None:
        self.design, self.subset = design, np.zeros(0, np.int64)
        self.gram = torch.zeros(design.width + 1, design.width + 1)

    def add(self, subset: Indices) -> None:
        self.subset = np.concatenate([self.subset, subset])
        for part, chunk in self.design.chunks(subset):
            chunk *= self.design.sample_weights[part, None].sqrt()
            for start in range(0, chunk.shape[1], 1024):  # Cholesky reads only the lower triangle
                band = slice(start, start + 1024)
                self.gram[start:, band].addmm_(chunk[:, start:].T, chunk[:, band])

    def solve(self, penalties: Sequence[float], advance: Advance) -> Tensor:
        design = self.design
        factors = [_factorise(self.gram, penalty, torch.ones(len(self.gram))) for penalty in penalties]
        weights = previous = torch.zeros(len(self.gram), len(penalties) * design.classes)
        for step in range(_ITERATIONS):
            ahead = _extrapolate(weights, previous, step)
            moments = torch.zeros_like(weights).T
            for part, chunk in design.chunks(self.subset):
                targets = design.targets(part, chunk @ ahead)
                moments = moments + (targets * design.sample_weights[part, None]).T @ chunk
            previous, weights = weights, _solve(factors, moments.T)
            advance(1)
        return weights


class _DualSolver:
    """The system has a row for each image."""

    def __init__(self, design: DesignMatrix) -> None:
        self.design, self.subset = design, np.zeros(0, np.int64)
        self.features = torch.cat([chunk for _, chunk in design.chunks(np.arange(len(design.rows)))])
        self.kernel = torch.from_numpy(gram(self.features.numpy()))

    def add(self, subset: Indices) -> None:
        self.subset = np.concatenate([self.subset, subset])

    def solve(self, penalties: Sequence[float], advance: Advance) -> Tensor:
        design, subset = self.design, torch.from_numpy(self.subset)
        kernel = self.kernel[subset][:, subset]
        factors = [_factorise(kernel, penalty, 1 / design.sample_weights[subset]) for penalty in penalties]
        duals = previous = torch.zeros(len(self.subset), len(penalties) * design.classes)
        for step in range(_ITERATIONS):
            scores = kernel @ _extrapolate(duals, previous, step)
            previous, duals = duals, _solve(factors, design.targets(self.subset, scores))
            advance(1)
        all_duals = duals.new_zeros(len(self.features), duals.shape[1])
        all_duals[subset] = duals
        return self.features.T @ all_duals


def _extrapolate(current: Tensor, previous: Tensor, step: int) -> Tensor:
    """Nesterov's momentum."""
    return current + max(step - 1, 0) / (step + 2) * (current - previous)


def _factorise(matrix: Tensor, penalty: float, scale: Tensor) -> Tensor:
    system = matrix.clone()
    # Below this share of the trace, float32 would not see the penalty.
    system.diagonal().add_(max(penalty, 1e-7 * float(matrix.trace())) * scale)
    factor: Tensor = torch.linalg.cholesky(system)
    return factor


def _solve(factors: Sequence[Tensor], right_sides: Tensor) -> Tensor:
    """Each factor takes its share of the columns."""
    solutions = []
    for factor, right_side in zip(factors, right_sides.chunk(len(factors), 1), strict=True):
        halfway = torch.linalg.solve_triangular(factor, right_side, upper=False)
        solutions.append(torch.linalg.solve_triangular(factor.T, halfway, upper=True))
    return torch.cat(solutions, 1)
