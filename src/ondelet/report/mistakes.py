"""Which classes are confused, and which images are most wrong."""

from collections import Counter
from pathlib import PurePath
from string import ascii_uppercase
from typing import Any

import numpy as np

from ondelet.data.splits import Protocol
from ondelet.evaluation.metrics import Evaluation
from ondelet.report.pictures import data_url
from ondelet.runs.maps import as_picture
from ondelet.runs.run import Run

_GALLERY, _PAIRS, _MATRIX_CLASSES = 12, 10, 15
_FIRM = 0.9
_MAX_HEADER_LENGTH = 6


def confusion(evaluation: Evaluation) -> dict[str, Any]:
    names = evaluation.class_names
    totals = np.bincount(evaluation.labels, minlength=len(names)).clip(min=1)
    counts = Counter(zip(evaluation.labels.tolist(), evaluation.predicted.tolist(), strict=True))
    pairs = [(names[a], names[b], count, count / totals[a]) for (a, b), count in counts.most_common() if a != b]
    matrix = []
    for label in range(len(names)) if len(names) <= _MATRIX_CLASSES else ():
        cells = [(counts[label, answer], counts[label, answer] / totals[label]) for answer in range(len(names))]
        matrix.append((names[label], cells))
    # Long names do not fit a column. Their keys are letters, as numbers could be mistaken for classes or counts.
    letters = ascii_uppercase if max(map(len, names)) > _MAX_HEADER_LENGTH else None
    return {"pairs": pairs[:_PAIRS], "matrix": matrix, "letters": letters}


def worst_mistakes(run: Run, evaluation: Evaluation, validation: Evaluation | None) -> list[dict[str, Any]]:
    """The surest first. Training images that a model without them firmly puts elsewhere are among them."""
    found = [(evaluation, row) for row in np.flatnonzero(~evaluation.correct)]
    if validation is not None and evaluation.measured_on is not Protocol.CROSS_VALIDATION:
        found += [(validation, row) for row in np.flatnonzero(~validation.correct & (validation.confidence >= _FIRM))]
    found.sort(key=lambda each: each[0].probabilities[each[1], each[0].labels[each[1]]])
    return [_card(run, source, int(row)) for source, row in found[:_GALLERY]]


def _card(run: Run, evaluation: Evaluation, row: int) -> dict[str, Any]:
    sample = evaluation.samples[row]
    return {
        "picture": data_url(as_picture(sample.pixels(), run.preprocessing)),
        "name": PurePath(sample.name).name,  # without the folders, so that the page can be passed on
        "label": sample.label,
        "predicted": evaluation.class_names[evaluation.predicted[row]],
        "confidence": float(evaluation.confidence[row]),
        "was_trained_on": evaluation.measured_on is Protocol.TRAINING_IMAGES,
    }
