"""The scattering transforms on NumPy arrays, in place of `kymatio.numpy`."""

import inspect
from functools import wraps
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ondelet import torch as layers

__all__ = ["HarmonicScattering3D", "Scattering1D", "Scattering2D", "ScatteringNumPy", "as_tensor"]


class ScatteringNumPy:
    """A PyTorch scattering layer, from arrays to arrays: the base of this module's transforms.

    It takes the layer's arguments, and has the layer's attributes and methods, with arrays in place of tensors.

    Attributes:
        layer: The PyTorch layer that does the work.
    """

    layer: Any
    _layer_class: ClassVar[type[nn.Module]]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("frontend") == "numpy":  # left over from a call of Kymatio's top-level class
            del kwargs["frontend"]
        call = inspect.signature(self._layer_class).bind(*args, **kwargs)
        if call.arguments.get("backend", "auto") in ("numpy", None):  # Kymatio's defaults
            call.arguments["backend"] = "auto"
        self.layer = self._layer_class(*call.args, **call.kwargs)

    def scattering(self, x: ArrayLike) -> Any:
        """Transform `x`. Calling the object does the same.

        Args:
            x: Real numbers, with any leading axes and any strides.

        Returns:
            The layer's output, with arrays in place of tensors: float64 for float64 input, otherwise float32.

        Raises:
            TypeError: If `x` does not hold real numbers.
            InputError: If the layer does not take the shape of `x`.
        """
        return _as_arrays(self.layer(as_tensor(x)))

    def __call__(self, x: ArrayLike) -> Any:
        return self.scattering(x)

    def __getattr__(self, name: str) -> Any:
        if name == "layer" or not _is_shared(name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = getattr(self.layer, name)
        if not inspect.ismethod(value):
            return _as_arrays(value)

        @wraps(value)
        def on_arrays(*args: Any, **kwargs: Any) -> Any:
            tensors = [as_tensor(each) if isinstance(each, np.ndarray) else each for each in args]
            return _as_arrays(value(*tensors, **kwargs))

        return on_arrays

    def __setattr__(self, name: str, value: Any) -> None:
        # A setting goes to the layer, which obeys or refuses it; kept here, it would be ignored.
        if "layer" in vars(self) and _is_shared(name) and hasattr(self.layer, name):
            setattr(self.layer, name, value)
        else:
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *filter(_is_shared, dir(self.layer))})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.layer.extra_repr()})"


class Scattering1D(ScatteringNumPy):
    """`ondelet.torch.Scattering1D`, with the same arguments, on arrays: (..., length) → (..., K, about length / T).

    Examples:
        >>> import numpy as np
        >>> from ondelet.numpy import Scattering1D
        >>> Scattering1D(J=6, shape=1024, Q=8)(np.zeros((5, 1024), np.float32)).shape
        (5, 126, 16)
    """

    _layer_class = layers.Scattering1D


class Scattering2D(ScatteringNumPy):
    """`ondelet.torch.Scattering2D`, with the same arguments, on arrays: (..., H, W) → (..., K, H // 2^J, W // 2^J).

    Examples:
        >>> import numpy as np
        >>> from ondelet.numpy import Scattering2D
        >>> Scattering2D(J=2, shape=(32, 32))(np.zeros((5, 32, 32), np.float32)).shape
        (5, 81, 8, 8)
    """

    _layer_class = layers.Scattering2D


class HarmonicScattering3D(ScatteringNumPy):
    """`ondelet.torch.HarmonicScattering3D`, with the same arguments, on arrays.

    Maps (..., M, N, O) to (..., paths, L + 1, powers).

    Examples:
        >>> import numpy as np
        >>> from ondelet.numpy import HarmonicScattering3D
        >>> HarmonicScattering3D(J=1, shape=(8, 8, 8))(np.ones((5, 8, 8, 8))).shape
        (5, 3, 4, 3)
    """

    _layer_class = layers.HarmonicScattering3D


def as_tensor(x: ArrayLike) -> Tensor:
    """An array as the layers take it, sharing its memory where that is possible.

    Args:
        x: Booleans, integers or real floating-point numbers.

    Returns:
        A tensor of the same shape: float64 for float64 or wider, otherwise float32.

    Raises:
        TypeError: If `x` holds anything else.
    """
    array = np.asarray(x)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"Expected an array of real numbers, not {type(x).__name__} of {array.dtype}.")
    dtype = np.float64 if array.dtype.kind == "f" and array.itemsize >= 8 else np.float32
    if any(stride < 0 for stride in array.strides):  # NumPy calls a reversed axis of length 1 contiguous
        array = array.copy()
    return torch.from_numpy(np.require(array, dtype, ["C", "W", "A"]))


def _is_shared(name: str) -> bool:
    """Whether a layer's attribute is about the transform, rather than private or PyTorch's."""
    return not name.startswith("_") and not hasattr(nn.Module, name)


def _as_arrays(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.numpy(force=True)
    if isinstance(value, dict):
        return {key: _as_arrays(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_arrays(item) for item in value]
    return value
