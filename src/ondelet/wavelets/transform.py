"""One level of the 2-D discrete wavelet transform and its inverse, with PyWavelets' values and sizes."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ondelet.native.tracing import untraced
from ondelet.wavelets import fused, portable


def analyze(x: Tensor, low: Tensor, mode: str) -> Tensor:
    """(N, C, H, W) → (N, 4C, h, w): each channel's approximation, then horizontal, vertical and diagonal details."""
    bands = analyze_stacks(x.flatten(0, 1)[..., None], low, mode)[..., 0].permute(0, 3, 1, 2)
    return bands.reshape(x.shape[0], 4 * x.shape[1], *bands.shape[2:])


def analyze_stacks(x: Tensor, low: Tensor, mode: str) -> Tensor:
    """(n, H, W, planes) → (n, h, w, 4, planes). `low` is one filter, or (n, taps) for one a stack."""
    if _fusable(x) and _fusable(low):
        bands: Tensor = _Fused.apply(x.float(), low.float(), mode)
        return bands.to(x.dtype)
    return portable.analyze(x, low.to(x.dtype), mode)


def synthesize(y: Tensor, low: Tensor, mode: str, size: tuple[int, int]) -> Tensor:
    """The inverse of `analyze` for an input of `size`.

    The filters are orthonormal, so it is the adjoint of the transform that wraps round or pads with zeros.
    """
    bands = y.reshape(y.shape[0] * y.shape[1] // 4, 4, *y.shape[2:])
    mode, sides = (mode, (2 * y.shape[2], 2 * y.shape[3])) if mode == "periodization" else ("zero", size)
    if _fusable(y) and _fusable(low):
        x = _FusedAdjoint.apply(bands.float(), low.float(), mode, sides).to(y.dtype)
    else:
        x = portable.adjoint(bands, low.to(y.dtype), mode, sides)
    image: Tensor = x[:, : size[0], : size[1]].reshape(y.shape[0], y.shape[1] // 4, *size)
    return image


def _fusable(x: Tensor) -> bool:
    return untraced(x) and x.is_cpu and x.dtype != torch.float64 and x.numel() > 0


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, low: Tensor, mode: str) -> Tensor:
        ctx.save_for_backward(x, low)
        ctx.mode = mode
        return fused.analyze(x, low, mode).detach()  # autograd forbids changing a view in place

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, low), (gradient,) = ctx.saved_tensors, gradients
        if _fusable(gradient) and not torch.is_grad_enabled():
            return *fused.gradients(x, low, gradient, ctx.mode, ctx.needs_input_grad[0]), None
        return *torch.func.vjp(partial(portable.analyze, mode=ctx.mode), x, low)[1](gradient), None


class _FusedAdjoint(torch.autograd.Function):
    """(n, 4, h, w) → (n, H, W)"""

    @staticmethod
    def forward(ctx: Any, bands: Tensor, low: Tensor, mode: str, sides: tuple[int, int]) -> Tensor:
        ctx.save_for_backward(bands, low)
        ctx.mode, ctx.sides = mode, sides
        blank = bands.new_zeros(*sides, 1).expand(len(bands), -1, -1, -1)
        image = fused.gradients(blank, low, bands.movedim(1, 3)[..., None], mode, to_image=True)[0]
        assert image is not None
        return image[..., 0].detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (bands, low), (gradient,) = ctx.saved_tensors, gradients
        if not _fusable(gradient) or torch.is_grad_enabled():
            pull_back = torch.func.vjp(partial(portable.adjoint, mode=ctx.mode, sides=ctx.sides), bands, low)[1]
            return *pull_back(gradient), None, None
        x = gradient[..., None].contiguous()
        to_low = fused.gradients(x, low, bands.movedim(1, 3)[..., None], ctx.mode, to_image=False)[1]
        return fused.analyze(x, low, ctx.mode)[..., 0].movedim(3, 1), to_low, None, None
