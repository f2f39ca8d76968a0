"""Reconstruction, plots and the report."""

import html
import io
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from backends import photograph_like, relative_error
from pictures import striped_set, stripes

import ondelet
from ondelet.analysis import plots
from ondelet.analysis.first_layer import analyze
from ondelet.analysis.reconstruction import psnr, reconstruct
from ondelet.runs.attribution import find_evidence

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
NAMES = ["<b>x</b><script>document.title='owned'</script>", "$a^$ 裂纹 خدش", "long" * 40]


def test_a_signal_is_reconstructed_from_its_coefficients():
    layer, signal = ondelet.Scattering1D(4, Q=4), torch.sin(0.3 * torch.arange(512) + torch.arange(512) ** 2 / 900)
    estimate = reconstruct(layer(signal), layer, 512)
    assert estimate.shape == signal.shape and relative_error(layer(estimate), layer(signal)) < 0.05
    for other_layer, size, message in [
        (layer, 600, r"size=\(600,\)"),
        (layer, (16, 32), "a length"),
        (ondelet.Scattering1D(4, Q=4, out_type="list"), 512, "out_type='array'"),
        (ondelet.HarmonicScattering3D(1), 512, "HarmonicScattering3D"),
    ]:
        with pytest.raises(ondelet.InputError, match=message):
            reconstruct(layer(signal), other_layer, size)


def test_the_second_order_recovers_more_than_the_first():
    with np.load(Path(ondelet.__file__).parent / "data" / "sample" / "fashion-mnist.npz") as sample:
        images = torch.from_numpy(sample["x_train"][:16]) / 255
    medians = []  # as a few images stop in a local minimum
    for layer in (ondelet.Scattering2D(2, max_order=order) for order in (1, 2)):
        found = reconstruct(layer(images), layer, (28, 28))
        assert relative_error(layer(found), layer(images)) < 0.02
        medians.append(np.median([psnr(*pair) for pair in zip(found, images, strict=True)]))
    assert medians[1] > medians[0] + 3 and medians[1] > psnr(images.mean(), images) + 10


def test_every_plot_draws_its_data():
    layer, neuron, image = (ondelet.Scattering2D(3, L=4), ondelet.WaveletNeuron(wavelet="db3"), photograph_like(32, 48))
    data = striped_set(6)
    history = ondelet.train(
        data, model="multipath", epochs=40, options={"paths": 1}, augment="none", device="cpu"
    ).training["history"]
    bank, wavelets = plots.plot_filter_bank(layer), plots.plot_wavelets([neuron], history)
    figures = [bank, wavelets, plots.plot_coefficients(image, layer), plots.plot_subbands(image, neuron)]
    figures += [
        plots.plot_learning_curves(history),
        plots.plot_analysis(analyze(ondelet.train(data, per_class=3), data)),
    ]
    for figure in [*figures, plots.plot_images({"$a^$": image[None]})]:
        figure.savefig(io.BytesIO(), dpi=20)
    (littlewood_paley,) = next(axes for axes in bank.axes if "Paley" in axes.get_title()).images
    assert littlewood_paley.get_array()[64, 64] == pytest.approx(1, abs=1e-3)
    low, high = (line.get_ydata() for line in wavelets.axes[1].lines)
    np.testing.assert_allclose(low**2 + high**2, 2)
    assert len(wavelets.axes[2].lines) == 6 and len(figures[2].axes[-1].patches) == 2 * 48


def test_evidence_points_at_the_place_and_the_angle_that_make_the_class():
    rng = np.random.default_rng(0)
    images, labels = rng.integers(108, 148, (40, 64, 64), np.uint8), np.arange(40) % 2
    for image in images[1::2]:
        image[4:28, 36:60] = stripes(np.pi / 2, rng)
    run, inputs = ondelet.train((images, labels), per_class=10), torch.from_numpy(images)[:, None] / 255
    evidence = find_evidence(run.model, inputs[1:2], torch.tensor([[-0.5, 0.5]]), inputs[::2])
    assert evidence.places[0, :32, 32:].sum() > 0.6 * evidence.places[0].clamp(min=0).sum()
    by_angle = [sum(value for (_, angle), value in evidence.wavelets.items() if angle == l) for l in range(8)]
    assert np.argmax(by_angle) in (6, 7, 0)  # 7 is θ = −π/2


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    images, labels = striped_set(16, angles=dict(zip(NAMES, (0, 1.5, 0.75), strict=True)))
    labels[3] = NAMES[1]
    folder = tmp_path_factory.mktemp("report") / "run"
    ondelet.train((images, labels), folder)
    return folder / "report.html"


def test_the_report_finds_a_wrong_label_and_is_self_contained(report):
    page = report.read_text("utf-8")
    assert re.findall(r"images\[\d+\]", page.split("most wrong?")[1]) == ["images[3]"]
    assert "<script" not in page and all(name in html.unescape(page) for name in NAMES)
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)"', page))


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_report_loads_in_a_browser_and_fits_a_phone(report, tmp_path):
    (tmp_path / "phone.html").write_text(
        f'<iframe width="360" src="{report.as_uri()}" onload="const page = this.contentDocument;'
        "document.body.textContent = [page.title, page.documentElement.scrollWidth <= 360,"
        'page.images.length > 3 && [...page.images].every(image => image.naturalWidth > 0)]"></iframe>'
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "phone.html").as_uri()]
    assert "ondelet report,true,true" in subprocess.run(command, capture_output=True, text=True, timeout=120).stdout


def test_few_images_and_a_starved_class_are_told_to_grow(tmp_path):
    images, labels = striped_set(15)
    ondelet.train((images[:33], labels[:33]), tmp_path)
    advice = (tmp_path / "report.html").read_text("utf-8").split("Would more images help?")[1]
    assert "Probably" in advice and 'Add images of <bdi class="name">slanted' in advice and "<polygon" in advice


def test_two_hundred_classes_keep_the_report_short(tmp_path):
    images = np.random.default_rng(0).integers(0, 255, (400, 8, 8), np.uint8)
    ondelet.train((images, np.arange(400) % 200), tmp_path, per_class=1)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "The other 188 classes" in page and page.count("<img") <= 60 and len(page) < 400_000
