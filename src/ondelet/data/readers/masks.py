"""Detect segmentation masks among images: the file name selects candidates, and the pixels confirm them."""

import re
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ondelet.data.decoding import decode
from ondelet.data.readers.keywords import MASK_WORDS, PAIRING_WORDS, normalize_header, split_words
from ondelet.errors import InputError
from ondelet.threads import map_in_threads

_Key = tuple[tuple[str, ...], tuple[str, ...]]  # the directories and the tokens of the stem, without PAIRING_WORDS
_GRID_SIZE = 128  # pixels are sampled on a grid of about this size
_COMPARED_COUNT = 5  # of the images that share a key or a directory


class _Statistics(NamedTuple):
    level_count: int
    is_flat: bool  # consists of a few uniform regions


def find_masks(images: list[Path], root: Path) -> list[Path]:
    """Flat images that are called masks, or are named after a detailed image. If all images are, they are the data."""
    depth = len(root.parts)
    keys = {image: (_get_directory_key(image.parts[depth:-1]), _get_stem_key(image.stem)) for image in images}
    images_by_key: dict[_Key, list[Path]] = defaultdict(list)
    for image, key in keys.items():
        images_by_key[key].append(image)
    partners = {image: _find_partners(image, key, images_by_key) for image, key in keys.items()}
    called_masks = {image for image in images if _is_called_mask(image.parts[depth:-1], image.stem)}

    get_statistics = cache(_compute_statistics)
    candidates = [image for image in images if partners[image] or image in called_masks]
    statistics = zip(candidates, map_in_threads(get_statistics, candidates), strict=True)
    flat_images = [image for image, (_, is_flat) in statistics if is_flat]

    def count_more_detailed(others: list[Path], image: Path) -> int:
        level_count = get_statistics(image).level_count
        return sum(other.level_count > 4 * level_count * other.is_flat for other in map(get_statistics, others))

    suspects = {image for image in flat_images if image in called_masks or count_more_detailed(partners[image], image)}
    siblings: dict[Path, list[Path]] = defaultdict(list)
    for image in images:
        if image not in suspects:
            siblings[image.parent].append(image)

    def is_typical_of_directory(image: Path) -> bool:
        """As a silhouette is among silhouettes, even if a photograph has its number."""
        compared = siblings[image.parent][:_COMPARED_COUNT]
        return image not in called_masks and 2 * count_more_detailed(compared, image) < len(compared)

    masks = [image for image in flat_images if image in suspects and not is_typical_of_directory(image)]
    return masks if len(masks) < len(images) else []


def _find_partners(image: Path, key: _Key, images_by_key: dict[_Key, list[Path]]) -> list[Path]:
    """1.png and 1_a.png are named after 1.jpg. A stem without a number is no prefix: apple-1 is not after apple."""
    directories, tokens = key
    prefixes = [tokens[:length] for length in range(len(tokens)) if any(map(str.isdigit, tokens[:length]))]
    matches = (images_by_key.get((directories, prefix), []) for prefix in (tokens, *prefixes))
    return [other for others in matches for other in others[:_COMPARED_COUNT] if other != image]


@lru_cache(4096)
def _get_directory_key(names: tuple[str, ...]) -> tuple[str, ...]:
    """images/a and masks/a have the same key."""
    stripped = (" ".join(word for word in split_words(name) if word not in PAIRING_WORDS) for name in names)
    return tuple(filter(None, stripped))


def _get_stem_key(stem: str) -> tuple[str, ...]:
    return tuple(token for token in re.findall(r"\d+|[^\W\d_]+", stem.casefold()) if token not in PAIRING_WORDS)


def _is_called_mask(directories: tuple[str, ...], stem: str) -> bool:
    """In a class called "mask" or "with_mask", only a partner identifies a mask."""
    if any(normalize_header(name) in MASK_WORDS - {"mask"} for name in directories):
        return True
    return not MASK_WORDS.isdisjoint(split_words(stem)) and MASK_WORDS.isdisjoint(split_words(" ".join(directories)))


def _compute_statistics(image: Path) -> _Statistics:
    try:
        pixels = decode(image, _GRID_SIZE if image.suffix.lower() in (".jpg", ".jpeg") else None).pixels
    except InputError:
        return _Statistics(0, False)  # reported later, with the other unreadable images
    step = max(1, min(pixels.shape[:2]) // _GRID_SIZE)
    grid = pixels[::step, ::step, :3]
    values = grid @ np.array([1.0, 2.0**16, 2.0**32])[: grid.shape[2]]
    counts = np.sort(np.unique(values, return_counts=True)[1])
    dominant_fraction = counts[-8:].sum() / values.size
    # An outline may be antialiased, and an instance mask has a value for each object.
    flatness = float(np.mean(values[1:, 1:] == values[:-1, :-1])) if min(values.shape) > 1 else 0.0
    is_flat = len(counts) <= 3 or flatness >= 0.9 or (flatness >= 0.6 and dominant_fraction >= 0.92)
    return _Statistics(len(counts), is_flat)
