"""How far the scores of a whole stretch of files may shift against a fixed threshold.

A rate near 100% in every fold hides how close each fold came to the threshold. The scores themselves show it, so the
shift is estimated from them, by a random-effects model of the folds (DerSimonian and Laird 1986).
"""

from math import sqrt

import numpy as np
from scipy.special import stdtrit

from ondelet.data.samples import Indices
from ondelet.evaluation.intervals import Floats, compute_effective_size


def estimate_max_shift(scores: Floats, labels: Indices, groups: Indices, folds: Indices) -> float:
    """The half-width of the 95% prediction interval for the mean offset of `scores` in one more fold.

    It is 0 if the folds of each class differ by no more than sampling error.
    """
    excess, weight, fold_count = 0.0, 0.0, len(np.unique(folds))
    for label in np.unique(labels):
        members = labels == label
        class_excess, class_weight = _measure_heterogeneity(scores[members], groups[members], folds[members])
        excess, weight = excess + class_excess, weight + class_weight
    if excess <= 0:
        return 0.0
    return float(stdtrit(fold_count - 1, 0.975)) * sqrt(excess / weight * (1 + 1 / fold_count))


def _measure_heterogeneity(scores: Floats, groups: Indices, folds: Indices) -> tuple[float, float]:
    """(excess, weight) of one class: their ratio estimates the between-fold variance, and both add over classes."""
    _, fold_indices, sizes = np.unique(folds, return_inverse=True, return_counts=True)
    effective_sizes = sizes * compute_effective_size(scores, groups) / len(scores)
    degrees_of_freedom = effective_sizes.sum() - len(sizes)
    if len(sizes) < 2 or degrees_of_freedom < 1:
        return 0.0, 0.0
    means = np.bincount(fold_indices, scores) / sizes
    within_variance = np.mean((scores - means[fold_indices]) ** 2) * effective_sizes.sum() / degrees_of_freedom
    between_squares = effective_sizes @ (means - scores.mean()) ** 2
    weight = effective_sizes.sum() - np.sum(effective_sizes**2) / effective_sizes.sum()
    return float(between_squares - (len(sizes) - 1) * within_variance), float(weight)
