"""Colour of more than 8 bits in PNG, JPEG 2000 and PPM, of which Pillow would keep only 8."""

from pathlib import Path

import numpy as np
from PIL import ImageFile

from ondelet.data.decoding.pixels import Pixels, flatten_alpha

_PNG_DEPTH, _PNG_COLOUR_TYPE = 24, 25  # offsets in the file
_CODESTREAM_START = b"\xff\x4f\xff\x51"
_CODESTREAM_DEPTH = 42  # offset from that start


def read_deep_colour(image: ImageFile.ImageFile, path: Path, header: bytes) -> Pixels | None:
    """None where Pillow reads the file whole."""
    if image.format == "PNG":
        pixels = _read_png(image, path, header)
    elif image.format == "JPEG2000" and len(image.getbands()) > 1:
        pixels = _read_jpeg2000(path)
    elif image.format == "PPM" and image.mode == "RGB":
        pixels = _read_ppm(image, path)
    else:
        return None
    has_alpha = pixels is not None and pixels.shape[-1] in (2, 4)
    return flatten_alpha(pixels) if pixels is not None and has_alpha else pixels


def _read_png(image: ImageFile.ImageFile, path: Path, header: bytes) -> Pixels | None:
    is_plain_grey = header[_PNG_COLOUR_TYPE] == 0 and "transparency" not in image.info
    if header[_PNG_DEPTH] < 16 or is_plain_grey:
        return None
    from imagecodecs import png_decode

    return png_decode(path.read_bytes())


def _read_jpeg2000(path: Path) -> Pixels | None:
    content = path.read_bytes()
    bits = 1 + content[content.index(_CODESTREAM_START) + _CODESTREAM_DEPTH] % 128
    if bits <= 8:
        return None
    from imagecodecs import jpeg2k_decode

    pixels: Pixels = jpeg2k_decode(content)
    return pixels << (16 - bits) if pixels.dtype == np.uint16 else pixels  # white at 65,535, as for grey


def _read_ppm(image: ImageFile.ImageFile, path: Path) -> Pixels | None:
    decoder, _, offset, arguments = image.tile[0]
    white = arguments[-1] if isinstance(arguments, tuple) and decoder != "raw" else 255
    if white <= 255:
        return None
    count = 3 * image.height * image.width
    content = path.read_bytes()[offset:]
    is_text = decoder == "ppm_plain"
    values = np.array(content.split()[:count], np.uint16) if is_text else np.frombuffer(content, ">u2", count)
    scaled: Pixels = np.rint(values * (65535 / white)).astype(np.uint16)
    return scaled.reshape(image.height, image.width, 3)
