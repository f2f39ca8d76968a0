"""The settings of a solid harmonic transform, checked, and the paths that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ondelet.errors import InputError


class HarmonicPath(NamedTuple):
    """One row of the output: its order, and the scale `j` of each wavelet on its way."""

    order: int
    j: tuple[int, ...]


@dataclass(frozen=True)
class Settings:
    """The arguments of `HarmonicScattering3D` as plain Python values, whatever kind of number was given."""

    J: int
    shape: Sequence[int] | None
    L: int
    sigma_0: float
    max_order: int
    rotation_covariant: bool
    method: str
    points: None
    integral_powers: Sequence[float]
    backend: str

    def __post_init__(self) -> None:
        if self.method != "integral" or self.points is not None:
            raise InputError("Only method='integral' exists, and it takes no `points`; leave both out.")
        if self.backend not in ("auto", "torch"):
            raise InputError(f"backend={self.backend!r} is unknown; the 3-D transform has 'auto' and 'torch'.")
        plain = {
            "J": self._integer("J", 0, 13),
            "L": self._integer("L", 0, 30),
            "max_order": self._integer("max_order", 1, 2),
            "shape": None if self.shape is None else self._positive("shape", "iu", (3,), "three sides, or None"),
            "sigma_0": float(self._positive("sigma_0", "iuf", (), "a width above 0, in voxels")[0]),
            "integral_powers": tuple(map(float, self._positive("integral_powers", "iuf", None, "numbers above 0"))),
            "rotation_covariant": bool(self.rotation_covariant),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    @property
    def paths(self) -> tuple[HarmonicPath, ...]:
        """Order 1 by j1, then order 2 by (j1, j2) with j2 > j1."""
        orders = range(1, self.max_order + 1)
        return tuple(HarmonicPath(order, j) for order in orders for j in combinations(range(self.J + 1), order))

    def _integer(self, name: str, low: int, high: int) -> int:
        value = self._array(name)
        if value.dtype.kind not in "iu" or value.ndim or not low <= value <= high:
            raise self._invalid(name, f"an integer from {low} to {high}")
        return int(value)

    def _positive(self, name: str, kinds: str, shape: tuple[int, ...] | None, wanted: str) -> tuple[Any, ...]:
        values = self._array(name)
        fits = values.dtype.kind in kinds and values.size > 0 and shape in (None, values.shape)
        if not fits or not all(0 < value < math.inf for value in values.flat):
            raise self._invalid(name, wanted)
        return tuple(values.ravel().tolist())

    def _array(self, name: str) -> np.ndarray[Any, Any]:
        try:
            return np.asarray(getattr(self, name))
        except ValueError:  # ragged
            return np.asarray(None)

    def _invalid(self, name: str, wanted: str) -> InputError:
        return InputError(f"{name}={getattr(self, name)!r} is not valid; use {wanted}.")
