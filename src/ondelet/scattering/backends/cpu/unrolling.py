"""Emit a butterfly's straight-line program on vectors."""

from collections import deque
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from ondelet.native.simd import Complex, Int, Vector
from ondelet.scattering.backends.butterflies import Butterfly, butterfly, needed_values

# The rows in flight, in the order in which they get ready. A row is emitted when it is first
# called for: loading late and storing early is what lets a long butterfly fit the registers.
Rows = dict[int, Callable[[], Complex]]

_MOST_HELD_CONSTANTS = 6


class Dft(NamedTuple):
    """A short DFT, and the work that it can leave out. Values 2i and 2i + 1 are the parts of row i."""

    size: int
    sign: int
    zeros: frozenset[int]  # inputs that are known to be zero
    wanted: frozenset[int]  # outputs that are used

    @property
    def program(self) -> Butterfly:
        return butterfly(self.size, self.sign, self.zeros)


class Constants:
    """The factors of a kernel's DFTs. They come from a table, as LLVM would give c and −c a register each."""

    def __init__(self, table: Int, values: tuple[float, ...]) -> None:
        self.table, self.zero = table, table.f.constant(0)
        self.indices = {_key(value): index for index, value in enumerate(values)}
        # AVX-512 broadcasts from memory for free, which beats spilling data to make room for many constants.
        in_registers = table.f.vector_bytes < 64 or len(values) <= _MOST_HELD_CONSTANTS
        self.held = [table.spread(index=index) for index in range(len(values))] if in_registers else []

    def __getitem__(self, factor: float) -> Vector:
        index = self.indices[_key(factor)]
        size = self.held[index] if self.held else self.table.spread(index=index)
        return size if factor > 0 else -size


@cache
def constant_values(dfts: tuple[Dft, ...]) -> tuple[float, ...]:
    """The table for `Constants`."""
    sizes = {}
    for dft in dfts:
        operations, outputs = dft.program
        for *_, factor in (*operations, *outputs):
            sizes[_key(factor)] = abs(factor)
    return tuple(size for key, size in sizes.items() if key not in (0, 1))


def unroll(dft: Dft, rows: Rows, constants: Constants) -> Rows:
    """Each operation is emitted, in the program's order, when an output first needs it or a later one."""
    operations, outputs = dft.program
    inputs = 2 * dft.size
    pending = deque(index for index in sorted(needed_values(dft.program, dft.wanted)) if index >= inputs)
    results: dict[int, Vector] = {}

    def value(index: int) -> Vector:
        if index < inputs:
            return list(rows[index // 2]())[index % 2]
        while index not in results:
            current = pending.popleft()
            a, b, c = operations[current - inputs]
            x, y = value(a), value(b)
            results[current] = x + y if c == 1 else x - y if c == -1 else y.times_plus(constants[c], x)
            results[current].pin()
        return results[index]

    def output(part: int) -> Vector:
        index, factor = outputs[part]
        if part not in dft.wanted or _key(factor) == 0:
            return constants.zero
        if _key(factor) == 1:
            return value(index) if factor > 0 else -value(index)
        return value(index) * constants[factor]

    def row(i: int) -> Complex:
        return Complex(output(2 * i), output(2 * i + 1))

    ready_after = {part // 2: outputs[part] for part in sorted(dft.wanted, key=outputs.__getitem__)}
    return {i: cache(partial(row, i)) for i in sorted(ready_after, key=ready_after.__getitem__)}


def _key(factor: float) -> float:
    """The same for factors that differ only in their sign or their last bits."""
    return round(abs(factor), 12)
