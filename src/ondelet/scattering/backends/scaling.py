"""Keep the squares under the moduli inside the range of floating-point numbers, whatever the input's size."""

from torch import Tensor

_SAFE_EXPONENTS = -10, 30  # of a plane's peak; its faintest moduli are some 2^24 times smaller


def plane_scales(planes: Tensor) -> Tensor:
    """The power of two that brings each plane's peak into the safe range, shaped to divide the planes by.

    That rounds nothing, and the transform is homogeneous: S(x) = scale · S(x / scale).
    """
    peaks = planes.detach().abs().amax(tuple(range(1, planes.ndim)), keepdim=True)
    exponents = peaks.masked_fill(peaks == 0, 1).log2().floor()
    return 2 ** (exponents - exponents.clamp(*_SAFE_EXPONENTS))


def rescale(coefficients: Tensor, scales: Tensor) -> Tensor:
    """Undo the division by `plane_scales`, in place where no derivative is recorded."""
    factors = scales.reshape(-1, *[1] * (coefficients.ndim - 1))
    return coefficients * factors if coefficients.requires_grad else coefficients.mul_(factors)
