"""From a run's logits to what it tells the user: probabilities, a label, and whether the image is unfamiliar."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ondelet.evaluation.thresholds import OperatingPoint, Status


class Prediction(NamedTuple):
    """What `Run.classify` says of one image.

    Attributes:
        name: the image's path, or its place in an array.
        label: the class given. With an operating point, that may not be the likeliest.
        confidence: the probability of `label`.
        unfamiliar: whether the image is unlike the training images. None for a run of format 1.
        probabilities: of every class, by name.
        status: with an operating point, "pass", "fail", or "review" for an unfamiliar image; otherwise None.
    """

    name: str
    label: str
    confidence: float
    unfamiliar: bool | None
    probabilities: dict[str, float]
    status: Status | None = None


class Outputs(NamedTuple):
    probabilities: Tensor  # (N, classes)
    decision: Tensor  # (N,), indices of classes
    unfamiliar: Tensor  # (N,)


def decide(logits: Tensor, novelty: Tensor, class_names: Sequence[str], point: OperatingPoint | None) -> Outputs:
    """`novelty` is above 1 for an unfamiliar image."""
    unfamiliar = novelty > 1
    even = 1 / len(class_names)
    # At most half of the way from even is kept, and less the stranger the image. The order of the classes stays.
    kept = (0.5 / novelty.square()).clamp(0.01, 0.5)[:, None]
    probabilities = logits.softmax(1)
    probabilities = torch.where(unfamiliar[:, None], even + kept * (probabilities - even), probabilities)
    if point is None:
        return Outputs(probabilities, logits.argmax(1), unfamiliar)

    normal = class_names.index(point.normal)
    is_normal = torch.arange(len(class_names), device=logits.device) == normal
    likeliest_other = logits.masked_fill(is_normal, -torch.inf).argmax(1)
    passes = (probabilities[:, normal] > point.threshold) & ~unfamiliar
    return Outputs(probabilities, torch.where(passes, normal, likeliest_other), unfamiliar)
