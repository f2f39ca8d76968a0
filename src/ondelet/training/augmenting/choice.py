"""The augmentation that `train` gives a network: the usual one, less what would erase these labels."""

import math
from dataclasses import replace

import torch

from ondelet.data.augmentation import Augmentation
from ondelet.errors import InputError
from ondelet.training.augmenting.flips import find_harmless_flips
from ondelet.training.augmenting.occlusion import OcclusionTest
from ondelet.training.augmenting.photometry import photometric_limits
from ondelet.training.linear.ridge_ensemble import RidgeEnsemble
from ondelet.training.network.defaults import MANY_IMAGES, MILD_AUGMENTATION, STRONG_AUGMENTATION

_FLIPS = {
    "no-flips": {},
    "mirror": {"mirror": True},
    "flips": {"mirror": True, "vertical_flip": True},
    "all": {"mirror": True, "vertical_flip": True, "quarter_turns": True},
}
AUGMENT_CHOICES = ("auto", "none", *_FLIPS)


def check_augment(augment: str) -> None:
    if augment not in AUGMENT_CHOICES:
        raise InputError(f"--augment {augment} is unknown; choose from {', '.join(AUGMENT_CHOICES)}.")


def choose_augmentation(augment: str, images: int, ensemble: RidgeEnsemble) -> Augmentation:
    """`ensemble` is on scattering features of some of the training images. `augment` is not "none"."""
    flips = find_harmless_flips(ensemble) if augment == "auto" else _FLIPS[augment]
    chosen = replace(MILD_AUGMENTATION if images > MANY_IMAGES else STRONG_AUGMENTATION, **flips)

    store = ensemble.store
    batches = store.preprocessing.batches([store.samples[row] for row in ensemble.rows])
    limits = photometric_limits(batches, torch.from_numpy(ensemble.labels), only_dominant=images > MANY_IMAGES)
    # Rounded, so that a resumed run finds the same amounts.
    amounts = {name: round(min(limit, getattr(chosen, name)), 2) for name, limit in limits.items()}
    chosen = replace(chosen, **amounts)  # type: ignore[arg-type]

    if images > MANY_IMAGES:  # the mild changes spoil few labels, and so many images outvote them
        return chosen
    occlusion = OcclusionTest(ensemble)
    if occlusion.erasing_harms():
        chosen = replace(chosen, erase=0.0)
    if occlusion.cropping_harms():
        chosen = replace(chosen, shift=0.04, rotation=0.0, zoom=0.0, stretch=0.0)
    has_colour = store.preprocessing.channels == 3
    if not has_colour or math.isfinite(limits["colour"]) or occlusion.greying_harms():
        chosen = replace(chosen, grey=0.0)
    return chosen
