"""Solid harmonic wavelets in frequency: ψ̂(ω) = c (σ|ω|)^l exp(−σ²|ω|² / 2) Y_lm(ω / |ω|).

A grid is the angular frequencies along each of the three axes, in float64.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def frequency_indices(side: int) -> list[int]:
    """The frequency of each bin of a DFT, in cycles per side: [−side/2, side/2) in FFT order."""
    half = side // 2
    return [(k + half) % side - half for k in range(side)]


def frequency_grid(shape: Sequence[int], bins: Sequence[Sequence[int]] | None = None) -> list[Tensor]:
    """The grid of a DFT of `shape`, or of the given `bins` of each axis, shaped to broadcast."""
    grid = []
    for axis, side in enumerate(shape):
        indices = frequency_indices(side)
        chosen = indices if bins is None else [indices[k] for k in bins[axis]]
        omega = torch.tensor(chosen, dtype=torch.float64, device="cpu") * (2 * math.pi / side)
        grid.append(omega.reshape(-1, *[1] * (2 - axis)))
    return grid


def radial_profile(grid: Sequence[Tensor], l: int, sigma: float) -> Tensor:
    """c (σ|ω|)^l exp(−σ²|ω|² / 2), without the phase of c."""
    radius = sigma * _norm(grid)
    return _normalization(l) * radius**l * torch.exp(-0.5 * radius**2)


def spherical_harmonic(grid: Sequence[Tensor], l: int, m: int) -> Tensor:
    """(−i)^l Y_lm(ω / |ω|). The pole is the first axis, reversed; the azimuth turns from the third to the second."""
    z, y, x = grid
    norm = _norm(grid).clamp(min=1e-300)  # the radial profile is zero at the origin, unless l = 0
    order, cosine = abs(m), -z / norm
    # The normalised Legendre functions over sin^m, by their stable recurrence in the degree.
    start = math.sqrt(math.prod([(2 * k + 1) / (2 * k) for k in range(1, order + 1)]) / (4 * math.pi))
    previous, legendre = torch.zeros_like(cosine), torch.full_like(cosine, start)
    for n in range(order + 1, l + 1):
        gain = math.sqrt((4 * n**2 - 1) / (n**2 - order**2))
        memory = math.sqrt(((n - 1) ** 2 - order**2) / (4 * (n - 1) ** 2 - 1))
        previous, legendre = legendre, gain * (cosine * legendre - memory * previous)
    harmonic = legendre * (-1j) ** l
    turn = (-x - 1j * y if m > 0 else x - 1j * y) / norm  # sin θ exp(±iφ), with Condon and Shortley's sign
    for _ in range(order):
        harmonic = harmonic * turn
    return harmonic


def wavelet_spectra(shape: Sequence[int], l: int, sigmas: Sequence[float]) -> Tensor:
    """(sigmas, 2l + 1, *shape): the whole spectra of degree `l`, for m from −l to l."""
    grid = frequency_grid(shape)
    harmonics = torch.stack([spherical_harmonic(grid, l, m) for m in range(-l, l + 1)]).to(torch.complex64)
    return torch.stack([radial_profile(grid, l, sigma).float() * harmonics for sigma in sigmas])


def bandwidth(l: int, sigma: float, shape: Sequence[int], tolerance: float) -> float:
    """The |ω| past which the radial profile is under `tolerance` of its peak on a grid of `shape`, ω = 0 aside."""

    def log_profile(radius: float) -> float:
        return l * math.log(radius) - radius**2 / 2

    radius = max(math.sqrt(l), sigma * 2 * math.pi / max(shape))
    floor = log_profile(radius) + math.log(tolerance)
    while log_profile(radius) > floor:
        radius += 0.02
    return radius / sigma


def _norm(grid: Sequence[Tensor]) -> Tensor:
    z, y, x = grid
    return torch.sqrt(z**2 + y**2 + x**2)


def _normalization(l: int) -> float:
    """|c|, which gives the modulus of a point's response the integral 1."""
    if l == 0:
        return math.sqrt(4 * math.pi)  # 1 / Y_00
    if l % 2 == 0:
        divisor = 2 * math.pi * math.sqrt(l + 0.5) * math.prod(range(l + 1, 0, -2))
    else:
        factorial = math.gamma((l + 3) / 2)  # on Python 3.15, torch.compile cannot follow math.factorial
        divisor = 2 ** ((l + 3) / 2) * math.sqrt(math.pi * (2 * l + 1)) * factorial
    return (2 * math.pi) ** 1.5 / divisor
