"""The scattering transforms as PyTorch layers, in place of `kymatio.torch`."""

from ondelet.scattering.harmonic.module import HarmonicScattering3D
from ondelet.scattering.module import Scattering2D
from ondelet.scattering.signals.module import Scattering1D

__all__ = ["HarmonicScattering3D", "Scattering1D", "Scattering2D"]
