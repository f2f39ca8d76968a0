"""Which places, scales and angles in an image speak for a class, from a model's gradients."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from ondelet.models.inputs import Standardize
from ondelet.scattering.module import Scattering2D

_FINEST_WAVELENGTH = 8 / 3  # pixels


@dataclass(frozen=True)
class Evidence:
    places: Tensor  # (N, H, W)
    wavelets: dict[tuple[float, int], Tensor]  # by first wavelength, in input pixels, and angle index: (N,)
    angles: int


class _Tap(NamedTuple):
    layer: nn.Module
    input_width: int
    output: Tensor


def find_evidence(model: nn.Module, images: Tensor, contrasts: Tensor, reference: Tensor | None = None) -> Evidence:
    """The gradient of Σ logits · `contrasts`, times how far the image's coefficients are from usual ones.

    Usual are those of the `reference` images, or else the image's own means. A model without scattering is explained
    by its pixels, and has no `wavelets`.
    """
    count = len(images)
    with _tapped(model) as taps, torch.enable_grad():
        scores = model(images if reference is None else torch.cat([images, reference]))
        gradients = torch.autograd.grad((scores[:count] * contrasts).sum(), [tap.output for tap in taps])

    places, angles = images.new_zeros(count, *images.shape[2:]), 0
    wavelets: dict[tuple[float, int], Tensor] = {}
    for tap, gradient in zip(taps, gradients, strict=True):
        values, gradient = tap.output.detach(), gradient[:count]
        if isinstance(tap.layer, Scattering2D):
            # Moduli are compared by ratio, as the models take their logarithm.
            moduli = values[:, :, 1:].clamp(min=0) + 1e-3 * values[:, :, 1:].mean()
            shares = gradient[:, :, 1:] * moduli[:count] * _deviations(moduli.log(), count)
            reduction, angles = images.shape[-1] / tap.input_width, tap.layer.L
            for path, total in zip(tap.layer.paths[1:], shares.sum((1, 3, 4)).T, strict=True):
                key = _FINEST_WAVELENGTH * 2 ** path.j[0] * reduction, path.theta[0]
                wavelets[key] = wavelets.get(key, 0) + total
            by_place = shares.sum((1, 2))
        else:
            by_place = avg_pool2d(gradient * _deviations(values, count), 2).sum(1)
        places += interpolate(by_place[:, None] * by_place[0].numel(), images.shape[2:], mode="bilinear")[:, 0]
    return Evidence(places, wavelets, angles)


def _deviations(values: Tensor, count: int) -> Tensor:
    usual = values[count:].mean(0) if len(values) > count else values.mean((-2, -1), keepdim=True)
    return values[:count] - usual


@contextmanager
def _tapped(model: nn.Module) -> Iterator[list[_Tap]]:
    """Make leaves of the outputs of the scattering layers, or else of the standardised pixels."""
    kind = Scattering2D if any(isinstance(module, Scattering2D) for module in model.modules()) else Standardize
    taps: list[_Tap] = []

    def tap(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        taps.append(_Tap(layer, inputs[0].shape[-1], output.detach().requires_grad_()))
        return taps[-1].output

    hooks = [layer.register_forward_hook(tap) for layer in model.modules() if isinstance(layer, kind)]
    try:
        yield taps
    finally:
        for hook in hooks:
            hook.remove()
