"""What the scattering layers share."""

import re
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ondelet.errors import InputError
from ondelet.scattering import ops
from ondelet.scattering.backends.selection import BACKENDS, Choice, choose_backend


def setting(name: str, writable: bool = False) -> Any:
    """A layer's attribute that is a field of its transform."""

    def get(layer: "PlannedScattering") -> Any:
        return getattr(layer.transform, name)

    def change(layer: "PlannedScattering", value: Any) -> None:
        layer._set_transform(replace(layer.transform, **{name: value}))

    doc = f"The transform's `{name}`{'' if writable else '; read-only'}."
    return property(get, change if writable else None, doc=doc)


class ScatteringLayer(nn.Module):
    """A scattering transform of the last axes of a tensor."""

    _NAME: str  # in each front end
    _AXES: tuple[str, ...]

    def __init__(self, frontend: str) -> None:
        super().__init__()
        if frontend != "torch":
            home = frontend if frontend in ("numpy", "sklearn") else "torch, ondelet.numpy or ondelet.sklearn"
            raise InputError(f"In place of frontend={frontend!r}, import {self._NAME} from ondelet.{home}.")

    def scattering(self, x: Tensor) -> Any:
        """Kymatio's other name for the call. See `forward`."""
        return self(x)

    def _check_tensor(self, x: Tensor) -> None:
        if not isinstance(x, Tensor):
            remedy = f"for arrays, import {self._NAME} from ondelet.numpy"
            raise TypeError(f"Expected a torch.Tensor, not {type(x).__name__}; {remedy}.")
        if not x.is_floating_point():
            remedy = "pass x.real and x.imag in turn" if x.is_complex() else "convert it with x.float()"
            raise TypeError(f"Expected a real floating-point tensor, not {x.dtype}; {remedy}.")
        if x.ndim < len(self._AXES):
            least = ("one axis", "two axes", "three axes")[len(self._AXES) - 1]
            raise InputError(f"Expected at least {least}, (..., {', '.join(self._AXES)}), not {tuple(x.shape)}.")

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        # Kymatio saves its filters; ours follow from the settings.
        filter_key = re.compile(re.escape(prefix) + r"tensor(\d+|_gaussian_filter)")
        kept = {key: value for key, value in state_dict.items() if not filter_key.fullmatch(key)}
        super()._load_from_state_dict(kept, prefix, *args, **kwargs)


class PlannedScattering(ScatteringLayer, ABC):
    """A transform that the back ends run from a plan: the base of `Scattering1D` and `Scattering2D`."""

    transform: Any
    shape: tuple[int, ...] | None
    _BACKENDS: tuple[str, ...] = BACKENDS
    _OUT_TYPES: tuple[str, ...]
    _KYMATIO_FILTERS: tuple[str, ...]

    def __init__(self, backend: str, out_type: str, frontend: str) -> None:
        super().__init__(frontend)
        if backend not in self._BACKENDS:
            choices = ", ".join(map(repr, self._BACKENDS))
            raise InputError(f"backend={backend!r} is not available for {type(self).__name__}; use one of {choices}.")
        self.backend, self.out_type = backend, out_type
        self._check_out_type()

    @property
    @abstractmethod
    def paths(self) -> tuple[Any, ...]:
        """What each output channel is."""

    @property
    def channel_axis(self) -> int:
        """The axis of the output that `paths` describes, counted from the end."""
        return -1 - len(self._AXES)

    def backend_for(self, x: Tensor) -> Choice:
        """The back end that would transform `x`.

        Args:
            x: Any tensor. Only its device and type count.

        Returns:
            The back end's `name`, and the `reason` for it.

        Raises:
            InputError: If the layer names a back end that cannot take `x`.
        """
        return choose_backend(self.backend, x.device, x.dtype)

    def forward(self, x: Tensor) -> Any:
        """Transform `x`.

        Args:
            x: Real floating-point numbers, (..., length) or (..., height, width), with any strides.

        Returns:
            The coefficients, as the class describes them, on the device of `x`. They have its type, except that
            under autocast half precision gives float32.

        Raises:
            TypeError: If `x` is not a tensor of real floating-point numbers.
            InputError: If the layer does not take its size.
        """
        self._check_tensor(x)
        self._check_out_type()
        shape, axes = tuple(x.shape), len(self._AXES)
        leading, size = shape[:-axes], shape[-axes:]
        self._check_size(size)
        planes = x.reshape(-1, *size)
        y = self._scatter(planes if x.dtype == torch.float64 else planes.float())
        if y.dtype != x.dtype and not torch.is_autocast_enabled(x.device.type):
            y = y.to(x.dtype)
        return self._present(y.reshape(*leading, *y.shape[1:]), size)

    def extra_repr(self) -> str:
        default = vars(type(self.transform)(self.transform.J))
        changed = {name: value for name, value in vars(self.transform).items() if value != default[name]}
        settings = {"J": self.transform.J, "shape": self.shape, **changed, "backend": self.backend}
        return ", ".join(f"{name}={'...' if name == 'wavelets' else repr(value)}" for name, value in settings.items())

    def __getattr__(self, name: str) -> Any:
        # One lookup for each subclass's names, which are built on demand because they are costly.
        if name not in self._KYMATIO_FILTERS:
            return super().__getattr__(name)
        if self.shape is None:
            raise AttributeError(
                f"{name} depends on the input's size; give the layer a `shape`, or call filters(shape)."
            )
        return self._kymatio_filters()[name]

    @abstractmethod
    def _kymatio_filters(self) -> dict[str, Any]: ...

    @abstractmethod
    def _check_size(self, size: tuple[int, ...]) -> None: ...

    @abstractmethod
    def _present(self, y: Tensor, size: tuple[int, ...]) -> Any:
        """The back end's output, with the input's leading axes, as `out_type` asks."""

    def _set_transform(self, transform: Any) -> None:
        self.transform, self._json = transform, transform.to_json()

    def _scatter(self, planes: Tensor) -> Tensor:
        return ops.scatter(planes, self._json, self.backend)

    def _given_or_own(self, shape: Any) -> Any:
        if shape is None and self.shape is None:
            raise InputError("This depends on the size of the input; pass `shape` here or to the layer.")
        return self.shape if shape is None else shape

    def _check_out_type(self) -> None:
        if self.out_type not in self._OUT_TYPES:
            known = ", ".join(map(repr, self._OUT_TYPES))
            raise InputError(f"out_type={self.out_type!r} is unknown; use one of {known}.")
