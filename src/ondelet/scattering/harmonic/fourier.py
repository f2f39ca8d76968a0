"""The 3-D DFT on a band of frequencies: by FFT, or by three short matrix products."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

Bins = tuple[tuple[int, ...], ...]  # the DFT bins that are kept on each axis

# What an FFT along one axis costs a CPU, in a matrix product's multiply-adds a voxel: twice the largest prime
# factor of the side, within these bounds. Past the upper one, libraries turn to Bluestein's algorithm.
_FFT_COST = 9, 150


class BandFourier:
    """Transforms between volumes of `shape` and their spectra on `bins`.

    Attributes:
        bins: The bins that `crop` keeps: those that were given, or all of them if the FFT is faster.
    """

    def __init__(self, shape: Sequence[int], bins: Bins, dtype: torch.dtype, device: torch.device) -> None:
        self.shape = tuple(shape)
        self.by_matrices = device.type == "cpu" and _matrix_cost(shape, bins) < _fft_cost(shape)
        self.bins = bins if self.by_matrices else tuple(tuple(range(side)) for side in shape)
        if self.by_matrices:
            first, second, third = indices = [torch.tensor(kept, device=device) for kept in bins]
            self.places = ((first[:, None, None] * shape[1] + second[:, None]) * shape[2] + third).flatten()
            self.matrices = [_roots(side, kept).to(dtype) for side, kept in zip(shape, indices, strict=True)]
            self.analysis = [matrix.conj() / side for matrix, side in zip(self.matrices, shape, strict=True)]

    def forward(self, volumes: Tensor) -> Tensor:
        """Real (n, *shape) → (n, *band), divided by the number of voxels. The band starts at bin 0."""
        if not self.by_matrices:
            return torch.fft.fftn(volumes, dim=(1, 2, 3), norm="forward")
        first, second, third = self.analysis
        mean = volumes.mean((1, 2, 3), keepdim=True)  # taken out, as rounded matrices would leak it into every bin
        rows = (volumes - mean).to(third.dtype) @ third.T
        planes = second @ rows
        spectra = (first @ planes.flatten(2)).unflatten(2, planes.shape[2:])
        spectra[:, :1, :1, :1] += mean
        return spectra

    def crop(self, spectra: Tensor) -> Tensor:
        """(n, *shape) → (n, *band)"""
        band = tuple(len(kept) for kept in self.bins)
        if band == self.shape:
            return spectra
        return spectra.flatten(1).index_select(1, self.places).unflatten(1, band)

    def inverse(self, spectra: Tensor) -> Tensor:
        """(n, *band) → (n, *shape)"""
        if not self.by_matrices:
            return torch.fft.ifftn(spectra, dim=(1, 2, 3), norm="forward")
        first, second, third = self.matrices
        planes = (first.T @ spectra.flatten(2)).unflatten(2, spectra.shape[2:])
        rows = second.T @ planes
        return rows @ third


def _roots(side: int, bins: Tensor) -> Tensor:
    turns = torch.outer(bins, torch.arange(side, device=bins.device)) % side
    return torch.exp(turns.double() * (2j * math.pi / side))


def _matrix_cost(shape: Sequence[int], bins: Bins) -> float:
    """Each product grows one axis from its band to its side, so the earlier ones work on fewer numbers."""
    first, second, third = (len(kept) for kept in bins)
    return third + third / shape[2] * (second + second / shape[1] * first)


def _fft_cost(shape: Sequence[int]) -> float:
    least, most = _FFT_COST
    return sum(min(max(2 * _largest_prime_factor(side), least), most) for side in shape)


def _largest_prime_factor(number: int) -> int:
    factor = 2
    while factor * factor <= number:
        if number % factor:
            factor += 1
        else:
            number //= factor
    return number
