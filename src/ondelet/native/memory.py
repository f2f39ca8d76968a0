"""Memory for kernels to write to."""

from math import prod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

CACHE_LINE = 64
_HUGE_PAGES_FROM = 4 * 2**20


def aligned_zeros(size: int) -> NDArray[np.uint8]:
    return _aligned(np.zeros(size + CACHE_LINE, np.uint8), size)


def empty_floats(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    size = dtype.itemsize * prod(shape)
    if size < _HUGE_PAGES_FROM:
        return torch.empty(shape, dtype=dtype, device="cpu")
    # NumPy asks for huge pages. Faulting in small ones would add a fifth to the transform's time.
    room = _aligned(np.empty(size + CACHE_LINE, np.uint8), size)
    return torch.from_numpy(room.view(f"f{dtype.itemsize}").reshape(shape))


def _aligned(room: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    start = -room.ctypes.data % CACHE_LINE
    return room[start : start + size]
