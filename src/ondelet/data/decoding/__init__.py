"""The one way from a file or an array to pixels: upright, opaque, at full precision, (H, W, C)."""

from ondelet.data.decoding.files import EXTENSIONS, RAW_EXTENSIONS, Item, decode, has_image_signature, pillow_pixels
from ondelet.data.decoding.pixels import COUNTS_DTYPE, Decoded, Pixels, guess_channel_axis, sample_type, white_level

__all__ = [
    "COUNTS_DTYPE",
    "EXTENSIONS",
    "RAW_EXTENSIONS",
    "Decoded",
    "Item",
    "Pixels",
    "decode",
    "guess_channel_axis",
    "has_image_signature",
    "pillow_pixels",
    "sample_type",
    "white_level",
]
