"""GDAL's no-data value, which marks the pixels of a GeoTIFF that hold no measurement."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ondelet.data.decoding.pixels import Pixels


@contextmanager
def suppress_no_data_warnings() -> Iterator[None]:
    """tifffile logs a ValueError for valid values, such as float32's minimum. `read_no_data_value` parses them."""

    def is_other_message(record: logging.LogRecord) -> bool:  # one function a call, so that threads remove their own
        return "GDAL_NODATA" not in record.getMessage()

    logger = logging.getLogger("tifffile")
    logger.addFilter(is_other_message)
    try:
        yield
    finally:
        logger.removeFilter(is_other_message)


def read_no_data_value(page: Any) -> float | None:
    """Return the page's no-data value, or None if it has none that its dtype can hold."""
    text = page.tags.valueof("GDAL_NODATA", "").replace(",", ".")
    try:
        value = math.nan if "#" in text else float(text)  # MSVC prints 1.#QNAN and -1.#INF
    except ValueError:
        return None
    if page.dtype.kind == "f":
        limit = float(np.finfo(page.dtype).max)
        return float(np.clip(value, -limit, limit))
    is_representable = page.dtype.kind in "iu" and np.iinfo(page.dtype).min <= value <= np.iinfo(page.dtype).max
    return int(value) if is_representable and value.is_integer() else None


def fill_no_data(pixels: Pixels, no_data: float) -> None:
    """Replace `no_data` in place by each band's median, which neither sets the scale nor makes an edge."""
    is_missing = pixels == no_data
    if pixels.dtype.kind == "f":
        # The value is often the dtype's limit, printed with too few digits.
        with np.errstate(over="ignore"):
            is_missing |= ~np.isfinite(pixels) | np.isclose(pixels, np.float64(no_data), rtol=1e-5, atol=0)
    for band in np.flatnonzero(is_missing.any((0, 1))):
        values, mask = pixels[..., band], is_missing[..., band]
        values[mask] = 0 if mask.all() else np.median(values[~mask])
