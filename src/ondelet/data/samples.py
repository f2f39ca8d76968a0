"""Images with what is known about each."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from pathlib import PurePath
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ondelet.data.decoding import Item, Pixels, decode
from ondelet.errors import InputError, listing
from ondelet.spool import Reader

Indices = NDArray[np.int64]

TRAIN, VAL, TEST = "train", "val", "test"
WORKING_SIDE = 352  # large photographs are decoded at a fraction of their size, but no smaller than this


@dataclass(frozen=True, slots=True)
class Sample:
    item: Item
    name: str  # the path, or the place in an array
    label: str = ""
    split: str = TRAIN
    group: str = ""  # such as a patient or a part: a group never straddles a split
    fold: str = ""  # the cross-validation fold that DATA assigns, if any
    original_label: str = ""  # before --class-map, if that was given
    cached_pixels: Reader | None = None  # from the first reading, where they were kept
    cached_thumbnail: Reader | None = None  # for finding retakes, where they were not

    @property
    def short_name(self) -> str:
        """Without the folders above its own, so that a report can be passed on."""
        return "/".join(PurePath(self.name).parts[-2:])

    def pixels(self, at_least: int = WORKING_SIDE) -> Pixels:
        """(H, W, C). A large image may be reduced, to no fewer pixels a side than `at_least`."""
        if self.cached_pixels and at_least <= WORKING_SIDE:
            return self.cached_pixels()
        try:
            return decode(self.item, max(at_least, WORKING_SIDE)).pixels
        except InputError as error:
            raise InputError(f"Cannot read {self.name}: {error}.") from None


@dataclass(frozen=True)
class ImageInfo:
    """What the first reading of the images found, one row each."""

    fingerprints: NDArray[np.int64]  # of the pixels, so that copies match whatever their name or format
    shapes: Indices  # height, width, channels
    ranges: NDArray[np.float64]  # darkest and brightest value, with white at 1
    types: NDArray[np.str_]

    def take(self, indices: Indices) -> Self:
        return type(self)(*(getattr(self, field.name)[indices] for field in fields(self)))

    @property
    def median_size(self) -> tuple[float, float]:
        height, width = np.median(self.shapes[:, :2], 0)
        return float(height), float(width)


def class_name(text: str) -> str:
    """macOS stores accents apart from their letters; the class is the same."""
    return unicodedata.normalize("NFC", text)


def class_indices(samples: Sequence[Sample], class_names: Sequence[str]) -> Indices:
    """Classes are matched by name, never by position."""
    index = {name: i for i, name in enumerate(class_names)}
    if unknown := natural_order({sample.label for sample in samples} - set(index)):
        raise InputError(
            f"There are no training images of the class {listing([repr(name) for name in unknown])}; "
            f"the known classes are {listing([repr(name) for name in class_names], 10)}."
        )
    return np.array([index[sample.label] for sample in samples], np.int64)


def natural_order(names: Iterable[str]) -> list[str]:
    """1, 2, 10 rather than 1, 10, 2."""
    return sorted(names, key=_get_natural_key)


def rank_by_name(samples: Sequence[Sample]) -> Indices:
    """Each sample's index in the natural order of the paths. Arrays come first, in their own order.

    Where that order interleaves the named groups, as "frame1_video7" does, it says nothing about which groups are
    adjacent, so the groups' names take precedence.
    """
    keys = [_get_natural_key(sample.name if isinstance(sample.item, PurePath) else "") for sample in samples]
    order = sorted(range(len(samples)), key=keys.__getitem__)
    if _are_groups_interleaved([samples[index] for index in order]):
        order.sort(key=lambda index: _get_natural_key(samples[index].group))
    return np.argsort(order)


def _are_groups_interleaved(samples: Sequence[Sample]) -> bool:
    """Whether, within their classes, under half of the images that could follow one of their own group do."""
    by_class = sorted(samples, key=lambda sample: sample.label)
    groups = [(sample.label, sample.group) for sample in by_class if sample.group]
    adjacent_count = sum(first == second for first, second in pairwise(groups))
    return 2 * adjacent_count < len(groups) - len(set(groups))


def _get_natural_key(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d{1,100})", name)  # text and numbers alternate
    return [int(part) if i % 2 else part.casefold() for i, part in enumerate(parts)], name
