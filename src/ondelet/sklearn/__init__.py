"""The scattering transforms, in place of `kymatio.sklearn`, and scat-linear as scikit-learn estimators."""

from ondelet.sklearn.estimators import ScatteringClassifier, ScatteringTransformer
from ondelet.sklearn.frontends import HarmonicScattering3D, Scattering1D, Scattering2D

__all__ = ["HarmonicScattering3D", "Scattering1D", "Scattering2D", "ScatteringClassifier", "ScatteringTransformer"]
