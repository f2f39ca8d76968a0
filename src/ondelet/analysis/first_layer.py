"""Section 3.2 of the first paper on a trained run: spectra, and accuracy against sparsity without retraining."""

import copy
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from ondelet.analysis.angular import AngularSpectrum, angular_spectrum, sparsify
from ondelet.data.readers import Data
from ondelet.data.samples import Sample
from ondelet.errors import InputError
from ondelet.models.blocks import ScatteringMaps
from ondelet.models.linear import LinearClassifier
from ondelet.models.pooled_scattering import ScatteringFeatures
from ondelet.progress import progress
from ondelet.runs.run import Run
from ondelet.scattering.module import Scattering2D

SPARSITIES = (0.5, 0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True)
class FirstLayer:
    """`weights` is a view, (filters, channels · paths, ...): writing to it changes the model."""

    weights: Tensor
    scattering: Scattering2D


@dataclass(frozen=True)
class Analysis:
    spectrum: AngularSpectrum
    untrained: AngularSpectrum  # of random weights of the same shape
    accuracies: list[dict[str, Any]]  # by basis and sparsity; empty without data

    def summary(self) -> dict[str, Any]:
        return {
            "omega1": self.spectrum.omega1.tolist(),
            "omega2": self.spectrum.omega2.tolist(),
            "low_frequency_share": self.spectrum.low_frequency_shares(),
            "untrained_low_frequency_share": self.untrained.low_frequency_shares(),
            "accuracies": self.accuracies,
        }


def find_first_layer(model: nn.Module) -> FirstLayer:
    """The first learned layer, if it reads scattering channels. For scat-linear, its largest block of weights."""
    maps = None
    for module in model.modules():
        if isinstance(module, LinearClassifier) and isinstance(module.features, ScatteringFeatures):
            pairs = [pair for pair in zip(module.blocks, module.weights, strict=True) if pair[0].pooling != "rotations"]
            if pairs:
                block, weights = max(pairs, key=lambda pair: pair[1].numel())
                return FirstLayer(weights.detach().flatten(0, 1).movedim(-1, 0), module.features.view(block).scattering)
        elif isinstance(module, ScatteringMaps):
            maps = maps or module  # the channels of any further transform come after these
        elif maps and isinstance(module, nn.Conv2d | nn.Linear):
            weights = module.weight.detach()
            by_channel = weights if weights.ndim == 4 else weights.unflatten(1, (maps.out_channels, -1))
            return FirstLayer(by_channel[:, : maps.out_channels], maps.scattering)
    raise InputError("This model has no learned layer that reads scattering coefficients angle by angle.")


def analyze(run: Run, data: Data | None = None, sparsities: tuple[float, ...] = SPARSITIES) -> Analysis:
    """The angular spectrum of a run's first learned layer, beside that of random weights.

    Args:
        run: a run whose first learned layer reads scattering coefficients.
        data: also score the run on this, as `evaluate` does, with that layer thresholded in both bases.
        sparsities: the shares of the layer's weights to set to zero.

    Raises:
        InputError: if the run has no such layer, or `data` cannot be used.
    """
    layer = find_first_layer(run.model)
    noise = torch.randn(layer.weights.shape, generator=torch.Generator().manual_seed(0))
    trained, untrained = (angular_spectrum(weights.cpu(), layer.scattering) for weights in (layer.weights, noise))
    return Analysis(trained, untrained, [] if data is None else _accuracies(run, layer, data, sparsities))


def _accuracies(run: Run, layer: FirstLayer, data: Data, sparsities: tuple[float, ...]) -> list[dict[str, Any]]:
    whole = replace(run, operating_point=None).evaluate(data)
    if not whole.n:
        raise InputError("None of these images is of a class that the run knows.")
    if run.model.full_size_features is not None:
        raise InputError("A run that looks at images at full resolution can be analysed only without DATA.")
    trials = [(basis, share) for basis in ("fourier", "plain") for share in sparsities]
    weights = [sparsify(layer.weights.cpu(), layer.scattering, share, basis) for basis, share in trials]
    results = {("none", 0.0): whole}
    batches_by_trial = zip(*_probabilities(run, weights, whole.samples), strict=True)
    for trial, batches in zip(trials, batches_by_trial, strict=True):
        results[trial] = replace(whole, probabilities=torch.cat(batches).numpy(), decision=None)
    return [
        {"basis": basis, "sparsity": sparsity, "accuracy": result.accuracy, "top5_accuracy": result.top_accuracy(5)}
        for (basis, sparsity), result in results.items()
    ]


@torch.no_grad()
def _probabilities(run: Run, trials: list[Tensor], samples: Sequence[Sample]) -> Iterator[list[Tensor]]:
    """For each batch, with each of `trials` as the first layer's weights. They share the batch's scattering."""
    model = copy.deepcopy(run.model).eval()
    weights = find_first_layer(model).weights
    for module in model.modules():
        if isinstance(module, ScatteringFeatures | ScatteringMaps):
            _remember_outputs(module)

    def score(trial: Tensor, images: Tensor) -> Tensor:
        weights.copy_(trial)
        return model(images.to(weights.device)).softmax(1).cpu()

    with progress("Thresholding", len(samples)) as advance:
        for images in run.preprocessing.batches(samples):
            yield [score(trial, images) for trial in trials]
            advance(len(images))


def _remember_outputs(module: nn.Module) -> None:
    compute, recent = module.forward, deque[tuple[Tensor, Any]](maxlen=2)  # a batch, and its second look

    def forward(images: Tensor, *settings: Any) -> Any:
        for seen, output in recent:
            if torch.equal(seen, images):
                return output
        recent.append((images, compute(images, *settings)))
        return recent[-1][1]

    module.forward = forward
