"""Find how far brightness, contrast and colour may change before one class looks like another."""

import math
from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

_SHARE_OF_GAP = 0.15  # that a change may cover


def photometric_limits(batches: Iterable[Tensor], labels: Tensor, only_dominant: bool) -> dict[str, float]:
    """The largest safe amounts, in the units of `Augmentation`; infinite where no two classes differ clearly.

    With `only_dominant`, only a quantity that explains most of what the classes are sets a limit.
    """
    gap = partial(_smallest_clear_gap, labels=labels, only_dominant=only_dominant)
    mean, spread, saturation, tints = (torch.cat(values) for values in zip(*map(_measure, batches), strict=True))
    usual_spread = float(spread.mean()) + 1e-30
    floor = 1e-3 * usual_spread
    colour_gaps = [gap((saturation + floor).log2())]
    colour_gaps += [4 * gap(tint) / usual_spread for tint in tints.T]
    return {
        "brightness": _SHARE_OF_GAP * gap(mean) / usual_spread,
        "contrast": _SHARE_OF_GAP * gap((spread + floor).log2()),
        "colour": _SHARE_OF_GAP * min(colour_gaps),
    }


def _measure(images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    spread, mean = torch.std_mean(images.double(), (1, 2, 3), correction=0)
    chroma = images.double() - images.mean(1, keepdim=True)
    return mean, spread, chroma.square().mean((1, 2, 3)).sqrt(), chroma.mean((2, 3))


def _smallest_clear_gap(values: Tensor, labels: Tensor, only_dominant: bool) -> float:
    """Between the means of two classes that this one number tells apart."""
    labels = labels.unique(return_inverse=True)[1]
    counts = torch.bincount(labels)
    means = torch.bincount(labels, values) / counts
    within = (values - means[labels]).square().sum()
    if len(values) < 2 * len(counts):
        return math.inf
    spread = (within / (len(values) - len(counts))).sqrt() + 1e-6 * values.abs().max()
    is_dominant = within < 0.5 * (values - values.mean()).square().sum()
    if only_dominant and not is_dominant:
        return math.inf
    least_separation = 2 if is_dominant else 3
    gaps = (means[:, None] - means).abs()
    standard_errors = spread * (1 / counts[:, None] + 1 / counts).sqrt()
    is_clear = (gaps > least_separation * spread) & (gaps > 4 * standard_errors)
    return float(gaps[is_clear].min()) if is_clear.any() else math.inf
