"""Temperature scaling: turn class scores into probabilities that can be taken at their word."""

from typing import NamedTuple

import torch
from torch import Tensor

_PRIOR_IMAGES = 40


class Calibration(NamedTuple):
    inverse_temperature: float  # multiply scores by it before the softmax
    log_loss: float


def shrink_towards(prior: float, measured: float, images: int) -> float:
    """An inverse temperature from a few validation images is mostly noise, so a prior has the say of some more."""
    weight = images / (images + _PRIOR_IMAGES)
    return float(prior * max(measured / prior, 0.5) ** weight)


def calibrate(scores: Tensor, labels: Tensor) -> Calibration:
    """The factor that makes held-out `scores`, (images, classes), most likely.

    As in Platt's method, n images are allowed to have missed one mistake in n + 2; else a
    perfect score would claim certainty. That mistake is for the likeliest wrong class.
    """
    if not len(labels):
        return Calibration(1.0, 0.0)
    scores = scores.double()
    own = scores.gather(1, labels[:, None])[:, 0]
    rival = scores.scatter(1, labels[:, None], -torch.inf).amax(1)
    smoothing = 1 / (len(labels) + 2)
    target = (1 - smoothing) * own + smoothing * rival

    unit = 1 / max(float(scores.std(1).mean()), 1e-12)
    low, high = 1e-3 * unit, 1e3 * unit
    for _ in range(24):  # the loss is convex, so bisect on the sign of its slope
        middle = (low * high) ** 0.5
        expected = ((middle * scores).softmax(1) * scores).sum(1)
        if (expected - target).mean() > 0:
            high = middle
        else:
            low = middle
    log_loss = ((low * scores).logsumexp(1) - low * target).mean()
    return Calibration(low, float(log_loss))
