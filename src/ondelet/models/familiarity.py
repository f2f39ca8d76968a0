"""How far an image is from the training set, in a space that does not depend on the classifier."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from ondelet.models.inputs import Resize, Standardize
from ondelet.scattering.module import Scattering2D

_LARGEST_SIDE = 192
_PIXELS_AT_ONCE = 2**19  # more only spill out of the cache
_FLOOR = 1e-4  # of the training images' spread


class ImageDescriptor(nn.Module):
    """(N, C, H, W) to two descriptions, (N, features): of the exposure, optics and noise; and of the texture."""

    def __init__(self, channels: int, image_size: tuple[int, int]) -> None:
        super().__init__()
        side = math.sqrt(image_size[0] * image_size[1])
        J, shrink = 3 if side >= 64 else 2, min(1.0, _LARGEST_SIDE / side)
        height, width = (2**J * max(1, round(length * shrink / 2**J)) for length in image_size)
        self.standardize = Standardize(channels)
        self.resize = Resize(image_size, (height, width))
        self.scattering = Scattering2D(J)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if torch.compiler.is_exporting():
            return self._describe(images)
        parts = map(self._describe, images.split(max(4, _PIXELS_AT_ONCE // images[0, 0].numel() // 4 * 4)))
        exposure, texture = zip(*parts, strict=True)
        return torch.cat(exposure), torch.cat(texture)

    def _describe(self, images: Tensor) -> tuple[Tensor, Tensor]:
        images = self.standardize(images)
        grey = images.mean(1, keepdim=True)
        maps = self.scattering(self.resize(grey))[:, 0, 1:].flatten(2).clamp(min=0).add_(_FLOOR)
        log_of_mean = maps.mean(2).log()
        texture = torch.cat([maps.log_().mean(2), log_of_mean], 1)
        exposure = _grey_statistics(grey)
        if images.shape[1] > 1:
            tints = images - grey
            exposure += [tints.mean((2, 3)), _log_size(tints - tints.mean((2, 3), keepdim=True))]
        return torch.cat(exposure, 1), texture


class Metric(nn.Module):
    """Standardises features, and shrinks the few directions in which images of one class differ most."""

    centre: Tensor
    scale: Tensor
    directions: Tensor
    shrinkage: Tensor

    def __init__(self, features: int, rank: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.register_buffer("directions", torch.zeros(rank, features))
        self.register_buffer("shrinkage", torch.zeros(rank))

    def forward(self, features: Tensor) -> Tensor:
        scaled = (features - self.centre) * self.scale
        return scaled - (scaled @ self.directions.T * self.shrinkage) @ self.directions


class Familiarity(nn.Module):
    """Maps images to their novelty, (N,): above 1, an image is unfamiliar.

    It is the distance to the nearest of some training images, in units of a threshold; or, for an image that is
    nearer still to a blank or to noise, by how much.
    """

    prototypes: Tensor
    decoys: Tensor
    threshold: Tensor

    def __init__(
        self, channels: int, image_size: tuple[int, int], widths: list[int], prototypes: int, decoys: int
    ) -> None:
        super().__init__()
        self.settings = {"widths": widths, "prototypes": prototypes, "decoys": decoys}
        self.describe = ImageDescriptor(channels, image_size)
        self.exposure_metric, self.texture_metric = Metric(widths[0], 5), Metric(widths[1], 8)
        self.register_buffer("prototypes", torch.zeros(prototypes, sum(widths), dtype=torch.float16))
        self.register_buffer("decoys", torch.zeros(decoys, sum(widths), dtype=torch.float16))
        self.register_buffer("threshold", torch.ones(()))

    def embed(self, exposure: Tensor, texture: Tensor) -> Tensor:
        embedding = torch.cat([self.exposure_metric(exposure), self.texture_metric(texture)], 1)
        return embedding.clamp(-1e4, 1e4)  # within half precision's range

    def forward(self, images: Tensor) -> Tensor:
        return self.compute_novelty(*self.describe(images))

    def compute_novelty(self, exposure: Tensor, texture: Tensor) -> Tensor:
        embedding = self.embed(exposure, texture)
        to_training_set = distances(embedding, self.prototypes).amin(1)
        if not len(self.decoys):
            return to_training_set / self.threshold
        to_decoys = distances(embedding, self.decoys).amin(1)
        return to_training_set / (DECOY_MARGIN * to_decoys + 1e-6).minimum(self.threshold)


DECOY_MARGIN = 1.5  # a decoy has to be this many times nearer than any training image


def distances(rows: Tensor, others: Tensor) -> Tensor:
    others = others.float()
    squares = rows.square().sum(1, keepdim=True) - 2 * rows @ others.T + others.square().sum(1)
    return squares.clamp(min=0).sqrt()


def _grey_statistics(grey: Tensor) -> list[Tensor]:
    """Each is (N, 1): the histogram's moments, and how the gradient's size and evenness change with the scale."""
    mean = grey.mean((2, 3), keepdim=True)
    spread = (grey - mean).square().mean((2, 3), keepdim=True).sqrt() + _FLOOR
    scores = (grey - mean) / spread
    cubes = (scores * scores * scores).mean((2, 3))
    kurtosis = scores.square().square().mean((2, 3))
    statistics = [mean.flatten(1), spread.flatten(1).log(), cubes.sign() * cubes.abs().log1p(), (kurtosis + 0.1).log()]

    finest = _across(_down(grey))
    statistics.append(_log_size(_across(_down(finest))) - _log_size(finest))
    previous = statistics[1]
    for octave in range(6):
        if min(grey.shape[2:]) < 4:
            break
        gradient = (_down(grey)[..., 1:].square() + _across(grey)[..., 1:, :].square()).sqrt()
        size = _log_size(gradient)
        statistics.append(size - previous)
        if octave in (0, 2):
            statistics.append((gradient.square().mean((2, 3)).sqrt() + _FLOOR).log() - size)
        grey, previous = avg_pool2d(grey, 2), size
    return statistics


def _down(images: Tensor) -> Tensor:
    return images[..., 1:, :] - images[..., :-1, :]


def _across(images: Tensor) -> Tensor:
    return images[..., 1:] - images[..., :-1]


def _log_size(values: Tensor) -> Tensor:
    return (values.abs().mean((2, 3)) + _FLOOR).log()
