"""95% binomial intervals, on an effective sample size that allows for groups and for cross-validation.

Each statistic is a weighted mean of one value an image, with variance p (1 − p) / n for an estimate p. The functions
here find that n (Kish 1965; Korn and Graubard 1998). benchmarks/interval_coverage.py measures the coverage.
"""

from math import sqrt

import numpy as np
from numpy.typing import NDArray

from ondelet.data.samples import Indices

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_Z = 1.959964
_PRIOR_GROUP_COUNT = 6  # the prior on the within-group correlation is 1, with the weight of this many groups


def wilson_interval(proportion: float, n: float) -> list[float]:
    centre = proportion + _Z**2 / (2 * n)
    radius = _Z * sqrt(proportion * (1 - proportion) / n + _Z**2 / (4 * n**2))
    scale = 1 + _Z**2 / n
    low, high = (centre - radius) / scale, (centre + radius) / scale
    return [min(max(low, 0.0), proportion), max(min(high, 1.0), proportion)]  # rounding must not exclude 0 or 1


def compute_proportion_interval(
    hits: Mask, groups: Indices, weights: Floats | None = None, folds: Indices | None = None
) -> list[float]:
    """The interval of the weighted mean of `hits`. `folds` is given if they come from cross-validation."""
    weights = np.full(len(hits), 1 / len(hits)) if weights is None else weights / weights.sum()
    proportion = min(float(weights @ hits), 1.0)
    strata = np.unique(weights, return_inverse=True)[1]
    sample_size = compute_effective_size(hits, groups, weights) / _compute_stratum_effect(hits, weights, strata)
    if folds is None:
        return wilson_interval(proportion, sample_size)
    stratum_means = np.bincount(strata, hits) / np.bincount(strata)
    return _compute_cross_validated_interval(proportion, sample_size, weights * (hits - stratum_means[strata]), folds)


def estimate_auc(
    scores: NDArray[np.floating], is_positive: Mask, groups: Indices, folds: Indices | None = None
) -> tuple[float, list[float]] | tuple[None, None]:
    """The area under the ROC curve, with ties counting half, and its interval. None without images of both kinds.

    The variance is DeLong's, and at least that of the Mann-Whitney statistic: DeLong's is 0 when no pair is misordered.
    """
    if is_positive.all() or not is_positive.any():
        return None, None
    placements = np.empty(len(scores))
    placements[is_positive] = _compute_placements(scores[is_positive], scores[~is_positive])
    placements[~is_positive] = 1 - _compute_placements(scores[~is_positive], scores[is_positive])
    auc = float(placements[is_positive].mean())

    sides = is_positive, ~is_positive
    m, n = (compute_effective_size(placements[side], groups[side]) for side in sides)
    delong_variance = placements[is_positive].var() / m + placements[~is_positive].var() / n
    sample_size = 3 * m * n / (m + n + 1)
    if delong_variance > 0:
        sample_size = min(sample_size, auc * (1 - auc) / delong_variance)
    if folds is None:
        return auc, wilson_interval(auc, float(sample_size))
    residuals = (placements - auc) / np.where(is_positive, is_positive.sum(), (~is_positive).sum())
    low, high = _compute_cross_validated_interval(auc, float(sample_size), residuals, folds)
    # The pooled AUC is biased low: it ranks the scores of different models, each trained without one fold (Forman and
    # Scholz 2010). Let the saved model misorder fewer pairs, in proportion to its training images.
    return auc, [low, high + (1 - high) / len(np.unique(folds))]


def _compute_placements(scores: NDArray[np.floating], other_scores: NDArray[np.floating]) -> Floats:
    """For each score, the fraction of `other_scores` below it."""
    ordered = np.sort(other_scores)
    below, not_above = (np.searchsorted(ordered, scores, side) for side in ("left", "right"))
    return (below + not_above) / (2 * len(ordered))


def compute_effective_size(values: Mask | Floats, groups: Indices, weights: Floats | None = None) -> float:
    """The number of independent, equally weighted images whose mean would be as precise. `weights` sum to 1."""
    weights = np.full(len(values), 1 / len(values)) if weights is None else weights
    correlation = _estimate_group_correlation(values, groups)
    if_independent = np.sum(weights**2)
    if_identical = np.sum(np.bincount(groups, weights) ** 2)
    return float(1 / ((1 - correlation) * if_independent + correlation * if_identical))


def _estimate_group_correlation(values: Mask | Floats, groups: Indices) -> float:
    """The intraclass correlation, shrunk toward 1: a few groups, or a few errors, cannot show that it is low."""
    sizes, deviations = np.bincount(groups), values - values.mean()
    has_pairs, variance = sizes > 1, np.mean(deviations**2)
    if not has_pairs.any() or not variance:
        return 1.0
    sums, square_sums, above_counts, below_counts = (
        np.bincount(groups, terms)[has_pairs] for terms in (deviations, deviations**2, deviations > 0, deviations < 0)
    )
    covariances = (sums**2 - square_sums) / (sizes * (sizes - 1))[has_pairs]
    estimate = np.clip(covariances.mean() / variance, 0, 1)
    informative_count = min(np.count_nonzero(above_counts), np.count_nonzero(below_counts))
    return float((informative_count * estimate + _PRIOR_GROUP_COUNT) / (informative_count + _PRIOR_GROUP_COUNT))


def _compute_stratum_effect(hits: Mask, weights: Floats, strata: Indices) -> float:
    """The factor by which p (1 − p) understates the variance when the heavily weighted images are the uncertain ones.

    That is a rare, difficult class in balanced accuracy. The strata's rates get half a hit and half a miss (Jeffreys).
    """
    rates = ((np.bincount(strata, hits) + 0.5) / (np.bincount(strata) + 1))[strata]
    mean_rate = weights @ rates
    return max(1.0, float(np.average(rates * (1 - rates), weights=weights**2) / (mean_rate * (1 - mean_rate))))


def _compute_cross_validated_interval(proportion: float, n: float, residuals: Floats, folds: Indices) -> list[float]:
    """The interval for the saved model on one more fold. `residuals` are the images' terms in the estimate's error.

    Each fold trains the models that score the others, which multiplies the variance (Nadeau and Bengio 2003). Folds
    differ by still more when the images drift along the files' order, or when the fit is unstable. That excess is
    added as in the prediction interval of a random-effects model (Higgins, Thompson and Spiegelhalter 2009).
    """
    fold_count = max(2, len(np.unique(folds)))
    design_effect = 1 + fold_count / (fold_count - 1)
    if 0 < proportion < 1:
        between_fold_variance = float(np.sum(np.bincount(folds, residuals) ** 2)) * fold_count / (fold_count - 1)
        dispersion = between_fold_variance * n / (proportion * (1 - proportion))
        design_effect += (fold_count + 1) * max(0.0, dispersion - design_effect)
    # A threshold leaves about one error in few defects by design, and Wilson's interval would then exclude 100%.
    return _compute_agresti_coull_interval(proportion, n / design_effect)


def _compute_agresti_coull_interval(proportion: float, n: float) -> list[float]:
    centre = (proportion * n + _Z**2 / 2) / (n + _Z**2)
    radius = _Z * sqrt(centre * (1 - centre) / (n + _Z**2))
    return [max(centre - radius, 0.0), min(centre + radius, 1.0)]
