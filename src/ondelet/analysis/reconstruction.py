"""Recover an image or a signal from its scattering coefficients."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ondelet.errors import InputError
from ondelet.progress import progress
from ondelet.scattering.base import PlannedScattering

# The first learning rate over the mean first-order coefficient, by the number of axes. A signal fills fewer bands.
_LEARNING_RATE_FACTORS = {1: 30, 2: 10}


def reconstruct(
    coefficients: Tensor, layer: PlannedScattering, size: int | Sequence[int], steps: int = 500, seed: int = 0
) -> Tensor:
    """Images or signals whose coefficients under `layer` are near the given ones, by gradient descent from noise.

    Args:
        coefficients: An output of `layer`: (..., K, h, w) for images, or (..., K, time) for signals.
        layer: A `Scattering2D` without a global average, or a `Scattering1D`; with `out_type="array"`.
        size: The images' (H, W), or the signals' length.
        steps: The number of steps of Adam. The descent can stop in a local minimum.
        seed: Chooses the noise at the start.

    Returns:
        (..., H, W) or (..., length). A signal's phase is not recovered, so compare its spectrogram, not its samples.

    Raises:
        InputError: If `layer` is of another kind, or does not turn inputs of `size` into coefficients of this shape.

    Examples:
        >>> import torch
        >>> from ondelet import Scattering2D
        >>> S = Scattering2D(J=1)
        >>> reconstruct(S(torch.rand(8, 8)), S, size=(8, 8), steps=5).shape
        torch.Size([8, 8])
    """
    size = tuple(np.ravel(size).tolist())
    _check_arguments(coefficients, layer, size)
    target = coefficients.detach()
    first_order_count = sum(path.order == 1 for path in layer.paths)
    first_order = target.narrow(layer.channel_axis, 1, first_order_count)
    learning_rate = float(_LEARNING_RATE_FACTORS[len(size)] * first_order.mean()) + 1e-12
    start = _upsample(target.select(layer.channel_axis, 0), size)
    noise = torch.randn(start.shape, generator=torch.Generator().manual_seed(seed)).to(start)
    estimate = (start + 0.3 * learning_rate * noise).requires_grad_()
    optimizer = torch.optim.Adam([estimate], betas=(0.95, 0.99), eps=1e-20)
    with progress("Reconstructing", steps) as advance, torch.enable_grad():
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = learning_rate * (1 - step / steps)
            optimizer.zero_grad()
            loss = (layer(estimate) - target).abs().sum()  # squared error stalls in poor minima
            loss.backward(inputs=[estimate])
            optimizer.step()
            advance(1)
    return estimate.detach()


def _check_arguments(coefficients: Tensor, layer: PlannedScattering, size: tuple[int, ...]) -> None:
    if not isinstance(layer, PlannedScattering):
        raise InputError(f"layer must be a Scattering1D or Scattering2D of ondelet.torch, not {type(layer)}.")
    if layer.out_type != "array" or not isinstance(coefficients, Tensor):
        found = f"out_type={layer.out_type!r} and {type(coefficients).__name__}"
        raise InputError(f"reconstruct requires out_type='array' and a tensor of coefficients, not {found}.")
    if len(size) != -1 - layer.channel_axis:
        raise InputError(f"size={size} must be (H, W) for images without a global average, or a length for signals.")
    expected_shape = tuple(layer(coefficients.new_zeros(size)).shape)
    if coefficients.shape[layer.channel_axis :] != expected_shape:
        found = f"coefficients has shape {tuple(coefficients.shape)}"
        raise InputError(f"{found}, but the layer turns an input of size={size} into {expected_shape}.")


def _upsample(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    batch_shape, map_size = maps.shape[: -len(size)], maps.shape[-len(size) :]
    mode = "linear" if len(size) == 1 else "bilinear"
    return interpolate(maps.reshape(-1, 1, *map_size), size, mode=mode).reshape(*batch_shape, *size)


def psnr(images: Tensor, originals: Tensor, peak: float = 1.0) -> float:
    """The peak signal-to-noise ratio, over all the pixels given.

    Args:
        images: The reconstructions.
        originals: What they should be, of a shape that broadcasts with theirs.
        peak: The value of white.

    Returns:
        Decibels; infinity for equal images.

    Examples:
        >>> import torch
        >>> round(psnr(torch.full((4, 4), 0.1), torch.zeros(4, 4)))
        20
    """
    error = float((images.detach() - originals).square().mean())
    return 10 * math.log10(peak**2 / error) if error else math.inf
