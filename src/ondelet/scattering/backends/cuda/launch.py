"""A kernel with its constants bound, and a way to compile many kernels at once."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import triton
from torch import Tensor

_COMPILING_ONLY = ContextVar("compiling_only", default=False)


@contextmanager
def compiling_only() -> Iterator[None]:
    """Launches inside this block run nothing. By its end their kernels are compiled, side by side on threads."""
    token = _COMPILING_ONLY.set(True)
    try:
        with ThreadPoolExecutor(os.cpu_count()) as pool, triton.AsyncCompileMode(pool):
            yield
    finally:
        _COMPILING_ONLY.reset(token)


class Launch:
    """Called with the kernel's tensors and the number of fields, which `programs` turns into its grid."""

    def __init__(self, kernel: Any, programs: Callable[[int], int], warps: int, **constants: Any) -> None:
        self.kernel, self.programs, self.warps = kernel, programs, warps
        self.constants = [constants[name] for name in kernel.arg_names[-len(constants) :]]
        self.compiled: Any = None

    def __call__(self, *tensors: Tensor, fields: int) -> None:
        (self.compile if _COMPILING_ONLY.get() else self.run)(tensors, fields)

    def compile(self, tensors: tuple[Tensor, ...], fields: int) -> Any:
        return self.kernel.warmup(*tensors, fields, *self.constants, grid=(1,), num_warps=self.warps)

    def run(self, tensors: tuple[Tensor, ...], fields: int) -> None:
        grid = self.programs(fields), 1, 1
        # Matching arguments to a compiled kernel takes longer than a small batch does, so do it once.
        if self.compiled is None:
            self.compiled = self.kernel[grid](*tensors, fields, *self.constants, num_warps=self.warps)
        else:
            self.compiled[grid](*tensors, fields, *self.constants)
