"""The native kernels that only the 1-D transform has. They take lengths from the job, so a program serves any."""

from dataclasses import dataclass
from typing import NamedTuple

from ondelet.native.records import Word, read_record, record_bytes
from ondelet.native.simd import Complex, Function
from ondelet.scattering.backends.cpu.kernels import Copy, Extent, StepKernel, StepView, load_backwards
from ondelet.scattering.backends.cpu.records import Cut, Frame, Piece, Pieces


@dataclass(frozen=True)
class Pad(Copy):
    """`Copy` the task's block of the padded signals in, piece by piece. The source's imaginary parts are scratch."""

    def emit(self, f: Function) -> None:
        step = StepView(f, Extent)
        address = step.frame.word(Frame.PIECES)
        framing, sample_bytes = read_record(Pieces, address), f.vector_bytes // self.columns
        block_start = step.frame.word(Frame.BLOCK) * framing.hop
        for _, block, _, signals in step.strips():
            # In order, as each piece overwrites what the last one spilled past its end.
            for index in f.range(0, framing.pieces):
                piece = read_record(Piece, address + record_bytes(Pieces) + index * record_bytes(Piece))
                start = block_start.max(piece.place)
                stop = (block_start + framing.size).min(piece.place + piece.stop - piece.start)
                numbers = self.Numbers(length=(stop - start).max(0), plane_bytes=framing.plane_length * f.float_bytes)
                inside = block.real + (start - block_start) * sample_bytes
                with f.only_if(piece.backwards - 1):
                    first = piece.start + start - piece.place
                    self.copy_row(step.frame, inside, signals.real.floats_on(first), None, numbers)
                with f.only_if(piece.backwards):
                    first = piece.stop - (stop - piece.place)
                    self.copy_row(step.frame, block.imag, signals.real.floats_on(first), None, numbers)
                    last = block.imag + (numbers.length - 1) * sample_bytes
                    for offset in f.range(0, numbers.length * sample_bytes, f.vector_bytes):
                        (inside + offset).store(load_backwards(last - offset, self.columns))
            (block.real + step.numbers.bytes).store(f.constant(0))


@dataclass(frozen=True)
class Crop(Copy):
    """`Copy` the part of the task's block that one of the job's `Cut`s selects."""

    class Which(NamedTuple):
        cut: Word

    def emit(self, f: Function) -> None:
        step = StepView(f, self.Which)
        cut = read_record(Cut, step.frame.word(Frame.CUTS) + step.numbers.cut * record_bytes(Cut))
        block_start = step.frame.word(Frame.BLOCK) * cut.hop
        start = block_start.max(cut.first)
        stop = (block_start + cut.hop).min(cut.first + cut.length)
        numbers = self.Numbers(length=(stop - start).max(0), plane_bytes=cut.plane_length * f.float_bytes)
        for _, source, target, side in step.strips():
            inside = source.real + (cut.margin + start - block_start) * (f.vector_bytes // self.columns)
            outside = side.real.floats_on(cut.offset + start - cut.first)
            self.copy_row(step.frame, inside, outside, target.real, numbers)


@dataclass(frozen=True)
class Separate(StepKernel):
    """From the spectrum Z of a + i·b (the source), those of the real signals a and b (target and side); or the adjoint.

    2A[k] = Z[k] + conj Z[−k] and 2i·B[k] = Z[k] − conj Z[−k]. Each operand points at its bin 0.
    """

    columns: int
    adjoint: bool

    class Numbers(NamedTuple):
        start: Word  # in bytes from bin 0
        stop: Word

    def emit(self, f: Function) -> None:
        step = StepView(f, self.Numbers)
        half = f.constant(0.5)
        for _, pair, first, second in step.strips():
            for k in f.range(step.numbers.start, step.numbers.stop, f.vector_bytes):
                if self.adjoint:
                    a = first.load(k) + first.load_opposite(k * -1, self.columns)
                    b = second.load(k) + second.load_opposite(k * -1, self.columns)
                    pair.store(k, Complex(a.real - b.imag, a.imag + b.real).scaled(half))
                else:
                    z, opposite = pair.load(k), pair.load_opposite(k * -1, self.columns)
                    first.store(k, (z + opposite).scaled(half))
                    second.store(k, Complex(z.imag - opposite.imag, opposite.real - z.real).scaled(half))
