"""The solid harmonic cascade.

U[j, l] x = sqrt(Σ_m |x ∗ ψ_jlm|²)
S[j1, l, q] = Σ_u (U[j1, l] x)^q
S[j1, j2, l, q] = Σ_u (U[j2, l] U[j1, l] x)^q, for j2 > j1
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ondelet.scattering.harmonic.bank import Bank, Multiplet
from ondelet.scattering.harmonic.reductions import integrals, modulus

# Volumes go through the cascade in groups of about this many voxels: what stays in a CPU's cache, or fills a GPU.
_CPU_VOXELS, _GPU_VOXELS = 2**18, 2**24
_DFT_ROUNDING_ERRORS = 16  # bounds the white noise that a DFT adds, in units of eps times the volume's RMS


def scatter(volumes: Tensor, bank: Bank, max_order: int, powers: Sequence[float]) -> Tensor:
    """(n, M, N, O) → (n, paths, L + 1, powers), for n ≥ 1."""
    voxels = _CPU_VOXELS if volumes.is_cpu else _GPU_VOXELS
    groups = volumes.split(max(1, voxels // math.prod(volumes.shape[1:])))
    return torch.cat([_scatter_group(group, bank, max_order, powers) for group in groups])


def _scatter_group(x: Tensor, bank: Bank, max_order: int, powers: Sequence[float]) -> Tensor:
    # U is homogeneous, so each volume is brought to a peak of 1: its squares then neither overflow nor vanish.
    peak = x.detach().abs().amax((1, 2, 3), keepdim=True)
    peak = peak.where(peak > 0, 1)
    x = x / peak
    x_hat = bank.fourier.forward(x)
    rms = x.detach().square().mean((1, 2, 3), keepdim=True).sqrt()
    noise = _DFT_ROUNDING_ERRORS * torch.finfo(x.dtype).eps * rms
    by_degree = []
    for psi in bank.multiplets:
        S1, S2 = [], []
        for j1 in range(len(psi)):
            U1 = _modulus(x_hat, psi[j1], noise)
            S1.append(integrals(U1, powers))
            if max_order == 2 and j1 + 1 < len(psi):
                U1_hat = bank.fourier.forward(U1)
                S2 += [integrals(_modulus(U1_hat, psi[j2], noise), powers) for j2 in range(j1 + 1, len(psi))]
        by_degree.append(torch.stack(S1 + S2, 1))
    return torch.stack(by_degree, 2) * torch.cat([peak**q for q in powers], -1)


def _modulus(spectra: Tensor, psi: Multiplet, noise: Tensor) -> Tensor:
    band = psi.fourier.crop(spectra) * psi.radial
    responses = (psi.fourier.inverse(band * harmonic) for harmonic in psi.harmonics)
    return modulus(responses, psi.multiplicity, noise * psi.noise_gain)
