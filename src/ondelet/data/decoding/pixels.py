"""What every decoder does to its pixels: limits, channels, transparency and orientation."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ondelet.errors import InputError

Pixels = NDArray[Any]

MAX_PIXELS = 170_000_000
MAX_SAMPLES = 4 * MAX_PIXELS  # pixels × channels
MAX_CHANNELS = 512
# 16-bit detector values without a white level, as in DICOM. `Preprocessing` decides their scale.
COUNTS_DTYPE = np.dtype(np.uint32)
RAW_REFUSAL = "it is a camera RAW file; develop it into a TIFF, PNG or JPEG"


class Decoded(NamedTuple):
    pixels: Pixels
    has_more_pages: bool = False
    full_size: tuple[int, int] | None = None  # upright, where `pixels` may be reduced


def white_level(dtype: np.dtype) -> int:
    """8- and 16-bit images have a white; other types keep their values."""
    return 256**dtype.itemsize - 1 if dtype.kind == "u" and dtype.itemsize <= 2 else 1


def sample_type(pixels: Pixels) -> str:
    if pixels.dtype == COUNTS_DTYPE and pixels.max() < 2**16:
        return "counts"
    return {255: "8-bit", 65535: "16-bit", 1: "unscaled"}[white_level(pixels.dtype)]


def guess_channel_axis(shape: tuple[int, ...]) -> tuple[int, bool]:
    """Whether three unnamed axes have their channels first (0) or last (2), and whether that is beyond doubt."""
    first, middle, last = shape
    shorter_end = 0 if first < last else 2
    if min(first, last) <= 4:
        return shorter_end, True
    if first == middle:  # square patches with many bands
        return 2, middle != last
    if middle == last:
        return 0, True
    return shorter_end, min(first, last) < min(16, middle)


def check_size(height: int, width: int, channels: int) -> None:
    if height * width > MAX_PIXELS or height * width * channels > MAX_SAMPLES or channels > MAX_CHANNELS:
        raise InputError(
            f"at {height:,}×{width:,}×{channels} it is over the limit of {MAX_PIXELS:,} pixels, "
            f"{MAX_SAMPLES:,} values or {MAX_CHANNELS} channels"
        )


def normalize_layout(pixels: Pixels) -> Pixels:
    """(H, W, C) of finite numbers in the machine's byte order. Colour without any colour in it becomes grey."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.dtype.kind not in "biuf" or not pixels.size:
        raise InputError(f"it holds {pixels.dtype} values of shape {pixels.shape}, not (height, width[, channels])")
    check_size(*pixels.shape)
    if pixels.dtype.kind == "b":
        pixels = (pixels != 0) * np.uint8(255)
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError("it has NaN or infinite pixels")
    if not pixels.dtype.isnative:
        pixels = pixels.astype(pixels.dtype.newbyteorder("="))
    return pixels[..., :1] if pixels.shape[2] == 3 and _is_grey(pixels) else pixels


def _is_grey(pixels: Pixels) -> bool:
    red, green, blue = pixels[len(pixels) // 2, pixels.shape[1] // 2].tolist()  # one pixel settles most images
    return red == green == blue and np.array_equal(pixels[..., :2], pixels[..., 1:])


def flatten_alpha(pixels: Pixels, premultiplied: bool = False) -> Pixels:
    """Lay an image on white, as a viewer does; a white drawing, which would vanish, on black."""
    white = np.iinfo(pixels.dtype).max
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha.min() == white:
        return colour
    opacity = alpha / np.float32(white)
    on_black = colour if premultiplied else colour * opacity
    on_white = on_black + white * (1 - opacity)
    shown = on_black if on_white.min() > 0.98 * white else on_white
    return np.rint(shown).clip(0, white).astype(pixels.dtype)


def turn_upright(pixels: Pixels, exif_orientation: int) -> Pixels:
    if exif_orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if exif_orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if exif_orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels


def invert(pixels: Pixels, bits: int) -> Pixels:
    """For files whose lowest value is white."""
    if pixels.dtype.kind == "u":
        return pixels.dtype.type(2**bits - 1) - pixels
    return np.invert(pixels) if pixels.dtype.kind == "i" else -pixels
