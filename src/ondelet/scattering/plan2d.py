"""The plan of a 2-D transform at one image size."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.scattering import filters
from ondelet.scattering.paths import list_paths
from ondelet.scattering.plan import Plan, Spectra, Stage, fft_frequencies, stage_tree
from ondelet.scattering.transform import Transform

NEGLIGIBLE = {"float32": 1e-6, "float64": 1e-14}  # of a filter's peak
_FILTER_BATCH = 2**21  # spectrum samples built at a time


@dataclass(frozen=True, eq=False)
class Averaging:
    """Low-pass, decimation and crop along one axis: y[i] = Σ kernel[(positions[i] − k) mod n] · x[k]."""

    kernel: NDArray[np.float64]
    positions: NDArray[np.int64]

    def matrix(self, rows: slice = slice(None)) -> NDArray[np.float64]:
        n = len(self.kernel)
        return self.kernel[(self.positions[rows, None] - np.arange(n)) % n]


class Plan2D(Plan):
    def __init__(self, transform: Transform, height: int, width: int) -> None:
        transform.check_size(height, width)
        scales = [path.j for path in list_paths(transform.J, transform.L, transform.max_order)]
        stages = stage_tree(scales, lambda scale: max(scale - transform.oversampling, 0))
        super().__init__((transform.padded_side(height), transform.padded_side(width)), stages)
        self.transform = transform
        self.shape = (height, width)
        self.output_shape = transform.output_shape(height, width)

    def padding(self, axis: int) -> NDArray[np.int64]:
        """For each padded position along `axis`, the input position that it copies."""
        extra = self.padded[axis] - self.shape[axis]
        return np.pad(np.arange(self.shape[axis]), (extra // 2, extra - extra // 2), "reflect")

    def averaging(self, level: int, axis: int) -> Averaging:
        transform, side = self.transform, self.grid(level)[axis]
        spectrum = filters.lowpass_spectrum(transform.J, self.padded[axis])[fft_frequencies(side)].numpy()
        window = 2 ** (transform.J - level)
        first = 0 if transform.border == "periodic" else window
        positions = first + np.arange(transform.map_side(self.shape[axis])) * (window >> transform.oversampling)
        if not transform.global_average:
            return Averaging(np.fft.ifft(spectrum).real, positions)
        comb = np.bincount(-positions % side, minlength=side) / len(positions)
        return Averaging(np.fft.ifft(np.fft.fft(comb) * spectrum).real, np.zeros(1, np.int64))

    def spectra(self, stage: Stage, bank: Tensor | None = None, angles: slice = slice(None)) -> Spectra:
        """The stage's wavelets, cropped to its source grid. `bank`, (J, L, 4), overrides their parameters."""
        wavelets = (filter_bank(self.transform) if bank is None else bank)[stage.scale, angles]
        bandwidth = filters.morlet_bandwidth(wavelets, self.padded)
        periods = int(min(2 * np.ceil(bandwidth * 2**stage.level / (2 * np.pi)), 2 ** (stage.level - stage.source)))
        rows, columns = (fft_frequencies(periods * side) for side in self.grid(stage.level))
        values = filters.morlet_spectra(wavelets, self.padded, rows, columns)
        height, width = self.grid(stage.source)
        return Spectra(values, (rows % height, columns % width))

    def wavelets(
        self, stage: Stage, dtype: str = "float32"
    ) -> Iterator[tuple[NDArray[np.floating], NDArray[np.int64], NDArray[np.int64]]]:
        """`spectra` for the fused kernels, one angle at a time: negligible values are zero, and the rest
        are divided by the size of the source grid, as the DFTs are unscaled."""
        size = prod(self.grid(stage.source))
        count = max(1, _FILTER_BATCH // min(16 * prod(self.grid(stage.level)), size))
        for first in range(0, self.transform.L, count):
            values, (rows, columns) = self.spectra(stage, angles=slice(first, first + count))
            for wavelet in values.div_(size).numpy().astype(dtype, copy=False):
                wavelet *= abs(wavelet) > NEGLIGIBLE[dtype] * abs(wavelet).max()
                yield wavelet, rows.numpy(), columns.numpy()


def filter_bank(transform: Transform) -> Tensor:
    """The parameters of the transform's wavelets, (J, L, 4)."""
    if transform.wavelets is None:
        return filters.morlet_parameters(transform.J, transform.L)
    return torch.tensor(transform.wavelets, dtype=torch.float64, device="cpu").view(transform.J, transform.L, 4)
