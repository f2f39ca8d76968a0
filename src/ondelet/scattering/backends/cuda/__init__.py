"""The fused GPU back end, in Triton: float32, forward and adjoint.

`cascade` walks the plan, `stages` launch the `kernels`, and `tables` hold what those read.
"""

from ondelet.scattering.backends.cuda.cascade import scatter, scatter_adjoint

__all__ = ["scatter", "scatter_adjoint"]
