"""Augmentation is decided from the data, and must not erase the label."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from learners import ensemble_for
from pictures import striped_set

import ondelet
from ondelet.training.augmenting.choice import choose_augmentation
from ondelet.training.augmenting.flips import find_harmless_flips
from ondelet.training.augmenting.orientation import is_oriented
from ondelet.training.network.defaults import STRONG_AUGMENTATION


def augmentation_for(images, labels):
    return choose_augmentation("no-flips", len(labels), ensemble_for(images, labels))


def spotted_set(count, rng):
    images, labels = rng.normal(120, 8, (count, 32, 32)), np.arange(count) % 2
    for image in images[1::2]:
        row, column = rng.integers(1, 29, 2)
        image[row : row + 2, column : column + 2] += 90
    return images.clip(0, 255).astype(np.uint8), labels


def test_a_small_spot_is_neither_erased_nor_cropped_away():
    chosen = augmentation_for(*spotted_set(60, np.random.default_rng(0)))
    assert chosen.erase == chosen.zoom == chosen.rotation == 0 and chosen.shift < 0.05


def test_a_class_that_is_its_brightness_is_learned():
    labels = np.arange(160) % 2
    images = np.random.default_rng(0).normal(120 + 9 * labels[:, None, None], 30, (160, 24, 24)).clip(0, 255)
    flags = {"model": "plain-cnn", "epochs": 60, "options": {"width": 0.2}, "augment": "no-flips", "device": "cpu"}
    run = ondelet.train((images.astype(np.uint8), labels), per_class=30, **flags)
    chosen = run.training["schedule"]["augmentation"]
    assert chosen["brightness"] < 0.06 and chosen["contrast"] == STRONG_AUGMENTATION.contrast
    assert run.scores["accuracy"] > 0.9


def test_a_class_that_is_its_tint_keeps_it():
    labels = np.arange(40) % 2
    images = np.random.default_rng(0).normal(120, 30, (40, 24, 24, 1)) + 4 * labels[:, None, None, None] * [1, 0, -1]
    chosen = augmentation_for(images.clip(0, 255).astype(np.uint8), labels)
    assert chosen.colour < 0.1 and chosen.grey == 0 and chosen.brightness == STRONG_AUGMENTATION.brightness


def blotchy_colours(count, side, rng):
    return np.kron(rng.normal(0, 15, (count, side // 8, side // 8, 3)), np.ones((1, 8, 8, 1)))


def test_a_class_that_is_the_colour_of_a_spot_is_not_greyed():
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    images = rng.normal(120, 8, (60, 32, 32, 1)) + blotchy_colours(60, 32, rng)
    for image, label in zip(images, labels, strict=True):
        row, column = rng.integers(4, 23, 2)
        image[row : row + 5, column : column + 5] += [70, -70, 0] if label else [0, -70, 70]
    chosen = augmentation_for(images.clip(0, 255).astype(np.uint8), labels)
    assert chosen.grey == 0 and chosen.colour == STRONG_AUGMENTATION.colour  # the images' tints do not show it


def test_a_texture_keeps_all_of_it():
    images, labels = striped_set(15)
    coloured = images[..., None] + blotchy_colours(len(images), 24, np.random.default_rng(0))
    assert augmentation_for(coloured.clip(0, 255).astype(np.uint8), labels) == STRONG_AUGMENTATION
    assert augmentation_for(images, labels) == replace(STRONG_AUGMENTATION, grey=0)


@pytest.mark.parametrize(
    ("angles", "harmless"),
    [((0, np.pi / 2), {"mirror", "vertical_flip"}), ((np.pi / 4, -np.pi / 4), {"quarter_turns"})],
    ids=["across or down", "two diagonals"],
)
def test_flips_that_change_the_class_are_found_out(angles, harmless):
    ensemble = ensemble_for(*striped_set(15, angles=dict(zip("ab", angles, strict=True))))
    assert {name for name, allowed in find_harmless_flips(ensemble).items() if allowed} == harmless


def test_a_flip_that_moves_the_evidence_is_found_even_if_the_best_features_are_blind_to_it():
    images, labels = striped_set(15, angles={"a": 0, "b": np.pi / 2})
    images[:, 12:] = 128
    ensemble = ensemble_for(images, labels)
    ensemble.votes = Counter(
        [next(i for i, ridge in enumerate(ensemble.ridges) if ridge.candidate[0][0].pooling == "mean")]
    )
    assert find_harmless_flips(ensemble) == {"mirror": True, "vertical_flip": False, "quarter_turns": False}


def test_a_right_way_up_is_seen_without_labels_and_seldom_imagined():
    torch.manual_seed(0)
    sets = torch.randn(40, 60, 1, 32, 32) + 3 * torch.randn(40, 60, 1, 2, 2).repeat_interleave(16, 3).repeat_interleave(
        16, 4
    )
    sets[..., :16, :] += 3  # a bright sky in most images
    assert sum(is_oriented(lambda x: x.flip(-2), images) for images in sets) >= 36
    assert sum(is_oriented(lambda x: x.flip(-1), images) for images in sets) <= 2
    assert not is_oriented(lambda x: x.flip(-2), torch.ones(5, 3, 32, 32))


def test_uneven_light_alone_does_not_forbid_a_flip():
    images, labels = striped_set(15, angles={"a": 0, "b": np.pi / 2})
    images = (images * np.linspace(0.9, 1, 24)[:, None]).astype(np.uint8)
    assert is_oriented(lambda x: x.flip(-2), torch.nn.functional.interpolate(torch.tensor(images)[:, None] / 40, 32))
    assert find_harmless_flips(ensemble_for(images, labels))["vertical_flip"]
