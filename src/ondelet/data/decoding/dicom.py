"""DICOM, through pydicom: in the modality's units, with white as the highest value."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ondelet.data.decoding.pixels import COUNTS_DTYPE, Decoded, Pixels, check_size, invert
from ondelet.errors import InputError, missing_extra


def read_dicom(path: Path) -> Decoded:
    """The frames of a multi-frame file become channels."""
    if find_spec("pydicom") is None:
        raise missing_extra("reading DICOM", "dicom")
    from pydicom import dcmread
    from pydicom.pixels import apply_color_lut

    dataset = dcmread(path, force=True)
    if "Rows" not in dataset:
        raise InputError("it is DICOM without an image")
    height, width = dataset.Rows, dataset.Columns
    frame_count = int(dataset.get("NumberOfFrames") or 1)
    check_size(height, width, frame_count * dataset.SamplesPerPixel)

    pixels = _decode_pixel_data(dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        pixels = invert(pixels, dataset.BitsStored)
    frames = pixels.reshape(frame_count, height, width, -1)
    if frames.shape[-1] == 1:
        frames = _convert_to_modality_units(frames, dataset)
    return Decoded(np.moveaxis(frames, 0, 2).reshape(height, width, -1))


def _decode_pixel_data(dataset: Any) -> Pixels:
    from ondelet.data.decoding.dicom_codecs import find_decoder

    transfer_syntax = dataset.file_meta.get("TransferSyntaxUID")
    if not transfer_syntax:
        raise InputError("it is DICOM without a TransferSyntaxUID")
    try:
        return find_decoder(transfer_syntax).as_array(dataset)[0]
    except NotImplementedError:
        raise InputError(f"it is DICOM with an unsupported transfer syntax, {transfer_syntax.name}") from None
    except RuntimeError as error:  # a header line, then one line for each plugin that failed
        cause = str(error).splitlines()[-1].strip()
        raise InputError(f"its {transfer_syntax.name} data cannot be decoded ({cause})") from None


def _convert_to_modality_units(frames: Pixels, dataset: Any) -> Pixels:
    """An identity transform gives the same values and dtype as none."""
    converted = [_apply_transform(frame, _find_transform(dataset, index)) for index, frame in enumerate(frames)]
    values = np.stack(converted)
    return values.astype(COUNTS_DTYPE) if values.dtype.kind == "u" and values.itemsize == 2 else values


def _find_transform(dataset: Any, frame_index: int) -> Any:
    """Return the data set with a frame's rescale tags. Enhanced DICOM has them in its functional groups."""
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    for groups in (*per_frame[frame_index : frame_index + 1], *shared):
        if transforms := groups.get("PixelValueTransformationSequence"):
            return transforms[0]
    return dataset


def _apply_transform(frame: Pixels, transform: Any) -> Pixels:
    from pydicom.pixels import apply_modality_lut

    if transform.get("ModalityLUTSequence"):
        return apply_modality_lut(frame, transform)
    slope, intercept = float(transform.get("RescaleSlope") or 1), float(transform.get("RescaleIntercept") or 0)
    if (slope, intercept) == (1, 0):
        return frame
    return (frame.astype(np.float64) * slope + intercept).astype(np.float32)
