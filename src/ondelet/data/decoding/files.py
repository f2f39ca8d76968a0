"""Tell a file's format by its content, and read the everyday ones through Pillow."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from ondelet.data.decoding.deep_colour import read_deep_colour
from ondelet.data.decoding.dicom import read_dicom
from ondelet.data.decoding.pixels import (
    MAX_PIXELS,
    RAW_REFUSAL,
    Decoded,
    Pixels,
    check_size,
    flatten_alpha,
    normalize_layout,
    turn_upright,
)
from ondelet.data.decoding.tiff import read_tiff
from ondelet.errors import InputError, missing_extra

Item = Path | Pixels

_EXTENSIONS = ".apng .avif .bmp .dcm .dib .dicom .gif .heic .heif .j2k .jfif .jp2 .jpe .jpeg .jpg .pbm .pgm .png .pnm"
EXTENSIONS = frozenset(f"{_EXTENSIONS} .ppm .tga .tif .tiff .webp".split())
RAW_EXTENSIONS = frozenset([".arw", ".cr2", ".cr3", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"])

# Pillow can also hand files to other programs, such as Ghostscript. These formats it reads itself.
_PILLOW_FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "DIB", "GIF", "AVIF", "JPEG2000", "PPM", "TGA"]
_HEADER_BYTES = 132
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51", *_TIFF_SIGNATURES)
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")


def has_image_signature(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    is_bitmap = header[:2] == b"BM" and header[6:10] == bytes(4)
    is_container = header[8:12] in (b"WEBP", b"avif", *_HEIF_BRANDS)
    return header.startswith(_SIGNATURES) or is_bitmap or is_container or _is_dicom(header)


def decode(item: Item, at_least: int | None = None) -> Decoded:
    """With `at_least`, a large 8-bit image may come back reduced, to no fewer pixels a side than that."""
    if isinstance(item, np.ndarray):
        return Decoded(normalize_layout(item))
    try:
        decoded = _read(item, at_least)
    except Image.DecompressionBombError:
        raise InputError(f"it has more than the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError("it is not an image in a known format") from None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each codec has its own ways to say that a file is damaged
        raise InputError(getattr(error, "strerror", None) or f"it is damaged or cut short ({error})") from None
    return decoded._replace(pixels=normalize_layout(decoded.pixels))


def pillow_pixels(image: Image.Image, at_least: int | None = None) -> Pixels:
    return turn_upright(_as_shown(image, at_least), _orientation(image))


def _read(path: Path, at_least: int | None) -> Decoded:
    if path.suffix.lower() in RAW_EXTENSIONS:
        raise InputError(RAW_REFUSAL)
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        if not header:
            raise InputError("it is empty")
        is_known = header.startswith(_SIGNATURES)
        if _is_dicom(header) or (path.suffix.lower() in (".dcm", ".dicom") and not is_known):
            return read_dicom(path)
        if header.startswith(_TIFF_SIGNATURES) and (scientific := read_tiff(path)):
            return scientific
        is_heif = header[4:8] == b"ftyp" and header[8:12] in _HEIF_BRANDS and b"avif" not in header[:32]
        file.seek(0)
        with Image.open(file, formats=_heif_format() if is_heif else _PILLOW_FORMATS) as image:
            return _read_with_pillow(image, path, header, at_least)


def _read_with_pillow(image: ImageFile.ImageFile, path: Path, header: bytes, at_least: int | None) -> Decoded:
    check_size(image.height, image.width, 1)
    # A phone's JPEG holds a preview or a depth map as a second frame, which nobody counts as a page.
    has_more_pages = getattr(image, "is_animated", False) and image.format != "MPO"
    deep = read_deep_colour(image, path, header)
    if deep is not None:
        return Decoded(turn_upright(deep, _orientation(image)), has_more_pages)
    short, long = sorted(image.size)
    pixels = pillow_pixels(image, at_least)
    is_landscape = pixels.shape[0] < pixels.shape[1]
    return Decoded(pixels, has_more_pages, (short, long) if is_landscape else (long, short))


def _is_dicom(header: bytes) -> bool:
    return header[128:132] == b"DICM"


def _orientation(image: Image.Image) -> int:
    return int(image.getexif().get(ExifTags.Base.Orientation, 1))


def _as_shown(image: Image.Image, at_least: int | None) -> Pixels:
    if at_least:
        image.draft(None, (at_least, at_least))
    if image.mode == "I" and image.format == "PPM":
        return np.asarray(image).astype(np.uint16)
    if image.mode == "F" or image.mode.startswith("I"):
        return np.asarray(image)
    is_transparent = image.has_transparency_data
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if is_transparent:
        mode += "A"
    if image.mode != mode:
        image = image.convert(mode)
    if at_least and min(image.size) >= 2 * at_least:
        image = image.reduce(min(image.size) // at_least)
    return flatten_alpha(np.asarray(image)) if is_transparent else np.asarray(image)


@cache
def _heif_format() -> list[str]:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        raise missing_extra("reading HEIC", "heic") from None
    register_heif_opener()
    return ["HEIF"]
