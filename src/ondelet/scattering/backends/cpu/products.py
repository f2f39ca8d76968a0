"""Real matrices applied down strips: padding, and the low-pass in whichever of three forms is cheapest."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ondelet.scattering.backends.cpu.assembler import Field, Step
from ondelet.scattering.backends.cpu.chains import NOWHERE, Chain, Indices, convolution_chain
from ondelet.scattering.backends.cpu.operations import Operations
from ondelet.scattering.backends.cpu.product_kernels import Correlate, Product
from ondelet.scattering.plan2d import NEGLIGIBLE, Averaging

_BAND_ROWS = 4
_MOST_TAPS, _MOST_SLIDING_ROWS = 7, 10


class Sparse(NamedTuple):
    """A matrix of `shape`, as its non-zero entries."""

    shape: tuple[int, int]
    rows: Indices
    columns: Indices
    values: NDArray[np.float64]

    def transposed(self) -> Sparse:
        return Sparse(self.shape[::-1], self.columns, self.rows, self.values)


def average(ops: Operations, averaging: Averaging, source: Field, target: Field, adjoint: bool = False) -> list[Step]:
    """At fine levels the kernel is a narrow band. At the last it rings, as its spectrum is cropped."""
    kernel, positions = averaging.kernel, averaging.positions
    n, m = len(kernel), len(positions)
    if m == 1:
        row = Sparse((1, n), np.zeros(n, np.int64), np.arange(n), averaging.matrix()[0])
        return product(ops, row.transposed() if adjoint else row, source, target)

    phases = _phases(averaging, NEGLIGIBLE[ops.asm.dtype] / 2)
    blocks, rows = _mirrored_blocks(m, ops.asm.compiler.registers)
    costs = {_correlate: 0.6 * phases.weights.size * max(m, 8), _mirror: (1.3 * rows + 2) * blocks * (n // 2 + 1)}
    if positions[1] - positions[0] == 2:
        costs[_convolve] = _decimating_chain(averaging).cost()
    return min(costs, key=costs.__getitem__)(ops, averaging, source, target, adjoint)


class _Phases(NamedTuple):
    """y[i] = Σ weights[p, t] · x[start + p + stride · (i + t)], over the phases p and the taps t."""

    start: int
    weights: NDArray[np.float64]


def _phases(averaging: Averaging, negligible: float) -> _Phases:
    kernel, positions = averaging.kernel, averaging.positions
    n, stride = len(kernel), positions[1] - positions[0]
    lags = np.arange(n // 2, n // 2 - n, -1)
    live = np.flatnonzero(abs(kernel[lags]) > negligible * abs(kernel).max())
    lags = lags[live[0] : live[-1] + 1]
    weights = np.pad(kernel[lags], (0, -len(lags) % stride))
    return _Phases(positions[0] - lags[0], weights.reshape(-1, stride).T)


def _correlate(ops: Operations, averaging: Averaging, source: Field, target: Field, adjoint: bool) -> list[Step]:
    start, weights = _phases(averaging, NEGLIGIBLE[ops.asm.dtype] / 2)
    stride, length = weights.shape
    n, m = len(averaging.kernel), len(averaging.positions)
    count = n // stride if adjoint else m
    (runs, taps), (blocks, rows) = _even_split(length, _MOST_TAPS), _even_split(count, _MOST_SLIDING_ROWS)
    rows += rows % 2  # for fewer kernels
    weights = np.pad(weights, [(0, 0), (0, runs * taps - length)])
    outputs = _in_blocks(np.arange(count), blocks, rows)
    phase = np.arange(stride)[:, None, None]
    # (blocks, runs, the inputs of a run), counted in strides
    reads = np.arange(blocks)[:, None, None] * rows + np.arange(runs)[:, None] * taps + np.arange(rows + taps - 1)

    if adjoint:  # each phase has blocks of its own, and reads the cropped positions from a row of zeros
        inputs = np.tile(np.minimum((reads - (runs * taps - 1)) % count, m), (stride, 1, 1))
        weights = weights[:, ::-1].repeat(blocks, 0)
        outputs = np.where(outputs == NOWHERE, NOWHERE, (start + phase + stride * outputs) % n).reshape(-1, rows)
    else:
        inputs = ((start + phase + stride * reads[:, None]) % n).reshape(blocks, stride * runs, -1)
        weights = np.tile(weights, (blocks, 1))

    numbers = Correlate.Numbers(
        blocks=len(inputs),
        runs=inputs.shape[1],
        inputs=ops.asm.table(inputs * source.row, np.int32),
        weights=ops.asm.floats(weights),
        outputs=ops.asm.table(target.targets(outputs), np.int32),
    )
    step = Step(Correlate(rows, taps), numbers, source, target)
    return [ops.clear_spare(source, ops.asm.vector), step] if adjoint else [step]


def _mirror(ops: Operations, averaging: Averaging, source: Field, target: Field, adjoint: bool) -> list[Step]:
    positions, n = averaging.positions, len(averaging.kernel)
    rows, columns = np.arange(len(positions))[::-1], (positions[0] + positions[-1] - np.arange(n)) % n
    if adjoint:
        return _mirrored_product(ops, averaging.matrix().T, columns, rows, source, target)
    return _mirrored_product(ops, averaging.matrix(), rows, columns, source, target)


def product(ops: Operations, matrix: Sparse, source: Field, target: Field) -> list[Step]:
    """A sparse matrix, in blocks of rows that each read only the columns that they use."""
    height, width = matrix.shape
    blocks = -(-height // _BAND_ROWS)
    used, entry = np.unique(matrix.rows // _BAND_ROWS * width + matrix.columns, return_inverse=True)
    block, column = np.divmod(used, width)

    # The kernel reads columns in pairs, so a block with an odd count ends on a column of zeros.
    counts = np.bincount(block, minlength=blocks)
    starts = np.concatenate([[0], np.cumsum((counts + 1) // 2)])
    rank_in_block = np.arange(len(used)) - (np.cumsum(counts) - counts)[block]
    place = 2 * starts[block] + rank_in_block

    inputs = np.zeros(2 * starts[-1], np.int64)
    inputs[place] = column
    weights = np.zeros((2 * starts[-1], _BAND_ROWS))
    weights[place[entry], matrix.rows % _BAND_ROWS] = matrix.values
    outputs = _in_blocks(np.arange(height), blocks, _BAND_ROWS)[:, None].repeat(2, 1)
    return _product_step(ops, Product(_BAND_ROWS, False), starts, inputs, weights, outputs, source, target)


def _mirrored_product(
    ops: Operations, matrix: NDArray[np.float64], rows: Indices, columns: Indices, source: Field, target: Field
) -> list[Step]:
    """`rows` and `columns` give each index's opposite; an index may be its own."""
    outputs, inputs = _first_of_each_pair(rows), _first_of_each_pair(columns)
    blocks, size = _mirrored_blocks(2 * len(outputs), ops.asm.compiler.registers)
    outputs = _in_blocks(outputs, blocks, size)
    near = matrix[outputs[:, None], inputs[:, None]]
    far = matrix[outputs[:, None], columns[inputs, None]]
    share = np.where(inputs == columns[inputs], 0.25, 0.5)[:, None]
    weights = np.stack([(near + far) * share, (near - far) * share], 2)
    pairs = np.tile(np.stack([inputs, columns[inputs]], 1), (blocks, 1))
    outputs = np.stack([outputs, np.where(outputs == NOWHERE, NOWHERE, rows[outputs])], 1)
    starts = np.arange(blocks + 1) * len(inputs)
    return _product_step(ops, Product(size, True), starts, pairs, weights, outputs, source, target)


def _first_of_each_pair(opposites: Indices) -> Indices:
    return np.flatnonzero(np.arange(len(opposites)) <= opposites)


def _product_step(
    ops: Operations,
    kernel: Product,
    starts: Indices,
    inputs: Indices,
    weights: NDArray[np.float64],
    outputs: Indices,
    source: Field,
    target: Field,
) -> list[Step]:
    numbers = Product.Numbers(
        blocks=len(outputs),
        starts=ops.asm.table(starts, np.int32),
        inputs=ops.asm.table(source.sources(inputs), np.int32),
        weights=ops.asm.floats(weights),
        outputs=ops.asm.table(target.targets(outputs), np.int32),
    )
    return [Step(kernel, numbers, source, target)]


def _decimating_chain(averaging: Averaging) -> Chain:
    """Decimating by 2, y = Re[(even taps − i · odd taps) ⋆ (even rows + i · odd rows)]."""
    return convolution_chain(averaging.kernel[::2] - 1j * np.roll(averaging.kernel, 1)[::2])


def _convolve(ops: Operations, averaging: Averaging, source: Field, target: Field, adjoint: bool) -> list[Step]:
    chain, wanted = _decimating_chain(averaging), averaging.positions // 2
    kept = (chain.outputs >= wanted[0]) & (chain.outputs <= wanted[-1])
    chain = replace(chain, outputs=np.where(kept, chain.outputs - wanted[0], len(wanted)))  # or the spare row
    if not adjoint:
        return ops.chain(chain, source.paired(), target, ("load", "store_real"))
    with_zeros = replace(source, rows=source.rows + 1)
    steps = ops.chain(chain.adjoint(), with_zeros, target.paired(), ("load_real", "store"))
    return [ops.clear_spare(source, ops.asm.vector), *steps]


def _mirrored_blocks(outputs: int, registers: int) -> tuple[int, int]:
    """The blocks whose sums fit the registers, and the rows in half a block."""
    return _even_split(-(-outputs // 2), registers // 2 - 2)


def _even_split(count: int, most: int) -> tuple[int, int]:
    """The fewest parts of at most `most` things, and their most even size."""
    parts = -(-count // most)
    return parts, -(-count // parts)


def _in_blocks(indices: Indices, blocks: int, size: int) -> Indices:
    return np.pad(indices, (0, blocks * size - len(indices)), constant_values=NOWHERE).reshape(blocks, size)
