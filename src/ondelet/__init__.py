"""Wavelet front ends for image models, and classifiers from few images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from ondelet.data.readers import DataOptions as DataOptions
    from ondelet.data.summary import DataSummary as DataSummary
    from ondelet.errors import InputError as InputError
    from ondelet.evaluation.metrics import Evaluation as Evaluation
    from ondelet.features.writing import write_features as write_features
    from ondelet.models.catalog import create_model as create_model
    from ondelet.models.catalog import list_models as list_models
    from ondelet.runs.export import export as export
    from ondelet.runs.inference import Prediction as Prediction
    from ondelet.runs.maps import Explanation as Explanation
    from ondelet.runs.run import Run as Run
    from ondelet.runs.run import load as load
    from ondelet.scattering.layers import LogScattering as LogScattering
    from ondelet.scattering.layers import NormalizeByParent as NormalizeByParent
    from ondelet.scattering.layers import RotationPool as RotationPool
    from ondelet.scattering.learnable import LearnableScattering2D as LearnableScattering2D
    from ondelet.scattering.module import Scattering2D as Scattering2D
    from ondelet.torch import HarmonicScattering3D as HarmonicScattering3D
    from ondelet.torch import Scattering1D as Scattering1D
    from ondelet.wavelets.neuron import WaveletNeuron as WaveletNeuron
    from ondelet.wavelets.neuron import WaveletPacket as WaveletPacket
    from ondelet.wavelets.neuron import WaveletPyramid as WaveletPyramid
    from ondelet.workflow import train as train

# Names load on first use, so that `ondelet --help` does not wait for PyTorch.
_HOMES = {
    "DataOptions": "data.readers",
    "DataSummary": "data.summary",
    "HarmonicScattering3D": "torch",
    "InputError": "errors",
    "LogScattering": "scattering.layers",
    "NormalizeByParent": "scattering.layers",
    "RotationPool": "scattering.layers",
    "Scattering2D": "scattering.module",
    "LearnableScattering2D": "scattering.learnable",
    "WaveletNeuron": "wavelets.neuron",
    "WaveletPacket": "wavelets.neuron",
    "WaveletPyramid": "wavelets.neuron",
    "Evaluation": "evaluation.metrics",
    "Prediction": "runs.inference",
    "Explanation": "runs.maps",
    "Scattering1D": "torch",
    "Run": "runs.run",
    "create_model": "models.catalog",
    "export": "runs.export",
    "write_features": "features.writing",
    "list_models": "models.catalog",
    "load": "runs.run",
    "train": "workflow",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("numpy", "sklearn", "torch"):
        return import_module(f"ondelet.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'ondelet' has no attribute {name!r}")
    return getattr(import_module(f"ondelet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
