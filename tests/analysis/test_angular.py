"""The analysis of section 3.2, on weights whose answer is known."""

import math

import pytest
import torch
from pictures import striped_set

import ondelet
from ondelet.analysis.angular import angular_spectrum, sparsify
from ondelet.analysis.first_layer import analyze, find_first_layer

LAYER = ondelet.Scattering2D(3)


def weights_from(value):
    """Five 3×3 filters on two colours; `value(path)` is multiplied by a random number for each of the path's scales."""
    amplitudes = {path.j: torch.randn(5, 2, 3, 3) for path in LAYER.paths}
    return torch.stack([value(path) * amplitudes[path.j] for path in LAYER.paths], 2).flatten(1, 2)


def test_a_layer_that_ignores_angles_has_all_its_energy_at_frequency_zero():
    spectrum = angular_spectrum(weights_from(lambda _: 1), LAYER)
    assert spectrum.omega1[0] == pytest.approx(spectrum.omega1.sum())
    assert spectrum.omega2[0, 0] == pytest.approx(spectrum.omega2.sum())


def test_waves_along_the_angles_appear_at_their_frequencies_and_survive_thresholding():
    weights = weights_from(
        lambda path: math.cos(2 * math.pi / 8 * sum(k * l for k, l in zip((2, 1), path.theta, strict=False)))
    )
    spectrum = angular_spectrum(weights, LAYER)
    assert spectrum.omega1[[2, 6]].sum() == pytest.approx(spectrum.omega1.sum())
    assert spectrum.omega2[[2, 6], [1, 7]].sum() == pytest.approx(spectrum.omega2.sum())
    torch.testing.assert_close(sparsify(weights, LAYER, 0.9), weights)
    assert (sparsify(weights, LAYER, 0.9, "plain") - weights).norm() > 0.3 * weights.norm()


def test_parseval_holds_and_a_filters_size_does_not_matter():
    weights = torch.randn(6, 3 * 217, 1, 1)
    spectrum = angular_spectrum(weights, LAYER)
    assert spectrum.omega1.sum() == pytest.approx(6 * 3 * 24) and spectrum.omega2.sum() == pytest.approx(6 * 3 * 192)
    torch.testing.assert_close(
        angular_spectrum(weights * 2 ** torch.arange(6.0).view(6, 1, 1, 1), LAYER).first, spectrum.first
    )


@pytest.mark.parametrize("basis", ["fourier", "plain"])
def test_thresholding_zeroes_the_share_asked_for(basis):
    weights = torch.randn(6, 217, 1, 1, dtype=torch.float64)
    torch.testing.assert_close(sparsify(weights, LAYER, 0, basis), weights)
    sparse = sparsify(weights, LAYER, 0.8, basis)
    parts = vars(angular_spectrum(sparse, LAYER)).values() if basis == "fourier" else [sparse[:, 1:]]
    assert torch.cat([part.flatten().abs() < 1e-9 for part in parts]).float().mean() == pytest.approx(0.8, abs=0.005)


@pytest.mark.parametrize("name", ["scat-linear", "scat-fc", "scat-sle", "scat-wrn12-8", "scat-cnn"])
def test_the_layer_found_is_the_one_that_reads_the_coefficients(name):
    model = ondelet.create_model(name, image_size=32, **({} if name == "scat-linear" else {"width": 0.01})).eval()
    find_first_layer(model).weights.zero_()
    torch.testing.assert_close(*model(torch.rand(2, 3, 32, 32)))


def test_analyze_scores_a_run_and_leaves_it_as_it_was():
    data = striped_set(8)
    run = ondelet.train(data, per_class=4)
    before = run.predict_proba(data[0])
    rows = analyze(run, data, sparsities=(0.0, 0.5)).accuracies
    assert [row["accuracy"] for row in rows if not row["sparsity"]] == [run.scores["accuracy"]] * 3
    assert (run.predict_proba(data[0]) == before).all()
    with pytest.raises(ondelet.InputError, match="no learned layer"):
        find_first_layer(ondelet.create_model("wrn16-8", width=0.1))


@pytest.mark.parametrize("settings", [{}, {"model": "scat-cnn", "epochs": 30, "augment": "mirror"}])
def test_thresholded_accuracies_are_those_of_a_changed_run(settings):
    run, unseen = ondelet.train(striped_set(8, noise=2), **settings), striped_set(100, seed=1, noise=2)
    rows = analyze(run, unseen, sparsities=(0.9, 1.0)).accuracies
    layer = find_first_layer(run.model)
    original = layer.weights.clone()
    for row in rows[1:]:
        layer.weights.copy_(sparsify(original, layer.scattering, row["sparsity"], row["basis"]))
        assert row["accuracy"] == run.evaluate(unseen).accuracy
    assert len({row["accuracy"] for row in rows}) > 1
