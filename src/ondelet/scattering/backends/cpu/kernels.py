"""What all native kernels share, and those that only move data. They are Python that emits LLVM.

A vector holds `columns` neighbouring columns of `lanes // columns` planes, the plane varying
fastest. A *strip* is one such vector from every row. All arithmetic runs down strips, lane by lane;
data moves between lanes only by the shuffles that a kernel spells out.

A kernel knows no size. It reads its operands from its *step*, and offsets and constants from the
step's `Numbers`, a record that each kernel declares.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ondelet.native.compiler import Kernel
from ondelet.native.records import Word, read_record, record_bytes
from ondelet.native.simd import Complex, Function, Int, Vector, deinterleave, interleave
from ondelet.scattering.backends.cpu.records import Frame, StepHeader


class Strip(NamedTuple):
    real: Int
    imag: Int

    def load(self, offset: Int | int) -> Complex:
        return Complex((self.real + offset).load(), (self.imag + offset).load())

    def load_opposite(self, offset: Int, columns: int) -> Complex:
        """The conjugates of the column at `offset`, then of those before it."""
        return Complex(load_backwards(self.real + offset, columns), -load_backwards(self.imag + offset, columns))

    def store(self, offset: Int | int, z: Complex) -> None:
        (self.real + offset).store(z.real)
        (self.imag + offset).store(z.imag)

    def add_scaled(self, offset: Int, z: Complex, weight: Vector) -> None:
        self.store(offset, z.times_plus(weight, self.load(offset)))


class StepView[Record: tuple[Any, ...]]:
    """A kernel's view of its arguments: a step, the frame, and a group of strips."""

    def __init__(self, f: Function, numbers: type[Record]) -> None:
        self.f = f
        address, self.frame, self.first, self.count = f.arguments
        header = read_record(StepHeader, address)
        self.numbers = read_record(numbers, address + record_bytes(StepHeader))
        self.operands = header.source, header.target, header.side
        self.bases = [self.frame.word(o.buffer) + o.offset + self.first * o.advance for o in self.operands]

    def strips(self) -> Iterator[tuple[Int, Strip, Strip, Strip]]:
        """Loop over the group: each strip's number, source, target and side."""
        for index in self.f.range(0, self.count):
            strips = []
            for base, operand in zip(self.bases, self.operands, strict=True):
                real = base + index * operand.strip
                strips.append(Strip(real, real + operand.imag))
            source, target, side = strips
            yield self.first + index, source, target, side


@dataclass(frozen=True)
class StepKernel(Kernel):
    """A kernel that the worker calls with a step."""

    written_with: ClassVar[tuple[Callable[..., object], ...]] = (StepView, StepHeader, read_record)


@dataclass(frozen=True)
class Transpose(StepKernel):
    """Turn square blocks of `columns` rows."""

    columns: int
    parts: int

    class Numbers(NamedTuple):
        blocks: Word
        source_rows: Word  # int32 offsets, by block
        target_rows: Word  # int32 offsets, by strip
        target_block_bytes: Word

    def emit(self, f: Function) -> None:
        step = StepView(f, self.Numbers)
        numbers, size = step.numbers, self.columns
        for strip, source, target, _ in step.strips():
            for block in f.range(0, numbers.blocks):
                reads, writes = numbers.source_rows + block * (4 * size), numbers.target_rows + strip * (4 * size)
                for part in range(self.parts):
                    rows = [(source[part] + reads.offset(i)).load() for i in range(size)]
                    corner = target[part] + block * numbers.target_block_bytes
                    for i, row in enumerate(transpose(rows, f.lanes)):
                        (corner + writes.offset(i)).store(row)


@dataclass(frozen=True)
class Copy(StepKernel):
    """Between the rows of separate planes (the side operand) and interleaved rows (the source).

    Its strips are rows. Planes past the last one repeat it, so their lanes read and write its values.
    """

    columns: int
    outward: bool
    scaled: bool = False  # on the way out, by the vector at the target

    class Numbers(NamedTuple):
        length: Word  # of a row, in floats
        plane_bytes: Word

    def emit(self, f: Function) -> None:
        step = StepView(f, self.Numbers)
        for _, source, target, side in step.strips():
            self.copy_row(step.frame, source.real, side.real, target.real, step.numbers)

    def copy_row(self, frame: Int, inside: Int, outside: Int, scale: Int | None, numbers: Numbers) -> None:
        f = frame.f
        count = f.lanes // self.columns
        planes = [frame.word(Frame.LAST_PLANE).min(i) * numbers.plane_bytes for i in range(count)]
        factor = scale.load() if scale and self.scaled else None

        def copy(start: Int, tail: Int | None) -> None:
            vectors = [inside.floats_on(start * count) + i * f.vector_bytes for i in range(count)]
            rows = [outside.floats_on(start) + plane for plane in planes]
            if self.outward:
                values = [vector.load() * factor if factor else vector.load() for vector in vectors]
                for row, x in zip(rows, deinterleave(values), strict=True):
                    row.store(x) if tail is None else row.store_first(tail, x)
            else:
                values = [row.load() if tail is None else row.load_first(tail) for row in rows]
                for vector, x in zip(vectors, interleave(values), strict=True):
                    vector.store(x)

        whole = numbers.length - numbers.length % f.lanes
        for start in f.range(0, whole, f.lanes):
            copy(start, None)
        for start in f.range(whole, numbers.length, f.lanes):
            copy(start, numbers.length - whole)


class Extent(NamedTuple):
    bytes: Word


@dataclass(frozen=True)
class Normalise(StepKernel):
    """Divide each plane of the source by the power of two nearest below its peak, and store those at the target.

    That rounds nothing, and keeps the squares under the moduli inside the floats' range.
    """

    columns: int

    def emit(self, f: Function) -> None:
        step = StepView(f, Extent)
        size = f.vector_bytes
        for _, source, target, _ in step.strips():

            def keep_larger(index: Int, peaks: list[Vector], source: Strip = source) -> list[Vector]:
                return [peaks[0].larger((source.real + index * size).load().power_of_two_below())]

            (peak,) = f.accumulate(0, step.numbers.bytes // size, [f.constant(float(f.limits.tiny))], keep_larger)
            for bit in range(self.columns.bit_length() - 1):
                hop = f.lanes // self.columns << bit
                peak = peak.larger(peak.shuffle([lane ^ hop for lane in range(f.lanes)]))
            target.real.store(peak)
            inverse = f.constant(1) / peak
            for offset in f.range(0, step.numbers.bytes, size):
                (source.real + offset).store((source.real + offset).load() * inverse)


@dataclass(frozen=True)
class Clear(StepKernel):
    """Zero the target."""

    def emit(self, f: Function) -> None:
        step = StepView(f, Extent)
        for _, _, target, _ in step.strips():
            for offset in f.range(0, step.numbers.bytes, f.vector_bytes):
                (target.real + offset).store(f.constant(0))


def load_backwards(address: Int, columns: int) -> Vector:
    """The column at `address`, then those before it."""
    lanes = address.f.lanes
    planes = lanes // columns
    backwards = [(columns - 1 - lane // planes) * planes + lane % planes for lane in range(lanes)]
    return address.floats_on(planes - lanes).load().shuffle(backwards)


def transpose(rows: list[Vector], lanes: int) -> list[Vector]:
    """Swap each bit of the row number with the matching bit of the column number."""
    rows, planes = list(rows), lanes // len(rows)
    for position in range(len(rows).bit_length() - 1):
        bit = 1 << position
        hop = bit * planes
        low = [lanes + lane - hop if lane & hop else lane for lane in range(lanes)]
        high = [lanes + lane if lane & hop else lane + hop for lane in range(lanes)]
        for i in range(len(rows)):
            if not i & bit:
                rows[i], rows[i + bit] = rows[i].shuffle(low, rows[i + bit]), rows[i].shuffle(high, rows[i + bit])
    return rows
