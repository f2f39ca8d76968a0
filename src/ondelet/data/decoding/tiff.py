"""TIFF as science writes it: any number of bands or planes, of any type. tifffile says what the axes are."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ondelet.data.decoding.no_data import fill_no_data, read_no_data_value, suppress_no_data_warnings
from ondelet.data.decoding.pixels import (
    RAW_REFUSAL,
    Decoded,
    Pixels,
    check_size,
    flatten_alpha,
    guess_channel_axis,
    invert,
    turn_upright,
)
from ondelet.errors import InputError

_PAGES_AXIS = "I"  # pages that nothing declares to be one image
_MIN_SIZE_RATIO = 3  # an unnamed last axis holds channels if both other axes are this many times longer


def read_tiff(path: Path) -> Decoded | None:
    """Bands, channels and the planes of a stack all become channels. None leaves the file to Pillow."""
    from tifffile import PHOTOMETRIC, TiffFile

    with suppress_no_data_warnings(), TiffFile(path) as tiff:
        series, has_more_images = _main_series(tiff)
        page = series.keyframe
        if page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
            raise InputError(RAW_REFUSAL)
        has_loose_pages = _PAGES_AXIS in series.axes
        source = page if has_loose_pages else series
        row_axis, column_axis = _find_image_axes(source.axes, source.shape)
        height, width = source.shape[row_axis], source.shape[column_axis]
        check_size(height, width, math.prod(source.shape) // (height * width))

        is_plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
        is_one_picture = source.shape == page.shape and page.offset == tiff.pages.first.offset
        if is_one_picture and not (is_plain and page.bitspersample >= 8):
            return None  # a palette, inks or a bit map
        no_data = read_no_data_value(page)
        if no_data is not None:
            page.nodata = no_data  # fills the tiles that a sparse file omits; tifffile resets a value that it rejects
        pixels = np.moveaxis(source.asarray(), (row_axis, column_axis), (0, 1)).reshape(height, width, -1)
        if no_data is not None:
            fill_no_data(pixels, no_data)
        if page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind != "b":
            pixels = invert(pixels, page.bitspersample)
        if source.shape == page.shape:
            pixels = _apply_alpha(pixels, page, tiff)
        upright = turn_upright(pixels, page.tags.valueof("Orientation", 1))
        return Decoded(upright, has_loose_pages or has_more_images)


def _main_series(tiff: Any) -> tuple[Any, bool]:
    """The first image that is not a preview of another, and whether there are more such images."""
    largest = max(level.size for series in tiff.series for level in series.levels)
    found = []
    for series in tiff.series:
        full = max(series.levels, key=lambda level: level.size)
        is_preview = full.keyframe.is_reduced or full.keyframe.is_mask or bool(full.keyframe.subifds)
        if full.size == largest or not is_preview:
            found.append(full)
    return found[0], len(found) > 1


def _find_image_axes(axes: str, shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the row and column axes.

    tifffile stores an array without axis names (Q) as pages of its last two axes, even if the last holds channels.
    """
    rows, columns = axes.index("Y"), axes.index("X")
    if not axes.endswith("QYX") or shape[-3] == 1:
        return rows, columns
    first, middle, last = shape[-3:]
    channel_axis, is_certain = guess_channel_axis((first, middle, last))
    if channel_axis == 0:
        return rows, columns
    if is_certain or _MIN_SIZE_RATIO * last <= min(first, middle):
        return rows - 1, columns - 1
    raise InputError(
        f"its axes {shape} are unnamed and ambiguous: {first} planes of {middle}×{last}, or {first}×{middle} with "
        f"{last} channels. Save it with tifffile.imwrite(..., metadata={{'axes': '{axes[:-3]}ZYX'}}) for planes, "
        f"or '{axes[:-3]}YXC' for channels"
    )


def _apply_alpha(pixels: Pixels, page: Any, tiff: Any) -> Pixels:
    """Scientific writers call any fourth band alpha. From them, only a band that cuts a shape out is believed."""
    from tifffile import EXTRASAMPLE

    if page.extrasamples not in ((EXTRASAMPLE.UNASSALPHA,), (EXTRASAMPLE.ASSOCALPHA,)) or pixels.dtype.kind != "u":
        return pixels
    premultiplied = page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA
    if not premultiplied and (tiff.is_shaped or tiff.is_geotiff or tiff.is_ome or page.bitspersample > 8):
        opaque = pixels[..., -1] == np.iinfo(pixels.dtype).max
        clear = pixels[..., -1] == 0
        if not opaque.any() or (opaque | clear).mean() < 0.9:
            return pixels
    return flatten_alpha(pixels, premultiplied)
