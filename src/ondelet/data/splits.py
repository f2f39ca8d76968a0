"""Decide which images train and which are scored, so that no copy, retake or group is on both sides."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import PurePath
from typing import Any

import numpy as np

from ondelet.data.dataset import ALWAYS_TRAINING, Dataset, SplitScheme
from ondelet.data.name_groups.inference import infer_name_groups
from ondelet.data.samples import TEST, TRAIN, VAL, ImageInfo, Indices, Sample, class_indices, natural_order
from ondelet.data.sampling import draw_contiguous, draw_random
from ondelet.errors import InputError, listing


class Protocol(StrEnum):
    """Where a score comes from. The values are those of `measured_on`."""

    TEST_SPLIT = "the test split"
    VALIDATION_SPLIT = "the validation split"
    NOT_DRAWN = "the images not drawn"
    FIFTH = "a fifth of the images, set aside"
    GIVEN_FOLD = "one of the given folds"
    CROSS_VALIDATION = "nested cross-validation"
    NEW_IMAGES = "images not trained on"
    TRAINING_IMAGES = "training images"

    @property
    def phrase(self) -> str:
        return f"by {self}" if self is Protocol.CROSS_VALIDATION else f"on {self}"


@dataclass(frozen=True)
class DatasetSplit:
    class_names: list[str]
    protocol: Protocol
    train: Dataset
    test: Dataset  # empty under cross-validation
    retakes: Dataset  # held out, but copies or retakes of training images
    in_training_groups: int  # held-out images that are dropped, as their named group is trained on
    draw_scheme: SplitScheme | None = None  # of the draw of `per_class` training images

    @property
    def scheme(self) -> SplitScheme:
        """How the scored images were separated from the training images."""
        if self.protocol in (Protocol.TEST_SPLIT, Protocol.VALIDATION_SPLIT, Protocol.GIVEN_FOLD):
            return SplitScheme.GIVEN
        return self.train.fold_scheme

    @property
    def scored_classes(self) -> Indices:
        """Cross-validation can score a class only if it can hold one group out and train on another."""
        if self.protocol is not Protocol.CROSS_VALIDATION:
            return np.unique(self.test.labels)
        return np.unique(self.train.labels[self.train.assign_outer_folds() != ALWAYS_TRAINING])

    def describe(self) -> dict[str, Any]:
        """As JSON: what a run records of its split. `method` is a phrase for the summary and the methods paragraph."""
        return {
            "scheme": self.scheme.value,
            "method": self._describe_method(),
            "shuffle": self.train.shuffle,
            "named_groups": any(sample.group for sample in self.train.samples),
            "inferred_groups": self.train.name_rule is not None,
        }

    def _describe_method(self) -> str:
        if self.protocol is Protocol.CROSS_VALIDATION and (names := self.train.fold_names):
            return f"the {len(names)} given folds ({listing(names)}) as the outer folds"
        prefix, subject = "", "validation sets"
        if self.protocol is Protocol.CROSS_VALIDATION:
            subject = "folds"
        elif self.protocol is Protocol.FIFTH:
            subject = "holdout and validation sets"
        elif self.protocol is Protocol.GIVEN_FOLD:
            name = Counter(sample.fold for sample in self.test.samples).most_common(1)[0][0]
            prefix = f"the given fold {name} as the holdout set, and "
        elif self.draw_scheme is self.train.fold_scheme:
            subject = "draws and validation sets"
        elif self.draw_scheme:
            prefix = "a random draw, and "
        if self.train.shuffle:
            return f"{prefix}random (shuffled) {subject}"
        order = "file-name order" if isinstance(self.train.samples[0].item, PurePath) else "the arrays' order"
        return f"{prefix}{subject} that are contiguous within each class, in {order}"


def find_classes(samples: Sequence[Sample]) -> list[str]:
    """Of the images that can be trained on."""
    if not any(sample.split == TRAIN for sample in samples):
        raise InputError("There is no train split to learn from.")
    has_test = any(sample.split == TEST for sample in samples)
    trainable = (TRAIN, VAL) if has_test else (TRAIN,)
    names = natural_order({sample.label for sample in samples if sample.split in trainable})
    if len(names) < 2:
        raise InputError(
            f"A classifier needs training images of at least two classes, and there is only one, {names[0]!r}. "
            "To find anomalies from good images alone, use a tool made for that, such as Anomalib's PatchCore."
        )
    return names


def split_dataset(
    samples: Sequence[Sample],
    info: ImageInfo,
    per_class: int | None = None,
    seed: int = 0,
    *,
    needs_test: bool = False,
    group_retakes: bool = True,
    infer_groups: bool = True,
    shuffle: bool = False,
) -> DatasetSplit:
    """Hold out the test split; else the validation split and the images not drawn; else nothing.

    A network is too slow for nested cross-validation, so `needs_test` holds out one fold in the last case.
    Folds and draws are contiguous in name order unless `shuffle` is set. A draw that is scored on a test split cannot
    leak into it, and is always random.
    """
    class_names = find_classes(samples)
    has_test = any(sample.split == TEST for sample in samples)
    draw_scheme = None
    if per_class is not None:
        draw_scheme = SplitScheme.RANDOM if shuffle or has_test else SplitScheme.CONTIGUOUS
        samples = [replace(sample, fold="") if sample.fold else sample for sample in samples]  # a draw unbalances them
    data = Dataset.build(samples, info, class_indices(samples, class_names), shuffle)

    # Beside a test split, the images not drawn play no part, so only the drawn ones are searched for retakes.
    is_drawn_first = has_test and per_class is not None
    if group_retakes and not is_drawn_first:
        data = data.with_retakes_grouped()
    if infer_groups:
        data = infer_name_groups(data)
    if per_class is None:
        train = _rows_in(data, TRAIN, VAL) if has_test else _rows_in(data, TRAIN)
    else:
        train = _draw_training_rows(data, class_names, per_class, seed, draw_scheme)
    if is_drawn_first:
        data = data.take(np.union1d(train, _rows_in(data, TEST)))
        data = data.with_retakes_grouped() if group_retakes else data
        train = _rows_in(data, TRAIN)

    held_out = np.setdiff1d(np.arange(len(data)), train)
    trained_names = {data.samples[i].group for i in train} - {""}
    in_named_group = np.array([data.samples[i].group in trained_names for i in held_out], bool)
    is_linked = np.isin(data.groups[held_out], data.groups[train])
    test, retakes = held_out[~is_linked], held_out[is_linked & ~in_named_group]

    if len(test) and has_test:
        protocol = Protocol.TEST_SPLIT
    elif len(test):
        protocol = Protocol.VALIDATION_SPLIT if np.isin(test, _rows_in(data, VAL)).all() else Protocol.NOT_DRAWN
    elif needs_test:
        protocol = Protocol.GIVEN_FOLD if data.take(train).fold_names else Protocol.FIFTH
        train, test = _split_holdout(data, train, seed)
    else:
        protocol = Protocol.CROSS_VALIDATION
    parts = data.take(train), data.take(test), data.take(retakes)
    split = DatasetSplit(class_names, protocol, *parts, int(in_named_group.sum()), draw_scheme)
    _require_every_class(split)
    return split


def _rows_in(data: Dataset, *splits: str) -> Indices:
    return np.flatnonzero([sample.split in splits for sample in data.samples])


def _draw_training_rows(
    data: Dataset, class_names: list[str], per_class: int, seed: int, scheme: SplitScheme | None
) -> Indices:
    pool = _rows_in(data, TRAIN)
    if scheme is SplitScheme.CONTIGUOUS:
        return pool[draw_contiguous(data.labels[pool], data.groups[pool], data.ranks[pool], per_class, seed)]
    alphabetical = np.argsort(np.argsort(class_names))  # the class order that published seeds refer to
    return pool[draw_random(alphabetical[data.labels[pool]], data.groups[pool], per_class, seed)]


def _split_holdout(data: Dataset, rows: Indices, seed: int) -> tuple[Indices, Indices]:
    """(training rows, held-out rows): one of five folds, or of DATA's own. Seed 0 takes the last, 1 the first."""
    pool = data.take(rows)
    labels, groups, folds = pool.labels, pool.groups, pool.assign_folds(5, seed)
    indices = np.unique(folds)
    is_held_out = folds == (4 if pool.fold_scheme is SplitScheme.RANDOM else indices[(seed - 1) % len(indices)])
    would_lose_its_class = ~np.isin(labels, labels[~is_held_out])
    is_held_out &= ~np.isin(groups, groups[would_lose_its_class])
    if not is_held_out.any():
        raise InputError(
            "There are too few images or groups to both train and score a network; leave out --model and --minutes."
        )
    return rows[~is_held_out], rows[is_held_out]


def _require_every_class(split: DatasetSplit) -> None:
    counts = np.bincount(split.train.labels, minlength=len(split.class_names))
    if not counts.all():
        missing = split.class_names[counts.argmin()]
        raise InputError(f"The class {missing!r} has no images in the train split, from which --per-class draws.")
