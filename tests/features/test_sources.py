"""Feature sources: adding one, and small flaws in large images."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from pictures import scratched_set, striped_set

import ondelet
from ondelet.features import source as sources
from ondelet.features.sources import full_resolution
from ondelet.models.tiling import scatter_in_tiles


def test_the_source_in_the_architecture_page_takes_part_and_is_saved(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
    (tmp_path / "histogram.py").write_text(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.setattr(sources.sources, "__path__", [*sources.sources.__path__, str(tmp_path)])
    # Two classes with one mean and one spread, and no structure but their histograms.
    rng, labels = np.random.default_rng(0), np.arange(30) % 2
    values = np.where(labels[:, None, None], rng.choice([-1, 1], (30, 16, 16)), rng.normal(size=(30, 16, 16)))
    images = (128 + 30 * values).astype(np.uint8)
    ondelet.train((images, labels), tmp_path / "run", per_class=10)
    run = ondelet.load(tmp_path / "run")
    assert "histogram" in run.model_name and run.scores["halves"]["histogram"]["accuracy"] == 1
    assert run.predict(images) == list(map(str, labels))


@pytest.mark.parametrize("size", [(40, 44), (252, 700), (516, 248)])
def test_tiles_give_the_whole_images_maps(size):
    layer, images = ondelet.Scattering2D(2, L=16, max_order=1), torch.rand(2, *size)
    inner = np.s_[..., 4:-4, 4:-4]  # the transform itself wraps around at the border
    torch.testing.assert_close(scatter_in_tiles(layer, images)[inner], layer(images)[inner], atol=2e-3, rtol=0)


def test_a_scratch_too_small_to_survive_resizing_is_learned_and_found(tmp_path, monkeypatch):
    monkeypatch.setattr("ondelet.training.linear.learner.WORKING_SIDE", 48)  # as 352 is to a large image
    images, labels, places = scratched_set(18, (240, 300))
    ondelet.train((images, labels), tmp_path, per_class=10)
    run = ondelet.load(tmp_path)
    assert "full-resolution" in run.model_name and run.scores["balanced_accuracy"] >= 0.9
    peaks = [[each.peak["y"], each.peak["x"]] for each in run.explain(images[-6:])]
    assert np.linalg.norm(peaks - places[-6:], axis=1).max() < 9


def test_small_or_easy_images_are_not_read_at_full_resolution(monkeypatch):
    monkeypatch.setattr(full_resolution.FullResolutionSource, "forward", None)
    monkeypatch.setattr("ondelet.training.linear.learner.WORKING_SIDE", 48)
    assert ondelet.train(striped_set(4, noise=30), per_class=3).scores["n"] == 3
    images, labels = striped_set(5, size=(40, 40))
    assert ondelet.train((images.repeat(6, 1).repeat(6, 2), labels), per_class=4).scores["accuracy"] == 1
