"""Lay out fields in scratch memory, and encode steps and sweeps for the native worker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ondelet.native.compiler import Compiler, Kernel
from ondelet.native.memory import aligned_zeros
from ondelet.native.records import WORD_BYTES, words
from ondelet.scattering.backends.cpu.chains import NOWHERE, Indices
from ondelet.scattering.backends.cpu.records import Frame, Operand, Program, StepHeader, Sweep

SWEEP_BYTES = 16 * 1024  # local fields of one group of strips: a share of any L1 cache


@dataclass(frozen=True, eq=False)
class Field:
    """A 2-D array of vectors. Strides are in bytes. Row `rows` exists too, and takes unwanted results.

    A *local* field holds only the strips that a sweep is working on. When an FFT has left them shuffled,
    `order` says where each row lies, and `columns` which column lies at each place.
    """

    buffer: int
    rows: int
    row: int
    strip: int
    imag: int = 0
    offset: int = 0
    local: bool = False
    order: Indices | None = None
    columns: Indices | None = None

    def sources(self, rows: Indices) -> Indices:
        rows = np.where((rows == NOWHERE) | (rows >= self.rows), 0, rows)
        return (rows if self.order is None else self.order[rows]) * self.row

    def targets(self, rows: Indices) -> Indices:
        return np.where(rows == NOWHERE, self.rows, rows) * self.row

    def columns_at(self, places: Indices) -> Indices:
        if self.columns is None:
            return places
        return np.concatenate([self.columns, places[len(self.columns) :]])

    def paired(self) -> Field:
        """A real field as a complex one: even rows + i · odd rows."""
        return replace(self, rows=self.rows // 2, row=2 * self.row, imag=self.row)

    def by_row(self, shift: int = 0) -> Field:
        """For kernels whose strips are rows, starting `shift` bytes along the row."""
        return replace(self, strip=self.row, offset=self.offset + shift)

    def part(self, index: int) -> Field:
        """The real parts (0) or the imaginary parts (1), as a real field."""
        return replace(self, offset=self.offset + index * self.imag)

    def operand(self) -> Operand:
        return Operand(self.buffer, self.offset, self.imag, self.strip, advance=0 if self.local else self.strip)


@dataclass(frozen=True, eq=False)
class Step:
    kernel: Kernel
    numbers: Any  # the kernel's own record
    source: Field | None = None
    target: Field | None = None
    side: Field | None = None

    @property
    def fields(self) -> tuple[Field | None, ...]:
        return self.source, self.target, self.side

    def with_numbers(self, **changes: Any) -> Step:
        return replace(self, numbers=self.numbers._replace(**changes))


class Assembler:
    """Owns the tables that encoded steps point to, and records the scratch memory that they need."""

    def __init__(self, compiler: Compiler, columns: int, dtype: str) -> None:
        self.compiler, self.columns, self.dtype = compiler, columns, dtype
        self.vector, self.float_bytes = compiler.vector_bytes, np.dtype(dtype).itemsize
        self.column_bytes = self.vector // columns
        self.planes = self.column_bytes // self.float_bytes
        self.scratch_bytes: list[int] = []
        self._buffers: dict[str, int] = {}
        self._tables: list[NDArray[np.generic]] = []

    def strips(self, columns: int) -> int:
        return -(-columns // self.columns)

    def field(self, name: str, rows: int, columns: int, parts: int) -> Field:
        """Strip after strip. Fields of one name share memory."""
        field = replace(self.local(name, rows, parts), local=False)
        self._reserve(field.buffer, field.strip * (self.strips(columns) + 2))
        return field

    def local(self, name: str, rows: int, parts: int) -> Field:
        row = parts * self.vector
        # An odd number of rows keeps neighbouring strips out of each other's cache sets.
        return Field(self._buffer(name), rows, row, (self._room(rows) | 1) * row, self.vector, local=True)

    def flat(self, name: str, size: int) -> Field:
        """`size` bytes, whose strips are its vectors."""
        field = Field(self._buffer(name), 1, 0, self.vector)
        self._reserve(field.buffer, size)
        return field

    def staging(self, rows: int, columns: int) -> Field:
        """Row after row without gaps, as `Copy` wants them."""
        field = Field(self._buffer("staging"), rows, self.strips(columns) * self.vector, self.vector)
        self._reserve(field.buffer, field.row * self._room(rows) + self.planes * self.vector)
        return field

    def table(self, values: ArrayLike, dtype: DTypeLike) -> int:
        """The address of a lasting, aligned copy of `values`."""
        source = np.asarray(values)
        table = aligned_zeros(source.size * np.dtype(dtype).itemsize).view(dtype)
        table[:] = source.ravel()
        self._tables.append(table)
        return table.ctypes.data

    def floats(self, values: ArrayLike) -> int:
        """A `table` of the kernels' floats."""
        return self.table(values, self.dtype)

    def sweep(self, strips: int | range, steps: Sequence[Step], most_together: int | None = None) -> int:
        """Encode steps that run in turn on each group of strips, while it is in the cache."""
        strips = range(strips) if isinstance(strips, int) else strips
        fitting = self._reserve_locals(len(strips), steps)
        together = min(most_together or fitting, fitting)
        encoded = [self._step_words(step) for step in steps]
        longest = max(map(len, encoded))
        memory = words(Sweep(len(steps), longest * WORD_BYTES, strips.start, strips.stop, together))
        for step_words in encoded:
            memory += step_words + [0] * (longest - len(step_words))
        return self.table(memory, np.int64)

    def programs(self, programs: Sequence[Sequence[int]]) -> int:
        """Encode lists of sweeps."""
        records = [Program(len(sweeps), self.table(sweeps, np.int64)) for sweeps in programs]
        return self.table(records, np.int64)

    def _step_words(self, step: Step) -> list[int]:
        operands = [field.operand() if field else Operand() for field in step.fields]
        header = StepHeader(self.compiler.address(step.kernel, self.dtype), *operands)
        return words(header) + words(step.numbers)

    def _reserve_locals(self, strips: int, steps: Sequence[Step]) -> int:
        """Make room for the local fields of a group of strips, and return the size of the group."""
        strip_bytes = set()
        for step in steps:
            strip_bytes |= {(field.buffer, field.strip) for field in step.fields if field and field.local}
        if not strip_bytes:
            return strips
        most = max(1, SWEEP_BYTES // sum(size for _, size in strip_bytes))
        groups = -(-strips // most)
        together = -(-strips // groups)
        for buffer, size in strip_bytes:
            self._reserve(buffer, size * together)
        return together

    def _room(self, rows: int) -> int:
        return max(self.strips(rows) * self.columns, rows + 2)

    def _buffer(self, name: str) -> int:
        if name not in self._buffers:
            self._buffers[name] = Frame.FIRST_SCRATCH + len(self.scratch_bytes)
            self.scratch_bytes.append(0)
        return self._buffers[name]

    def _reserve(self, buffer: int, size: int) -> None:
        if size >= 2**31:
            raise OverflowError(f"A field of {size:,} bytes is beyond the kernels' 32-bit offsets.")
        index = buffer - Frame.FIRST_SCRATCH
        self.scratch_bytes[index] = max(self.scratch_bytes[index], size)
