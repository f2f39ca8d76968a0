"""Where in an image the evidence for its class lies."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ondelet.data.decoding import Pixels
from ondelet.data.preprocessing import Preprocessing
from ondelet.features.source import FeatureSource
from ondelet.models.ensemble import Ensemble
from ondelet.models.linear import LinearClassifier
from ondelet.runs.attribution import find_evidence
from ondelet.runs.inference import Prediction

_HIGHLIGHT, _OPACITY = (255, 38, 0), 170


class WeightedMap(NamedTuple):
    places: Tensor  # (h, w), on any grid over the image
    weight: float


@dataclass(frozen=True)
class Explanation:
    """An image's prediction, with the places that speak for it. `Run.explain` yields these.

    Attributes:
        prediction: as from `Run.classify`.
        evidence: (height, width) of the upright image, float32, from 0 to 1.
        peak: where the evidence is strongest, as {"x": column, "y": row}, in the image's pixels.
    """

    prediction: Prediction
    evidence: NDArray[np.float32] = field(repr=False)
    peak: dict[str, int]
    _pixels: Pixels = field(repr=False)
    _preprocessing: Preprocessing = field(repr=False)

    def overlay(self) -> Image.Image:
        """The image in its own colours and size, with the evidence in red."""
        return draw_overlay(self._pixels, torch.from_numpy(self.evidence), self._preprocessing)


def draw_overlay(pixels: Pixels, evidence: Tensor, preprocessing: Preprocessing) -> Image.Image:
    """`evidence` is as `fit_to` gives it."""
    picture = as_picture(pixels, preprocessing)
    picture.paste(_HIGHLIGHT, mask=Image.fromarray((_OPACITY * evidence).byte().numpy()))
    return picture


def as_picture(pixels: Pixels, preprocessing: Preprocessing) -> Image.Image:
    """RGB. Images of more than 8 bits are shown over the range of the training images, and many bands as grey."""
    shown = pixels if pixels.shape[2] in (1, 3) else pixels.mean(2, np.float32, keepdims=True)
    if shown.dtype != np.uint8:
        low, high = preprocessing.get_pixel_range(pixels.dtype)
        shown = ((shown.astype(np.float32) - low) * (255 / max(high - low, 1e-30))).clip(0, 255).astype(np.uint8)
    return Image.fromarray(shown if shown.shape[2] == 3 else shown[..., 0]).convert("RGB")


def explain(pixels: Pixels, prediction: Prediction, evidence: Tensor, preprocessing: Preprocessing) -> Explanation:
    fitted = fit_to(pixels, evidence)
    row, column = divmod(int(fitted.numpy().argmax()), pixels.shape[1])
    return Explanation(prediction, fitted.numpy(), {"x": column, "y": row}, pixels, preprocessing)


def fit_to(pixels: Pixels, evidence: Tensor) -> Tensor:
    """At the image's size, from 0 to 1."""
    enlarged = interpolate(evidence[None, None], pixels.shape[:2], mode="bilinear")[0, 0]
    return enlarged.clamp_(min=0).div_(enlarged.max().clamp(min=1e-30))


def member_maps(
    model: Ensemble, images: Tensor, full_size: Tensor | None, logits: Sequence[Tensor], contrasts: Tensor
) -> list[list[WeightedMap]]:
    """For each image, each member's map, weighted by how far that member leans towards the class.

    `contrasts`, (N, classes), weigh each member's `logits` into what is explained, such as one class less another.
    """
    by_image: list[list[WeightedMap]] = [[] for _ in images]
    inputs = model.member_inputs(images, full_size)
    for member, each, own_images, own_logits in zip(model.members, model.models, inputs, logits, strict=True):
        evidence = _member_evidence(each, own_images, contrasts.to(own_images.device))
        leads = (own_logits * contrasts).sum(1)
        weights = member.weight * nn.functional.softplus(leads)
        for maps, places, weight in zip(by_image, evidence.cpu(), weights.tolist(), strict=True):
            maps.append(WeightedMap(places, weight))
    return by_image


def combine(maps: list[WeightedMap]) -> Tensor:
    """Each map spreads as much evidence as its weight, so a sharp one stands out."""
    grid = max((each.places.shape for each in maps), key=torch.Size.numel)
    total = torch.zeros(grid)
    for places, weight in maps:
        excess = places - places.median()
        density = excess / excess.abs().mean().clamp(min=1e-30)
        total += weight * interpolate(density[None, None], grid, mode="bilinear")[0, 0]
    return total


@torch.no_grad()
def _member_evidence(model: nn.Module, images: Tensor, contrasts: Tensor) -> Tensor:
    if isinstance(model, LinearClassifier) and isinstance(model.features, FeatureSource):
        weights = [(each @ contrasts.T).movedim(-1, 0) for each in model.weights]
        return model.features.evidence(images, weights, list(model.centres))
    return find_evidence(model, images, contrasts).places
