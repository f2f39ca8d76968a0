"""Random changes to a whole batch at once, on its own device, from PyTorch's global generator."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import grid_sample


@dataclass(frozen=True)
class Augmentation:
    """Each amount is the largest change, either way."""

    mirror: bool = False  # left to right
    vertical_flip: bool = False
    quarter_turns: bool = False
    shift: float = 0.0  # share of the side, in whole pixels; the border is reflected
    rotation: float = 0.0  # degrees
    zoom: float = 0.0  # octaves
    stretch: float = 0.0  # octaves of aspect ratio, and shear
    brightness: float = 0.0  # in the image's own spread
    contrast: float = 0.0  # octaves
    colour: float = 0.0  # octaves of saturation, and tint
    invert: bool = False
    erase: float = 0.0  # the side of a blanked square, as a share
    grey: float = 0.0  # the share of images that lose their colour

    def __call__(self, images: Tensor) -> Tensor:
        if self.grey and images.shape[1] == 3:
            images = _either(images, without_colour(images), self.grey)
        if self.quarter_turns and images.shape[2] == images.shape[3]:
            images = _either(images, images.mT)
        if self.shift or self.rotation or self.zoom or self.stretch or self.mirror or self.vertical_flip:
            images = self._warp(images)
        if self.invert:
            images = _either(images, 1 - images)
        if self.brightness or self.contrast or self.colour:
            images = self.retouch(images, _uniform(images, 6))
        return self._erase(images) if self.erase else images

    def as_json(self) -> dict[str, float]:
        """As saved runs and checkpoints have it, since resuming compares the two."""
        amounts = {"upend" if name == "vertical_flip" else name: amount for name, amount in asdict(self).items()}
        if not self.grey:
            del amounts["grey"]
        return amounts

    @classmethod
    def from_json(cls, amounts: dict[str, Any]) -> Self:
        return cls(**{"vertical_flip" if name == "upend" else name: amount for name, amount in amounts.items()})

    def _warp(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        turn, zoom, stretch, shear, down, right, flip_x, flip_y = _uniform(images, 8)[..., 0]
        zoom, stretch, shear = self.zoom * zoom, self.stretch / 2 * stretch, self.stretch / 2 * shear
        rows = torch.arange(height, device=images.device)[:, None] - (height - 1) / 2
        rows = rows * (_sign(flip_y) if self.vertical_flip else 1) * 2 ** (zoom + stretch)
        columns = torch.arange(width, device=images.device) - (width - 1) / 2
        columns = columns * (_sign(flip_x) if self.mirror else 1) * 2 ** (zoom - stretch)
        angle = math.radians(self.rotation) * turn
        cos, sin = angle.cos(), angle.sin()
        down = (down * (round(self.shift * height) + 0.499)).round()
        right = (right * (round(self.shift * width) + 0.499)).round()
        # Rows and columns are summed last, so that only that step touches every pixel.
        x = (columns * cos + right) * (2 / (width - 1)) + rows * (shear - sin) * (2 / (width - 1))
        y = (rows * cos + down) * (2 / (height - 1)) + columns * sin * (2 / (height - 1))
        # Bilinear sampling would blur the training images, and the finest wavelets would notice.
        mode = "bicubic" if self.rotation or self.zoom or self.stretch else "nearest"
        return grid_sample(images, torch.stack([x, y], -1), mode, "reflection", align_corners=True)

    def retouch(self, images: Tensor, draws: Tensor) -> Tensor:
        """`draws` are six numbers from −1 to 1 for each image, (6, N, 1, 1, 1)."""
        brightness, contrast, saturation, *tint = draws
        mean = images.mean((1, 2, 3), keepdim=True)
        centred = images - mean
        spread = centred.square().mean((1, 2, 3), keepdim=True).sqrt()
        offset = mean + self.brightness * brightness * spread
        if self.colour and images.shape[1] == 3:
            centred = centred.mean(1, keepdim=True).lerp(centred, 2 ** (self.colour * saturation))
            offset = offset + self.colour / 4 * torch.cat(tint, 1) * spread
        return torch.addcmul(offset, centred, 2 ** (self.contrast * contrast))

    def _erase(self, images: Tensor) -> Tensor:
        down, right, size = _uniform(images, 3)
        u, v = (torch.linspace(-1, 1, side, device=images.device) for side in images.shape[2:])
        reach = self.erase * (size + 1) / 2
        inside = ((u[:, None] - down).abs() < reach) & ((v - right).abs() < reach)
        return torch.where(inside, images.mean((2, 3), keepdim=True), images)


def without_colour(images: Tensor) -> Tensor:
    return images.mean(1, keepdim=True).expand_as(images)


def _uniform(images: Tensor, count: int) -> Tensor:
    """`count` numbers from −1 to 1 for each image."""
    return torch.empty(count, len(images), 1, 1, 1, device=images.device).uniform_(-1, 1)


def _sign(x: Tensor) -> Tensor:
    return (x < 0) * 2.0 - 1


def _either(images: Tensor, changed: Tensor, chance: float = 0.5) -> Tensor:
    return torch.where(_uniform(images, 1)[0] < 1 - 2 * chance, images, changed)
