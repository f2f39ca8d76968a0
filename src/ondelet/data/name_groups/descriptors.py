"""A short vector that summarises an image's appearance: its layout, texture and colour.

It holds Fourier magnitudes without phases, so a saved run can store it without storing a picture.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ondelet.data.decoding import white_level
from ondelet.data.retakes.thumbnails import grey_thumbnails
from ondelet.data.samples import Sample

Descriptors = NDArray[np.float32]  # (images, DESCRIPTOR_SIZE)

_THUMBNAIL_SIZE = 64
_LAYOUT_FREQUENCY = 5  # the highest, in cycles per image
_BAND_EDGES = (3, 6, 10, 16, 24, 33)  # in cycles per image
_ORIENTATION_COUNT = 8
_FEATURE_COUNTS = {
    "layout": (2 * _LAYOUT_FREQUENCY + 1) * (_LAYOUT_FREQUENCY + 1),
    "texture": (len(_BAND_EDGES) - 1) * _ORIENTATION_COUNT,
    "colour": 6,
}
DESCRIPTOR_SIZE = sum(_FEATURE_COUNTS.values())


def compute_descriptors(samples: Sequence[Sample]) -> Descriptors:
    return np.array([_compute_descriptor(sample) for sample in samples], np.float32).reshape(-1, DESCRIPTOR_SIZE)


def split_views(descriptors: Descriptors) -> list[Descriptors]:
    """Layout, texture and colour, each scaled to a total variance of 1, and their concatenation.

    Groups may differ in only one of them, and the other two then add noise to a distance.
    """
    centred = descriptors.astype(np.float64) - descriptors.mean(0, np.float64)
    views = np.split(centred, np.cumsum(list(_FEATURE_COUNTS.values()))[:-1], axis=1)
    scaled = [(view / (np.sqrt(view.var(0).sum()) or 1)).astype(np.float32) for view in views]
    return [*scaled, np.concatenate(scaled, 1)]


def _compute_descriptor(sample: Sample) -> NDArray[np.float64]:
    pixels = sample.pixels()
    thumbnail = grey_thumbnails(pixels[None], _THUMBNAIL_SIZE)[0].numpy()
    thumbnail /= thumbnail.std() or 1

    frequencies = np.arange(-_LAYOUT_FREQUENCY, _LAYOUT_FREQUENCY + 1)
    layout = np.abs(np.fft.rfft2(thumbnail)[frequencies, : _LAYOUT_FREQUENCY + 1]) ** 0.5

    window, bands = _get_window_and_bands()
    power = np.abs(np.fft.rfft2(thumbnail * window)) ** 2
    texture = np.log(np.bincount(bands[bands >= 0], power[bands >= 0], _FEATURE_COUNTS["texture"]) + 1e-3)

    stride = max(1, min(pixels.shape[:2]) // _THUMBNAIL_SIZE)
    channels = np.linspace(0, pixels.shape[2] - 1, 3).astype(int)
    values = pixels[::stride, ::stride, channels].astype(np.float64) / white_level(pixels.dtype)
    return np.concatenate([layout.ravel(), texture, values.mean((0, 1)), values.std((0, 1))])


@cache
def _get_window_and_bands() -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """A 2-D Hann window, and for each frequency of `rfft2` the index of its oriented band, or -1."""
    rows = np.fft.fftfreq(_THUMBNAIL_SIZE, 1 / _THUMBNAIL_SIZE)[:, None]
    columns = np.arange(_THUMBNAIL_SIZE // 2 + 1)
    rings = np.digitize(np.hypot(rows, columns), _BAND_EDGES) - 1
    orientations = np.round(np.arctan2(rows, columns) / np.pi * _ORIENTATION_COUNT).astype(int) % _ORIENTATION_COUNT
    is_in_band = (rings >= 0) & (rings < len(_BAND_EDGES) - 1)
    hann = np.hanning(_THUMBNAIL_SIZE)
    return np.outer(hann, hann), np.where(is_in_band, rings * _ORIENTATION_COUNT + orientations, -1)
