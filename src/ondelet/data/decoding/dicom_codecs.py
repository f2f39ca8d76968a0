"""A pydicom decoder plugin on imagecodecs, for the JPEG variants that Pillow decodes in part or not at all.

pydicom's own plugins for these need pylibjpeg-libjpeg (GPL) or GDCM. Importing this module needs the extra `dicom`.
"""

from functools import cache
from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from ondelet.data.decoding.pixels import Pixels

_END_OF_IMAGE = b"\xff\xd9"


def find_decoder(transfer_syntax: uid.UID) -> Decoder:
    """Return this plugin's decoder for `transfer_syntax` if it has one, and otherwise pydicom's."""
    return _create_decoder(transfer_syntax) if is_available(transfer_syntax) else get_decoder(transfer_syntax)


def is_available(transfer_syntax: str) -> bool:
    """Part of pydicom's plugin interface."""
    return transfer_syntax in _CODECS


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    """Return interleaved samples in the frame's own colour space. pydicom corrects the sign and converts to RGB."""
    if _END_OF_IMAGE not in frame:  # libjpeg would fill in the missing rows without an error
        raise ValueError("the frame is truncated")
    # A buffer of the declared size stops a frame that claims to be larger.
    buffer = bytearray(int(runner.frame_length(unit="pixels")) * runner.pixel_dtype.itemsize)
    pixels = _CODECS[runner.transfer_syntax](frame, buffer, runner.samples_per_pixel)
    if pixels.shape[:2] != (runner.rows, runner.columns):
        raise ValueError(f"the frame has shape {pixels.shape}, but Rows={runner.rows} and Columns={runner.columns}")
    runner.set_option("planar_configuration", 0)
    return pixels.astype(runner.pixel_dtype).tobytes()


@cache
def _create_decoder(transfer_syntax: uid.UID) -> Decoder:
    """A separate instance leaves pydicom's global decoders as the caller configured them."""
    decoder = Decoder(transfer_syntax)
    decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
    return decoder


def _decode_jpeg(frame: bytes, buffer: Any, channel_count: int) -> Pixels:
    colour_space = "RGB" if channel_count == 3 else None  # equal input and output spaces disable the conversion
    return np.asarray(imagecodecs.jpeg8_decode(frame, colorspace=colour_space, outcolorspace=colour_space, out=buffer))


def _decode_lossless_jpeg(frame: bytes, buffer: Any, channel_count: int) -> Pixels:
    try:
        return _decode_jpeg(frame, buffer, channel_count)
    except imagecodecs.Jpeg8Error:  # some scanners write Huffman tables that libjpeg rejects
        return np.asarray(imagecodecs.jpegsof3_decode(frame, out=buffer))


def _decode_jpeg_ls(frame: bytes, buffer: Any, _: int) -> Pixels:
    return np.asarray(imagecodecs.jpegls_decode(frame, out=buffer))


def _decode_jpeg2000(frame: bytes, buffer: Any, _: int) -> Pixels:
    return np.asarray(imagecodecs.jpeg2k_decode(frame, planar=False, out=buffer))


_CODECS = {
    uid.JPEGExtended12Bit: _decode_jpeg,
    uid.JPEGLossless: _decode_lossless_jpeg,
    uid.JPEGLosslessSV1: _decode_lossless_jpeg,
    uid.JPEGLSLossless: _decode_jpeg_ls,
    uid.JPEGLSNearLossless: _decode_jpeg_ls,
    uid.JPEG2000Lossless: _decode_jpeg2000,
    uid.JPEG2000: _decode_jpeg2000,
    uid.HTJ2KLossless: _decode_jpeg2000,
    uid.HTJ2KLosslessRPCL: _decode_jpeg2000,
    uid.HTJ2K: _decode_jpeg2000,
}
