"""The 2-D scattering transform as a PyTorch layer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ondelet.errors import InputError
from ondelet.scattering import filters, kymatio_filters
from ondelet.scattering.base import PlannedScattering, setting
from ondelet.scattering.paths import Path, list_paths
from ondelet.scattering.plan import fft_frequencies
from ondelet.scattering.plan2d import filter_bank
from ondelet.scattering.settings import plain
from ondelet.scattering.transform import Transform


class Filters2D(NamedTuple):
    """A 2-D layer's filters as real float64 spectra on the padded grid, in the order of an FFT's output.

    Attributes:
        phi: The low-pass, (height, width).
        psi: The wavelets, (J, L, height, width).
    """

    phi: NDArray[np.float64]
    psi: NDArray[np.float64]


class Scattering2D(PlannedScattering):
    """The 2-D wavelet scattering transform, with Kymatio's numbers and channel order.

    Maps (..., H, W) to (..., K, H // 2**J, W // 2**J); `paths` says what each of the K channels is.

    Args:
        J: The number of scales. Coefficients are averaged over windows of 2**J pixels.
        shape: (H, W), to refuse other sizes. Without it, any size works.
        L: The number of angles in half a turn.
        max_order: 1 or 2.
        pre_pad: The input is already padded to (side // 2**J + 2) * 2**J; `shape` is the unpadded size.
        backend: "auto", "torch" (portable), "numba" (fused, CPU) or "triton" (fused, GPU).
        out_type: "array", or "list" for one dict a path, with the keys `coef`, `j`, `n` and `theta`.
        oversampling: Decimate every step 2**oversampling times less, for finer maps with less aliasing.
        border: "reflect", or "periodic" for fields that wrap round.
        global_average: Return each map's mean, (..., K), without storing the maps.
        wavelets: (J, L, 4) parameters of another Morlet bank: width, angle, frequency and slant.
        frontend: "torch". Any other value raises an error that names the import to use.

    Raises:
        InputError: If an argument is not valid, or 2**J exceeds a side of `shape`.

    Examples:
        >>> import torch
        >>> from ondelet.torch import Scattering2D
        >>> scattering = Scattering2D(J=2)
        >>> scattering(torch.rand(4, 3, 32, 48)).shape
        torch.Size([4, 3, 81, 8, 12])
        >>> scattering.paths[20]
        Path(order=2, j=(0, 1), theta=(0, 3))
    """

    transform: Transform
    _NAME = "Scattering2D"
    _AXES = ("height", "width")
    _OUT_TYPES = ("array", "list")
    _KYMATIO_FILTERS = ("phi", "psi")

    J = setting("J")
    L = setting("L")
    max_order = setting("max_order", writable=True)
    pre_pad = setting("pre_pad")

    def __init__(
        self,
        J: int,
        shape: Sequence[int] | None = None,
        L: int = 8,
        max_order: int = 2,
        pre_pad: bool = False,
        backend: str = "auto",
        out_type: str = "array",
        *,
        oversampling: int = 0,
        border: str = "reflect",
        global_average: bool = False,
        wavelets: ArrayLike | Tensor | None = None,
        frontend: str = "torch",
    ) -> None:
        super().__init__(backend, out_type, frontend)
        bank = None if wavelets is None else _flatten_wavelets(wavelets, J, L)
        self._set_transform(Transform(J, L, max_order, bool(pre_pad), oversampling, border, bool(global_average), bank))
        self.shape = None if shape is None else _two_sides(shape)
        self._input_shape = self.shape and self._input_size(self.shape)
        if self._input_shape:
            self.transform.check_size(*self._input_shape)

    @property
    def paths(self) -> tuple[Path, ...]:
        """For each output channel, its order, its scales `j` and its angle indices `theta`."""
        return list_paths(self.J, self.L, self.max_order)

    @property
    def channel_axis(self) -> int:
        """The axis of the output that `paths` describes, counted from the end."""
        return -1 if self.transform.global_average else -3

    def wavelets(self) -> Tensor:
        """The parameters of the Morlet wavelets.

        Returns:
            (J, L, 4), float64: each wavelet's width σ, angle θ, frequency ξ and slant.
        """
        return filter_bank(self.transform)

    def filters(self, shape: Sequence[int] | None = None) -> Filters2D:
        """The filters as arrays.

        Args:
            shape: (H, W) of the images. The layer's own `shape` if left out.

        Returns:
            The spectra `phi`, (height, width), and `psi`, (J, L, height, width), on the padded grid.

        Raises:
            InputError: If there is no shape, or the layer does not fit it.

        Examples:
            >>> from ondelet.torch import Scattering2D
            >>> Scattering2D(J=2).filters((32, 32)).psi.shape
            (2, 8, 40, 40)
        """
        size = self._input_size(_two_sides(self._given_or_own(shape)))
        self.transform.check_size(*size)
        height, width = map(self.transform.padded_side, size)
        bins = fft_frequencies(height), fft_frequencies(width)
        psi = [filters.morlet_spectra(scale, (height, width), *bins) for scale in self.wavelets().detach().cpu()]
        phi = filters.lowpass_spectrum(self.J, height)[:, None] * filters.lowpass_spectrum(self.J, width)
        return Filters2D(phi.numpy(), torch.stack(psi).numpy())

    def _kymatio_filters(self) -> dict[str, Any]:
        return kymatio_filters.of_images(*self.filters())

    def _input_size(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple((side // 2**self.J + 2) * 2**self.J for side in shape) if self.pre_pad else shape

    def _check_size(self, size: tuple[int, ...]) -> None:
        if self._input_shape and size != self._input_shape:
            raise InputError(
                f"This layer takes {'padded ' * self.pre_pad}images of {self._input_shape}, not {size}; "
                "leave `shape` out to accept any size."
            )
        self.transform.check_size(*size)

    def _present(self, y: Tensor, size: tuple[int, ...]) -> Any:
        if self.transform.global_average:
            y = y.flatten(-3)
        if self.out_type == "array":
            return y
        listed = []
        for coef, (_, j, theta) in zip(y.unbind(self.channel_axis), self.paths, strict=True):
            n = tuple(scale * self.L + angle for scale, angle in zip(j, theta, strict=True))
            listed.append({"coef": coef, "j": j, "n": n, "theta": theta})
        return listed


def _flatten_wavelets(wavelets: ArrayLike | Tensor, J: int, L: int) -> tuple[float, ...]:
    expected_shape = plain(J), plain(L), 4
    try:
        parameters = np.array(plain(wavelets), np.float64)
    except (TypeError, ValueError):
        raise InputError(f"wavelets must be real numbers of shape (J, L, 4) = {expected_shape}.") from None
    if parameters.shape != expected_shape:
        raise InputError(f"wavelets must have shape (J, L, 4) = {expected_shape}, not {parameters.shape}.")
    return tuple(parameters.ravel().tolist())


def _two_sides(shape: Sequence[int]) -> tuple[int, ...]:
    try:
        height, width = plain(shape)
        return int(height), int(width)
    except (TypeError, ValueError):
        raise InputError(f"shape={shape!r} is not valid; give (height, width), or leave it out.") from None
