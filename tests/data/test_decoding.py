"""A file as people really save it gives the pixels that a viewer shows."""

import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from pictures import write_png_claiming
from PIL import Image, ImageOps

from ondelet import InputError, spool
from ondelet.data.decoding import decode, files
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import Sample
from ondelet.data.scanning import scan_images

RNG = np.random.default_rng(0)
COLOUR = np.asarray(Image.fromarray(RNG.integers(0, 256, (3, 4, 3), np.uint8)).resize((32, 24), Image.BILINEAR))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
def test_sixteen_bits_keep_their_precision(tmp_path, suffix):
    pixels = RNG.integers(0, 4096, (9, 7), np.uint16)
    Image.fromarray(pixels).save(file := tmp_path / f"a{suffix}")
    assert decode(file).pixels.dtype == np.uint16 and np.array_equal(decode(file).pixels[..., 0], pixels)


def test_sixteen_bit_colour_png(tmp_path):
    pixels = RNG.integers(0, 65536, (9, 7, 3), np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    assert np.array_equal(decode(tmp_path / "a.png").pixels, pixels)


@pytest.mark.parametrize(("dtype", "bands"), [("f4", 1), (">i2", 1), ("u1", 4), ("u2", 5), ("f8", 2)])
@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_scientific_tiff(tmp_path, dtype, bands, planar):
    pixels = RNG.normal(0, 50, (9, 7, bands)).astype(np.int64).astype(dtype)
    stored = (np.moveaxis(pixels, -1, 0) if planar == "separate" else pixels).squeeze()
    tifffile.imwrite(
        tmp_path / "a.tif",
        stored,
        photometric="minisblack",
        planarconfig=planar if bands > 1 else None,
        compression="lzw",
    )
    assert np.array_equal(decode(tmp_path / "a.tif").pixels, pixels)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_exif_orientation(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(COLOUR).save(file := tmp_path / f"a{suffix}", exif=exif)
    with Image.open(file) as image:
        assert np.array_equal(decode(file).pixels, ImageOps.exif_transpose(image))


@pytest.mark.parametrize("ink", [0, 255])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_drawing_on_a_transparent_ground_is_visible(tmp_path, ink, suffix):
    drawing = np.zeros((8, 8, 4), np.uint8)
    drawing[2] = ink, ink, ink, 255
    Image.fromarray(drawing).save(file := tmp_path / f"a{suffix}")
    assert decode(file).pixels[1:3, 0, 0].tolist() == [255 - ink, ink]


@pytest.mark.parametrize(
    ("mode", "suffix"), [("P", ".png"), ("P", ".tif"), ("1", ".png"), ("1", ".tif"), ("CMYK", ".tif"), ("CMYK", ".jpg")]
)
def test_palettes_bits_and_inks(tmp_path, mode, suffix):
    Image.fromarray(COLOUR).convert(mode).save(file := tmp_path / f"a{suffix}")
    with Image.open(file) as image:
        assert (decode(file).pixels == np.asarray(image.convert("RGB"))).all()


@pytest.mark.parametrize("kind", ["JPEG", "GIF", "WEBP", "BMP", "AVIF", "HEIF"])
def test_the_content_decides_the_format(tmp_path, kind):
    pillow_heif.register_heif_opener()
    Image.fromarray(COLOUR).save(tmp_path / "a.png", kind, quality=95)
    assert abs(decode(tmp_path / "a.png").pixels.astype(int) - COLOUR).mean() < 6


def test_heic_names_its_extra(tmp_path, monkeypatch):
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    files._heif_format.cache_clear()
    with pytest.raises(InputError, match=r"\[heic\]"):
        decode(tmp_path / "a.heic")


@pytest.mark.parametrize("suffix", [".tif", ".gif"])
def test_only_the_first_page_with_a_notice(tmp_path, capsys, suffix):
    first, second = (Image.new("L", (8, 8), level) for level in (10, 200))
    first.save(file := tmp_path / f"a{suffix}", save_all=True, append_images=[second])
    assert (scan_images([Sample(file, "pages")])[0][0].cached_pixels() == 10).all()
    assert "first page" in capsys.readouterr().err


def test_all_unreadable_files_are_named_together(tmp_path, capsys):
    for suffix in ("jpg", "png", "tif"):
        Image.fromarray(np.tile(COLOUR, (8, 8, 1))).save(whole := tmp_path / f"whole.{suffix}")
        (tmp_path / f"cut.{suffix}").write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("hello")
    tifffile.imwrite(tmp_path / "nan.tif", np.full((4, 4), np.nan))
    samples = [Sample(path, path.name) for path in tmp_path.iterdir()]
    with pytest.raises(InputError, match="6 of 9") as error:
        scan_images(samples)
    assert all((sample.name in str(error.value)) != sample.name.startswith("whole") for sample in samples)
    assert len(scan_images(samples, skip_unreadable=True)[0]) == 3 and "empty.png" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_200, 90_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    write_png_claiming(file := tmp_path / "a.png", side)
    with pytest.raises(InputError, match="limit"):
        decode(file)


def test_the_whole_image_is_seen_whatever_its_shape_and_type():
    marked = np.zeros((20, 200), np.uint8)
    marked[:, :20] = 255
    forms = [marked, np.dstack([marked] * 3), marked * np.uint16(257), marked / 255, marked > 0]
    for channels in (1, 3):
        images = Preprocessing(channels, (20, 20), (), (0, 1)).load([Sample(form, "") for form in forms])
        assert images.shape == (5, channels, 20, 20) and images[:, :, :, 0].min() > 0.9
        assert (images - images[0]).abs().max() < 1e-5


def test_a_large_photograph_is_reduced_but_reports_its_size(tmp_path):
    Image.fromarray(COLOUR).resize((1600, 1200)).save(tmp_path / "a.jpg")
    (sample,), info = scan_images([Sample(tmp_path / "a.jpg", "")])
    assert sample.cached_pixels().shape == (600, 800, 3) and info.shapes.tolist() == [[1200, 1600, 3]]


def test_past_the_memory_budget_reduced_photographs_wait_on_disk(tmp_path, monkeypatch):
    paths = [tmp_path / name for name in ("a.bmp", "b.png", "c.bmp")]
    for turns, file in enumerate(paths):
        Image.fromarray(np.rot90(COLOUR, turns)).resize((900, 720), Image.Resampling.NEAREST).save(file)
    samples, load = [Sample(file, file.name) for file in paths], Preprocessing(3, (30, 40), (), (0, 1)).load
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1)
    kept = scan_images(samples)[0]
    assert [sample.cached_pixels is not None for sample in kept] == [True, False, True]
    assert (load(kept[::-1]) == load(samples[::-1])).all()


STACKS = {
    "ImageJ channels": ((4, 9, 7), {"imagej": True, "metadata": {"axes": "CYX"}}),
    "OME channels": ((2, 9, 7), {"ome": True, "metadata": {"axes": "CYX"}}),
    "ImageJ depths and channels": ((3, 2, 9, 7), {"imagej": True, "metadata": {"axes": "ZCYX"}}),
    "bands first": ((5, 9, 7), {}),
}


@pytest.mark.parametrize(("shape", "options"), STACKS.values(), ids=STACKS)
def test_every_plane_of_a_stack_is_kept(tmp_path, shape, options):
    planes = RNG.integers(0, 3000, shape, np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", planes, **options)
    assert np.array_equal(decode(tmp_path / "a.tif").pixels, np.moveaxis(planes.reshape(-1, 9, 7), 0, -1))


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("bands", [2, 4, 5, 13])
def test_bands_saved_without_a_word_about_them(tmp_path, bands, dtype):
    pixels = RNG.integers(0, 250 if dtype == "u1" else 3000, (20, 30, bands)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    assert np.array_equal(decode(tmp_path / "a.tif").pixels, pixels)


@pytest.mark.parametrize(
    ("shape", "channel_axes"),
    [((40, 64, 80), [0]), ((90, 24, 24), [0]), ((24, 24, 90), [2]), ((70, 80, 20), [2]), ((5, 24, 30, 2), [0, 3])],
)
def test_unnamed_tiff_axes_are_inferred_from_the_shape(tmp_path, shape, channel_axes):
    array = RNG.integers(0, 3000, shape, np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", array)
    expected = np.moveaxis(array, channel_axes, range(-len(channel_axes), 0))
    assert np.array_equal(decode(tmp_path / "a.tif").pixels, expected.reshape(*expected.shape[:2], -1))


@pytest.mark.parametrize("shape", [(100, 64, 80), (100, 80, 64), (60, 12, 14), (32, 32, 32)])
def test_ambiguous_tiff_axes_are_refused_until_named(tmp_path, shape):
    array, file = RNG.integers(0, 3000, shape, np.uint16), tmp_path / "a.tif"
    tifffile.imwrite(file, array)
    with pytest.raises(InputError, match=r"ambiguous.*ZYX.*YXC"):
        decode(file)
    for axes, expected in {"ZYX": np.moveaxis(array, 0, -1), "YXC": array}.items():
        tifffile.imwrite(file, array, metadata={"axes": axes})
        assert np.array_equal(decode(file).pixels, expected)


FLOAT32_MIN = np.finfo("f4").min
NO_DATA_CASES = [
    ("f4", "-3.4028234663852886e+38", FLOAT32_MIN),
    ("f4", "-3.40282e+38", FLOAT32_MIN),
    ("f4", "-1.7976931348623157e+308", -np.inf),
    ("f8", "-1.7976931348623157e+308", np.finfo("f8").min),
    ("f4", "nan", np.nan),
    ("f4", "1.#QNAN", np.nan),
    ("f4", "-9999,5", -9999.5),
    ("i2", "-9999.0", -9999),
    ("u2", "65535", 65535),
    ("u1", "-9999", 150),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("dtype", "tag", "stored_value"), NO_DATA_CASES)
def test_no_data_is_replaced_by_the_median_without_a_warning(tmp_path, caplog, dtype, tag, stored_value):
    original = RNG.integers(100, 200, (16, 16)).astype(dtype)
    stored = original.copy()
    stored[:4, :4] = stored_value
    tifffile.imwrite(tmp_path / "a.tif", stored, extratags=[(42113, "s", 0, tag)])
    pixels = decode(tmp_path / "a.tif").pixels[..., 0]
    assert np.array_equal(pixels[4:], original[4:]) and abs(pixels[:4, :4] - 150.0).max() < 10
    assert not caplog.records


def test_omitted_tiles_of_a_sparse_geotiff_are_no_data(tmp_path):
    tiles = iter([np.full((16, 16), 7, "f4"), None])
    no_data_tag = (42113, "s", 0, "-3.4028234663852886e+38")
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(16, 32), dtype="f4", tile=(16, 16), extratags=[no_data_tag])
    assert (decode(tmp_path / "a.tif").pixels == 7).all()


def scan_arrays(images):
    return scan_images([Sample(image, f"images[{index}]") for index, image in enumerate(images)])


UNIT_IMAGE = RNG.random((8, 8, 1))
SCALE_CASES = {
    "floats to 1 after floats to 255": (255 * UNIT_IMAGE, 255 * UNIT_IMAGE, UNIT_IMAGE),
    "floats to 255 after floats to 1": (UNIT_IMAGE, UNIT_IMAGE, 255 * UNIT_IMAGE),
    "12 bits in 16 after 8 bits": (
        (255 * UNIT_IMAGE).astype("u1"),
        (65535 * UNIT_IMAGE).astype("u2"),
        (4095 * UNIT_IMAGE).astype("u2"),
    ),
}


@pytest.mark.parametrize(("training", "valid", "invalid"), SCALE_CASES.values(), ids=SCALE_CASES)
def test_an_image_on_another_scale_is_refused_in_any_batch(training, valid, invalid):
    preprocessing = Preprocessing.choose(scan_arrays([training])[1], 8, 8, 1)
    for batch in ([invalid], [invalid, valid]):
        with pytest.raises(InputError, match=r"1 of \d images would be misread:\n  images\[0\]"):
            preprocessing.check(*scan_arrays(batch))
    assert preprocessing.check(*scan_arrays([invalid, valid, 0 * valid]), skip=True).tolist() == [1, 2]


def test_an_image_as_dark_as_a_training_image_is_accepted_alone():
    preprocessing = Preprocessing.choose(scan_arrays([5000 * UNIT_IMAGE, 10 * UNIT_IMAGE])[1], 8, 8, 1)
    assert preprocessing.check(*scan_arrays([8 * UNIT_IMAGE])).tolist() == [0]
    with pytest.raises(InputError, match="would be misread"):
        preprocessing.check(*scan_arrays([UNIT_IMAGE]))


def test_a_preview_is_passed_over_and_raw_is_named(tmp_path):
    pixels = RNG.integers(0, 3000, (40, 30), np.uint16)
    for name, photometric in (("plain", "minisblack"), ("raw", "cfa")):
        with tifffile.TiffWriter(tmp_path / f"{name}.tif") as writer:
            writer.write(COLOUR[:8, :6], subifds=1, subfiletype=1, metadata=None)
            writer.write(pixels, photometric=photometric, metadata=None)
    assert np.array_equal(decode(tmp_path / "plain.tif").pixels[..., 0], pixels)
    with pytest.raises(InputError, match="RAW"):
        decode(tmp_path / "raw.tif")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_may_be_zero(tmp_path, dtype):
    pixels = RNG.integers(0, 200, (9, 7), dtype)
    tifffile.imwrite(tmp_path / "a.tif", ~pixels, photometric="miniswhite")
    assert np.array_equal(decode(tmp_path / "a.tif").pixels[..., 0], pixels)


def test_sixteen_bit_colour_in_jpeg_2000_and_ppm(tmp_path):
    pixels = RNG.integers(0, 65536, (40, 36, 3), np.uint16)
    pixels[0, 0] = 65535
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(pixels, reversible=True))
    (tmp_path / "a.ppm").write_bytes(b"P6\n# note\n36 40\n65535\n" + pixels.astype(">u2").tobytes())
    (tmp_path / "text.ppm").write_text("P3 36 40 65535\n" + " ".join(map(str, pixels.ravel())))
    for file in tmp_path.iterdir():
        assert np.array_equal(decode(file).pixels, pixels), file
