"""Find out whether a class lies in one small place or in colour, which erasing, cropping or greying takes away."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.data.augmentation import without_colour
from ondelet.data.sampling import draw_balanced
from ondelet.training.augmenting.probe import Probe
from ondelet.training.linear.ridge import KernelRidge, balancing_weights, stack_groups_by_size
from ondelet.training.linear.ridge_ensemble import RidgeEnsemble

_MOST_IMAGES = 150
_BORDER = 0.15  # of the side: about what shifting and zooming can push out of the frame


class OcclusionTest:
    """A classifier learns from covered images too, so that it fails only where the label itself is gone."""

    def __init__(self, ensemble: RidgeEnsemble) -> None:
        subset = draw_balanced(ensemble.labels, _MOST_IMAGES)
        judge = ensemble.ranking()[0]
        self._probe, self._penalty = Probe(ensemble, judge, ensemble.rows[subset]), judge.penalty
        self._labels, self._targets = ensemble.labels[subset], ensemble.targets[subset]
        self._groups = stack_groups_by_size(ensemble.groups[subset])
        self._usual_errors = self._errors_by_class([])

    def erasing_harms(self) -> bool:
        quarters = [partial(_erase_quarter, row=row, column=column) for row, column in product((0, 1), (0, 1))]
        return self._harms(quarters, class_loss=0.6)

    def cropping_harms(self) -> bool:
        return self._harms([_erase_border], class_loss=0.2)  # only a share of the spots lie near the border

    def greying_harms(self) -> bool:
        return self._harms([without_colour], class_loss=0.2)

    def _harms(self, changes: Sequence[Callable[[Tensor], Tensor]], class_loss: float) -> bool:
        """Where most images are wrong anyway, as among few photographs, no change can be shown to harm."""
        before, after = self._usual_errors, self._errors_by_class(changes)
        harms_all = after.mean() > 1.5 * before.mean() + 0.1
        class_sizes = np.unique(self._labels, return_counts=True)[1]
        is_clear_loss = after - before >= np.maximum(class_loss, 3 / class_sizes)
        harms_one = is_clear_loss & (before <= 0.25) & (before.mean() < 0.4)
        return bool(harms_all or harms_one.any())

    @torch.inference_mode()
    def _errors_by_class(self, changes: Sequence[Callable[[Tensor], Tensor]]) -> NDArray[np.float64]:
        """The share of held-out images that are wrong as they are, or after any one of the changes."""
        copies = torch.stack([self._probe.original, *map(self._probe.features_after, changes)], 1).flatten(0, 1)
        weights = balancing_weights(self._labels)
        ridge = KernelRidge(self._probe.kernel(copies, copies), self._targets, weights, self._penalty)
        is_wrong = (ridge.held_out_copies(self._groups).argmax(2) != self._labels[:, None]).any(1)
        return np.array([is_wrong[self._labels == label].mean() for label in np.unique(self._labels)])


def _erase_quarter(images: Tensor, row: int, column: int) -> Tensor:
    """A little more than a quarter, so that each small spot is wholly inside one."""
    height, width = images.shape[2:]
    rows = (torch.linspace(0, 1, height) - row).abs() < 0.58
    columns = (torch.linspace(0, 1, width) - column).abs() < 0.58
    return torch.where(rows[:, None] & columns, images.mean((2, 3), keepdim=True), images)


def _erase_border(images: Tensor) -> Tensor:
    height, width = images.shape[2:]
    rows = torch.linspace(-0.5, 0.5, height).abs() > 0.5 - _BORDER
    columns = torch.linspace(-0.5, 0.5, width).abs() > 0.5 - _BORDER
    return torch.where(rows[:, None] | columns, images.mean((2, 3), keepdim=True), images)
