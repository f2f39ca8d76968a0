"""Read every image once before any work starts, so that all the faults are named together."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ondelet import spool
from ondelet.data.decoding import Decoded, Pixels, decode, sample_type, white_level
from ondelet.data.retakes.thumbnails import grey_thumbnails, thumbnail_side
from ondelet.data.samples import WORKING_SIDE, ImageInfo, Sample
from ondelet.errors import InputError, indented_examples, listing
from ondelet.progress import notice, progress
from ondelet.threads import map_in_threads


class _Row(NamedTuple):
    """Of `ImageInfo`."""

    fingerprint: int
    shape: tuple[int, ...]
    range: tuple[float, float]
    type: str


def scan_images(
    samples: Sequence[Sample], skip_unreadable: bool = False, for_retakes: bool = False, shapes_only: bool = False
) -> tuple[list[Sample], ImageInfo]:
    """The readable samples, which keep their pixels where that saves time, and what was found in them.

    `shapes_only` saves the time of the fingerprints and the ranges, and leaves them at 0.
    """
    readable, rows, problems, with_more_pages = [], [], [], []
    cache = spool.Spool()
    read = partial(_read, shapes_only=shapes_only)
    readings = map_in_threads(read, samples) if _is_worth_threads(samples) else map(read, samples)
    with progress("Reading images", len(samples)) as advance:
        for sample, reading in zip(samples, readings, strict=True):
            advance(1)
            if isinstance(reading, InputError):
                problems.append(f"{sample.name}: {reading}")
                continue
            decoded, row = reading
            readable.append(_with_cache(sample, decoded.pixels, cache, for_retakes))
            rows.append(row)
            if decoded.has_more_pages:
                with_more_pages.append(sample.name)
    refuse_or_skip(problems, len(samples), "cannot be read", skip_unreadable)
    if not readable:
        raise InputError("There are no images.")
    if with_more_pages:
        notice(f"only the first page or frame is used of {listing(with_more_pages, 3)}.")
    columns = zip(*rows, strict=True)
    return readable, ImageInfo(*map(np.array, columns))


def refuse_or_skip(problems: list[str], total: int, fault: str, skip: bool | None) -> None:
    """Name the images with one kind of fault together. `skip` is None where no flag can leave them out."""
    if not problems:
        return
    count = f"{len(problems):,} of {total:,} images {fault}"
    can_skip = skip is not None and len(problems) < total
    if skip and can_skip:
        notice(f"{count}, and are left out:{indented_examples(problems)}")
        return
    flag = ", or pass --skip-unreadable" if can_skip else ""
    raise InputError(f"{count}:{indented_examples(problems)}\nMend or remove them{flag}.")


def _is_worth_threads(samples: Sequence[Sample]) -> bool:
    """Threads only slow down arrays and tiny files, whose time goes to the interpreter."""
    files = [sample.item for sample in samples[:8] if isinstance(sample.item, Path)]
    return any(file.exists() and file.stat().st_size > 2**13 for file in files)


def _read(sample: Sample, shapes_only: bool) -> tuple[Decoded, _Row] | InputError:
    try:
        decoded = decode(sample.item, WORKING_SIDE)
    except InputError as error:
        return error
    pixels = decoded.pixels
    shape = (*(decoded.full_size or pixels.shape[:2]), pixels.shape[2])
    if shapes_only:
        return decoded, _Row(0, shape, (0, 0), sample_type(pixels))
    white = white_level(pixels.dtype)
    value_range = float(pixels.min()) / white, float(pixels.max()) / white
    return decoded, _Row(_fingerprint(pixels), shape, value_range, sample_type(pixels))


def _fingerprint(pixels: Pixels) -> int:
    if sample_type(pixels) == "counts":  # a DICOM file matches its copy as a 16-bit PNG
        pixels = pixels.astype(np.uint16)
    digest = hashlib.sha256(np.ascontiguousarray(pixels).data)
    digest.update(repr(pixels.shape).encode())
    return int.from_bytes(digest.digest()[:8], signed=True)


def _with_cache(sample: Sample, pixels: Pixels, cache: spool.Spool, for_retakes: bool) -> Sample:
    """Pixels are kept while memory lasts. After that, only those of photographs that are smaller than their files."""
    if not isinstance(sample.item, Path):
        return sample
    fits_memory = cache.size + pixels.nbytes <= spool.MEMORY_BYTES
    if fits_memory or pixels.nbytes <= sample.item.stat().st_size:
        return replace(sample, cached_pixels=cache.keep(pixels))
    if not for_retakes:
        return sample
    thumbnail = grey_thumbnails(pixels[None], thumbnail_side(*pixels.shape[:2]))[0, :, :, None]
    return replace(sample, cached_thumbnail=cache.keep(thumbnail.numpy()))
