"""The plan's wavelets as taps on half spectra, which hold columns 0 to W/2 of a real field's DFT."""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ondelet.scattering.plan import Stage
from ondelet.scattering.plan2d import Plan2D

Integers = NDArray[np.int64]


class _Entries(NamedTuple):
    """The wavelets' values, with where each one's frequency lands among the L folded spectra."""

    weights: NDArray[np.float32]
    rows: Integers
    columns: Integers
    targets: Integers


def fold_taps(plan: Plan2D, stage: Stage) -> Integers:
    """(taps, L · h · w): what each folded frequency adds up."""
    weights, rows, columns, targets = _entries(plan, stage)
    height, width = plan.grid(stage.source)
    mirrored = columns > width // 2
    sources = np.where(mirrored, -rows % height, rows) * (width // 2 + 1) + np.minimum(columns, width - columns)
    return _pack(targets, plan.transform.L * prod(plan.grid(stage.level)), 2 * sources + mirrored, weights)


def unfold_taps(plan: Plan2D, stage: Stage) -> tuple[Integers, Integers]:
    """The adjoint, made Hermitian for the inverse real FFT: the places that get anything, and their taps."""
    weights, rows, columns, targets = _entries(plan, stage)
    height, width = plan.grid(stage.source)
    rows, columns = np.concatenate([rows, -rows % height]), np.concatenate([columns, -columns % width])
    codes, kept = np.concatenate([2 * targets, 2 * targets + 1]), columns <= width // 2
    receivers = (rows * (width // 2 + 1) + columns)[kept]
    receives = np.bincount(receivers) > 0
    places, owners = np.flatnonzero(receives), (receives.cumsum() - 1)[receivers]
    return places, _pack(owners, len(places), codes[kept], np.tile(weights / 2, 2)[kept])


def _entries(plan: Plan2D, stage: Stage) -> _Entries:
    height, width = plan.grid(stage.level)
    parts = []
    for angle, (wavelet, rows, columns) in enumerate(plan.wavelets(stage)):
        row_targets = (angle * height + np.arange(len(rows)) % height) * width
        column_targets = np.arange(len(columns)) % width
        i, k = np.nonzero(wavelet)
        parts.append((wavelet[i, k], rows[i], columns[k], row_targets[i] + column_targets[k]))
    return _Entries(*map(np.concatenate, zip(*parts, strict=True)))


def _pack(owners: Integers, count: int, codes: Integers, weights: NDArray[np.floating]) -> Integers:
    order = np.argsort(owners, kind="stable")
    owners, counts = owners[order], np.bincount(owners)
    rank = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
    taps = np.zeros((counts.max(), count), np.int64)
    taps[rank, owners] = (weights.view(np.int32).astype(np.int64) << 32 | codes)[order]
    return taps
