"""The Morlet wavelets and the Gaussian low-pass, as spectra on a periodic grid."""

import math
from functools import partial

import torch
from torch import Tensor

# Kymatio normalises its filters with this literal. True π would move every output by up to 9e-5,
# and with it the features under weights that were trained on Kymatio.
_KYMATIO_PI = 3.1415

# A Gaussian is below 1e-14 of its peak this many standard deviations out.
_REACH = 8.0


def morlet_parameters(J: int, L: int) -> Tensor:
    """The standard filter bank, (J, L, 4): width σ, angle θ, frequency ξ and slant of each wavelet."""
    bank = [
        [(0.8 * 2**j, (int(L / 2 - 1) - l) * math.pi / L, 0.75 * math.pi / 2**j, 4 / L) for l in range(L)]
        for j in range(J)
    ]
    return torch.tensor(bank, dtype=torch.float64, device="cpu")


def morlet_bandwidth(wavelets: Tensor, grid: tuple[int, ...]) -> float:
    """The angular frequency past which the spectra of `wavelets`, (n, 4), vanish on both axes."""
    if _is_cut(wavelets, grid):
        return math.inf
    sigma, _, xi, slant = wavelets.detach().abs().unbind(-1)
    return float((xi + _REACH * slant.clamp(min=1) / sigma).max())


def morlet_spectra(wavelets: Tensor, grid: tuple[int, ...], rows: Tensor, columns: Tensor) -> Tensor:
    """The real spectra of `wavelets`, (n, 4), at the integer frequencies `rows` × `columns` of `grid`.

    ψ = g(ξ) − β g(0), where g(ξ) is a Gaussian envelope times a plane wave and β makes the sum of ψ
    zero. The plane wave only shifts the envelope's spectrum. The result is differentiable in `wavelets`.
    """
    sigma, theta, xi, slant = wavelets[:, :, None, None].unbind(1)
    if morlet_bandwidth(wavelets, grid) < math.pi / 2:
        envelope = partial(_continuous_spectrum, sigma, theta, slant)
    else:
        u, v = (_support(_REACH * _width(wavelets), side).to(wavelets) for side in grid)
        along, across = _rotate(u[:, None], v, theta)
        samples = torch.exp((along**2 + (slant * across) ** 2) / (-2 * sigma**2))
        envelope = partial(_sampled_spectrum, samples * (slant / (2 * _KYMATIO_PI * sigma**2)), u, v)
    row_omega = 2 * math.pi / grid[0] * rows.to(wavelets)[:, None]
    column_omega = 2 * math.pi / grid[1] * columns.to(wavelets)[None, :]
    row_xi, column_xi, zero = xi * theta.cos(), xi * theta.sin(), torch.zeros_like(xi)
    beta = envelope(row_xi, column_xi) / envelope(zero, zero)
    return envelope(row_omega - row_xi, column_omega - column_xi) - beta * envelope(row_omega, column_omega)


def lowpass_spectrum(J: int, side: int) -> Tensor:
    """One axis of the separable low-pass φ, on a grid of `side` samples."""
    sigma = 0.8 * 2 ** (J - 1)
    u = _support(_REACH * sigma, side)
    gaussian = torch.exp(-(u**2) / (2 * sigma**2)) / (math.sqrt(2 * _KYMATIO_PI) * sigma)
    return torch.fft.fft(torch.bincount(u.long() % side, gaussian, minlength=side)).real


def _sampled_spectrum(samples: Tensor, u: Tensor, v: Tensor, row_omega: Tensor, column_omega: Tensor) -> Tensor:
    """The real part of the DFT, summed directly: fine envelopes have few samples."""
    row_phase, column_phase = row_omega * u, column_omega * v[:, None]
    halfway = torch.cat([row_phase.cos() @ samples, row_phase.sin() @ samples], -1)
    return halfway @ torch.cat([column_phase.cos(), -column_phase.sin()], -2)


def _continuous_spectrum(
    sigma: Tensor, theta: Tensor, slant: Tensor, row_omega: Tensor, column_omega: Tensor
) -> Tensor:
    """The Fourier integral, which is the DFT of an envelope too coarse to alias."""
    along, across = _rotate(row_omega, column_omega, theta)
    return torch.exp((along**2 + (across / slant) ** 2) * (sigma**2 / -2)) * (math.pi / _KYMATIO_PI)


def _rotate(u: Tensor, v: Tensor, theta: Tensor) -> tuple[Tensor, Tensor]:
    return u * theta.cos() + v * theta.sin(), v * theta.cos() - u * theta.sin()


def _width(wavelets: Tensor) -> float:
    """The envelopes' largest standard deviation."""
    sigma, _, _, slant = wavelets.detach().abs().unbind(-1)
    return float((sigma / slant.clamp(max=1)).max())


def _is_cut(wavelets: Tensor, grid: tuple[int, ...]) -> bool:
    """Whether `_support` cuts off a part of the envelope that float32 would notice."""
    return 2 * min(grid) < 4.99 * _width(wavelets)


def _support(radius: float, side: int) -> Tensor:
    """Positions within `radius` of the origin, but inside the five periods that Kymatio sums."""
    reach = math.ceil(min(radius, 3 * side))
    return torch.arange(-min(reach, 2 * side), min(reach + 1, 3 * side), dtype=torch.float64, device="cpu")
