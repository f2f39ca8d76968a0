"""SciPy's LAPACK without the interpreter's lock. Its Python wrappers hold that, so threads would only take turns."""

import ctypes
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import LowLevelCallable
from scipy.linalg import cython_lapack

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _routine(name: str, pointers: int) -> Callable[..., None]:
    exported = LowLevelCallable.from_cython(cython_lapack, name)
    address = _capsule_pointer(exported.function, exported.signature.encode())
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * pointers)(address)


_cholesky, _invert_triangle = _routine("dpotrf", 5), _routine("dtrtri", 6)


def inverse_root(matrix: NDArray[np.float64], ridge: NDArray[np.float64]) -> NDArray[np.float64]:
    """The upper triangle whose product with its transpose is the inverse of `matrix` + diag(`ridge`)."""
    triangle = np.asfortranarray(np.tril(matrix).T, np.float64)
    triangle[np.diag_indices_from(triangle)] += ridge  # which also refuses a matrix that is not square
    side, status = ctypes.byref(ctypes.c_int(len(triangle))), ctypes.c_int()
    _cholesky(b"U", side, triangle.ctypes.data, side, ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError("The kernel is not positive definite.")
    _invert_triangle(b"U", b"N", side, triangle.ctypes.data, side, ctypes.byref(status))
    return triangle
