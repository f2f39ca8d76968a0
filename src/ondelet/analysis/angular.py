"""A layer that reads scattering channels, in the Fourier basis along the angles (the first paper, section 3.2)."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ondelet.errors import InputError
from ondelet.scattering.module import Scattering2D


@dataclass(frozen=True)
class ByOrder:
    """A layer's weights, split by the order that they read. F counts filters and R positions in a filter.

    Attributes:
        zeroth: (F, C, R)
        first: (F, C, R, j1, θ1)
        second: (F, C, R, pairs j1 < j2, θ1, θ2)
    """

    zeroth: Tensor
    first: Tensor
    second: Tensor

    @classmethod
    def split(cls, weights: Tensor, scattering: Scattering2D) -> Self:
        """Sort a layer's weights by order, scale and angle.

        Args:
            weights: (F, C·K, ...), as a convolution or a linear layer holds them.
            scattering: The transform whose K paths they read.

        Returns:
            A float64 copy of them, in parts.

        Raises:
            InputError: If axis 1 is not a multiple of K.
        """
        K, L = len(scattering.paths), scattering.L
        if weights.ndim < 2 or weights.shape[1] % K:
            raise InputError(f"Weights of shape {tuple(weights.shape)} do not read images' {K} scattering paths.")
        by_path = weights.detach().double().reshape(len(weights), weights.shape[1] // K, K, -1).mT
        ordered = by_path[..., _by_scales(scattering)]
        zeroth, first, second = ordered.split([1, scattering.J * L, K - 1 - scattering.J * L], -1)
        return cls(
            zeroth[..., 0],
            first.unflatten(-1, (scattering.J, L)),
            second.unflatten(-1, (second.shape[-1] // L**2, L, L)),
        )

    def join(self, scattering: Scattering2D, like: Tensor) -> Tensor:
        """Undo `split`.

        Args:
            scattering: The transform that `split` was given.
            like: The weights that it was given.

        Returns:
            Weights of the shape, type and device of `like`.
        """
        ordered = torch.cat([self.zeroth[..., None], self.first.flatten(3), self.second.flatten(3)], -1)
        return ordered[..., _by_scales(scattering).argsort()].mT.reshape(like.shape).to(like)

    def scales(self) -> tuple[Tensor, Tensor]:
        """The divisors of `first` and `second` that give each filter norm 1, and then each order a mean square of 1."""
        norms = (
            torch.cat([x.flatten(1) for x in (self.zeroth, self.first, self.second)], 1).norm(dim=1).clamp(min=1e-30)
        )
        divisors = []
        for part in (self.first, self.second):
            each = norms.view(-1, *[1] * (part.ndim - 1))
            divisors.append(each * (part / each).square().mean().sqrt().nan_to_num(1).clamp(min=1e-30))
        return divisors[0], divisors[1]


@dataclass(frozen=True)
class AngularSpectrum:
    """The normalised weights' unitary DFT along θ1 and along (θ1, θ2). Frequency 0 comes first.

    Attributes:
        first: Complex, of the shape of `ByOrder.first`.
        second: Complex, of the shape of `ByOrder.second`.
    """

    first: Tensor
    second: Tensor

    @property
    def omega1(self) -> Tensor:
        """Ω1: the first order's energy at each angular frequency, (L,)."""
        return self.first.abs().square().flatten(0, -2).sum(0)

    @property
    def omega2(self) -> Tensor:
        """Ω2, (L, L)."""
        return self.second.abs().square().flatten(0, -3).sum(0)

    def low_frequency_shares(self) -> dict[str, float]:
        """The share of each order's energy at frequencies −1, 0 and 1.

        Returns:
            Shares from 0 to 1 under "first" and "second". An order without energy is left out.
        """
        low = torch.fft.fftfreq(len(self.omega1), 1 / len(self.omega1)).abs() < 1.5
        shares = {
            "first": self.omega1[low].sum() / self.omega1.sum(),
            "second": self.omega2[low][:, low].sum() / self.omega2.sum(),
        }
        return {order: float(share) for order, share in shares.items() if share.isfinite()}


def angular_spectrum(weights: Tensor, scattering: Scattering2D) -> AngularSpectrum:
    """How a layer's weights vary with the wavelets' angles. Energy at low frequencies averages over rotations.

    Args:
        weights: (F, C·K, ...), as a convolution or a linear layer holds them.
        scattering: The transform whose K paths they read.

    Returns:
        The spectrum, after each filter is scaled to norm 1 and each order to a mean square of 1.

    Raises:
        InputError: If axis 1 is not a multiple of K.

    Examples:
        >>> import torch
        >>> from ondelet import Scattering2D
        >>> angular_spectrum(torch.ones(4, 81), Scattering2D(J=2)).low_frequency_shares()
        {'first': 1.0, 'second': 1.0}
    """
    parts = ByOrder.split(weights, scattering)
    first, second = parts.scales()
    return AngularSpectrum(_dft(parts.first / first, 1), _dft(parts.second / second, 2))


def sparsify(weights: Tensor, scattering: Scattering2D, sparsity: float, basis: str = "fourier") -> Tensor:
    """The weights with the smallest `sparsity` of their normalised coefficients of orders 1 and 2 set to zero.

    Args:
        weights: (F, C·K, ...), as a convolution or a linear layer holds them.
        scattering: The transform whose K paths they read.
        sparsity: The share to set to zero, from 0 to 1.
        basis: "fourier", along the angles, or "plain".

    Returns:
        New weights, of the same shape, type and device.

    Raises:
        InputError: If `sparsity` or `basis` is not valid, or axis 1 is not a multiple of K.
    """
    if basis not in ("fourier", "plain") or not 0 <= sparsity <= 1:
        raise InputError(
            f"Expected a sparsity from 0 to 1 and the basis 'fourier' or 'plain', not {sparsity} and {basis!r}."
        )
    parts, fourier = ByOrder.split(weights, scattering), basis == "fourier"
    coefficients = [_dft(part, axes) if fourier else part for axes, part in enumerate((parts.first, parts.second), 1)]
    # In float32 the two members of a conjugate pair are equal, so they go together and the result stays real.
    sizes = [(c.abs() / scale).float() for c, scale in zip(coefficients, parts.scales(), strict=True)]
    every = torch.cat([size.flatten() for size in sizes])
    threshold = every.kthvalue(count).values if (count := round(sparsity * len(every))) else -1
    kept = [c * (size > threshold) for c, size in zip(coefficients, sizes, strict=True)]
    first, second = (_dft(c.conj(), axes).real if fourier else c for axes, c in enumerate(kept, 1))
    return ByOrder(parts.zeroth, first, second).join(scattering, weights)


def _dft(x: Tensor, axes: int) -> Tensor:
    return torch.fft.fftn(x, dim=tuple(range(-axes, 0)), norm="ortho") if x.numel() else x.to(torch.complex128)


def _by_scales(scattering: Scattering2D) -> Tensor:
    paths = scattering.paths
    return torch.tensor(sorted(range(len(paths)), key=paths.__getitem__))
