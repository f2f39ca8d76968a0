"""The cascade on the GPU, a stage at a time, over as many images as fit a fixed amount of memory."""

import weakref
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import prod

import numpy as np
import torch
from torch import Tensor

from ondelet.scattering.backends.cuda import tuning
from ondelet.scattering.backends.cuda.launch import compiling_only
from ondelet.scattering.backends.cuda.stages import Averaging, Propagation, Unfolding
from ondelet.scattering.backends.scaling import plane_scales, rescale
from ondelet.scattering.plan import Stage
from ondelet.scattering.plan2d import Plan2D

_ORDER_ZERO = np.zeros(1, np.int64)


def scatter(plan: Plan2D, images: Tensor) -> Tensor:
    """(N, H, W) → (N, K, h, w)."""
    coefficients, cascade = images.new_empty(len(images), *plan.output_shape), _Cascade(plan, images.device)
    cascade.run(cascade.forward, images, coefficients, bytes_a_sample=20)
    return coefficients


def scatter_adjoint(plan: Plan2D, images: Tensor, gradient: Tensor) -> Tensor:
    """The gradient at `images` from the `gradient` of their coefficients. Every path is recomputed."""
    expected = (len(images), *plan.output_shape), images.dtype, images.device
    if (found := (gradient.shape, gradient.dtype, gradient.device)) != expected:
        raise ValueError(f"Expected a gradient like the output, {expected}, not {found}.")
    result, cascade = torch.zeros_like(images), _Cascade(plan, images.device)
    cascade.run(cascade.adjoint, images, gradient, result, bytes_a_sample=32)
    return result


class _Cascade:
    def __init__(self, plan: Plan2D, device: torch.device) -> None:
        self.plan, self.device = plan, device
        self.padding = self._table("padding", self._padding)

    def run(self, direction: Callable[..., None], *tensors: Tensor, bytes_a_sample: int) -> None:
        """The first time, a rehearsal on one blank plane finds the kernels, so that they compile together."""
        rehearsed: set[str] = self._table("rehearsed", set)
        with _on(self.device):
            if direction.__name__ not in rehearsed:
                with compiling_only():
                    direction(*(tensor.new_zeros(1, *tensor.shape[1:]) for tensor in tensors))
                rehearsed.add(direction.__name__)
            for part in self.chunks(len(tensors[0]), bytes_a_sample):
                direction(*(tensor[part] for tensor in tensors))

    def chunks(self, planes: int, bytes_a_sample: int) -> list[slice]:
        """Of even size, as cuFFT makes a plan for each."""

        def samples(stage: Stage) -> int:
            return stage.channels.size * prod(self.plan.grid(stage.level)) + max(
                map(samples, stage.children), default=0
            )

        bytes_per_image = bytes_a_sample * (prod(self.plan.padded) + max(map(samples, self.plan.stages)))
        max_size = max(1, tuning.CONFIG.working_bytes // bytes_per_image)
        size = -(-planes // max(1, -(-planes // max_size)))
        return [slice(start, start + size) for start in range(0, planes, size or 1)]

    def forward(self, images: Tensor, coefficients: Tensor) -> None:
        scales = plane_scales(images)
        padded = self.pad(images / scales)
        self.averaging(None)(padded, coefficients)
        self.descend(self.plan.stages, _half_spectra(padded), coefficients)
        rescale(coefficients, scales)

    def descend(self, stages: tuple[Stage, ...], spectra: Tensor, coefficients: Tensor) -> None:
        for stage in stages:
            propagation = self.propagation(stage)
            moduli = propagation.moduli(propagation.start(spectra))
            self.averaging(stage)(moduli, coefficients)
            if stage.children:
                self.descend(stage.children, _half_spectra(moduli), coefficients)
            del moduli

    def adjoint(self, images: Tensor, gradient: Tensor, result: Tensor) -> None:
        padded = self.ascend(None, self.plan.stages, self.pad(images / plane_scales(images)), gradient)
        result.flatten(1).index_add_(1, self.padding, padded.flatten(1))

    def ascend(self, parent: Stage | None, stages: tuple[Stage, ...], fields: Tensor, gradient: Tensor) -> Tensor:
        """The gradient of `fields`, through the `stages` below them and through their own low-pass."""
        spectra, size = _half_spectra(fields), fields.shape[1:]
        del fields
        total = torch.zeros_like(spectra)
        for stage in stages:
            propagation = self.propagation(stage)
            work = propagation.start(spectra)
            if stage.children:
                below = self.ascend(stage, stage.children, propagation.moduli(work), gradient)
            else:
                below = gradient.new_empty(work.shape)
                self.averaging(stage, adjoint=True)(gradient, below)
            self._table((stage, "unfolding"), partial(Unfolding, propagation))(
                propagation.pull_back(work, below), total
            )
            del work, below
        result = torch.fft.irfft2(total.view(torch.complex64), size, norm="forward").contiguous()
        self.averaging(parent, adjoint=True)(gradient, result)
        return result

    def pad(self, images: Tensor) -> Tensor:
        return images.flatten(1).index_select(1, self.padding).view(-1, *self.plan.padded)

    def propagation(self, stage: Stage) -> Propagation:
        return self._table(stage, lambda: Propagation(weakref.proxy(self.plan), stage, self.device))

    def averaging(self, stage: Stage | None, adjoint: bool = False) -> Averaging:
        """Of a stage's moduli or, for None, of the image. A parent's adjoint adds to its children's gradient."""
        level, channels = (stage.level, stage.channels) if stage else (0, _ORDER_ZERO)
        add = adjoint and (stage is None or bool(stage.children))
        return self._table((stage, adjoint), lambda: Averaging(self.plan, level, channels, self.device, adjoint, add))

    def _padding(self) -> Tensor:
        sources = self.plan.padding(0)[:, None] * self.plan.shape[1] + self.plan.padding(1)
        return torch.from_numpy(sources.ravel()).to(self.device)

    def _table[T](self, key: Hashable, build: Callable[[], T]) -> T:
        return self.plan.table(("triton", self.device, key), build)


def _half_spectra(fields: Tensor) -> Tensor:
    return torch.fft.rfft2(fields).contiguous().view(torch.int64)


def _on(device: torch.device) -> AbstractContextManager[object]:
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()
