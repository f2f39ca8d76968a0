"""The transform in plain PyTorch: any device, float32 or float64, differentiable to any order.

Read `Cascade` to learn the algorithm. The fused back ends compute the same thing.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ondelet.native.tracing import untraced
from ondelet.scattering.backends import blocks
from ondelet.scattering.backends.scaling import plane_scales, rescale
from ondelet.scattering.plan import Plan, Spectra, Stage
from ondelet.scattering.plan2d import Plan2D
from ondelet.scattering.signals.plan import Plan1D

# Samples of first-order moduli computed at a time: what fits a CPU's cache, and what keeps a GPU busy.
_CPU_CHUNK, _GPU_CHUNK = 2**18, 2**24
# Samples whose paths are kept for the backward pass, at about 100 bytes each. The rest are computed again.
_CPU_KEPT, _GPU_KEPT = 2**23, 2**26
# Past this many outputs along an axis, the low-pass is cheaper by FFT than as a matrix.
_LONGEST_PRODUCT = 192


def scatter(plan: Plan, x: Tensor, bank: Tensor | None = None) -> Tensor:
    """(N, *size) → (N, *output shape). `bank`, (J, L, 4), gives wavelet parameters to differentiate by."""
    if len(x) == 0:  # which an FFT refuses
        return scatter(plan, torch.cat([x, x.new_zeros(1, *x.shape[1:])]), bank)[:0].clone()
    cascade = SignalCascade(plan, x) if isinstance(plan, Plan1D) else ImageCascade(plan, x, bank)
    planes = _planes_within(plan, x, _CPU_CHUNK, _GPU_CHUNK)
    parts = cascade.cut(x).split(planes)
    inputs = [parts[0]] if bank is None else [parts[0], bank]
    kept = len(parts)
    if torch.is_grad_enabled() and any(each.requires_grad for each in inputs) and all(map(untraced, inputs)):
        kept = _planes_within(plan, x, _CPU_KEPT, _GPU_KEPT) // planes
    recomputed = partial(checkpoint, cascade, use_reentrant=False, preserve_rng_state=False)
    with nullcontext() if x.is_meta else torch.autocast(x.device.type, enabled=False):
        return cascade.stitch(torch.cat([*map(cascade, parts[:kept]), *map(recomputed, parts[kept:])]))


def scatter_adjoint(plan: Plan, x: Tensor, gradient: Tensor) -> Tensor:
    planes = _planes_within(plan, x, _CPU_CHUNK, _GPU_CHUNK)
    pairs = zip(x.split(planes), gradient.split(planes), strict=True)
    return torch.cat([torch.func.vjp(partial(scatter, plan), part)[1](weights)[0] for part, weights in pairs])


class Cascade(ABC):
    """The scattering of periodic planes, along any number of axes. A stage's paths are one batch."""

    def __init__(self, plan: Any, like: Tensor, bank: Tensor | None = None) -> None:
        self.plan, self.dtype, self.device = plan, like.dtype, like.device
        self.axes = len(plan.padded)
        dims = tuple(range(-self.axes, 0))
        self.fft, self.ifft = partial(torch.fft.fftn, dim=dims), partial(torch.fft.ifftn, dim=dims, norm="forward")
        self.learned = {}
        for stage in () if bank is None else plan.every_stage:
            self.learned[stage] = self._move(plan.spectra(stage, bank), stage.source)

    def __call__(self, x: Tensor) -> Tensor:
        scales = plane_scales(x)
        padded = self.pad(x / scales)
        spectrum = self.fft(padded)
        first_order, second_order = [], []
        for stage in self.plan.stages:
            moduli = self.propagate(spectrum, stage)
            parents = self.fft(moduli) if stage.children else None
            first_order.append(self.average(moduli, stage.level, parents))
            if parents is not None:
                maps = [self.average(self.propagate(parents, child), child.level) for child in stage.children]
                second_order.append(self.join(maps, 2))
        order_zero = self.average(padded, 0, spectrum).unsqueeze(1)
        return rescale(self.join([order_zero, *first_order], 1, second_order), scales)

    def propagate(self, spectrum: Tensor, stage: Stage) -> Tensor:
        """|x ⋆ ψ| for each wavelet, on the stage's grid: (..., *source grid) → (..., wavelets, *grid)."""
        if self.learned:
            wavelets = self.learned[stage]
        else:
            wavelets = self._constant(stage, lambda: self._move(self.plan.spectra(stage), stage.source))
        maps = self.ifft(self.fold(spectrum, wavelets, stage.level))
        return root(torch.add(*torch.view_as_real(maps).square().unbind(-1)))

    def fold(self, spectrum: Tensor, filters: Spectra, level: int) -> Tensor:
        """Filter, and decimate to `level`, which adds up the blocks of the spectrum that alias onto each other."""
        if filters.values.shape[1:] != spectrum.shape[-self.axes :]:
            band: Any = (..., *torch.meshgrid(*filters.bins, indexing="ij"))
            spectrum = spectrum[band]
        spectrum = spectrum.unsqueeze(-self.axes - 1)
        first_side, *other_sides = self.plan.grid(level)
        aliases = zip(spectrum.split(first_side, -self.axes), filters.values.split(first_side, -self.axes), strict=True)
        folded = torch.mul(*next(aliases))
        for block, weights in aliases:
            folded = torch.addcmul(folded, block, weights)
        for axis, side in enumerate(other_sides, 1 - self.axes):
            folded = reduce(torch.add, folded.split(side, axis))
        return folded

    @abstractmethod
    def average(self, maps: Tensor, level: int, spectra: Tensor | None = None) -> Tensor:
        """Convolve with φ and decimate. `spectra` are those of the maps, where they are at hand."""

    def join(self, groups: list[Tensor], axis: int, joined: list[Tensor] | None = None) -> Tensor:
        """Put groups of paths side by side along `axis`, as one run of channels, and then those already `joined`."""
        return torch.cat([*groups, *(joined or [])], axis).flatten(1, axis)

    def pad(self, x: Tensor) -> Tensor:
        return x

    def cut(self, x: Tensor) -> Tensor:
        """The input as independent planes."""
        return x

    def stitch(self, y: Tensor) -> Tensor:
        """The output, from that of the planes."""
        return y

    def _move(self, spectra: Spectra, source: int) -> Spectra:
        values = spectra.values / math.prod(self.plan.grid(source))  # the FFTs are unscaled
        values = values.to(self.dtype).to(self.device, self.dtype.to_complex())  # which multiplies spectra fastest
        return Spectra(values, tuple(bins.to(self.device) for bins in spectra.bins))

    def _constant[T](self, key: Hashable, build: Callable[[], T]) -> T:
        result: T = self.plan.table((key, self.dtype, self.device), build)
        return result


class ImageCascade(Cascade):
    plan: Plan2D

    def pad(self, x: Tensor) -> Tensor:
        for axis in (0, 1):
            x = x.index_select(axis + 1, self._constant(("padding", axis), partial(self._padding, axis)))
        return x

    def average(self, maps: Tensor, level: int, spectra: Tensor | None = None) -> Tensor:
        """φ is separable, so each axis takes its turn, and is cropped."""
        # A user who lets matrix products round to TF32 or bfloat16 still gets float32's accuracy.
        library = torch.backends.cuda if maps.is_cuda else torch.backends.mkldnn
        exact = library.matmul.fp32_precision in ("ieee", "none")
        for axis in (1, 0):
            maps = self._constant((level, axis, exact), partial(self._averager, level, axis, exact))(maps)
        return maps

    def _padding(self, axis: int) -> Tensor:
        return torch.from_numpy(self.plan.padding(axis)).to(self.device)

    def _averager(self, level: int, axis: int, exact_products: bool) -> Callable[[Tensor], Tensor]:
        averaging = self.plan.averaging(level, axis)
        if exact_products and len(averaging.positions) <= _LONGEST_PRODUCT:
            matrix = torch.from_numpy(averaging.matrix()).to(self.dtype)
            if axis == 0:
                return partial(torch.matmul, matrix.to(self.device))
            return partial(torch.matmul, other=matrix.T.contiguous().to(self.device))
        response = torch.fft.rfft(torch.from_numpy(averaging.kernel)).to(self.dtype.to_complex()).to(self.device)
        positions, dim = torch.from_numpy(averaging.positions).to(self.device), axis - 2
        response = response[:, None] if axis == 0 else response

        def by_fft(maps: Tensor) -> Tensor:
            blurred: Tensor = torch.fft.irfft(torch.fft.rfft(maps, dim=dim) * response, dim=dim)
            return blurred.index_select(dim, positions)

        return by_fft


class SignalCascade(Cascade):
    """Its planes are the signals' blocks, and their output is one axis, with channel after channel."""

    plan: Plan1D

    def __init__(self, plan: Plan1D, like: Tensor) -> None:
        super().__init__(plan, like)
        self.framing = plan.framing(int(like.shape[1]))

    def cut(self, x: Tensor) -> Tensor:
        return blocks.cut(x, self.framing)

    def stitch(self, y: Tensor) -> Tensor:
        return blocks.stitch(y, self.framing)

    def average(self, maps: Tensor, level: int, spectra: Tensor | None = None) -> Tensor:
        output_level = self.plan.output_level
        if output_level is None:
            return maps
        lowpass = self._constant(level, lambda: self._move(self.plan.lowpass_spectra(level, output_level), level))
        spectra = self.fft(maps) if spectra is None else spectra
        averages: Tensor = self.ifft(self.fold(spectra, lowpass, output_level)).real
        return averages.squeeze(-2)

    def join(self, groups: list[Tensor], axis: int, joined: list[Tensor] | None = None) -> Tensor:
        # Unaveraged paths differ in length, so their time axes are joined too.
        return super().join([group.flatten(axis) for group in groups], axis, joined)


def _planes_within(plan: Plan, x: Tensor, on_cpu: int, on_gpu: int) -> int:
    wavelets = max(stage.wavelets for stage in plan.stages)
    return max(1, (on_cpu if x.is_cpu else on_gpu) // (wavelets * math.prod(plan.padded)))


def root(squared: Tensor) -> Tensor:
    """The square root, with finite derivatives at zero."""
    if not (squared.requires_grad or torch.compiler.is_compiling()):
        return squared.sqrt()
    # The cone's tip has no derivative. Call it flat, and wide enough that second derivatives stay finite.
    tip = squared < torch.finfo(squared.dtype).tiny ** 0.8
    return torch.where(tip, squared.detach().sqrt(), squared.masked_fill(tip, 1).sqrt())
