"""Which places, scales and angles drive each class."""

import math
from typing import Any

import numpy as np
import torch

from ondelet.data.samples import Indices
from ondelet.data.sampling import draw_balanced
from ondelet.evaluation.metrics import Evaluation
from ondelet.models.ensemble import Ensemble
from ondelet.models.linear import LinearClassifier
from ondelet.models.pooled_scattering import ScatteringFeatures
from ondelet.report.pictures import data_url
from ondelet.runs.attribution import Evidence, find_evidence
from ondelet.runs.maps import draw_overlay, fit_to
from ondelet.runs.run import Run

_CLASSES, _PICTURES_A_CLASS = 12, 3
_PIXELS = 2**21  # bounds the time that explanations take


def explain_classes(run: Run, evaluation: Evaluation) -> list[dict[str, Any]]:
    """For the weakest classes, from the images of each that the model is surest of."""
    budget = _image_budget(run)
    weakest = [row["class"] for row in evaluation.per_class()[: min(_CLASSES, budget // 2)]]
    count = max(1, min(_PICTURES_A_CLASS, budget // 2 // len(weakest)))
    surest = {}
    for name in weakest:
        label = evaluation.class_names.index(name)
        members = np.flatnonzero(evaluation.labels == label)
        surest[name] = members[np.argsort(-evaluation.probabilities[members, label])[:count]]
    rows = np.concatenate(list(surest.values()))
    samples = [evaluation.samples[row] for row in rows]
    evidence = _wavelet_evidence(run, evaluation, rows, min(budget // 2, 32))
    if evidence is not None and len(run.model.members) == 1 and run.locator is None:  # its places are all there is
        pairs = zip((sample.pixels() for sample in samples), evidence.places.cpu(), strict=True)
        overlays = [draw_overlay(pixels, fit_to(pixels, places), run.preprocessing) for pixels, places in pairs]
    else:
        overlays = [each.overlay() for each in run.explain_samples(samples, evaluation.labels[rows], reduced=True)]

    cards = []
    for name, own_rows in surest.items():
        mine = np.flatnonzero(np.isin(rows, own_rows))
        pictures = [data_url(overlays[index]) for index in mine]
        cards.append({"name": name, "pictures": pictures, "wavelets": _wavelet_table(evidence, mine)})
    return cards


def _image_budget(run: Run) -> int:
    # Small images are enlarged by some models, and cost as much as 64×64 ones.
    values = run.preprocessing.channels * max(math.prod(run.preprocessing.size), 64**2)
    parameters = sum(parameter.numel() for parameter in run.model.parameters())
    return max(2, min(_PIXELS // values, 2**29 // parameters))


def _wavelet_evidence(run: Run, evaluation: Evaluation, rows: Indices, references: int) -> Evidence | None:
    """Of the first member, if it scatters the run's own input."""
    member, model = run.model.members[0], run.model.models[0]
    alone = Ensemble(run.preprocessing.size, [member], [model])
    if isinstance(model, LinearClassifier) and not isinstance(model.features, ScatteringFeatures):
        return None  # other feature sources compute their own evidence
    usual = draw_balanced(evaluation.labels, references)
    device = next(model.parameters()).device
    images, reference = (run.preprocessing.load([evaluation.samples[row] for row in part]) for part in (rows, usual))
    contrasts = torch.eye(len(run.class_names))[evaluation.labels[rows]] - 1 / len(run.class_names)
    return find_evidence(alone.to(device), images.to(device), contrasts.to(device), reference.to(device))


def _wavelet_table(evidence: Evidence | None, images: Indices) -> dict[str, Any] | None:
    """Rows are octaves of wavelength; columns are the stripes' tilts, clockwise from level, in degrees."""
    if evidence is None or not evidence.wavelets:
        return None
    L, octaves = evidence.angles, dict[int, np.ndarray]()
    for (wavelength, angle), values in evidence.wavelets.items():
        octave = max(0, round(math.log2(wavelength * 3 / 8)))
        tilt = (angle - int(L / 2 - 1)) % L
        octaves.setdefault(octave, np.zeros(L))[tilt] += float(values[images].sum())
    peak = max(abs(row).max() for row in octaves.values()) + 1e-30
    shown = [octave for octave in sorted(octaves) if abs(octaves[octave]).max() > 0.05 * peak]
    rows = [(round(8 / 3 * 2**octave), octaves[octave] / peak) for octave in shown]
    return {"tilts": [180 * i / L for i in range(L)], "rows": rows}
