"""Networks with learned wavelets: the multi-path network of the second paper, and our wavelet-cnn."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from itertools import pairwise, starmap

import torch
from torch import Tensor, nn

from ondelet.errors import InputError
from ondelet.models.blocks import Skip, pooled_head, scaled, unit
from ondelet.models.inputs import Standardize
from ondelet.wavelets.neuron import WaveletNeuron
from ondelet.wavelets.paths import WaveletPaths
from ondelet.wavelets.transform import analyze_stacks


def multipath(
    num_classes: int,
    in_channels: int,
    image_size: tuple[int, int],
    *,
    paths: int = 8,
    layers: int = 2,
    width: float = 1.0,
    literal: bool = False,
    frozen: bool = False,
) -> nn.Module:
    """`paths` of three sigmoid wavelet neurons, then `layers` fully connected layers of 32.

    The sigmoids' outputs are all positive and nearly constant, and drive the ReLUs dead. So they are
    standardised, which adds no parameter; `literal` leaves that out, as the paper does. `frozen` keeps
    the angles at their random start.
    """
    wavelets = WaveletPaths(paths).requires_grad_(not frozen)
    sizes = [wavelets.features(in_channels, *image_size), *[scaled(32, width)] * layers]
    hidden = (nn.Sequential(nn.Linear(sizes[i], sizes[i + 1]), nn.ReLU(), nn.Dropout(0.2)) for i in range(layers))
    modules = OrderedDict[str, nn.Module](
        standardize=Standardize(in_channels),
        wavelets=wavelets,
        normalize=nn.Identity() if literal else _UnitLength(sizes[0]),
        hidden=nn.Sequential(*hidden),
        head=nn.Linear(sizes[-1], num_classes),
    )
    return nn.Sequential(modules)


class _UnitLength(nn.BatchNorm1d):
    """Standardised features with a total variance of 1, so that a step of Adam does not grow with their number."""

    def __init__(self, features: int) -> None:
        super().__init__(features, eps=1e-8, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.T[None])[0].T.mul(self.num_features**-0.5)  # the batch is the fastest axis


def wavelet_cnn(
    num_classes: int, in_channels: int, image_size: tuple[int, int], *, width: float = 1.0, halving: str = "learned"
) -> nn.Module:
    """A small residual network that halves its maps with wavelet neurons, which lose nothing.

    For comparison, `halving` can be "haar" (a fixed wavelet) or "strided" (a 2×2 convolution).
    """
    if halving not in _HALVINGS:
        raise InputError(f"halving={halving!r} is unknown; use 'learned', 'haar' or 'strided'.")
    widths, relu = [scaled(channels, width) for channels in (16, 48, 64, 76)], partial(nn.ReLU, inplace=True)

    def stage(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(_HALVINGS[halving](), unit(4 * inputs, outputs, 1, activation=relu), Skip(outputs, relu))

    modules = OrderedDict[str, nn.Module](
        standardize=Standardize(in_channels),
        stem=unit(in_channels, widths[0], activation=relu),
        stages=nn.Sequential(*starmap(stage, pairwise(widths))),
        head=pooled_head(widths[-1], num_classes),
    )
    return nn.Sequential(modules)


class _SubBands(nn.Module):
    """A neuron's channels in the order (band, channel), which channels-last maps give without a copy."""

    def __init__(self, neuron: WaveletNeuron) -> None:
        super().__init__()
        self.neuron = neuron

    def forward(self, x: Tensor) -> Tensor:
        bands = analyze_stacks(x.permute(0, 2, 3, 1), self.neuron.low_pass(torch.float32), self.neuron.mode)
        return bands.flatten(3).permute(0, 3, 1, 2)


class _Blocks(nn.Module):
    """Each 2×2 block of samples as channels: under a 1×1 convolution, that is a strided one."""

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.pixel_unshuffle(nn.functional.pad(x, [0, x.shape[3] % 2, 0, x.shape[2] % 2]), 2)


_HALVINGS: dict[str, Callable[[], nn.Module]] = {
    "learned": lambda: _SubBands(WaveletNeuron(1.36, -0.78)),  # from db3
    "haar": lambda: _SubBands(WaveletNeuron(taps=2).requires_grad_(False)),
    "strided": _Blocks,
}
