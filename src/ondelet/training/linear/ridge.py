"""Kernel ridge regression onto class indicators, with exact leave-one-group-out scores."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from ondelet.data.samples import Indices
from ondelet.data.sampling import group_members
from ondelet.training.linear.lapack import inverse_root

Matrix = NDArray[np.float64]


class KernelRidge:
    """Each image may stand in the kernel as several copies in a row, such as its zooms. They share its weight."""

    def __init__(self, kernel: Matrix, targets: Matrix, weights: Matrix, penalty: float) -> None:
        self._targets, self._copies = targets, len(kernel) // len(targets)
        self._root = inverse_root(kernel, (penalty * self._copies / weights).repeat(self._copies))
        self.duals: Matrix = self._root @ (self._root.T @ targets.repeat(self._copies, 0))

    def predict(self, cross_kernel: Matrix) -> Matrix:
        """(images, classes), from the kernel between new images' copies and the training ones."""
        scores = cross_kernel @ self.duals
        result: Matrix = scores.reshape(-1, self._copies, scores.shape[1]).mean(1)
        return result

    def held_out_copies(self, groups: list[Indices]) -> Matrix:
        """(images, copies, classes): scores as if each group had been left out, from blocks of the inverse."""
        scores = self._targets[:, None].repeat(self._copies, 1)
        for members in groups:
            rows = copy_rows(members, self._copies)
            root_rows = self._root[rows]
            residuals = np.linalg.solve(root_rows @ root_rows.mT, self.duals[rows])
            scores[members] -= residuals.reshape(*members.shape, self._copies, -1)
        return scores


def stack_groups_by_size(groups: Indices) -> list[Indices]:
    """(groups, size) for each size, so that the groups of one size are left out in one call."""
    by_size = defaultdict(list)
    for members in group_members(groups):
        by_size[len(members)].append(members)
    return [np.stack(members) for members in by_size.values()]


def copy_rows(images: Indices, copies: int) -> Indices:
    """(..., n) to (..., n · copies): the images' rows in a kernel."""
    return (images[..., None] * copies + np.arange(copies)).reshape(*images.shape[:-1], -1)


def class_targets(labels: Indices, classes: int) -> Matrix:
    return np.eye(classes)[labels] - 1 / classes


def balancing_weights(labels: Indices) -> Matrix:
    """Weights with mean 1 that give each class the same say."""
    weights = 1 / np.bincount(labels)[labels]
    result: Matrix = weights / weights.mean()
    return result


def gram(features: NDArray[np.float32]) -> NDArray[np.float32]:
    """NumPy sees the symmetry, and spends half of PyTorch's work."""
    return features @ features.T
