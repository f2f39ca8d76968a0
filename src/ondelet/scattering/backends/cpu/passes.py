"""The kernel that does most of the work: one pass of an FFT, fused with what comes before and after."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from ondelet.native.memory import CACHE_LINE
from ondelet.native.records import Word
from ondelet.native.simd import Complex, Function, Int, Vector
from ondelet.scattering.backends.butterflies import butterfly
from ondelet.scattering.backends.cpu.kernels import StepKernel, StepView, Strip, transpose
from ondelet.scattering.backends.cpu.unrolling import Constants, Dft, Rows, constant_values, unroll

_SIGNS = {"dft": -1, "idft": +1}
_MULTIPLYING_STAGES = ("twiddle", "scale", "mask", "rader")  # each has a row of factors
TAPS_AHEAD = 48  # how far a prefetching kernel reads past the tap at hand, so also past the last one
BAND_STAGES = frozenset(["load_band", "gather", "store_band", "accumulate", "turn", "turn_back"])


class Taps(NamedTuple):
    """A wavelet, for the stages "fold" and "unfold". Each table goes by strip, butterfly, row and tap."""

    offsets: Word = 0  # int32
    weights: Word = 0  # one for each column


class BandNumbers(NamedTuple):
    """For the `BAND_STAGES`. Each table goes by strip, butterfly and row, and has a float for each column."""

    twiddles: Word = 0  # real parts, then imaginary parts
    row_bytes: Word = 0  # between the rows of the band
    weights: Word = 0


@dataclass(frozen=True)
class Butterflies(StepKernel):
    """`radix` rows at a time flow through `stages`, which are "dft", "idft" and the methods of `_Flow`."""

    radix: int
    stages: tuple[str, ...]
    columns: int = 1
    taps: int = 0  # of each row, in "fold" and "unfold"
    prefetch: bool = False  # the taps' weights, and the spectrum that they point into
    runs: tuple[int, int] = (1, 1)  # so many rows of the source, and of the target, lie end to end and share an offset
    band: tuple[int, ...] = ()  # for each row of a band of a 1-D spectrum, the row of the butterfly that it aliases to

    written_with = (*StepKernel.written_with, butterfly, unroll)

    class Numbers(NamedTuple):
        butterflies: Word
        offsets: Word  # int32, for each butterfly its source, target and side rows
        factors: Word = 0  # complex, for each butterfly a row for each stage that multiplies
        constants: Word = 0  # `constants()`
        taps: Taps = Taps()
        band: BandNumbers = BandNumbers()

    def dft(self, position: int) -> Dft:
        """The one at that place in `stages`."""
        before, stage, after = self.stages[position - 1 : position + 2]
        size = self.radix - 1 if "rader" in self.stages else self.radix
        every = frozenset(range(2 * size))
        real = frozenset(range(0, 2 * size, 2))
        in_band = frozenset(value for value in every if value // 2 in self.band)
        given = {"load_real": real, "modulus": real, "load_band": in_band, "gather": in_band}.get(before, every)
        wanted = {"store_real": real, "store_band": in_band, "accumulate": in_band}.get(after, every)
        return Dft(size, _SIGNS[stage], every - given, wanted)

    def constants(self) -> tuple[float, ...]:
        return constant_values(tuple(self.dft(i) for i, stage in enumerate(self.stages) if stage in _SIGNS))

    def emit(self, f: Function) -> None:
        step = StepView(f, self.Numbers)
        constants = Constants(step.numbers.constants, self.constants())
        for strip, *operands in step.strips():
            for index in f.range(0, step.numbers.butterflies):
                flow = _Flow(self, step, strip, index, operands)
                rows: Rows = {}
                for position, stage in enumerate(self.stages):
                    if stage in _SIGNS:
                        dft = self.dft(position)
                        rows = unroll(dft, rows, constants) | {i: rows[i] for i in range(dft.size, self.radix)}
                    else:
                        rows = getattr(flow, stage)(rows)


class _Flow:
    """The stages of one butterfly."""

    def __init__(
        self, kernel: Butterflies, step: StepView[Butterflies.Numbers], strip: Int, index: Int, operands: list[Strip]
    ) -> None:
        self.kernel, self.radix, self.columns = kernel, kernel.radix, kernel.columns
        self.f, self.zero = step.f, step.f.constant(0)
        self.source, self.target, self.side = operands
        numbers = step.numbers
        self.band, self.offsets = numbers.band, numbers.offsets + index * (3 * 4 * self.radix)
        factor_rows = sum(stage in _MULTIPLYING_STAGES for stage in kernel.stages)
        self.factors = numbers.factors.floats_on(index * (factor_rows * 2 * self.radix))
        self.number = strip * numbers.butterflies + index  # among all the butterflies of the sweep
        first_tap = self.number * (self.radix * kernel.taps)
        self.tap_offsets = numbers.taps.offsets + first_tap * 4
        self.tap_weights = numbers.taps.weights.floats_on(first_tap * self.columns)
        self.run_starts: dict[tuple[int, int], Int] = {}

    def load(self, _: Rows) -> Rows:
        return self._rows(lambda i: self._row(0, i).load(0))

    def load_real(self, _: Rows) -> Rows:
        return self._rows(lambda i: Complex((self.source.real + self._offset(0, i)).load(), self.zero))

    def store(self, rows: Rows) -> None:
        for i, row in rows.items():
            z = row()
            self._row(1, i).store(0, z)

    def store_real(self, rows: Rows) -> None:
        for i, row in rows.items():
            z = row()
            (self.target.real + self._offset(1, i)).store(z.real)

    def add(self, rows: Rows) -> Rows:
        return _each(rows, lambda i, z: z + self.side.load(self._offset(2, i)))

    def scale(self, rows: Rows) -> Rows:
        factors = self._next_factors()
        return _each(rows, lambda i, z: z * _complex(factors, i))

    def twiddle(self, rows: Rows) -> Rows:
        """`scale` where the first factor is 1."""
        return self.scale(rows) | {0: rows[0]}

    def mask(self, rows: Rows) -> Rows:
        """`scale` by 1 or 0, where 0 gives zero whatever stale value the slot held."""
        factors = self._next_factors()

        def masked(i: int, z: Complex) -> Complex:
            keep = _complex(factors, i).real
            return Complex(*(part.where(keep, ">", 0, self.zero) for part in z))

        return _each(rows, masked)

    def rader(self, rows: Rows) -> Rows:
        """`scale`, but the last row is no part of the DFTs on either side: its factor, 1 or 0, couples it to row 0."""
        last = self.radix - 1
        coupling, scaled = _complex(self.factors, last).real, self.scale(rows)
        return scaled | {
            0: cache(lambda: rows[last]().times_plus(coupling, scaled[0]())),
            last: cache(lambda: (rows[last]() + rows[0]()).scaled(coupling)),
        }

    def keep(self, rows: Rows) -> Rows:
        """Also store each row in the side operand."""

        def kept(i: int, z: Complex) -> Complex:
            self.side.store(self._offset(2, i), z)
            return z

        return _each(rows, kept)

    def modulus(self, rows: Rows) -> Rows:
        return _each(rows, lambda _, z: Complex(z.squared_norm().sqrt(), self.zero))

    def second_modulus(self, rows: Rows) -> Rows:
        """The side operand + i · the modulus."""
        return _each(rows, lambda i, z: Complex((self.side.real + self._offset(2, i)).load(), z.squared_norm().sqrt()))

    def phase(self, rows: Rows) -> Rows:
        """The adjoint of the modulus at z: g · z / |z|, with g from the side operand."""
        smallest = 8 * float(self.f.limits.tiny)  # below this square a modulus counts as zero, and has no phase

        def pull_back(i: int, z: Complex) -> Complex:
            square = z.squared_norm()
            gain = (self.side.real + self._offset(2, i)).load() * square.inverse_sqrt()
            return z.scaled(gain.where(square, ">", smallest, self.zero))

        return _each(rows, pull_back)

    def fold(self, _: Rows) -> Rows:
        """Multiply the source spectrum by a wavelet and add up what aliases onto each row."""

        def row(i: int) -> Complex:
            taps = self._taps(i, self.source)
            offset, weight = next(taps)
            total = self.source.load(offset).scaled(weight)
            for offset, weight in taps:
                total = self.source.load(offset).times_plus(weight, total)
            total.pin()
            return total

        return self._rows(row)

    def unfold(self, rows: Rows) -> None:
        """The adjoint of `fold`, added to the target spectrum."""
        for i, row in rows.items():
            z = row()
            for offset, weight in self._taps(i, self.target):
                self.target.add_scaled(offset, z, weight)

    def load_band(self, _: Rows) -> Rows:
        """The rows of a band of the source, each added to the row that it aliases to."""
        return self._band_rows(weighted=False)

    def gather(self, _: Rows) -> Rows:
        """`load_band`, times a filter."""
        return self._band_rows(weighted=True)

    def store_band(self, rows: Rows) -> None:
        # Upwards, as a vector wider than a row spills into the next.
        for row, slot in enumerate(self.kernel.band):
            z = rows[slot]()
            self.target.store(self._band_offset(1, row), z)

    def accumulate(self, rows: Rows) -> None:
        """The adjoint of `gather`, added to the target."""
        for row, slot in enumerate(self.kernel.band):
            z, offset = rows[slot](), self._band_offset(1, row)
            self.target.add_scaled(offset, z, self._band_weight(row))

    def turn(self, rows: Rows) -> Rows:
        """Multiply by twiddles that differ from column to column."""
        return _each(rows, lambda i, z: z * self._column_twiddle(i))

    def turn_back(self, rows: Rows) -> Rows:
        return _each(rows, lambda i, z: z * self._column_twiddle(i).conjugate())

    def transpose(self, rows: Rows) -> Rows:
        """Turn each square block of `columns` rows, as the kernel `Transpose` would in a pass of its own."""

        @cache
        def block(first: int) -> list[Complex]:
            members = [rows[i]() for i in range(first, first + self.columns)]
            real = transpose([z.real for z in members], self.f.lanes)
            imag = transpose([z.imag for z in members], self.f.lanes)
            return list(map(Complex, real, imag))

        return self._rows(lambda i: block(i - i % self.columns)[i % self.columns])

    def _next_factors(self) -> Int:
        factors: Int = self.factors
        self.factors = factors.floats_on(2 * self.radix)
        return factors

    def _band_rows(self, weighted: bool) -> Rows:
        def total(slot: int) -> Complex:
            result = None
            for row in (row for row, alias in enumerate(self.kernel.band) if alias == slot):
                z = self.source.load(self._band_offset(0, row))
                if not weighted:
                    result = result + z if result else z
                else:
                    weight = self._band_weight(row)
                    result = z.times_plus(weight, result) if result else z.scaled(weight)
            return result or Complex(self.zero, self.zero)

        return self._rows(total)

    def _band_offset(self, operand: int, row: int) -> Int:
        return self._offset(operand, 0) + self.band.row_bytes * row

    def _band_weight(self, row: int) -> Vector:
        weights: Int = self.band.weights.floats_on(self.number * (len(self.kernel.band) * self.columns))
        return weights.spread(self.columns, row)

    def _column_twiddle(self, row: int) -> Complex:
        twiddles: Int = self.band.twiddles.floats_on(self.number * (2 * self.radix * self.columns))
        return Complex(twiddles.spread(self.columns, 2 * row), twiddles.spread(self.columns, 2 * row + 1))

    def _rows(self, row: Callable[[int], Complex]) -> Rows:
        return {i: cache(partial(row, i)) for i in range(self.radix)}

    def _offset(self, operand: int, row: int) -> Int:
        return self.offsets.offset(operand * self.radix + row)

    def _row(self, operand: int, row: int) -> Strip:
        """A complex row of the source (0) or of the target (1)."""
        strip, run, vector = (self.source, self.target)[operand], self.kernel.runs[operand], self.f.vector_bytes
        if run == 1:
            offset = self._offset(operand, row)
            return Strip(strip.real + offset, strip.imag + offset)
        first = row - row % run
        if (operand, first) not in self.run_starts:
            self.run_starts[operand, first] = strip.real + self._offset(operand, first)
        real = self.run_starts[operand, first] + (row - first) * 2 * vector
        return Strip(real, real + vector)

    def _taps(self, row: int, spectrum: Strip) -> Iterator[tuple[Int, Vector]]:
        for tap in range(row * self.kernel.taps, (row + 1) * self.kernel.taps):
            if self.kernel.prefetch:
                self._prefetch(tap, spectrum)
            yield self.tap_offsets.offset(tap), self.tap_weights.spread(self.columns, tap)

    def _prefetch(self, tap: int, spectrum: Strip) -> None:
        row = spectrum.real + self.tap_offsets.offset(tap + TAPS_AHEAD)
        for line in range(0, 2 * self.f.vector_bytes, CACHE_LINE):
            (row + line).prefetch()
        if tap * self.columns * self.f.float_bytes % CACHE_LINE == 0:
            self.tap_weights.floats_on((tap + TAPS_AHEAD) * self.columns).prefetch()


def _complex(table: Int, row: int) -> Complex:
    return Complex(table.spread(index=2 * row), table.spread(index=2 * row + 1))


def _each(rows: Rows, function: Callable[[int, Complex], Complex]) -> Rows:
    return {i: cache(lambda i=i, row=row: function(i, row())) for i, row in rows.items()}
