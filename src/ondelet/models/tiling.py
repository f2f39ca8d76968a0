"""Scatter an image of any size in tiles that fit the cache, and put their maps together."""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from ondelet.scattering.module import Scattering2D

_PADDED_TILE = 256
_MARGIN_CELLS = 4  # of each tile's map, left to its neighbours
_TILES_AT_ONCE = 16


class _Span(NamedTuple):
    """Of a tile along one axis: its pixels, and the part of its map that it answers for."""

    pixels: slice
    cells: slice


def scatter_in_tiles(layer: Scattering2D, images: Tensor) -> Tensor:
    """(N, H, W) to (N, paths, H // 2^J, W // 2^J)."""
    row_spans, column_spans = (_spans(length, 2**layer.J) for length in images.shape[1:])
    places = list(product(row_spans, column_spans))
    strips, strip = [], []
    for start in range(0, len(places), _TILES_AT_ONCE):
        batch = places[start : start + _TILES_AT_ONCE]
        tiles = torch.stack([images[:, rows.pixels, columns.pixels] for rows, columns in batch], 1)
        for (rows, columns), maps in zip(batch, layer(tiles).unbind(1), strict=True):
            strip.append(maps[..., rows.cells, columns.cells])
            if len(strip) == len(column_spans):
                strips.append(torch.cat(strip, -1))
                strip = []
    return torch.cat(strips, -2)


def _spans(length: int, stride: int) -> list[_Span]:
    cells = length // stride
    tile = min(_PADDED_TILE // stride - 2, cells)  # the transform pads by a cell at each end
    starts = [*range(0, cells - tile, tile - 2 * _MARGIN_CELLS), cells - tile]
    spans, covered = [], 0
    for start in starts:
        stop = cells if start == starts[-1] else start + tile - _MARGIN_CELLS
        spans.append(_Span(slice(start * stride, (start + tile) * stride), slice(covered - start, stop - start)))
        covered = stop
    return spans
