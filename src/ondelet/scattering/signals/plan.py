"""The plan of a 1-D transform on periodic blocks of one size, which signals of many lengths share."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.scattering.plan import Plan, Spectra, Stage, fft_frequencies, stage_tree
from ondelet.scattering.signals import filters
from ondelet.scattering.signals.filters import Filter
from ondelet.scattering.signals.framing import Framing, frame
from ondelet.scattering.signals.transform import Transform1D

_NEGLIGIBLE = {"float32": 1e-7, "float64": 1e-14}  # of a filter's peak


class Band(NamedTuple):
    """A filter's spectrum from bin `start` on, where it is not negligible. It spans at most one period.

    The values are divided by the size of the source grid, as the DFTs are unscaled.
    """

    start: int
    values: NDArray[np.float64]
    period: int  # the size of the source grid

    @property
    def stop(self) -> int:
        return self.start + len(self.values)

    def whole_period(self) -> "Band":
        """The same filter on the bins from −period / 2 to period / 2."""
        start = -(self.period // 2)
        padded = np.pad(self.values, (0, self.period - len(self.values)))
        return Band(start, np.roll(padded, self.start - start), self.period)


class Plan1D(Plan):
    def __init__(self, transform: Transform1D, size: int) -> None:
        super().__init__((size,), stage_tree([path.j for path in transform.paths], transform.level))
        self.transform, self.size = transform, size
        self.output_level = transform.level(transform.window_scale) if transform.average else None

    def framing(self, length: int) -> Framing:
        framing = frame(self.transform, length)
        if framing.size != self.size:
            raise ValueError(f"A signal of {length} samples needs blocks of {framing.size}, not {self.size}.")
        return framing

    def spectra(self, stage: Stage, bank: Tensor | None = None) -> Spectra:
        return self._spectra(self._wavelets(stage), stage.source, stage.level)

    def lowpass_spectra(self, source: int, level: int) -> Spectra:
        """The low-pass, as the one filter of a stage from level `source` to `level`."""
        return self._spectra([self.transform.lowpass], source, level)

    def bands(self, stage: Stage, dtype: str) -> list[Band]:
        """The stage's wavelets, for the fused kernels."""
        return [self._band(wavelet, stage.source, dtype) for wavelet in self._wavelets(stage)]

    def lowpass_band(self, source: int, dtype: str) -> Band:
        return self._band(self.transform.lowpass, source, dtype)

    def _wavelets(self, stage: Stage) -> list[Filter]:
        return [wavelet for wavelet in self.transform.bank(stage.order) if wavelet.j == stage.scale]

    def _compute_spectrum(self, filter: Filter, bins: NDArray[np.int64], source: int) -> NDArray[np.float64]:
        return filters.spectrum(filter, bins, self.size, source) * self.transform.get_filter_gain(source)

    def _spectra(self, bank: list[Filter], source: int, level: int) -> Spectra:
        highest = max(filter.support[1] for filter in bank)
        periods = min(math.ceil(2 * highest * 2**level), 2 ** (level - source))
        bins = fft_frequencies(periods * (self.size >> level))
        values = np.stack([self._compute_spectrum(filter, bins.numpy(), source) for filter in bank])
        return Spectra(torch.from_numpy(values), (bins % (self.size >> source),))

    def _band(self, filter: Filter, source: int, dtype: str) -> Band:
        period = self.size >> source
        low, high = filter.support
        start, stop = math.floor(low * self.size), math.ceil(high * self.size) + 1
        if stop - start > period:
            start = round(filter.xi * self.size) - period // 2
            stop = start + period
        values = self._compute_spectrum(filter, np.arange(start, stop), source)
        live = np.flatnonzero(abs(values) >= _NEGLIGIBLE[dtype] * abs(values).max())
        return Band(start + int(live[0]), values[live[0] : live[-1] + 1] / period, period)
