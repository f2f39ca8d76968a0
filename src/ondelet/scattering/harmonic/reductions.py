"""The modulus over m and the integrals of its powers, with no derivative where the modulus is rounding noise.

In eager mode each has a backward pass of its own, which goes over a volume less often than autograd's.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ondelet.native.tracing import untraced

# Of a modulus's peak: 16 rounding errors of a float32 inverse DFT. float64 takes the same fraction, because a power
# under 1 has an unbounded derivative at 0, and the faintest tails would otherwise dominate the gradient.
_RELATIVE_FLOOR = 2e-6


def modulus(responses: Iterator[Tensor], multiplicity: int, noise: Tensor) -> Tensor:
    """sqrt(|r_0|² + multiplicity · Σ_{m>0} |r_m|²). Without gradients, the responses are taken one at a time.

    `noise`, (n, 1, 1, 1), bounds the rounding error that the responses inherit from their input's spectrum.
    """
    first = next(responses)
    eager = untraced(first)
    if eager and first.requires_grad and torch.is_grad_enabled():
        U: Tensor = _Modulus.apply(multiplicity, noise, first, *responses)
        return U
    accumulate = Tensor.addcmul_ if eager else torch.addcmul  # vmap has no rule for the first
    squares = torch.view_as_real(first).square()
    del first
    for parts in map(torch.view_as_real, responses):
        squares = accumulate(squares, parts, parts, value=multiplicity)
        del parts  # before the next response is computed
    real, imaginary = squares.unbind(-1)
    U = _power(real + imaginary, 0.5)
    return U if eager else U.where(_exceeds_floor(U, noise), U.detach())


def integrals(U: Tensor, powers: Sequence[float]) -> Tensor:
    """(n, M, N, O) → (n, powers): the sum of U^q for each power q."""
    if untraced(U) and U.requires_grad and torch.is_grad_enabled():
        S: Tensor = _Integrals.apply(U, powers)
        return S
    return torch.stack([_power(U, q).sum((1, 2, 3)) for q in powers], -1)


class _Modulus(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, multiplicity: int, noise: Tensor, *responses: Tensor) -> Tensor:
        U = modulus(iter(responses), multiplicity, noise)
        ctx.save_for_backward(U, noise, *responses)
        ctx.multiplicity = multiplicity
        return U

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (U, noise, first, *rest), (gradient,) = ctx.saved_tensors, gradients
        gain = (gradient.where(_exceeds_floor(U, noise), 0) / _away_from_zero(U)).to(first.dtype)
        repeated = gain if ctx.multiplicity == 1 else gain * ctx.multiplicity
        return None, None, first * gain, *(response * repeated for response in rest)


class _Integrals(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, U: Tensor, powers: Sequence[float]) -> Tensor:
        ctx.save_for_backward(U)
        ctx.powers = powers
        return integrals(U, powers)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (U,), (gradient,) = ctx.saved_tensors, gradients
        U, total = _away_from_zero(U), U.new_zeros(())
        for q, weight in zip(ctx.powers, gradient[:, :, None, None, None].unbind(1), strict=True):
            total = total + q * weight if q == 1 else torch.addcmul(total, _power(U, q - 1), weight, value=q)
        return total.expand_as(U), None


def _exceeds_floor(U: Tensor, noise: Tensor) -> Tensor:
    floor = noise + _RELATIVE_FLOOR * U.detach().amax((1, 2, 3), keepdim=True)
    return floor < U


def _away_from_zero(U: Tensor) -> Tensor:
    """Below this floor a square underflows. The responses are as small there, so the derivative goes to 0."""
    return U.clamp(min=torch.finfo(U.dtype).tiny ** 0.5)


def _power(x: Tensor, exponent: float) -> Tensor:
    """x^exponent for x ≥ 0. Under a tracer, which differentiates it, the derivative at 0 is 0."""
    if exponent == 1:
        return x
    if exponent >= 2 or untraced(x):
        return x**exponent
    zero = x == 0
    return (x.masked_fill(zero, 1) ** exponent).masked_fill(zero, 0)
