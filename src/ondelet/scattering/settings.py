"""What the settings of the 1-D and 2-D transforms share: checks on numbers, and their form as JSON."""

import json
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor

from ondelet.errors import InputError

MAX_PATHS = 100_000


@dataclass(frozen=True)
class Settings:
    """Everything that defines a transform except the size of its input."""

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def _check_integer(self, name: str, low: int, high: int, meaning: str) -> None:
        object.__setattr__(self, name, checked_integer(name, getattr(self, name), low, high, meaning))


def plain(value: Any) -> Any:
    """NumPy's and PyTorch's scalars and arrays as Python's numbers and lists; anything else as it is."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray | Tensor) else value


def checked_integer(name: str, value: Any, low: int, high: int, meaning: str) -> int:
    value = plain(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name}={value!r} is not valid; use an integer from {low} to {high} ({meaning}).")
    return int(value)
