"""The spectrum of a real 2-D field: how it lies in memory, and how it is made from a DFT of half the width."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ondelet.native.records import Word
from ondelet.native.simd import Complex, Function, Int
from ondelet.scattering.backends.cpu.assembler import Assembler, Field, Step
from ondelet.scattering.backends.cpu.chains import Indices
from ondelet.scattering.backends.cpu.kernels import StepKernel, StepView, Strip
from ondelet.scattering.backends.cpu.operations import Operations

_SPARE_VECTORS = 128  # the fewest that a spectrum has


class Spectrum(NamedTuple):
    """A field in which each half of the columns starts a strip. Spare vectors for `taps` follow the strips."""

    field: Field
    width: int
    half_bytes: int  # between its halves
    size: int  # in bytes, with the spare vectors

    @classmethod
    def reserve(cls, asm: Assembler, name: str, rows: int, width: int) -> Self:
        in_half = asm.strips(width // 2)
        strips = 2 * in_half + -(-_SPARE_VECTORS // rows)
        field = asm.field(name, rows, strips * asm.columns, 2)
        return cls(field, width, in_half * field.strip, strips * field.strip)

    def locate(self, columns: Indices, asm: Assembler) -> tuple[Indices, Indices]:
        """The strip of each of `columns`, and its lane in that strip."""
        half, column = np.divmod(columns, self.width // 2)
        strip, lane = np.divmod(column, asm.columns)
        return half * (self.half_bytes // self.field.strip) + strip, lane


def strips_with_spares(rows: int) -> int:
    """How many strips of so many rows can have a spare vector for each row at the same time."""
    return max(1, _SPARE_VECTORS // rows)


def unpack(ops: Operations, packed: Field, spectrum: Spectrum, adjoint: bool) -> list[int]:
    """The sweeps of `Unpack`, from `packed` to the spectrum or back."""
    asm, field, half = ops.asm, spectrum.field, spectrum.width // 2
    strips, (last_strip, lane) = asm.strips(half), divmod(half, asm.columns)
    columns = np.arange(strips * asm.columns).reshape(strips, -1)
    twiddles = -1j * np.exp(-1j * np.pi * columns / half)
    table = asm.floats(np.stack([twiddles.real, twiddles.imag], 1))
    numbers = Unpack.Numbers(field.rows, last_strip, spectrum.half_bytes, table)
    source, target = (field, packed) if adjoint else (packed, field)

    sweeps = []
    for part in filter(None, [range(1), range(1, strips)]):
        kernel = Unpack(asm.columns, adjoint, lane, is_first=part.start == 0)
        sweeps.append(asm.sweep(part, [Step(kernel, numbers, source, target)]))
    if asm.columns > 1 and not adjoint:
        # A tap that straddles two strips reaches into the gap between them, and 0 · NaN is not 0.
        sweeps.append(asm.sweep(2 * strips, [ops.clear_spare(field, field.strip - field.rows * field.row)]))
    return sweeps


@dataclass(frozen=True)
class Unpack(StepKernel):
    """From the DFT Z of (even columns + i · odd columns), twice the DFT X of the real field; or the adjoint.

    With h half the width, a = Z[k], b = conj Z[−k] and t = −i·exp(−πik/h):
    2X[k] = (a + b) + t(a − b) and 2X[k + h] = (a + b) − t(a − b). Each half of X starts a strip.
    """

    columns: int
    adjoint: bool
    lane: int  # h modulo `columns`
    is_first: bool  # only the first strip has a column, 0, whose opposite wraps round

    class Numbers(NamedTuple):
        rows: Word
        last_strip: Word  # h // `columns`
        half_bytes: Word  # between the halves of X
        twiddles: Word  # t: for each strip, its columns' real parts and then their imaginary parts

    def emit(self, f: Function) -> None:
        step = StepView(f, self.Numbers)
        numbers, row_bytes, strip_bytes = step.numbers, 2 * f.vector_bytes, step.operands[0].strip
        half = numbers.half_bytes
        for strip, source, target, _ in step.strips():
            t = Complex(*(numbers.twiddles.spread(self.columns, strip * 2 + part) for part in range(2)))
            # From this strip, to the two that hold the columns h − k.
            near = (numbers.last_strip - strip * 2) * strip_bytes
            far = (near - strip_bytes).max(strip * strip_bytes * -1)

            for row in f.range(0, numbers.rows):
                here, there = row * row_bytes, (numbers.rows - row) * row.min(1) * row_bytes
                if self.adjoint:
                    low = source.load(here) + self.opposites(source, there + half, near, far, there)
                    high = source.load(here + half) + self.opposites(source, there, near, far, there + half)
                    target.store(here, low + high + (low - high) * t.conjugate())
                else:
                    a, b = source.load(here), self.opposites(source, there, near, far, there)
                    even, odd = a + b, (a - b) * t
                    target.store(here, even + odd)
                    target.store(here + half, even - odd)

    def opposites(self, source: Strip, row: Int, near: Int, far: Int, wrapped_row: Int) -> Complex:
        """The conjugates of a row's columns h − k. Its column h is column 0 of `wrapped_row`."""
        lanes = row.f.lanes
        planes = lanes // self.columns
        backwards = [
            (self.lane - lane // planes) % (2 * self.columns) * planes + lane % planes for lane in range(lanes)
        ]
        with_first = [lane + lanes * (lane < planes) for lane in range(lanes)]
        parts = []
        for part in source:
            x = (part + row + near).load().shuffle(backwards, (part + row + far).load())
            parts.append(x.shuffle(with_first, (part + wrapped_row).load()) if self.is_first else x)
        return Complex(*parts).conjugate()
