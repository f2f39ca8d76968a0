"""How a signal of one length becomes periodic blocks, and how their outputs are put together again.

The transform is defined on the signal padded by reflection to a power of two. Every filter is a Gaussian
in time, so an output depends only on the samples within a margin of it. A long signal is therefore
transformed in overlapping blocks, which fit the cache and leave out most of the padding.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from ondelet.errors import InputError
from ondelet.scattering.signals.filters import lowpass_support
from ondelet.scattering.signals.transform import Transform1D

MAX_BLOCK = 2**26

_MARGIN_DEVIATIONS = 7.0  # what lies further out weighs 1e-12
# A sample costs more in blocks that outgrow the L2 cache, by a factor for each doubling, until all is in main memory.
_CACHED_BLOCK, _UNCACHED_BLOCK, _DOUBLING_COST = 2**14, 2**20, 1.3
_ROOMY_BLOCK = 2**23  # the largest whose tables and scratch memory stay near 1 GB
_BLOCK_OVERHEAD = 1000  # in samples


class Segment(NamedTuple):
    """Samples `start` to `stop` of the signal, perhaps from last to first."""

    start: int
    stop: int
    backwards: bool


class Run(NamedTuple):
    """Neighbouring channels that have one level, and what is kept of them. Lengths count samples of that level."""

    channels: int
    level: int
    margin: int  # dropped from the start of each block
    hop: int  # kept from each block
    first: int  # dropped from the start, once those are joined
    length: int


@dataclass(frozen=True, eq=False)
class Framing:
    """Block b is samples b·hop to b·hop + size of the `segments`, joined."""

    length: int  # of the signal
    size: int
    hop: int
    blocks: int
    segments: tuple[Segment, ...]
    runs: tuple[Run, ...]
    output_shape: tuple[int, ...]  # (channels, time); or, unaveraged, one axis with channel after channel

    @property
    def extended_length(self) -> int:
        return (self.blocks - 1) * self.hop + self.size


@lru_cache(maxsize=64)
def frame(transform: Transform1D, length: int) -> Framing:
    """The framing of signals of `length` samples.

    Raises:
        InputError: If the transform does not fit that length.
    """
    _check_length(transform, length)
    padded = padded_length(transform, length)
    left = (padded - length) // 2
    levels = _output_levels(transform)
    stride = 2 ** max(level for level, _ in levels)

    origin = left // stride * stride  # blocks start on every level's grid
    margin = math.ceil(_MARGIN_DEVIATIONS * _duration(transform) / stride) * stride
    size = _cheapest_block(padded, left + length - origin, margin)
    if size == padded:
        origin = margin = 0
    hop = size - 2 * margin
    blocks = -(-(left + length - origin) // hop)
    start = origin - margin
    segments = _segments(start, start + (blocks - 1) * hop + size, length, padded)

    runs = []
    for level, channels in levels:
        first, stop = -(-left >> level), -(-(left + length) >> level)
        runs.append(Run(channels, level, margin >> level, hop >> level, first - (origin >> level), stop - first))
    if stride > padded or min(run.length for run in runs) == 0:
        raise InputError(
            f"J={transform.J} keeps one sample in {stride:,}, which leaves none of a signal of {length:,}; "
            "lower J or lengthen the signal."
        )
    if size > MAX_BLOCK:
        raise InputError(f"Filters this long need blocks of {size:,} samples, over {MAX_BLOCK:,}; lower J or T.")
    if transform.average:
        output_shape: tuple[int, ...] = runs[0].channels, runs[0].length
    else:
        output_shape = (sum(run.channels * run.length for run in runs),)
    return Framing(length, size, hop, blocks, segments, tuple(runs), output_shape)


def padded_length(transform: Transform1D, length: int) -> int:
    """A power of two with room for three supports of the low-pass on each side, or as much as one reflection gives."""
    wanted = length + 6 * lowpass_support(transform.window, length)
    return 2 ** min(math.ceil(math.log2(wanted)), math.floor(math.log2(3 * length - 2)))


def _check_length(transform: Transform1D, length: int) -> None:
    if length < 2:
        raise InputError(f"A signal needs at least 2 samples, not {length}; time is the last axis.")
    if transform.T is not None and length < transform.T:
        raise InputError(f"T={transform.T} cannot exceed the signal's length, {length:,}; lower T or pad the signal.")
    if 3 * length < 2**transform.J:
        raise InputError(f"J={transform.J} makes wavelets far longer than the signal's {length:,} samples; lower J.")


@lru_cache(maxsize=16)
def _output_levels(transform: Transform1D) -> list[tuple[int, int]]:
    """The level of each run of channels, and their number."""
    return [(level, len(list(paths))) for level, paths in groupby(transform.paths, transform.output_level)]


def _duration(transform: Transform1D) -> float:
    """Of the longest path. The modulus widens nothing, so the filters' variances add."""
    longest = [transform.bank(order)[-1] for order in range(1, transform.max_order + 1)]
    if transform.average:
        longest.append(transform.lowpass)
    return math.hypot(*(filter.duration for filter in longest))


def _cheapest_block(padded: int, wanted: int, margin: int) -> int:
    """The whole padded signal, or a smaller power of two that covers `wanted` samples in several blocks."""

    def cost(size: int) -> float:
        blocks = 1 if size == padded else -(-wanted // (size - 2 * margin))
        doublings = max(0, math.log2(min(size, _UNCACHED_BLOCK) / _CACHED_BLOCK))
        return blocks * (size * _DOUBLING_COST**doublings + _BLOCK_OVERHEAD)

    sizes = [padded, *(2**bits for bits in range(padded.bit_length() - 1) if 2**bits > 3 * margin)]
    return min([size for size in sizes if size <= _ROOMY_BLOCK] or [min(sizes)], key=cost)


def _segments(start: int, stop: int, length: int, padded: int) -> tuple[Segment, ...]:
    """Samples `start` to `stop` of the padded signal, which repeats. Reflection does not double the edges."""
    left = (padded - length) // 2
    segments = []
    while start < stop:
        place = start % padded - left  # counted from the signal's first sample
        if place < 0:
            count = min(-place, stop - start)
            segments.append(Segment(1 - place - count, 1 - place, backwards=True))
        elif place < length:
            count = min(length - place, stop - start)
            segments.append(Segment(place, place + count, backwards=False))
        else:
            count = min(padded - left - place, stop - start)
            mirrored = 2 * (length - 1) - place
            segments.append(Segment(mirrored + 1 - count, mirrored + 1, backwards=True))
        start += count
    return tuple(segments)
