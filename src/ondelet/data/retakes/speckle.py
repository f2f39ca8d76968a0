"""An image's speckle: where its Fourier magnitude lies above or below that of the frequencies nearby.

A shift leaves the magnitude alone, a flip or quarter turn only reorders it, and a crop stretches it. Its envelope,
which a material shares with every other piece of it, is divided out; what is left belongs to one scene. It has no
phases, so it is not a picture.

A speckle is (2, K, K): the frequencies (u, v) and (u, −v), for u and v from 1 to K.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

_HIGHEST_FREQUENCY = 0.4  # cycles a pixel; above it, resampling and compression decide the values
_KEY_FREQUENCIES = 18


class Detail(NamedTuple):
    maps: Tensor  # (N, side, side): fine detail at an even contrast
    coverage: Tensor  # (N,): the share of the image that has any
    roughness: Tensor  # (N,): the share of the image's variance that is fine detail


def find_detail(thumbnails: Tensor) -> Detail:
    band = _blur(thumbnails, 0.6) - _blur(thumbnails, 2.0)
    energy = band.square()
    mean_energy = energy.mean((1, 2), keepdim=True)
    # At an even contrast, a part's outline counts no more than its surface.
    maps = band * (_blur(energy, 3.0) + 0.01 * mean_energy + 1e-12).rsqrt()
    presence = _blur(maps.square(), 1.5)
    coverage = presence.mean((1, 2)).square() / (presence.square().mean((1, 2)) + 1e-12)
    roughness = mean_energy.flatten() / (thumbnails.square().mean((1, 2)) + 1e-12)
    return Detail(maps, coverage, roughness)


def frequency_count(side: int) -> int:
    return int(_HIGHEST_FREQUENCY * side)


def speckle(maps: Tensor, zoom: tuple[float, float] = (1.0, 1.0)) -> Tensor:
    """(N, 2, K, K), of the images as they would look if enlarged by `zoom` down and across."""
    side = maps.shape[-1]
    products = _waves(side, zoom[0]) @ maps @ _waves(side, zoom[1]).T
    with_cos, with_sin = products.chunk(2, 1)
    cos_cos, cos_sin = with_cos.chunk(2, 2)
    sin_cos, sin_sin = with_sin.chunk(2, 2)
    real = torch.stack([cos_cos - sin_sin, cos_cos + sin_sin], 1)
    imaginary = torch.stack([sin_cos + cos_sin, sin_cos - cos_sin], 1)
    magnitude = real.mul_(real).addcmul_(imaginary, imaginary).sqrt_()
    relative = magnitude.div_(_blur(magnitude, 2.0).add_(1e-6)).clamp_(max=2)
    # Straight edges and JPEG's blocks light up whole rows and columns.
    relative -= relative.mean(-1, keepdim=True)
    return relative.sub_(relative.mean(-2, keepdim=True))


def orientations(speckles: Tensor) -> Tensor:
    """(..., 2, K, K) to (..., 4, 2, K, K). A half turn changes nothing, so these stand for all eight."""
    mirrored = speckles.flip(-3)
    return torch.stack([speckles, mirrored, speckles.mT, mirrored.mT], -4)


def search_keys(speckles: Tensor) -> Tensor:
    """Short unit vectors that no flip or turn changes, from the frequencies that a crop changes least."""
    low = speckles[..., :_KEY_FREQUENCIES, :_KEY_FREQUENCIES].float().sum(-3)
    rows, columns = torch.triu_indices(*low.shape[-2:])
    return normalize(low[..., rows, columns] + low[..., columns, rows], dim=-1)


def _blur(images: Tensor, sigma: float) -> Tensor:
    weights = _gaussian_weights(images.shape[-1], sigma)
    return weights @ (images @ weights.T)


@lru_cache(maxsize=64)
def _gaussian_weights(length: int, sigma: float) -> Tensor:
    places = torch.arange(length, dtype=torch.float32)
    distances = (places[:, None] - places) / sigma
    weights = torch.exp(-distances.square() / 2) * (distances.abs() < 5)  # denormal tails would be slow
    return weights / weights.sum(1, keepdim=True)


@lru_cache(maxsize=64)
def _waves(side: int, zoom: float) -> Tensor:
    """(2K, side): K cosines and then K sines, under a window that fades out towards the borders."""
    places = (torch.arange(side, dtype=torch.float32) - (side - 1) / 2) * zoom / side
    window = torch.sin(math.pi / 2 * (2 - 4 * places.abs()).clamp(0, 1)).square()
    phases = 2 * math.pi * torch.arange(1, frequency_count(side) + 1)[:, None] * places
    return torch.cat([phases.cos(), phases.sin()]) * window
