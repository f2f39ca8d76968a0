"""Solid harmonic scattering as a PyTorch layer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.errors import InputError
from ondelet.native.tracing import untraced
from ondelet.scattering.base import ScatteringLayer
from ondelet.scattering.harmonic import cascade, filters
from ondelet.scattering.harmonic.bank import Bank, BankSettings
from ondelet.scattering.harmonic.settings import HarmonicPath, Settings


def _setting(name: str) -> Any:
    def change(layer: "HarmonicScattering3D", value: Any) -> None:
        layer.settings = replace(layer.settings, **{name: value})

    return property(lambda layer: getattr(layer.settings, name), change, doc=f"The argument `{name}`; it can be set.")


class HarmonicScattering3D(ScatteringLayer):
    """The 3-D solid harmonic scattering transform, with Kymatio's order and, on even sides, its numbers.

    Maps (..., M, N, O) to (..., paths, L + 1, powers). A coefficient is the sum, over the periodic volume, of a power
    of a wavelet modulus. It is invariant to shifts and, up to sampling, to rotations.

    Args:
        J: The largest scale. Wavelets have the widths sigma_0 · 2^j, for j from 0 to J inclusive.
        shape: (M, N, O), to refuse other sizes. Without it, any size works.
        L: The largest degree l of the spherical harmonics, inclusive.
        sigma_0: The finest wavelet's width, in voxels.
        max_order: 1 or 2.
        rotation_covariant: Take the modulus over all 2l + 1 wavelets of a degree. If false, take m = −l alone.
        method: "integral", the only one.
        points: None; accepted because Kymatio accepts it.
        integral_powers: The powers to which each modulus is raised before it is summed.
        backend: "auto" or "torch", which are the same: plain PyTorch, on the input's device.
        frontend: "torch". Any other value raises an error that names the import to use.

    Raises:
        InputError: If an argument is not valid.

    Examples:
        >>> import torch
        >>> from ondelet.torch import HarmonicScattering3D
        >>> S = HarmonicScattering3D(J=2, L=3)
        >>> S(torch.rand(5, 16, 16, 16)).shape
        torch.Size([5, 6, 4, 3])
        >>> S.paths[4]
        HarmonicPath(order=2, j=(0, 2))
    """

    J, shape, L, sigma_0 = _setting("J"), _setting("shape"), _setting("L"), _setting("sigma_0")
    max_order, rotation_covariant = _setting("max_order"), _setting("rotation_covariant")
    method, points = _setting("method"), _setting("points")
    integral_powers, backend = _setting("integral_powers"), _setting("backend")

    _NAME = "HarmonicScattering3D"
    _AXES = ("M", "N", "O")

    def __init__(
        self,
        J: int,
        shape: Sequence[int] | None = None,
        L: int = 3,
        sigma_0: float = 1,
        max_order: int = 2,
        rotation_covariant: bool = True,
        method: str = "integral",
        points: None = None,
        integral_powers: Sequence[float] = (0.5, 1.0, 2.0),
        backend: str = "auto",
        *,
        frontend: str = "torch",
    ) -> None:
        super().__init__(frontend)
        self.settings = Settings(
            J, shape, L, sigma_0, max_order, rotation_covariant, method, points, integral_powers, backend
        )
        self._bank: Bank | None = None

    @property
    def paths(self) -> tuple[HarmonicPath, ...]:
        """For each index of the output's axis −3, its order and its scales `j`."""
        return self.settings.paths

    @property
    def filters(self) -> list[NDArray[np.complex64]]:
        """For each degree l, the wavelets' spectra (J + 1, 2l + 1, M, N, O), with m from −l to l. Needs `shape`."""
        return [self._spectra(l, self.J + 1) for l in range(self.L + 1)]

    @property
    def gaussian_filters(self) -> NDArray[np.complex64]:
        """The Gaussians' spectra (J + 2, M, N, O), of the widths sigma_0 · 2^j. Needs `shape`."""
        return self._spectra(0, self.J + 2)[:, 0]

    def forward(self, x: Tensor) -> Tensor:
        """Transform volumes.

        Args:
            x: (..., M, N, O), real floating point, on any device.

        Returns:
            (..., paths, L + 1, powers): float64 for float64 input, otherwise float32, as the sums outgrow
            half precision.

        Raises:
            TypeError: If `x` is not a real floating-point tensor.
            InputError: If `x` has fewer than three axes, an empty side, or another size than `shape`.
        """
        self._check(x)
        volumes = x.reshape(-1, *x.shape[-3:]).to(torch.promote_types(x.dtype, torch.float32))
        coefficients = len(self.paths), self.L + 1, len(self.integral_powers)
        if volumes.shape[0] == 0:  # FFT libraries refuse an empty batch
            return volumes.sum() + volumes.new_zeros(*x.shape[:-3], *coefficients)
        y = cascade.scatter(volumes, self._bank_for(volumes), self.max_order, self.integral_powers)
        return y.reshape(*x.shape[:-3], *coefficients)

    def extra_repr(self) -> str:
        shown = "J", "shape", "L", "sigma_0", "max_order", "rotation_covariant", "integral_powers"
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)

    def _bank_for(self, volumes: Tensor) -> Bank:
        """The filters are kept for the last size, type and device."""
        shape = tuple(int(side) for side in volumes.shape[1:])
        wanted = BankSettings(
            shape, self.J, self.L, self.sigma_0, self.rotation_covariant, volumes.dtype, volumes.device
        )
        if not untraced(volumes):  # tensors made under a tracer must not outlive it
            return Bank(wanted)
        bank = self._bank
        if bank is None or bank.settings != wanted:
            with torch.inference_mode(False):  # a later call may need gradients
                self._bank = bank = Bank(wanted)
        return bank

    def _spectra(self, l: int, scales: int) -> NDArray[np.complex64]:
        if self.shape is None:
            raise InputError("The filters depend on the volume's size; give the layer a `shape`.")
        return filters.wavelet_spectra(self.shape, l, [self.sigma_0 * 2**j for j in range(scales)]).numpy()

    def _check(self, x: Tensor) -> None:
        self._check_tensor(x)
        if 0 in x.shape[-3:]:
            raise InputError(f"Expected volumes with no side 0, not {tuple(x.shape)}.")
        if self.shape and tuple(x.shape[-3:]) != self.shape:
            raise InputError(
                f"This layer takes volumes of {self.shape}, not {tuple(x.shape[-3:])}; "
                "leave `shape` out to accept any size."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_bank": None}
