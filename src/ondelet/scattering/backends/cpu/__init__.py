"""The fused CPU back end: SIMD, threaded, forward and adjoint.

`cascade` turns a plan into programs, with the sweeps of `images` or `signals`. These call `passes` and `kernels`.
"""

from ondelet.scattering.backends.cpu.runner import scatter, scatter_adjoint

__all__ = ["scatter", "scatter_adjoint"]
