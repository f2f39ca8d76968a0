"""How the accuracy grows with the number of training images."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ondelet.data.samples import Indices
from ondelet.data.sampling import draw_balanced
from ondelet.evaluation.intervals import compute_proportion_interval
from ondelet.training.linear.ridge_ensemble import RidgeEnsemble

_POINTS = 5


class LearningCurve(NamedTuple):
    sizes: list[int]  # rising, each about twice the last
    scores: list[float]  # cross-validated balanced accuracy
    intervals: list[list[float]]
    last_gain: list[float]  # the 95% interval of what the last doubling gained


def learning_curve(ensemble: RidgeEnsemble) -> LearningCurve | None:
    folds = ensemble.folds
    largest = len(folds) - int(np.bincount(folds).max())
    sizes = [largest >> halvings for halvings in reversed(range(_POINTS))]
    sizes = [size for size in sizes if size >= ensemble.targets.shape[1]]
    if len(sizes) < 2:
        return None
    with threadpool_limits(1, "blas"):  # the systems are small, and its threads would spin beside PyTorch's
        hits = [_cross_validate(ensemble, folds, size) for size in sizes]
    weights = ensemble.weights / ensemble.weights.sum()
    scores = [float(weights @ each) for each in hits]
    intervals = [compute_proportion_interval(each, ensemble.groups, weights, folds) for each in hits]

    # The same images are scored at both sizes, so only those that change count. One more may have, unseen.
    gain = scores[-1] - scores[-2]
    deviations = weights * (hits[-1].astype(float) - hits[-2] - gain)
    by_group = np.bincount(np.unique(ensemble.groups, return_inverse=True)[1], deviations)
    reach = 1.96 * float(np.sqrt(np.sum(by_group**2) + 1 / len(by_group) ** 2))
    return LearningCurve(sizes, scores, intervals, [gain - reach, gain + reach])


def _cross_validate(ensemble: RidgeEnsemble, folds: Indices, size: int) -> NDArray[np.bool_]:
    labels, correct = ensemble.labels, np.zeros(len(folds), bool)
    for fold in np.unique(folds).tolist():
        pool, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        train = pool[draw_balanced(labels[pool], size, seed=fold)]
        correct[test] = ensemble.refit_and_score(train, test).argmax(1) == labels[test]
    return correct
