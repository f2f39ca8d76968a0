"""Small layers on scattering coefficients. Each takes the transform whose output it reads."""

from typing import Any

import torch
from torch import Tensor, nn

from ondelet.errors import InputError
from ondelet.scattering.base import PlannedScattering
from ondelet.scattering.paths import Path


class _OnPaths(nn.Module):
    """`paths` describes this layer's output channels, so that the layers stack."""

    def __init__(self, source: "PlannedScattering | _OnPaths") -> None:
        super().__init__()
        self.paths: tuple[Any, ...] = source.paths
        self.L: int | None = getattr(source, "L", None)
        self.channels = len(source.paths)
        self.dim: int = source.dim if isinstance(source, _OnPaths) else source.channel_axis

    def _check(self, y: Tensor) -> None:
        if not isinstance(y, Tensor):
            raise TypeError(f"Expected a tensor of coefficients, not a {type(y).__name__}; use out_type='array'.")
        if y.ndim < -self.dim or y.shape[self.dim] != self.channels:
            raise InputError(
                f"Expected {self.channels} channels on axis {self.dim}, but the shape is {tuple(y.shape)}."
            )


class LogScattering(_OnPaths):
    """log(S + eps) on orders 1 and 2. Order 0 can be negative, and passes unchanged.

    Args:
        source: The 1-D or 2-D scattering layer whose output this reads, or another layer of this module.
        eps: Added to each coefficient, after negative ones are raised to 0.

    Examples:
        >>> import torch
        >>> from ondelet import LogScattering, Scattering2D
        >>> scattering = Scattering2D(J=2)
        >>> LogScattering(scattering)(scattering(torch.rand(4, 32, 32))).shape
        torch.Size([4, 81, 8, 8])
    """

    def __init__(self, source: PlannedScattering | _OnPaths, eps: float = 1e-6) -> None:
        super().__init__(source)
        self.eps = eps

    def forward(self, y: Tensor) -> Tensor:
        """Take the logarithms.

        Args:
            y: The output of `source`.

        Returns:
            A tensor of the same shape.

        Raises:
            InputError: If `y` does not have the channels of `source`.
        """
        self._check(y)
        # The last scale's low-pass rings, so a coefficient beside an edge can dip below zero.
        logs = y.clamp(min=0).add_(self.eps).log_()
        logs.narrow(self.dim, 0, 1).copy_(y.narrow(self.dim, 0, 1))
        return logs


class NormalizeByParent(_OnPaths):
    """Divide each second-order coefficient by the first-order one that it came from.

    Args:
        source: The 1-D or 2-D scattering layer whose output this reads, or another layer of this module.
        eps: Added to each divisor.

    Examples:
        >>> import torch
        >>> from ondelet import NormalizeByParent
        >>> from ondelet.torch import Scattering1D
        >>> scattering = Scattering1D(J=6, Q=8)
        >>> NormalizeByParent(scattering)(scattering(torch.randn(4, 1024))).shape
        torch.Size([4, 126, 16])
    """

    parents: Tensor

    def __init__(self, source: PlannedScattering | _OnPaths, eps: float = 1e-6) -> None:
        super().__init__(source)
        self.eps = eps
        pooled = any(len(path.wavelets) < path.order for path in self.paths)

        def first_wavelet(path: Any) -> tuple[Any, ...]:
            return path.j[0], None if pooled else path.wavelets[0]

        first_order = {first_wavelet(path): k for k, path in enumerate(self.paths) if path.order == 1}
        parents = [first_order[first_wavelet(path)] for path in self.paths if path.order == 2]
        self.register_buffer("parents", torch.tensor(parents, dtype=torch.long), persistent=False)

    def forward(self, y: Tensor) -> Tensor:
        """Take the ratios.

        Args:
            y: The output of `source`.

        Returns:
            A tensor of the same shape, in which orders 0 and 1 are unchanged.

        Raises:
            InputError: If `y` does not have the channels of `source`.
        """
        self._check(y)
        lower, second = y.split([self.channels - len(self.parents), len(self.parents)], self.dim)
        parents = (lower.clamp(min=0) + self.eps).index_select(self.dim, self.parents.to(y.device))
        return torch.cat([lower, second / parents], self.dim)


class RotationPool(_OnPaths):
    """Average over rotations: order 1 keeps its scale; order 2 keeps its scales and θ2 − θ1 as its `theta`.

    Args:
        source: The 2-D scattering layer whose output this reads, or another layer of this module.

    Raises:
        InputError: If `source` is 1-D, or already pooled.

    Examples:
        >>> import torch
        >>> from ondelet import RotationPool, Scattering2D
        >>> scattering = Scattering2D(J=2)
        >>> RotationPool(scattering)(scattering(torch.rand(4, 32, 32))).shape
        torch.Size([4, 11, 8, 8])
    """

    members: Tensor

    def __init__(self, source: PlannedScattering | _OnPaths) -> None:
        super().__init__(source)
        if self.L is None:
            raise InputError("A 1-D transform has no angles to pool over.")
        orbits: dict[Path, list[int]] = {}
        for channel, (order, j, theta) in enumerate(self.paths):
            if len(theta) != order:
                raise InputError("These coefficients are already pooled over rotations.")
            relative = ((theta[1] - theta[0]) % self.L,) if order == 2 else ()
            orbits.setdefault(Path(order, j, relative), []).append(channel)
        self.paths = tuple(orbits)
        members = [0] * self.L + [channel for orbit in list(orbits.values())[1:] for channel in orbit]
        self.register_buffer("members", torch.tensor(members), persistent=False)

    def forward(self, y: Tensor) -> Tensor:
        """Take the means.

        Args:
            y: The output of `source`.

        Returns:
            The same, with a channel for each of this layer's `paths`.

        Raises:
            InputError: If `y` does not have the channels of `source`.
        """
        self._check(y)
        orbits = y.index_select(self.dim, self.members.to(y.device)).unflatten(self.dim, (len(self.paths), -1))
        return orbits.mean(self.dim)
