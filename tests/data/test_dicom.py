"""DICOM files give the modality's values, wherever the rescale tags are and however the pixels are compressed."""

import sys
from functools import partial

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from ondelet import InputError
from ondelet.data.decoding import decode
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.readers import discover_images
from ondelet.data.samples import Sample
from ondelet.data.scanning import scan_images

STORED = np.random.default_rng(0).integers(0, 4096, (16, 24), np.uint16)


def create_dataset(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return dataset


def write_dicom(file, pixels, photometric="MONOCHROME2", *, transfer_syntax=None, frames=(), **tags):
    """`frames` are the pixels encoded in `transfer_syntax`."""
    dataset = create_dataset(SOPClassUID=uid.SecondaryCaptureImageStorage)
    dataset.set_pixel_data(pixels, photometric, 8 if pixels.itemsize == 1 else 12)
    dataset.update(tags)
    if transfer_syntax:
        dataset.file_meta.TransferSyntaxUID = transfer_syntax
        dataset.PixelData = encapsulate(list(frames))
    dataset.save_as(file, enforce_file_format=True)
    return file


def create_functional_groups(*intercepts):
    transforms = [create_dataset(RescaleSlope=1, RescaleIntercept=intercept) for intercept in intercepts]
    return [create_dataset(PixelValueTransformationSequence=[transform]) for transform in transforms]


def test_dicom_is_rescaled_and_monochrome1_is_inverted(tmp_path, monkeypatch):
    scan = write_dicom(tmp_path / "IM0001", STORED, RescaleSlope=2, RescaleIntercept=-1024)
    assert np.array_equal(decode(scan).pixels[..., 0], 2.0 * STORED - 1024)
    negative = write_dicom(tmp_path / "b.dcm", 4095 - STORED, "MONOCHROME1")
    assert np.array_equal(decode(negative).pixels[..., 0], STORED)
    assert [sample.item for sample in discover_images(tmp_path).samples] == [negative, scan]
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(InputError, match=r"\[dicom\]"):
        decode(scan)


@pytest.mark.parametrize("dtype", ["u2", "i2"])
def test_files_with_and_without_rescale_tags_give_the_same_input(tmp_path, dtype):
    values = (STORED // 4).astype(dtype)
    files = [
        write_dicom(tmp_path / "untagged.dcm", values),
        write_dicom(tmp_path / "identity.dcm", values, RescaleSlope=1, RescaleIntercept=0),
        write_dicom(tmp_path / "empty.dcm", values, RescaleSlope=None, RescaleIntercept=None),
        write_dicom(tmp_path / "shifted.dcm", values + 1000, RescaleIntercept=-1000),
    ]
    samples, info = scan_images([Sample(file, file.name) for file in files])
    assert len(set(info.fingerprints[:3])) == 1
    for training_indices in ([0], [1], [3], [0, 1, 2, 3]):
        preprocessing = Preprocessing.choose(info.take(training_indices), 16, 32, 1)
        assert len(preprocessing.check(samples, info)) == 4
        assert (preprocessing.load(samples).numpy() == values).all()


def test_a_run_trained_on_16_bit_images_reads_integer_dicom_on_their_scale(tmp_path):
    samples, info = scan_images([Sample(STORED, "array"), Sample(write_dicom(tmp_path / "a.dcm", STORED), "a.dcm")])
    assert info.fingerprints[0] == info.fingerprints[1]
    for training_indices in ([0], [0, 1]):
        preprocessing = Preprocessing.choose(info.take(training_indices), 16, 32, 1)
        assert preprocessing.types == ("16-bit",) and len(preprocessing.check(samples, info)) == 2
        np.testing.assert_allclose(preprocessing.load(samples)[:, 0], [STORED / 65535] * 2, rtol=1e-6)


def test_enhanced_dicom_is_rescaled_by_its_functional_groups(tmp_path):
    frames = np.full((2, 8, 8), 584, np.uint16)
    shared = {"SharedFunctionalGroupsSequence": create_functional_groups(-1024)}
    per_frame = {"PerFrameFunctionalGroupsSequence": create_functional_groups(-1024, 0)}
    unrelated = {"PerFrameFunctionalGroupsSequence": [create_dataset(), create_dataset()]}
    assert decode(write_dicom(tmp_path / "a.dcm", frames[0], **shared)).pixels[0, 0].tolist() == [-440]
    assert decode(write_dicom(tmp_path / "b.dcm", frames, **shared, **unrelated)).pixels[0, 0].tolist() == [-440, -440]
    per_frame_pixels = decode(write_dicom(tmp_path / "c.dcm", frames, **per_frame)).pixels
    assert per_frame_pixels[0, 0].tolist() == [-440, 584] and per_frame_pixels.dtype == np.float32


encode_lossless_jpeg = partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=12)
ENCODERS = {
    uid.JPEGLossless: partial(encode_lossless_jpeg, predictor=6),
    uid.JPEGLosslessSV1: partial(encode_lossless_jpeg, predictor=1),
    uid.JPEGExtended12Bit: partial(imagecodecs.jpeg8_encode, level=100, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLSNearLossless: partial(imagecodecs.jpegls_encode, level=2),
    uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, reversible=True, codecformat="j2k"),
    uid.HTJ2KLossless: partial(imagecodecs.htj2k_encode, reversible=True),
}


@pytest.mark.parametrize("transfer_syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_compressed_dicom_is_decoded_and_a_truncated_frame_is_refused(tmp_path, transfer_syntax):
    pixels, file = np.stack([STORED, 4095 - STORED]), tmp_path / "a.dcm"
    frames = [ENCODERS[transfer_syntax](frame) for frame in pixels]
    write_dicom(file, pixels, transfer_syntax=transfer_syntax, frames=frames, RescaleIntercept=-1024)
    max_error = 2 if transfer_syntax in (uid.JPEGExtended12Bit, uid.JPEGLSNearLossless) else 0
    np.testing.assert_allclose(decode(file).pixels, np.moveaxis(pixels, 0, -1) - 1024.0, rtol=0, atol=max_error)
    write_dicom(file, STORED, transfer_syntax=transfer_syntax, frames=[frames[0][:-100]])
    with pytest.raises(InputError, match="truncated"):
        decode(file)


def test_lossless_jpeg_keeps_signs_and_colours(tmp_path):
    signed = STORED.astype(np.int16) - 2048
    frames = [encode_lossless_jpeg(signed.view(np.uint16) & 4095)]
    file = write_dicom(tmp_path / "a.dcm", signed, transfer_syntax=uid.JPEGLosslessSV1, frames=frames)
    assert np.array_equal(decode(file).pixels[..., 0], signed)
    colour = np.dstack([STORED >> shift for shift in (4, 5, 6)]).astype(np.uint8)
    frames = [imagecodecs.jpeg8_encode(colour, lossless=True)]
    file = write_dicom(tmp_path / "b.dcm", colour, "RGB", transfer_syntax=uid.JPEGLosslessSV1, frames=frames)
    assert np.array_equal(decode(file).pixels, colour)


def test_extended_jpeg_colour_is_converted_to_rgb_once(tmp_path):
    colour = np.full((16, 16, 3), (200, 40, 90), np.uint8)
    frames = [imagecodecs.jpeg8_encode(colour, level=100)]
    file = write_dicom(tmp_path / "a.dcm", colour, "YBR_FULL", transfer_syntax=uid.JPEGExtended12Bit, frames=frames)
    np.testing.assert_allclose(decode(file).pixels, colour, atol=2)


def test_an_unsupported_transfer_syntax_is_named(tmp_path):
    file = write_dicom(tmp_path / "a.dcm", STORED, transfer_syntax=uid.MPEG2MPML, frames=[bytes(16)])
    with pytest.raises(InputError, match="unsupported transfer syntax, MPEG2"):
        decode(file)
