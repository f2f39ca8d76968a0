"""Labelled images that have been read and grouped: what every kind of model trains on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ondelet.data import sampling
from ondelet.data.groups import count_groups_by_class, find_groups
from ondelet.data.name_groups.spans import NameRule
from ondelet.data.retakes.search import RetakeFinder, Signatures
from ondelet.data.retakes.thumbnails import SMALLEST_SIDE, thumbnail_side
from ondelet.data.samples import ImageInfo, Indices, Sample, natural_order, rank_by_name

ALWAYS_TRAINING = -1  # the outer fold of an image that cannot be held out


class SplitScheme(StrEnum):
    """How folds, holdout sets or draws are selected."""

    CONTIGUOUS = "contiguous"  # runs of consecutive images of each class, in name order
    RANDOM = "random"
    GIVEN = "given"  # by DATA


@dataclass(frozen=True)
class Dataset:
    samples: list[Sample]
    info: ImageInfo
    labels: Indices
    groups: Indices
    ranks: Indices  # in name order
    shuffle: bool = False  # random folds instead of contiguous ones
    signatures: Signatures | None = None  # where retakes were looked for
    look_alike_classes: tuple[int, ...] = ()  # whose images are too alike to tell retakes among them
    name_rule: NameRule | None = None  # where the samples' groups were inferred from their file names

    @classmethod
    def build(cls, samples: Sequence[Sample], info: ImageInfo, labels: Indices, shuffle: bool = False) -> Self:
        """Grouped by names and exact copies."""
        return cls(list(samples), info, labels, find_groups(samples, info), rank_by_name(samples), shuffle)

    def __len__(self) -> int:
        return len(self.samples)

    def take(self, indices: Indices) -> Self:
        return replace(
            self,
            samples=[self.samples[i] for i in indices],
            info=self.info.take(indices),
            labels=self.labels[indices],
            groups=self.groups[indices],
            ranks=self.ranks[indices],
            signatures=self.signatures and self.signatures.take(indices),
        )

    def joined(self, other: Self) -> Self:
        """With another part of the same data set, without signatures."""
        columns = (
            np.concatenate([getattr(part.info, field.name) for part in (self, other)]) for field in fields(ImageInfo)
        )
        labels, groups = np.concatenate([self.labels, other.labels]), np.concatenate([self.groups, other.groups])
        ranks = np.concatenate([self.ranks, other.ranks])
        return type(self)(self.samples + other.samples, ImageInfo(*columns), labels, groups, ranks, self.shuffle)

    @property
    def fold_names(self) -> list[str]:
        """The folds that DATA gives. Empty unless there are several, and every image is in one."""
        names = {sample.fold for sample in self.samples}
        return natural_order(names) if len(names) > 1 and "" not in names else []

    @property
    def fold_scheme(self) -> SplitScheme:
        """Of `assign_outer_folds`."""
        if self.fold_names:
            return SplitScheme.GIVEN
        return SplitScheme.RANDOM if self.shuffle else SplitScheme.CONTIGUOUS

    def assign_folds(self, fold_count: int, seed: int = 0, rows: Indices | None = None) -> Indices:
        """A fold index for each of `rows` (default: all images). No group straddles two folds.

        DATA's own folds override `fold_count`, if `rows` span several. Only random folds depend on `seed`.
        """
        rows = np.arange(len(self)) if rows is None else rows
        if self.fold_names and len(np.unique(folds := self.assign_given_folds()[rows])) > 1:
            return folds
        return self._compute_folds(fold_count, seed, rows)

    def assign_outer_folds(self, seed: int = 0) -> Indices:
        """The folds that score a model: DATA's own, else 5, or 3 from 5,000 images.

        A class that is confined to one group or one given fold cannot be both trained on and scored. The groups that
        hold its images get ALWAYS_TRAINING.
        """
        units = self.assign_given_folds() if self.fold_names else self.groups
        unit_counts = count_groups_by_class(self.labels, units)
        rows = np.flatnonzero(~np.isin(self.groups, self.groups[unit_counts[self.labels] < 2]))
        folds = np.full(len(self), ALWAYS_TRAINING)
        if len(rows):
            folds[rows] = self.assign_folds(5 if len(self) < 5000 else 3, seed, rows)
        return folds

    def select_validation(self, fold_count: int, seed: int = 0, rows: Indices | None = None) -> NDArray[np.bool_]:
        """A mask over `rows` (default: all images): about 1 / `fold_count` of them, in whole groups."""
        folds = self._compute_folds(fold_count, seed, np.arange(len(self)) if rows is None else rows)
        indices = np.unique(folds)
        return np.equal(folds, 1 if self.shuffle else indices[(1 + seed) % len(indices)])

    def _compute_folds(self, fold_count: int, seed: int, rows: Indices) -> Indices:
        labels, groups = self.labels[rows], self.groups[rows]
        if self.shuffle:
            return sampling.assign_random_folds(labels, groups, fold_count, seed)
        return sampling.assign_contiguous_folds(labels, groups, self.ranks[rows], fold_count)

    def assign_given_folds(self) -> Indices:
        """Indices into `fold_names`. A group that straddles folds moves to one of them."""
        index_of = {name: index for index, name in enumerate(self.fold_names)}
        return sampling.assign_given_folds(np.array([index_of[sample.fold] for sample in self.samples]), self.groups)

    def with_retakes_grouped(self, finder: RetakeFinder | None = None) -> Self:
        if finder is None:
            side = thumbnail_side(*self.info.median_size)
            if side < SMALLEST_SIDE:
                return self
            finder = RetakeFinder(self.samples, self.labels, side)
        pairs, looks_usual = finder.pairs()
        look_alikes = np.bincount(self.labels, looks_usual) > np.bincount(self.labels) / 2
        return replace(
            self,
            groups=find_groups(self.samples, self.info, pairs),
            signatures=finder.signatures,
            look_alike_classes=tuple(np.flatnonzero(look_alikes).tolist()),
        )
