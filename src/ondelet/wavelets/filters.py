"""Orthonormal low-pass filters from angles, and angles from filters. Any angles give a valid filter."""

import cmath
import math

import torch
from torch import Tensor

from ondelet.errors import InputError, missing_extra


def six_tap_filter(alpha: Tensor, beta: Tensor) -> Tensor:
    """Eq. 17 of *Multi-Path Learnable Wavelet Neural Network*: (...) → (..., 6)."""
    ca, sa, cb, sb = alpha.cos(), alpha.sin(), beta.cos(), beta.sin()
    h0 = ((1 + ca + sa) * (1 - cb - sb) + 2 * sb * ca) / 4
    h1 = ((1 - ca + sa) * (1 + cb - sb) - 2 * sb * ca) / 4
    h2 = (1 + (alpha - beta).cos() + (alpha - beta).sin()) / 2
    h3 = (1 + (alpha - beta).cos() - (alpha - beta).sin()) / 2
    return torch.stack([h0, h1, h2, h3, 1 - h0 - h2, 1 - h1 - h3], -1) / math.sqrt(2)


def six_tap_angles(low: Tensor) -> tuple[float, float]:
    h0, h1, h2, h3 = (low[:4] * math.sqrt(2)).tolist()
    gap = complex(h2 + h3 - 1, h2 - h3)  # exp(i(α − β))
    chord = complex(2 * (h0 - h1) + gap.imag, 2 * (h0 + h1) - 1 + gap.real)  # exp(iα) − exp(iβ)
    beta = cmath.phase(chord / (gap - 1)) if abs(gap - 1) > 1e-9 else 0.0  # Haar is any α = β
    return math.remainder(beta + cmath.phase(gap), math.tau), beta


def lattice_filter(angles: Tensor) -> Tensor:
    """n angles → 2n + 2 taps. Each angle turns the pair of filters and delays one of them by two samples."""
    first = math.pi / 4 + angles.sum()  # makes the taps sum to √2
    low = torch.stack([first.cos(), first.sin()])
    for angle in angles.unbind():
        pause = low.new_zeros(2)
        low = angle.cos() * torch.cat([low, pause]) + angle.sin() * torch.cat([pause, high_pass(low)])
    return low


def lattice_angles(low: Tensor) -> Tensor:
    """Undo `lattice_filter`, an angle at a time."""
    angles = []
    while len(low) > 2:
        high = high_pass(low)
        end = -1 if low[-1].hypot(high[-1]) > low[-2].hypot(high[-2]) else -2
        angles.append(angle := math.atan2(low[end], high[end]))
        low = (math.cos(angle) * low - math.sin(angle) * high)[:-2]
    return torch.tensor(angles[::-1], dtype=torch.float64, device="cpu")


def high_pass(low: Tensor) -> Tensor:
    """(−1)^n · h(F − 1 − n). The paper's Eq. 8 is not orthogonal once its index wraps round."""
    return low.flip(-1) * (1 - 2 * (torch.arange(low.shape[-1], device=low.device) % 2))


def named_filter(name: str) -> Tensor:
    try:
        import pywt
    except ImportError:
        raise missing_extra("A wavelet by name", "wavelets") from None
    if name.lower() not in pywt.wavelist(kind="discrete") or not pywt.Wavelet(name).orthogonal:
        raise InputError(f"{name!r} is not an orthogonal wavelet; try haar, db2, db3, sym4 or coif1.")
    return torch.tensor(pywt.Wavelet(name).rec_lo, dtype=torch.float64, device="cpu")
