"""Scattering whose Morlet wavelets are trained with the rest of a model."""

from typing import Any

import torch
from torch import Tensor, nn

from ondelet.scattering.backends import portable
from ondelet.scattering.module import Scattering2D
from ondelet.scattering.planning import make_plan


class LearnableScattering2D(Scattering2D):
    """Starts equal to `Scattering2D`, with the same arguments, and runs on the portable back end.

    Args:
        J: The number of scales.
        *args: As for `Scattering2D`.
        **kwargs: As for `Scattering2D`.

    Raises:
        InputError: If `backend` is not "auto" or "torch"; `freeze` gives a layer that the fused kernels run.

    Attributes:
        changes: The parameter, (J, L, 4). It turns each wavelet's angle and holds the logarithm of a factor on its
            width, frequency and slant. So these stay positive, and weight decay pulls towards the standard bank.

    Examples:
        >>> import torch
        >>> from ondelet import LearnableScattering2D
        >>> learnable = LearnableScattering2D(J=2)
        >>> learnable(torch.rand(4, 16, 16)).sum().backward()
        >>> learnable.changes.grad.shape
        torch.Size([2, 8, 4])
    """

    _BACKENDS = ("auto", "torch")

    def __init__(self, J: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(J, *args, **kwargs)
        self.backend = "torch"
        self.changes = nn.Parameter(torch.zeros(self.J, self.L, 4))

    def wavelets(self) -> Tensor:
        """The wavelets as they now are.

        Returns:
            (J, L, 4), float64 and differentiable: each wavelet's width σ, angle θ, frequency ξ and slant.
            They are on the CPU unless the layer is on a CUDA device, as MPS and others have no float64.
        """
        changes = self.changes if self.changes.device.type == "cuda" else self.changes.cpu()
        changes = changes.double()
        standard = super().wavelets().to(changes.device)
        is_angle = torch.arange(4, device=changes.device) == 1
        return torch.where(is_angle, standard + changes, standard * changes.exp())

    def freeze(self) -> Scattering2D:
        """The learned wavelets as a fixed layer.

        Returns:
            A `Scattering2D` with the same settings and no parameters, which the fused kernels run.
        """
        settings: dict[str, Any] = vars(self.transform) | {"wavelets": self.wavelets().detach()}
        return Scattering2D(shape=self.shape, out_type=self.out_type, **settings)

    def _scatter(self, planes: Tensor) -> Tensor:
        return portable.scatter(make_plan(self.transform, *planes.shape[1:]), planes, self.wavelets())
