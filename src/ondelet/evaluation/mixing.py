"""Weigh two classifiers against each other by their held-out scores.

Few images cannot pick the best share, so both rules give a posterior mean. A share near 0 or 1 is rounded, which
drops a classifier that adds nothing.
"""

import torch
from torch import Tensor

from ondelet.evaluation.calibration import calibrate


def _create_weight_grid() -> Tensor:
    """Not a constant, which would take the default dtype and device that are set at import."""
    return torch.linspace(0, 1, 21)


def share_by_log_loss(first: Tensor, second: Tensor, labels: Tensor, prior_mean: float, prior_spread: float) -> float:
    """The second's share in a blend of calibrated logits."""
    grid = _create_weight_grid()
    losses = torch.tensor([calibrate(first.lerp(second, share), labels).log_loss for share in grid])
    log_prior = -(((grid - prior_mean) / prior_spread) ** 2) / 2
    return _posterior_mean(log_prior - len(labels) * losses, rounded_within=0.1)


def share_by_squared_error(first: Tensor, second: Tensor, labels: Tensor, groups: int, prior_mean: float) -> float:
    """The second's share in a blend of least-squares scores. Unlike the log loss, this tells good from perfect."""
    classes = first.shape[1]
    weights = torch.bincount(labels)[labels, None] ** -0.5
    targets = weights * (torch.eye(classes)[labels] - 1 / classes)
    first, second = (weights * (scores - scores.mean(1, keepdim=True)) for scores in (first, second))
    grid = _create_weight_grid()
    blends = first.flatten().lerp(second.flatten(), grid[:, None])
    explained = torch.cosine_similarity(blends, targets.flatten()[None]).clamp(0, 0.999).square()
    # A mean under a prior against the second would keep some of a first that is only noise.
    is_only_signal = groups * explained[-1] > 10 and explained[0] < explained[-1] / 4
    if prior_mean < 0.5 and is_only_signal and explained[-1] > 0.85 * explained.max():
        return 1.0
    log_likelihood = -groups / 2 * torch.log1p(-explained)
    prior = torch.exp(-(((grid - prior_mean) / 0.1) ** 2) / 2) + 0.01  # its floor lets clear evidence win
    return _posterior_mean(prior.log() + log_likelihood, rounded_within=0.12)


def _posterior_mean(log_posterior: Tensor, rounded_within: float) -> float:
    share = float(_create_weight_grid() @ log_posterior.softmax(0))
    return share if rounded_within < share < 1 - rounded_within else float(round(share))
