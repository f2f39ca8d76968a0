"""The constants of `graph`: a DFT as a few short matrix products, and filters as their live aliases."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ondelet.scattering.plan import Plan, Spectra
from ondelet.scattering.plan2d import NEGLIGIBLE

_USUAL_RADIX = 24  # past this, a longer product costs more than a further pass over the data
_LANES = 16
_RUN_OVERHEAD = 900  # as measured in onnxruntime, in the units of `_cost`
_ROUNDING = 1e-7  # of float32


class Layout(NamedTuple):
    """A grid whose rows are cut into runs, and stored as (runs, rows, samples of a run). A signal is one row.

    A spectrum's runs hold neighbouring frequencies, and its real part comes before its imaginary part. A map's
    samples stay in the order in which the passes of the inverse DFT leave them.
    """

    runs: int
    rows: int
    run: int

    @property
    def size(self) -> int:
        return math.prod(self)

    def positions(self, axis: int) -> Tensor:
        """Where a map's rows (axis 0) or columns (axis 1) belong, in the order in which they are stored."""
        return _digit_reversal(_radices(self.rows) if axis == 0 else [*_radices(self.runs), self.run])


def choose_layout(plan: Plan, level: int) -> Layout:
    """The levels share a run where they can, so that a fold moves whole runs."""

    def layout(level: int, longest_run: int) -> Layout:
        *rows, width = plan.grid(level)
        run = math.gcd(width, longest_run)
        return Layout(width // run, math.prod(rows), run)

    def cost(longest_run: int) -> float:
        return sum(stage.channels.size * _cost(layout(stage.level, longest_run)) for stage in plan.every_stage)

    return layout(level, min(_divisors(plan.padded[-1]), key=cost))


def _cost(layout: Layout) -> float:
    """Of the two passes whose products have a run for their columns: whole vectors of work, and a call's overhead."""
    columns = _LANES * math.ceil(layout.run / _LANES)
    return layout.runs * layout.rows * (columns * (layout.run + _USUAL_RADIX) + _RUN_OVERHEAD)


class Pass(NamedTuple):
    """Multiplies data of the shape (..., earlier digits, 2 · radix, `rest`) from the left.

    It takes the two parts from before its digit and leaves them after it, ready for the next pass.
    """

    matrices: Tensor
    rest: int


def outer_passes(layout: Layout) -> list[Pass]:
    """The inverse DFT across the runs, and then across the rows. That within the runs is left to do."""
    passes, rest = [], layout.size
    for side in (layout.runs, layout.rows):
        radices = _radices(side)
        for done, radix in enumerate(radices):
            rest //= radix
            passes.append(Pass(_butterflies(radices[:done], radix), rest))
    return passes


def run_pass(layout: Layout) -> Tensor:
    """(2, runs, 2 · run, run): the last pass, from the right, that gives the real and the imaginary part."""
    return _butterflies(_radices(layout.runs), layout.run).unflatten(1, (-1, 2)).permute(2, 0, 3, 1)


def twiddled_run_pass(layout: Layout) -> tuple[Tensor, Tensor]:
    """`run_pass` with the twiddles apart, for a signal: a matrix for each run would serve one row alone.

    Returns their cosines and sines, (runs, 2, 2 · run), and for each part the matrix that takes a run's products
    with both, (2, 2 · 2 · run, run).
    """
    angles = _angles(_digit_reversal(_radices(layout.runs)), layout.run, layout.size)
    twiddles = torch.stack([angles.cos(), angles.sin()], 1).repeat(1, 1, 2)
    real, imag = run_pass(Layout(1, 1, layout.run))[:, 0]
    return twiddles, torch.stack([torch.cat([real, -imag]), torch.cat([imag, real])])


def _butterflies(earlier: Sequence[int], radix: int) -> Tensor:
    """A pass of Cooley and Tukey with its twiddles: (earlier digits, digit out · part, part · digit in)."""
    positions = _digit_reversal([*earlier, radix])
    angles = _angles(positions, radix, len(positions))
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([cos, -sin, sin, cos], 1).view(-1, 2 * radix, 2 * radix)


def _angles(positions: Tensor, frequencies: int, period: int) -> Tensor:
    return (torch.outer(positions, torch.arange(frequencies)) % period).double() * (2 * math.pi / period)


def _digit_reversal(radices: Sequence[int]) -> Tensor:
    positions = torch.zeros(1, dtype=torch.long)
    for radix in radices:
        positions = (positions[:, None] + len(positions) * torch.arange(radix)).flatten()
    return positions


def _radices(side: int) -> list[int]:
    """A few factors of about one size. The shortest is the last, as its pass has the fewest columns to work on."""
    if side == 1:
        return []
    even_share = side ** (1 / math.ceil(math.log(side, _USUAL_RADIX)))
    first = min(_divisors(side)[1:], key=lambda radix: abs(math.log(radix / even_share)))
    return sorted([first, *_radices(side // first)], reverse=True)


def _divisors(n: int) -> list[int]:
    candidates = torch.arange(1, n + 1)
    return candidates[n % candidates == 0].tolist()


class Fold(NamedTuple):
    """Each bin of the target grid is a weighted sum of a few bins of the source grid, its aliases."""

    filters: int
    aliases: int
    piece: int  # this many neighbouring bins have neighbouring aliases
    sources: Tensor  # (aliases · pieces of the target): the source's piece that each takes
    factors: list[Tensor]  # their matrix product holds the weights, (filters, aliases, bins)


def make_fold(spectra: Spectra, source: Layout, target: Layout, dtype: torch.dtype) -> Fold:
    is_exact = dtype == torch.float64
    row_bins, column_bins = (torch.zeros(1, dtype=torch.long), *spectra.bins)[-2:]
    values = spectra.values.reshape(-1, len(row_bins), len(column_bins)) / source.size  # the DFTs are unscaled
    strengths = values.abs() / values.abs().amax((1, 2), keepdim=True)
    strengths[strengths <= NEGLIGIBLE["float64" if is_exact else "float32"]] = 0
    jumps = (column_bins.diff() != 1).nonzero()[:, 0] + 1
    piece = math.gcd(source.run, target.run, *jumps.tolist(), *column_bins[jumps].tolist())

    # Indices of `values`, which broadcast to (row aliases, column aliases, *target).
    rows = _live_aliases(strengths.amax((0, 2)), target.rows, 1).view(-1, 1, 1, target.rows, 1)
    columns = _live_aliases(strengths.amax((0, 1)), target.runs * target.run, piece)
    columns = columns.view(1, -1, target.runs, 1, target.run)

    starts = column_bins[columns[..., ::piece]]
    places = (starts // source.run * source.rows + row_bins[rows]) * source.run + starts % source.run
    factors = [values[:, rows, columns]] if is_exact or len(row_bins) == 1 else _factorize(values, rows, columns)
    return Fold(len(values), math.prod(places.shape[:2]), piece, (places // piece).flatten().int(), factors)


def _live_aliases(strengths: Tensor, side: int, piece: int) -> Tensor:
    """(aliases, side): the indices along one axis that alias to each bin, the strongest piece first."""
    by_piece = strengths.view(-1, side // piece, piece).amax(2)
    count = int((by_piece > 0).sum(0).max())
    return by_piece.topk(count, 0).indices.repeat_interleave(piece, 1) * side + torch.arange(side)


def _factorize(values: Tensor, rows: Tensor, columns: Tensor) -> list[Tensor]:
    """Three factors of `values[:, rows, columns]`. Smooth spectra have a low rank, so these are far smaller."""
    row_basis, column_basis = _basis(values.transpose(0, 1)), _basis(values.transpose(0, 2))
    core = row_basis.T @ values @ column_basis
    return [row_basis[rows[..., 0]], core[:, None, None, None], column_basis[columns[..., 0, :]].mT]


def _basis(values: Tensor) -> Tensor:
    """Orthonormal columns that span the first axis, to float32's rounding."""
    matrix = values.flatten(1)
    energies, vectors = torch.linalg.eigh(matrix @ matrix.T)
    return vectors[:, energies > _ROUNDING**2 * energies[-1]]
