"""The wavelet neuron: one level of a wavelet transform whose filter is learned and stays orthonormal."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ondelet.errors import InputError, missing_extra
from ondelet.wavelets import filters, transform
from ondelet.wavelets.borders import MODES, band_side


class WaveletNeuron(nn.Module):
    """(N, C, H, W) → (N, 4C, ⌈H/2⌉, ⌈W/2⌉): each channel's approximation and its three details.

    Args:
        alpha: The first angle of the 6-tap filter; random if left out.
        beta: The second angle, likewise. Do not start at alpha = beta (Haar), where they act as one.
        activation: "sigmoid", as in the paper, or None.
        mode: The border. "periodization" halves each side; "zero", "symmetric" and "reflect" give
            (side + taps − 1) // 2, as PyWavelets does.
        wavelet: Start from this orthogonal wavelet of PyWavelets, such as "db3".
        taps: Any even filter length. Lengths other than 6 learn `angles`, taps / 2 − 1 of them.

    Raises:
        InputError: If an argument is not valid, or if `wavelet` is given without PyWavelets installed.

    Examples:
        >>> import torch
        >>> from ondelet import WaveletNeuron
        >>> neuron, x = WaveletNeuron(alpha=1.36, beta=-0.78), torch.rand(2, 3, 32, 48)
        >>> neuron(x).shape
        torch.Size([2, 12, 16, 24])
        >>> torch.allclose(neuron.inverse(neuron(x)), x, atol=1e-5)
        True
    """

    def __init__(
        self,
        alpha: float | None = None,
        beta: float | None = None,
        activation: str | None = None,
        *,
        mode: str = "periodization",
        wavelet: str | None = None,
        taps: int | None = None,
    ) -> None:
        super().__init__()
        if activation not in (None, "sigmoid"):
            raise InputError(f"activation={activation!r} is unknown; use 'sigmoid' or None.")
        if mode not in MODES:
            raise InputError(f"mode={mode!r} is unknown; use one of {', '.join(MODES)}.")
        start = None if wavelet is None else filters.named_filter(wavelet)
        shortest = 2 if start is None else len(start)
        self.taps = taps if taps is not None else 6 if start is None else shortest
        if self.taps % 2 or self.taps < shortest:
            raise InputError(f"taps={taps} is not valid; use an even number from {shortest} up.")
        if (alpha, beta) != (None, None) and (wavelet or self.taps != 6):
            raise InputError("alpha and beta define a 6-tap filter on their own; leave out `wavelet` and `taps`.")
        self.activation, self.mode = activation, mode
        if start is None:
            angles = math.pi * (2 * torch.rand(self.taps // 2 - 1, device="cpu") - 1)
            values = [
                drawn if given is None else given for drawn, given in zip(angles.tolist(), (alpha, beta), strict=False)
            ]
        else:
            start = nn.functional.pad(start, [(self.taps - shortest) // 2] * 2)
            angles = filters.lattice_angles(start)
            values = list(filters.six_tap_angles(start)) if self.taps == 6 else []
        if self.taps == 6:
            self.alpha, self.beta = (nn.Parameter(torch.tensor(float(value))) for value in values)
        else:
            self.angles = nn.Parameter(torch.tensor(angles.tolist()))
        if start is not None and not torch.allclose(self.low_pass().cpu(), start, atol=1e-5):
            raise InputError(f"{wavelet} cannot be written as lattice angles accurately; take a shorter wavelet.")

    def low_pass(self, dtype: torch.dtype = torch.float64) -> Tensor:
        """The filter h, which is PyWavelets' `rec_lo`.

        Args:
            dtype: The type in which it is computed.

        Returns:
            (taps,), differentiable in the angles and on their device. MPS has no float64, which is then on the CPU.
        """

        def cast(angles: Tensor) -> Tensor:
            return (angles.cpu() if angles.is_mps and dtype == torch.float64 else angles).to(dtype)

        if self.taps == 6:
            return filters.six_tap_filter(cast(self.alpha), cast(self.beta))
        return filters.lattice_filter(cast(self.angles))

    def forward(self, x: Tensor) -> Tensor:
        """Split each channel into its four sub-bands.

        Args:
            x: (N, C, H, W), real floating point.

        Returns:
            (N, 4C, h, w): for each channel the approximation, then the horizontal, vertical and diagonal details.

        Raises:
            TypeError: If `x` is not real floating point.
            InputError: If `x` does not have four axes, or has an empty side.
        """
        _check(x, multiple=1)
        y = transform.analyze(x, self._filter_for(x), self.mode)
        return y.sigmoid() if self.activation else y

    def inverse(self, y: Tensor, size: Sequence[int] | None = None) -> Tensor:
        """The input that gave `y`, to rounding.

        Args:
            y: (N, 4C, h, w), an output of this neuron.
            size: The input's (H, W). Sides 2n − 1 and 2n give one output size, so odd ones need it.

        Returns:
            (N, C, H, W)

        Raises:
            InputError: If `y` is not the shape of an output, or an input of `size` would not give it.
        """
        _check(y, multiple=4)
        extra = 0 if self.mode == "periodization" else self.taps - 2
        height, width = size or (2 * side - extra for side in y.shape[2:])
        if tuple(band_side(side, self.taps, self.mode) for side in (height, width)) != y.shape[2:]:
            raise InputError(f"An input of {height}×{width} does not give sub-bands of {y.shape[2]}×{y.shape[3]}.")
        y = y.logit(torch.finfo(y.dtype).eps) if self.activation else y
        return transform.synthesize(y, self._filter_for(y), self.mode, (height, width))

    def to_pywt(self, name: str = "learned") -> Any:
        """The current filter, for PyWavelets.

        Args:
            name: The name that the wavelet will show.

        Returns:
            An orthogonal `pywt.Wavelet`.

        Raises:
            InputError: If PyWavelets is not installed.
        """
        try:
            import pywt
        except ImportError:
            raise missing_extra("to_pywt", "wavelets") from None
        wavelet = pywt.Wavelet(name, pywt.orthogonal_filter_bank(self.low_pass().detach().cpu().numpy()))
        wavelet.orthogonal = wavelet.biorthogonal = True
        return wavelet

    def extra_repr(self) -> str:
        return f"taps={self.taps}, mode={self.mode!r}, activation={self.activation!r}"

    def _filter_for(self, x: Tensor) -> Tensor:
        return self.low_pass(torch.promote_types(x.dtype, torch.float32))


class WaveletPacket(nn.Module):
    """`levels` neurons in a row, each splitting every channel: (N, C, H, W) → (N, 4^levels · C, h, w).

    Args:
        levels: The number of neurons. Each learns a filter of its own.
        **neuron: The arguments of each `WaveletNeuron`.

    Raises:
        InputError: If an argument is not valid.

    Examples:
        >>> import torch
        >>> from ondelet import WaveletPacket
        >>> WaveletPacket(3)(torch.rand(2, 3, 32, 48)).shape
        torch.Size([2, 192, 4, 6])
    """

    def __init__(self, levels: int, **neuron: Any) -> None:
        super().__init__()
        self.neurons = _neurons(levels, neuron)

    def forward(self, x: Tensor) -> Tensor:
        """Apply each neuron in turn.

        Args:
            x: (N, C, H, W), real floating point.

        Returns:
            (N, 4^levels · C, h, w)
        """
        for neuron in self.neurons:
            x = neuron(x)
        return x

    def inverse(self, y: Tensor, size: Sequence[int] | None = None) -> Tensor:
        """The input that gave `y`, to rounding.

        Args:
            y: (N, 4^levels · C, h, w), an output of this packet.
            size: The input's (H, W); needed unless every level's input has even sides.

        Returns:
            (N, C, H, W)

        Raises:
            InputError: If an input of `size` would not give `y`.
        """
        for neuron, each in _backwards(self.neurons, size):
            y = neuron.inverse(y, each)
        return y


class WaveletPyramid(nn.Module):
    """`levels` neurons, each splitting only the approximation before it.

    Args:
        levels: The number of neurons. Each learns a filter of its own.
        **neuron: The arguments of each `WaveletNeuron`.

    Raises:
        InputError: If an argument is not valid.

    Examples:
        >>> import torch
        >>> from ondelet import WaveletPyramid
        >>> [tuple(band.shape) for band in WaveletPyramid(2)(torch.rand(1, 1, 32, 48))]
        [(1, 1, 8, 12), (1, 1, 3, 8, 12), (1, 1, 3, 16, 24)]
    """

    def __init__(self, levels: int, **neuron: Any) -> None:
        super().__init__()
        self.neurons = _neurons(levels, neuron)

    def forward(self, x: Tensor) -> list[Tensor]:
        """Split the approximation again at each level.

        Args:
            x: (N, C, H, W), real floating point.

        Returns:
            PyWavelets' list: the last approximation (N, C, h, w), then the details (N, C, 3, h, w), coarsest first.
        """
        details = []
        for neuron in self.neurons:
            bands = neuron(x).unflatten(1, (x.shape[1], 4))
            x = bands[:, :, 0]
            details.append(bands[:, :, 1:])
        return [x, *reversed(details)]

    def inverse(self, bands: Sequence[Tensor], size: Sequence[int] | None = None) -> Tensor:
        """The input that gave `bands`, to rounding.

        Args:
            bands: An output of this pyramid.
            size: The input's (H, W); needed unless every level's input has even sides.

        Returns:
            (N, C, H, W)

        Raises:
            InputError: If an input of `size` would not give `bands`.
        """
        x, *details = bands
        for (neuron, each), detail in zip(_backwards(self.neurons, size), details, strict=True):
            x = x[..., : detail.shape[-2], : detail.shape[-1]]
            x = neuron.inverse(torch.cat([x[:, :, None], detail], 2).flatten(1, 2), each)
        return x


def _neurons(levels: int, options: dict[str, Any]) -> Any:
    if levels < 1:
        raise InputError(f"levels={levels} is not valid; use 1 or more.")
    return nn.ModuleList(WaveletNeuron(**options) for _ in range(levels))


def _backwards(
    neurons: Sequence[WaveletNeuron], size: Sequence[int] | None
) -> list[tuple[WaveletNeuron, Sequence[int] | None]]:
    """Each neuron with the size of its input, last first."""
    steps = []
    for neuron in neurons:
        steps.append((neuron, size))
        size = size and [band_side(side, neuron.taps, neuron.mode) for side in size]
    return steps[::-1]


def _check(x: Tensor, multiple: int) -> None:
    if not x.is_floating_point():
        raise TypeError(f"Expected a real floating-point tensor, not {x.dtype}; convert it, as in x.float() / 255.")
    if x.ndim != 4 or x.shape[1] % multiple or 0 in x.shape[2:]:
        raise InputError(
            f"Expected a tensor of shape (N, {'4' * (multiple > 1)}C, height, width), not {tuple(x.shape)}."
        )
