"""The plots take arrays and NumPy layers, and say what their colours, rows and columns mean."""

import numpy as np
import pytest
import torch

import ondelet
import ondelet.numpy
from ondelet.analysis import plots

IMAGE = np.random.default_rng(0).integers(0, 256, (16, 24), np.uint8)


def panel(figure, title):
    return next(axes for axes in figure.axes if axes.get_title() == title)


def picture(figure, title):
    return panel(figure, title).images[0].get_array()


def test_arrays_draw_what_tensors_draw():
    tensor, neuron = torch.from_numpy(IMAGE).float(), ondelet.WaveletNeuron()
    on_arrays, layer = ondelet.numpy.Scattering2D(2, L=4), ondelet.Scattering2D(2, L=4)
    for title, got, want in [
        ("In frequency", plots.plot_filter_bank(on_arrays), plots.plot_filter_bank(layer)),
        ("First-order maps", plots.plot_coefficients(IMAGE, on_arrays), plots.plot_coefficients(tensor, layer)),
        ("Diagonal", plots.plot_subbands(IMAGE, neuron), plots.plot_subbands(tensor, neuron)),
        ("a", plots.plot_images({"a": IMAGE}), plots.plot_images({"a": tensor[None]})),
    ]:
        np.testing.assert_array_equal(picture(got, title), picture(want, title))


def test_the_labels_name_the_wavelet_that_answers():
    rows, columns = np.mgrid[:32, :32]
    wave = np.cos(3 * np.pi / 8 * (rows + columns) / np.sqrt(2))  # the frequency of j = 1, at 45°
    figure = plots.plot_coefficients(wave, ondelet.numpy.Scattering2D(2, L=4))
    maps, tiles = panel(figure, "First-order maps"), picture(figure, "First-order maps")
    row, column = np.array(np.unravel_index(tiles.argmax(), tiles.shape)) * (2, 4) // tiles.shape
    assert (maps.get_yticks()[row], maps.get_xticklabels()[column].get_text()) == (1, "0: 45°")
    disk = panel(figure, "Order 1")
    brightest = max(disk.patches, key=lambda sector: sum(sector.get_facecolor()))
    angle, radius = brightest.get_center()
    assert np.degrees(angle) % 180 == pytest.approx(45)
    assert [text.get_text() for text in disk.texts if text.get_position()[1] == radius] == ["j1 = 1"]
    assert maps.child_axes[0].get_ylim() == pytest.approx((tiles.min(), tiles.max()))


def test_a_blank_image_is_drawn():
    figure = plots.plot_coefficients(np.zeros((8, 8)), ondelet.Scattering2D(1, L=2))
    figure.draw_without_rendering()
    assert not picture(figure, "First-order maps").any()


@pytest.mark.parametrize(
    ("image", "layer", "message"),
    [
        (IMAGE[None], ondelet.Scattering2D(1), "one channel"),
        (IMAGE, ondelet.Scattering2D(1, out_type="list"), "out_type='array'"),
        (IMAGE, ondelet.numpy.HarmonicScattering3D(1), "Expected a Scattering1D or Scattering2D"),
    ],
)
def test_what_cannot_be_drawn_is_named(image, layer, message):
    with pytest.raises((ondelet.InputError, TypeError), match=message):
        plots.plot_coefficients(image, layer)
