"""Find out which flips and turns leave the classes alone."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ondelet.data.sampling import assign_random_folds
from ondelet.features.sources.scattering import sees_layout
from ondelet.models.inputs import Resize, Standardize
from ondelet.training.augmenting.orientation import THUMBNAIL, is_oriented
from ondelet.training.augmenting.probe import Probe
from ondelet.training.linear.ridge import KernelRidge
from ondelet.training.linear.ridge_ensemble import FittedRidge, RidgeEnsemble

Change = Callable[[Tensor], Tensor]

_FLIPS: dict[str, Change] = {
    "mirror": lambda images: images.flip(-1),
    "vertical_flip": lambda images: images.flip(-2),
    "quarter_turns": lambda images: images.mT,
}


class _Tolerance(NamedTuple):
    """A loss of score counts as harm beyond both."""

    share: float
    standard_errors: float


@torch.inference_mode()
def find_harmless_flips(ensemble: RidgeEnsemble) -> dict[str, bool]:
    """A flip is harmless if held-out images are recognised about as well after it as before.

    The best features may be blind to where things are, and a network is not. So the best that see it judge too.
    """
    height, width = ensemble.store.preprocessing.size
    is_harmless = {name: True for name in _FLIPS if name != "quarter_turns" or height == width}
    thumbnails = _thumbnails(ensemble)
    tolerances = {name: _tolerance(name, thumbnails) for name in is_harmless}
    ranking = ensemble.ranking()
    seeing = [ridge for ridge in ranking if sees_layout(ridge.candidate)]
    judges = {ridge.candidate: ridge for ridge in ranking[:1] + seeing[:1]}
    for judge in judges.values():
        undecided = [name for name in is_harmless if is_harmless[name]]
        before, *afters = _own_class_scores(ensemble, judge, [_FLIPS[name] for name in undecided])
        for name, after in zip(undecided, afters, strict=True):
            is_harmless[name] = not _is_harmed(before, after, torch.from_numpy(ensemble.labels), tolerances[name])
    return is_harmless


def _tolerance(name: str, thumbnails: Tensor) -> _Tolerance:
    if is_oriented(_FLIPS[name], thumbnails):
        return _Tolerance(0.1, 0)  # few images give noisy scores, and this is evidence already
    return _Tolerance(0.15, 3 if name == "mirror" else 2)  # a mirror is the likeliest to be harmless


def _thumbnails(ensemble: RidgeEnsemble) -> Tensor:
    """Of one image a group, as copies would count as evidence."""
    store = ensemble.store
    rows = ensemble.rows[np.unique(ensemble.groups, return_index=True)[1]]
    shrink = Resize(store.preprocessing.size, THUMBNAIL)
    standardize = store.source.standardize
    assert isinstance(standardize, Standardize)
    batches = store.preprocessing.batches([store.samples[row] for row in rows])
    return torch.cat([standardize(shrink(images)) for images in batches])


def _own_class_scores(ensemble: RidgeEnsemble, judge: FittedRidge, changes: list[Change]) -> Iterator[Tensor]:
    """Each image's held-out score for its own class: as it is, and then after each change."""
    probe, labels = Probe(ensemble, judge, ensemble.rows), ensemble.labels
    kernel = probe.kernel(probe.original, probe.original)
    # Random folds suffice: each image is compared with its own flipped copy, and no score is reported.
    folds = assign_random_folds(labels, ensemble.groups, 10, seed=0)
    own_duals = np.zeros_like(kernel)  # for each image, those of its class in the fit that left it out
    for fold in np.unique(folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        ridge = KernelRidge(
            kernel[np.ix_(train, train)], ensemble.targets[train], ensemble.weights[train], judge.penalty
        )
        own_duals[np.ix_(test, train)] = ridge.duals.T[labels[test]]

    yield torch.from_numpy(np.sum(kernel * own_duals, 1))
    for change in changes:
        changed_kernel = probe.kernel(probe.features_after(change), probe.original)
        yield torch.from_numpy(np.sum(changed_kernel * own_duals, 1))


def _is_harmed(before: Tensor, after: Tensor, labels: Tensor, tolerance: _Tolerance) -> bool:
    """Whether the scores fall a little overall, or far in one class."""
    loss, classes = before - after, [labels == label for label in labels.unique()]
    if _falls(before, loss, tolerance, least_spread=0):
        return True
    # Among many small classes, some would have a tiny spread of their own by chance.
    deviations = torch.cat([loss[members] - loss[members].mean() for members in classes])
    pooled_spread = float(deviations.norm()) / max(1, len(loss) - len(classes)) ** 0.5
    return any(_falls(before[members], loss[members], _Tolerance(0.6, 5), pooled_spread) for members in classes)


def _falls(before: Tensor, loss: Tensor, tolerance: _Tolerance, least_spread: float) -> bool:
    if len(loss) < 3 or before.mean() <= 0:
        return False
    standard_error = max(float(loss.std()), least_spread) / len(loss) ** 0.5
    return float(loss.mean()) > max(tolerance.share * float(before.mean()), tolerance.standard_errors * standard_error)
