"""The small grey squares on which images are compared."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ondelet.data.decoding import Pixels

LARGEST_SIDE = 64
SMALLEST_SIDE = 16  # smaller images hold too little detail to tell a retake from a look-alike


def thumbnail_side(height: float, width: float) -> int:
    return min(LARGEST_SIDE, round((height * width) ** 0.5))


def grey_thumbnails(stack: Pixels, side: int) -> Tensor:
    """(N, H, W, C) of any type and range to (N, side, side), each with a mean of 0 and a peak of 1."""
    channels = stack.shape[3]
    grey = stack[..., 0].astype(np.float32)
    for channel in range(1, channels):  # far faster than a sum over the last axis
        grey += stack[..., channel]
    images = torch.from_numpy(grey)[:, None]
    if images.shape[2:] != (side, side):
        images = interpolate(images, side, mode="bilinear", antialias=True)
    images = images[:, 0]
    mean = images.mean((1, 2), keepdim=True)
    centred = images - mean
    peak = centred.abs().amax((1, 2), keepdim=True)
    is_blank = peak <= 1e-5 * mean.abs()  # but for rounding
    return torch.where(is_blank, 0, centred / peak)
