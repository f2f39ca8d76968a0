"""Draws and folds, contiguous or random, which keep groups whole.

`ranks` gives each image's index in name order. A group is located at the rank of its first image.
"""

import numpy as np
from numpy.typing import NDArray

from ondelet.data.groups import count_groups_by_class
from ondelet.data.samples import Indices

_GOLDEN_RATIO_64 = 0x9E3779B97F4A7C15  # 2**64 / φ


def draw_contiguous(labels: Indices, groups: Indices, ranks: Indices, per_class: int, seed: int) -> Indices:
    """Up to `per_class` consecutive images of each class, starting at a group boundary that `seed` selects.

    All classes start at the same relative offset, so that drift along the order is not confounded with the class.
    """
    # The golden-ratio sequence keeps the offsets of consecutive seeds far apart, where random ones could coincide.
    offset = (seed * _GOLDEN_RATIO_64 + 2**63) % 2**64
    order = np.lexsort((ranks, _get_group_ranks(groups, ranks)))
    drawn = []
    for members in group_members(labels[order]):
        rows = order[members]
        last_start = max(len(rows) - per_class, 0)
        boundaries = np.flatnonzero(np.diff(groups[rows], prepend=-1))
        starts = np.unique(boundaries.clip(max=last_start))
        start = starts[offset * len(starts) >> 64]
        drawn.append(rows[start : start + per_class])
    return np.sort(np.concatenate(drawn))


def draw_random(labels: Indices, groups: Indices, per_class: int, seed: int) -> Indices:
    """Up to `per_class` random images of each class, using up as few groups as it can."""
    rng = np.random.default_rng(seed)
    within_group = rng.random(len(groups))
    group_order = rng.permutation(groups.max() + 1)[groups]
    order = np.lexsort((within_group, group_order, labels))
    return np.sort(order[_rank_in_runs(labels[order]) < per_class])


def draw_balanced(labels: Indices, count: int, seed: int = 0, first: NDArray[np.bool_] | None = None) -> Indices:
    """`count` images, as evenly spread over the classes as they allow. Within a class, those `first` come first."""
    priority = np.random.default_rng(seed).random(len(labels))
    order = np.lexsort((priority if first is None else priority - first, labels))
    classes_in_turn = np.argsort(_rank_in_runs(labels[order]), kind="stable")
    return np.sort(order[classes_in_turn[:count]])


def assign_contiguous_folds(labels: Indices, groups: Indices, ranks: Indices, fold_count: int) -> Indices:
    """Cut each class into `fold_count` runs of consecutive groups, of about equal size.

    A group that spans classes is cut with the class that has the fewest groups, where stratification matters most.
    """
    group_counts = count_groups_by_class(labels, groups)
    rarest_first = np.lexsort((labels, group_counts[labels]))
    _, first_rows, sizes = np.unique(groups[rarest_first], return_index=True, return_counts=True)
    first_rows = rarest_first[first_rows]
    order = np.argsort(_get_group_ranks(groups, ranks)[first_rows])

    fold_of_group = np.zeros(len(sizes), np.int64)
    next_fold = 0
    for members in group_members(labels[first_rows[order]]):
        class_groups = order[members]
        if len(class_groups) >= fold_count:
            fold_of_group[class_groups] = _partition_evenly(sizes[class_groups], fold_count)
        else:  # round-robin, so that small classes do not all land in the same folds
            fold_of_group[class_groups] = (next_fold + np.arange(len(class_groups))) % fold_count
            next_fold += len(class_groups)
    return fold_of_group[np.unique(groups, return_inverse=True)[1]]


def assign_given_folds(given_folds: Indices, groups: Indices) -> Indices:
    """Keep `given_folds`, but move a group that straddles folds to the one with most of its images."""
    folds = given_folds.copy()
    moved_counts = np.zeros(given_folds.max() + 1, np.int64)
    is_straddling = count_groups_by_class(groups, given_folds)[groups] > 1
    rows = np.flatnonzero(is_straddling)
    for members in group_members(groups[rows]) if len(rows) else ():
        counts = np.bincount(given_folds[rows[members]], minlength=len(moved_counts))
        fold = np.lexsort((moved_counts, -counts))[0]  # a tie goes to the fold that has received the fewest images
        folds[rows[members]] = fold
        moved_counts[fold] += len(members)
    return folds


def assign_random_folds(labels: Indices, groups: Indices, fold_count: int, seed: int) -> Indices:
    """Random folds of whole groups, with every class distributed as evenly as the groups allow."""
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    members = group_members(groups)
    class_counts, totals = np.zeros((fold_count, labels.max() + 1)), np.zeros(fold_count)
    fold_of_group = np.zeros(len(sizes), np.int64)
    largest_first = np.lexsort((np.random.default_rng(seed).random(len(sizes)), -sizes))
    for group in largest_first:
        classes = labels[members[group]]
        crowding = class_counts[:, classes].sum(1) + totals / (len(labels) + 1)  # the total only breaks ties
        fold_of_group[group] = fold = crowding.argmin()
        np.add.at(class_counts[fold], classes, 1)
        totals[fold] += len(classes)
    return fold_of_group[group_of]


def group_members(groups: Indices) -> list[Indices]:
    sizes = np.unique(groups, return_counts=True)[1]
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])


def _get_group_ranks(groups: Indices, ranks: Indices) -> Indices:
    """For each image, the lowest rank in its group."""
    lowest = np.full(groups.max() + 1, ranks.max())
    np.minimum.at(lowest, groups, ranks)
    return lowest[groups]


def _partition_evenly(sizes: Indices, part_count: int) -> Indices:
    """A non-decreasing part index for each of `sizes`, with no part empty. Requires len(sizes) >= part_count."""
    indices = np.arange(len(sizes))
    midpoints = np.cumsum(sizes) - sizes / 2
    parts = (midpoints * part_count / sizes.sum()).astype(np.int64)
    # A large group can span several parts: advance by at most one part a group, and still end at the last part.
    parts = np.minimum.accumulate(np.minimum(parts - indices, 0)) + indices
    return np.maximum(parts, indices + part_count - len(sizes))


def _rank_in_runs(sorted_values: Indices) -> Indices:
    return np.arange(len(sorted_values)) - np.searchsorted(sorted_values, sorted_values)
