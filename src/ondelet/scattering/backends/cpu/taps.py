"""A 2-D wavelet as tables of taps, for the stages "fold" and "unfold" and for the kernel `Merge`.

Folding a spectrum sums, for each bin, the aliases on which the wavelet is not zero. Most bins have about as many of
those as the others, so "fold" takes a fixed number and needs no branch. The few bins that have more get their surplus
merged into a spare vector of the spectrum beforehand, which then serves as one tap.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ondelet.native.records import Word
from ondelet.native.simd import Complex, Function
from ondelet.scattering.backends.cpu.assembler import Assembler
from ondelet.scattering.backends.cpu.chains import Chain, Indices
from ondelet.scattering.backends.cpu.kernels import StepKernel, StepView
from ondelet.scattering.backends.cpu.passes import TAPS_AHEAD, Taps
from ondelet.scattering.backends.cpu.spectra import Spectrum, strips_with_spares

Weights = NDArray[np.floating]

_MOST_TAPS = 4
_MERGE_COST = 2.5  # in taps


@dataclass(frozen=True)
class Merge(StepKernel):
    """Within the source, replace a vector by the weighted sum of two; or the adjoint. It may be one of the two."""

    columns: int
    adjoint: bool

    class Numbers(NamedTuple):
        starts: Word  # int32, each strip's first sum
        offsets: Word  # int32, of each sum's two terms and of its result
        weights: Word  # of each term, one for each column

    def emit(self, f: Function) -> None:
        step = StepView(f, self.Numbers)
        numbers = step.numbers
        for strip, spectrum, _, _ in step.strips():
            start, stop = numbers.starts.offset(strip), numbers.starts.offset(strip + 1)
            for count in f.range(start, stop):
                index = start + stop - count - 1 if self.adjoint else count
                first, second, result = ((numbers.offsets + index * 12).offset(i) for i in range(3))
                weights = [numbers.weights.spread(self.columns, index * 2 + i) for i in range(2)]
                if self.adjoint:
                    z = spectrum.load(result)
                    spectrum.store(result, Complex(f.constant(0), f.constant(0)))
                    spectrum.add_scaled(first, z, weights[0])
                    spectrum.add_scaled(second, z, weights[1])
                else:
                    z = spectrum.load(first).scaled(weights[0])
                    spectrum.store(result, spectrum.load(second).times_plus(weights[1], z))


class Wavelet(NamedTuple):
    taps_a_bin: int
    taps: Taps
    merges: Merge.Numbers | None
    weight_bytes: int


def encode_wavelet(
    asm: Assembler, values: Weights, rows: Indices, columns: Indices, spectrum: Spectrum, chain: Chain
) -> Wavelet:
    """For "fold" at the start of `chain`, and for "unfold" at the end of its adjoint.

    `values` is (row aliases, rows, column aliases, columns). `rows` and `columns` have those shapes, and say where
    they lie in the spectrum.
    """
    order = chain.inputs[chain.passes[0].slots].ravel()
    blocks, block_offsets = _in_strips(asm, values, columns, spectrum)
    weights = blocks.transpose(0, 2, 3, 1, 4).take(order, 3)
    weights = weights.reshape(-1, *weights.shape[2:])  # (aliases, strips, rows in order, columns in a strip)
    row_offsets = rows.take(order, 1) * spectrum.field.row
    offsets = (row_offsets[:, None, None, :] + block_offsets[:, :, None]).reshape(weights.shape[:-1])

    live = weights.any(-1)
    counts = live.sum(0)
    size = _cheapest_size(counts)

    # Live aliases first. The rest repeat an address that is in the cache already.
    ranking = np.argsort(~live, 0, kind="stable")[: max(size, counts.max())]
    weights = np.take_along_axis(weights, ranking[..., None], 0)
    offsets = np.take_along_axis(offsets, ranking, 0)
    offsets = np.where(np.take_along_axis(live, ranking, 0), offsets, offsets[0])

    surplus = (counts - size).clip(0)
    merges = _merge_surplus(asm, weights, offsets, surplus, spectrum) if surplus.any() else None
    kept = np.stack([np.zeros_like(surplus), *(surplus + tap for tap in range(1, size))])
    tap_offsets = np.moveaxis(np.take_along_axis(offsets, kept, 0), 0, 2)
    tap_weights = np.moveaxis(np.take_along_axis(weights, kept[..., None], 0), 0, 2)
    padded_offsets = np.pad(tap_offsets.ravel(), (0, TAPS_AHEAD))
    taps = Taps(asm.table(padded_offsets, np.int32), asm.floats(tap_weights))
    return Wavelet(size, taps, merges, tap_weights.nbytes)


def _cheapest_size(counts: Indices) -> int:
    """The number of taps for every bin, given how many each one needs."""
    sizes = range(1, np.clip(counts.max(), 1, _MOST_TAPS) + 1)
    return min(sizes, key=lambda size: size + _MERGE_COST * (counts - size).clip(0).mean())


def _in_strips(asm: Assembler, values: Weights, columns: Indices, spectrum: Spectrum) -> tuple[Weights, Indices]:
    """(row aliases, rows, blocks, strips, columns in a strip), and the offset of each block's strips.

    A vector whose columns lie in two strips of the spectrum is read from both, each time with some weights of zero.
    So an alias gives one block or two.
    """
    aliases, width = columns.shape
    excess = -width % asm.columns
    strip, lane = spectrum.locate(columns, asm)
    # For each column, the address of a vector that would have it in the right lane.
    reads = strip * spectrum.field.strip + (lane - np.arange(width) % asm.columns) * asm.column_bytes
    reads = np.pad(reads, [(0, 0), (0, excess)], "edge").reshape(aliases, -1, asm.columns)
    values = np.pad(values, [(0, 0), (0, 0), (0, 0), (0, excess)]).reshape(len(values), -1, *reads.shape)

    in_first = reads == reads[..., :1]
    straddles = ~in_first.all((1, 2))
    alias, is_second = np.nonzero(np.column_stack([np.ones(aliases), straddles]))
    blocks = values.take(alias, 2) * (in_first[alias] != is_second[:, None, None])
    return blocks, np.where(is_second[:, None], reads[alias, :, -1], reads[alias, :, 0])


def _merge_surplus(
    asm: Assembler, weights: Weights, offsets: Indices, surplus: Indices, spectrum: Spectrum
) -> Merge.Numbers:
    """Add the `surplus` taps after each bin's first to it, and point that at the sum.

    So the terms are added in one order, and rounded alike, however many are merged.
    """
    count, rows = surplus.shape
    in_strip = np.cumsum(surplus > 0, 1) - 1
    of_strip = np.arange(count)[:, None] % strips_with_spares(rows) * rows
    spares = 2 * spectrum.half_bytes + (of_strip + in_strip) * spectrum.field.row
    strips, places, factors = [], [], []
    for tap in range(1, surplus.max() + 1):
        due = surplus >= tap
        strips.append(np.nonzero(due)[0])
        places.append(np.stack([offsets[0][due], offsets[tap][due], spares[due]], 1))
        factors.append(np.stack([weights[0][due], weights[tap][due]], 1))
        offsets[0][due], weights[0][due] = spares[due], 1

    strip_of = np.concatenate(strips)
    by_strip = np.argsort(strip_of, kind="stable")
    return Merge.Numbers(
        starts=asm.table(np.searchsorted(strip_of[by_strip], np.arange(len(surplus) + 1)), np.int32),
        offsets=asm.table(np.concatenate(places)[by_strip], np.int32),
        weights=asm.floats(np.concatenate(factors)[by_strip]),
    )
