"""One level of the wavelet transform in plain PyTorch: any device and type, differentiable to any order."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d, pad

from ondelet.wavelets.borders import border_sources
from ondelet.wavelets.filters import high_pass


def analyze(x: Tensor, low: Tensor, mode: str) -> Tensor:
    """As `transform.analyze_stacks`."""
    stacks, planes, filters = x.shape[0], x.shape[3], low.shape[0] if low.ndim == 2 else 1
    x = x.permute(3, 0, 1, 2)
    for dim in (2, 3):
        before, after = (_border(x, dim, places) for places in border_sources(x.shape[dim], low.shape[-1], mode))
        x = torch.cat([*before, x, *after], dim)
    x = x.reshape(-1, filters, *x.shape[2:])
    if _convolutions_round(x):
        bands = _split(_split(x, low).mT, low).mT
    else:
        bands = conv2d(x, _kernels(low), stride=2, groups=filters)
    return bands.reshape(planes, stacks, 4, *bands.shape[2:]).permute(1, 3, 4, 2, 0)


def adjoint(bands: Tensor, low: Tensor, mode: str, sides: tuple[int, int]) -> Tensor:
    """(n, 4, h, w) → (n, *sides), in the mode "zero" or, for even sides, "periodization"."""
    taps = len(low)
    if _convolutions_round(bands):
        x = _merge(_merge(bands.mT, low).mT, low)[:, 0]
    else:
        x = conv_transpose2d(bands, _kernels(low), stride=2)[:, 0]
    for dim, side in enumerate(sides, 1):
        if mode == "periodization":
            wrapped = (torch.arange(x.shape[dim], device=x.device) - (taps // 2 - 1)) % side
            x = x.new_zeros(*x.shape[:dim], side, *x.shape[dim + 1 :]).index_add(dim, wrapped, x)
        else:
            x = x.narrow(dim, taps - 2, side)
    return x


def _convolutions_round(x: Tensor) -> bool:
    """Whether a convolution may round `x` to TF32's 10 bits, as cuDNN's do by default.

    PyTorch's switch for that is global, and is read again in the backward pass, so these tensors avoid convolutions.
    """
    return x.is_cuda and x.dtype == torch.float32


def _split(x: Tensor, low: Tensor) -> Tensor:
    """(n, C, h, 2w + taps − 2) → (n, 2C, h, w): filter and decimate each row. `low` is (taps,) or (filters, taps)."""
    taps = low.shape[-1]
    pairs = _pair(low).reshape(-1, 1, 2, 1, 1, taps)
    windows = x.unfold(3, taps, 2).unflatten(1, (len(pairs), x.shape[1] // len(pairs), 1))
    return (windows * pairs).sum(-1).flatten(1, 3)


def _merge(bands: Tensor, low: Tensor) -> Tensor:
    """(n, 2C, h, w) → (n, C, h, 2w + taps − 2): the adjoint of `_split`, for even and odd samples side by side."""
    half = len(low) // 2
    phases = _pair(low).reshape(2, 1, 1, half, 2).flip(3)
    windows = pad(bands, (half - 1, half - 1)).unfold(3, half, 1).unflatten(1, (bands.shape[1] // 2, 2))
    return (windows[..., None] * phases).sum((2, 5)).flatten(3)


def _border(x: Tensor, dim: int, places: list[int]) -> list[Tensor]:
    """Slices rather than an index, which a captured CUDA graph could not copy to the device."""
    return [torch.zeros_like(x.narrow(dim, 0, 1)) if place < 0 else x.narrow(dim, place, 1) for place in places]


def _pair(low: Tensor) -> Tensor:
    return torch.stack([low, high_pass(low)], -2)


def _kernels(low: Tensor) -> Tensor:
    pair = _pair(low)
    return (pair[..., None, :, :, None] * pair[..., :, None, None, :]).flatten(0, -3)[:, None]
