"""Run the native wavelet kernels on float32 tensors in memory."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.native.compiler import host_compiler
from ondelet.native.memory import CACHE_LINE, aligned_zeros, empty_floats
from ondelet.native.threads import run_on_threads
from ondelet.wavelets.borders import band_side, border_sources
from ondelet.wavelets.kernels import SCRATCH_ROWS, Adjoint, Analysis, Job

_FLOATS_A_THREAD = 2**14  # less is done before another thread wakes


def analyze(x: Tensor, low: Tensor, mode: str) -> Tensor:
    """As `transform.analyze_stacks`."""
    (items, height, width, planes), taps = x.shape, low.shape[-1]
    bands = _empty_bands(items, band_side(height, taps, mode), band_side(width, taps, mode), planes)
    _run(Analysis(taps, planes > 1), x, low, bands, mode)
    return bands


def gradients(x: Tensor, low: Tensor, gradient: Tensor, mode: str, to_image: bool) -> tuple[Tensor | None, Tensor]:
    """Of `x` and `low`, from the `gradient` of their bands."""
    taps, stacked = low.shape[-1], x.shape[3] > 1
    if gradient.stride(4 if stacked else 2) != 1:
        gradient = _empty_bands(len(x), gradient.shape[1], gradient.shape[2], x.shape[3]).copy_(gradient)
    image = empty_floats(*x.shape) if to_image else None
    sums = empty_floats(len(x), taps, host_compiler().lanes).zero_()
    _run(Adjoint(taps, stacked, to_image), x, low, gradient, mode, image, sums)
    return image, sums.sum(2 if low.ndim == 2 else (0, 2))


def _empty_bands(items: int, height: int, width: int, planes: int) -> Tensor:
    """(items, height, width, 4, planes), laid out so that a vector's lanes are neighbours."""
    if planes > 1:
        return empty_floats(items, height, width, 4, planes)
    return empty_floats(items, 4, height, width, 1).movedim(1, 3)


def _run(
    kernel: Analysis,
    x: Tensor,
    low: Tensor,
    bands: Tensor,
    mode: str,
    image_gradient: Tensor | None = None,
    low_gradient: Tensor | None = None,
) -> None:
    items, height, width, planes = x.shape
    expected = items, band_side(height, kernel.taps, mode), band_side(width, kernel.taps, mode), 4, planes
    if bands.shape != expected or any(t.dtype != torch.float32 or not t.is_cpu for t in (x, low, bands)):
        raise ValueError(f"The kernels check nothing, and need float32 in memory with bands of shape {expected}.")
    x, low = x if x[0].is_contiguous() else x.contiguous(), low.contiguous().expand(items, -1)
    rows, lead, borders = _tables(height, width, planes, kernel.taps, mode)
    threads = max(1, min(torch.get_num_threads(), items, x.numel() // _FLOATS_A_THREAD))
    # Room for the borders, for vectors that overhang the row, and for a vector of sums a tap.
    lines = 4 * (width + 2 * kernel.taps) * planes // CACHE_LINE + kernel.taps + 3
    scratch = aligned_zeros(threads * SCRATCH_ROWS * lines * CACHE_LINE)
    item_stride, row_stride, column_stride, band_stride = (4 * stride for stride in bands.stride()[:4])
    job = Job(
        threads_started=0,
        items_started=0,
        items=items,
        planes=planes,
        width=width,
        band_height=bands.shape[1],
        band_width=bands.shape[2],
        image=x.data_ptr(),
        image_stride=4 * x.stride(0),
        image_gradient=_address(image_gradient),
        image_gradient_stride=4 * height * width * planes,
        low=low.data_ptr(),
        low_stride=4 * low.stride(0),
        low_gradient=_address(low_gradient),
        bands=bands.data_ptr(),
        item_stride=item_stride,
        row_stride=row_stride,
        column_stride=column_stride,
        band_stride=band_stride,
        rows=rows.ctypes.data,
        lead=lead,
        borders=len(borders),
        border_table=borders.ctypes.data,
        scratch=scratch.ctypes.data,
        scratch_row=lines * CACHE_LINE,
    )
    words = np.array(job, np.int64)
    held = words, x, low, bands, image_gradient, low_gradient, rows, borders, scratch
    run_on_threads(host_compiler().address(kernel), words.ctypes.data, threads, held)


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


@lru_cache(64)
def _tables(
    height: int, width: int, planes: int, taps: int, mode: str
) -> tuple[NDArray[np.int64], int, NDArray[np.int64]]:
    """The job's `rows`, `lead` and `border_table`."""
    (above, below), (left, right) = border_sources(height, taps, mode), border_sources(width, taps, mode)
    rows = np.array([*above, *range(height), *below], np.int64)
    places = [*enumerate(left), *enumerate(right, len(left) + width)]
    borders = np.array([(place, len(left) + source) for place, source in places if source >= 0], np.int64)
    sample = 4 * planes
    return np.stack([rows >= 0, rows.clip(0) * width * sample], 1), len(left) * sample, borders * sample
