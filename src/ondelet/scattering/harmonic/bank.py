"""The wavelets of one transform on one grid, in the form that is cheapest to apply."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ondelet.scattering.harmonic import filters
from ondelet.scattering.harmonic.fourier import BandFourier, Bins

_ASYMMETRY = 8  # m and −m are taken as conjugates if the filters miss that by under this many rounding errors


class BankSettings(NamedTuple):
    """Everything that a filter bank depends on. `dtype` is the volumes' real type."""

    shape: tuple[int, ...]
    J: int
    L: int
    sigma_0: float
    rotation_covariant: bool
    dtype: torch.dtype
    device: torch.device


class Multiplet(NamedTuple):
    """The wavelets ψ_jlm of one scale and degree: a radial profile times each harmonic, on a band of frequencies.

    Each harmonic after the first stands for `multiplicity` wavelets. `noise_gain` is the L2 norm of all 2l + 1.
    """

    fourier: BandFourier
    radial: Tensor
    harmonics: list[Tensor]
    multiplicity: int
    noise_gain: Tensor


class Bank:
    """`multiplets[l][j]`, for l ≤ L and j ≤ J. Scales on the same band share their harmonics."""

    def __init__(self, settings: BankSettings) -> None:
        self.settings = settings
        self._complex = torch.complex128 if settings.dtype == torch.float64 else torch.complex64
        self._harmonics: dict[tuple[Bins, int, int], Tensor] = {}
        every_bin = tuple(tuple(range(side)) for side in settings.shape)
        self.fourier = BandFourier(settings.shape, every_bin, self._complex, settings.device)
        self.multiplets = [[self._multiplet(l, j) for j in range(settings.J + 1)] for l in range(settings.L + 1)]

    def _multiplet(self, l: int, j: int) -> Multiplet:
        shape, dtype, device = self.settings.shape, self.settings.dtype, self.settings.device
        sigma, eps = self.settings.sigma_0 * 2**j, torch.finfo(dtype).eps
        bandwidth = filters.bandwidth(l, sigma, shape, eps)
        fourier = BandFourier(shape, tuple(_bins_within(bandwidth, side) for side in shape), self._complex, device)
        radial = filters.radial_profile(filters.frequency_grid(shape, fourier.bins), l, sigma)
        radial = radial.where(radial > eps**2 * radial.max(), 0)  # subnormal numbers would slow every product
        orders, multiplicity = self._orders(l, filters.bandwidth(l, sigma, shape, _ASYMMETRY * eps))
        harmonics = [self._harmonic(fourier.bins, l, m) for m in orders]
        noise_gain = radial.norm() * math.sqrt((2 * l + 1) / (4 * math.pi * math.prod(shape)))
        return Multiplet(fourier, radial.to(dtype).to(device), harmonics, multiplicity, noise_gain.to(dtype).to(device))

    def _orders(self, l: int, bandwidth: float) -> tuple[range, int]:
        """Each m that must be computed, and the multiplicity."""
        if not self.settings.rotation_covariant:
            return range(-l, 1 - l), 1
        # A real volume's responses to m and −m are conjugates, if the grid holds −ω for each ω of the band.
        if bandwidth <= math.pi or all(side % 2 for side in self.settings.shape):
            return range(l + 1), 2
        return range(-l, l + 1), 1

    def _harmonic(self, bins: Bins, l: int, m: int) -> Tensor:
        if (bins, l, m) not in self._harmonics:
            harmonic = filters.spherical_harmonic(filters.frequency_grid(self.settings.shape, bins), l, m)
            self._harmonics[bins, l, m] = harmonic.to(self._complex).to(self.settings.device)
        return self._harmonics[bins, l, m]


def _bins_within(bandwidth: float, side: int) -> tuple[int, ...]:
    radius = bandwidth * side / (2 * math.pi)
    return tuple(k for k, index in enumerate(filters.frequency_indices(side)) if abs(index) <= radius)
