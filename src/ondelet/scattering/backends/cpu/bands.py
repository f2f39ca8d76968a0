"""Long 1-D transforms between a narrow band of a spectrum and all the samples of a level.

A DFT of n = H · W samples is a 2-D one with twiddles halfway. Bin k lies in row k // W and column k % W,
and sample t in row t // H and column t % H. So the inverse DFT runs down the H rows of the spectrum, is
twiddled and transposed into the field `work`, and then runs down the W rows of that. Its first pass reads
only the few rows that a band covers. The forward DFT is its adjoint, and writes only those rows.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ondelet.scattering.backends.cpu.assembler import SWEEP_BYTES, Field, Step
from ondelet.scattering.backends.cpu.cascade import Sweeps, once
from ondelet.scattering.backends.cpu.chains import Chain, dft_chain
from ondelet.scattering.backends.cpu.operations import Operations, Side
from ondelet.scattering.backends.cpu.passes import BandNumbers
from ondelet.scattering.backends.cpu.signal_kernels import Separate
from ondelet.scattering.signals.plan import Band

_WIDEST_VECTOR = 16


class Region(NamedTuple):
    """Complex bins or samples in their natural order, with margins. Real and imaginary parts lie apart."""

    field: Field  # at number 0
    whole: Field  # at the first byte
    size: int  # in bytes


class Window(NamedTuple):
    """The bins that a transform of `n` samples reads or writes: whole rows of its first pass."""

    n: int
    start: int
    stop: int
    slots: tuple[int, ...]  # of the butterfly, for each row
    in_order: bool  # the columns of `work` must be; moduli that only go on to their spectrum can lie in any order
    weights: int = 0  # the address of a filter's values on those bins

    @property
    def reach(self) -> int:
        return max(-self.start, self.stop)


def split(n: int) -> tuple[int, int]:
    """(H, W). Up to 4096 samples, one pass serves the height; after that, a strip of `work` should stay in L1."""
    if n <= 4096:
        return min(n, 16), max(n // 16, 1)
    height = max(64, min(n // 256, 256), n // 4096)
    return height, n // height


class Bands:
    def __init__(self, operations: Operations) -> None:
        self.ops, self.asm = operations, operations.asm
        self.bin_bytes = self.asm.column_bytes
        self.encoded: dict[Hashable, Any] = {}

    def spectrum(self, name: str, reach: int) -> Region:
        vector = self.asm.vector
        half = (self.asm.strips(reach) + 2) * vector
        part = 2 * half + vector
        whole = self.asm.flat(name, 2 * part)
        return Region(replace(whole, offset=half, imag=part), whole, 2 * part)

    def samples(self, name: str, n: int) -> Region:
        """Complex samples in their natural order, as `Crop` wants them."""
        height, width = split(n)
        part = (self.asm.strips(n) + _WIDEST_VECTOR + 1) * self.asm.vector
        whole = self.asm.flat(name, 2 * part)
        return Region(replace(whole, rows=width, row=height * self.bin_bytes, imag=part), whole, 2 * part)

    def work(self, n: int, name: str = "work", parts: int = 2) -> Field:
        height, width = split(n)
        return self.asm.field(name, width, height, parts)

    def covering(self, n: int, start: int, stop: int, in_order: bool) -> Window:
        """The bins from `start` to `stop`, or more, with bin 0 at the start of a row."""
        radix, stride = self._first_pass(n)
        rows = range(-_round_rows(-(start // stride)), _round_rows(-(-stop // stride)))
        return Window(n, rows.start * stride, rows.stop * stride, tuple(row % radix for row in rows), in_order)

    def lowpass(self, n: int, band: Band) -> Window:
        return self._weighted(self.covering(n, band.start, band.stop, in_order=True), band)

    def wavelet(self, n: int, band: Band, in_order: bool) -> Window:
        """Shifted to start at bin 0, which changes no modulus, so that every band has the same few rows."""
        radix, stride = self._first_pass(n)
        start = band.start - band.start % min(stride, _WIDEST_VECTOR)
        rows = _round_rows(-(-(band.stop - start) // stride))
        if rows * stride >= band.period:  # then read the period round 0, which the other filters need anyway
            band = band.whole_period()
            start, rows = band.start, band.period // stride
        slots = tuple(row % radix for row in range(rows))
        return self._weighted(Window(n, start, start + rows * stride, slots, in_order), band)

    def synthesise(self, source: Field, window: Window) -> int:
        """The first half of an inverse DFT: from the window of a spectrum, times its weights, to `work`."""
        first, *rest = self._synthesis_steps(window.n, window.slots, window.in_order, bool(window.weights))
        first = self._on_window(replace(first, source=self._rows_of(source, window)), window)
        return self.asm.sweep(self.asm.strips(split(window.n)[1]), [first, *rest])

    def analyse(self, target: Field, window: Window, wanted: range | None = None) -> Sweeps:
        """The adjoint of `synthesise`. With weights it adds to the target, and without it overwrites.

        If only some bins round 0 are `wanted`, the columns that hold none of them are left out.
        """
        *rest, last = self._analysis_steps(window.n, window.slots, window.in_order, bool(window.weights))
        steps = [*rest, self._on_window(replace(last, target=self._rows_of(target, window)), window)]
        strips = self.asm.strips(split(window.n)[1])
        if wanted:
            positive, negative = self.asm.strips(wanted.stop), self.asm.strips(-wanted.start)
            if positive + negative < strips:
                ends = range(positive), range(strips - negative, strips)
                return [self.asm.sweep(end, steps) for end in ends if end]
        return [self.asm.sweep(strips, steps)]

    def inverse(self, n: int) -> Chain:
        """The second half of an inverse DFT."""
        return dft_chain(split(n)[1], +1)

    def down_work(
        self,
        n: int,
        chain: Chain,
        source: Field,
        target: Field,
        ends: tuple[str, str] = ("load", "store"),
        side: Side | None = None,
    ) -> int:
        """A chain that `inverse` made, which works in place in `work` on its way from `source` to `target`."""
        steps = self.ops.chain(chain, source, target, ends, side, slots=self.work(n))
        return self.asm.sweep(self.asm.strips(split(n)[0]), steps, most_together=self._strips_in_cache(n))

    def separate(self, pair: Field, first: Field, second: Field, start: int, stop: int, adjoint: bool) -> int:
        """`Separate`, on the bins from `start` to `stop`."""
        numbers = Separate.Numbers(start * self.bin_bytes, stop * self.bin_bytes)
        return self.asm.sweep(1, [Step(Separate(self.asm.columns, adjoint), numbers, pair, first, second)])

    @once
    def _synthesis_steps(self, n: int, slots: tuple[int, ...], in_order: bool, weighted: bool) -> list[Step]:
        chain, spectrum, start = self._chain(n), self._any_spectrum(n), "gather" if weighted else "load_band"
        steps = self.ops.turned_chain(chain, spectrum, self._turned_work(n, in_order), start)
        return self._with_band(steps, n, slots)

    @once
    def _analysis_steps(self, n: int, slots: tuple[int, ...], in_order: bool, weighted: bool) -> list[Step]:
        chain, spectrum, end = self._chain(n), self._any_spectrum(n), "accumulate" if weighted else "store_band"
        steps = self.ops.chain_from_turned(chain, self._turned_work(n, in_order), spectrum, end)
        return self._with_band(steps, n, slots)

    def _turned_work(self, n: int, in_order: bool) -> Field:
        """`work`, with its columns in whichever order is quickest to write, unless they must be `in_order`."""
        work = self.work(n)
        return work if in_order else replace(work, columns=self.ops.turned_order(self._chain(n), work.rows))

    def _with_band(self, steps: list[Step], n: int, slots: tuple[int, ...]) -> list[Step]:
        numbers = BandNumbers(self._twiddles(n), self._first_pass(n)[1] * self.bin_bytes)
        return [self.ops.on_band(step, slots, numbers) for step in steps]

    def _on_window(self, step: Step, window: Window) -> Step:
        return step.with_numbers(band=step.numbers.band._replace(weights=window.weights))

    def _any_spectrum(self, n: int) -> Field:
        """The strides that every spectrum has, to a transform of `n` samples."""
        height, width = split(n)
        return Field(0, height, width * self.bin_bytes, self.asm.vector)

    def _rows_of(self, spectrum: Field, window: Window) -> Field:
        return replace(spectrum, offset=spectrum.offset + window.start * self.bin_bytes)

    def _chain(self, n: int) -> Chain:
        return dft_chain(split(n)[0], +1).after("turn")

    def _first_pass(self, n: int) -> tuple[int, int]:
        """Its radix, and the bins between two of a butterfly's rows."""
        radix = self._chain(n).passes[0].radix
        return radix, n // radix

    def _strips_in_cache(self, n: int) -> int:
        return max(1, SWEEP_BYTES // self.work(n).strip)

    def _columns(self, n: int) -> np.ndarray:
        """(strips, columns in a strip). The last strip may run past the width."""
        return np.arange(self.asm.strips(split(n)[1]) * self.asm.columns).reshape(-1, self.asm.columns)

    @once
    def _twiddles(self, n: int) -> int:
        """(strips, butterflies, rows, real and imaginary, columns)"""
        chain = self._chain(n)
        rows = chain.outputs[chain.passes[-1].slots]
        angles = 2 * np.pi / n * self._columns(n)[:, None, None, :] * rows[:, :, None]
        return self.asm.floats(np.stack([np.cos(angles), np.sin(angles)], 3))

    def _weighted(self, window: Window, band: Band) -> Window:
        """The table is (strips, butterflies, rows, columns)."""
        width = split(window.n)[1]
        values = np.pad(band.values, (band.start - window.start, window.stop - band.stop))
        by_row = values.reshape(len(window.slots), -1, width)
        padded = np.pad(by_row, [(0, 0), (0, 0), (0, -width % self.asm.columns)])
        in_strips = padded.reshape(*by_row.shape[:2], -1, self.asm.columns)
        return window._replace(weights=self.asm.floats(in_strips.transpose(2, 1, 0, 3)))


def _round_rows(rows: int) -> int:
    """Up to 1, 2, 3, 4, 6, 8, 12, 16 and so on, as each number of rows is a kernel."""
    power = 2 ** max(rows - 1, 0).bit_length()
    return power * 3 // 4 if 0 < rows <= power * 3 // 4 else power
