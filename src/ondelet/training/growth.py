"""Would more images help, and of which classes?"""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ondelet.data.groups import count_groups_by_class
from ondelet.training.fitting import TrainingResult
from ondelet.training.linear.learning_curve import LearningCurve, learning_curve

_FEW_GROUPS = 30  # a class; below this, a flat curve is noise or the flattery of chosen features
_SMALL_GAIN, _FEW_ERRORS = 0.02, 0.03


class Verdict(StrEnum):
    LITTLE_LEFT = "Not much: hardly any errors are left to mend."
    LEVELLED_OFF = "Not much: the curve has levelled off."
    STILL_RISING = "Probably: the curve is still rising."
    FEW_IMAGES = "Probably: with so few independent images a class, more nearly always help."
    UNKNOWN = "These images cannot tell."


class Growth(NamedTuple):
    verdict: Verdict
    curve: LearningCurve | None
    starved_classes: list[str]  # few images beside the others, and weaker for it


def assess_growth(result: TrainingResult) -> Growth | None:
    run, linear = result.run, result.linear
    if linear is None or run.scores is None:
        return None
    leading_source = max(linear.shares, key=linear.shares.__getitem__)
    ensemble = linear.fits[leading_source].ensemble
    curve = learning_curve(ensemble)
    group_counts = count_groups_by_class(result.data.labels, result.data.groups, len(run.class_names))

    if run.scores["balanced_accuracy_interval"][0] > 1 - _FEW_ERRORS:
        verdict = Verdict.LITTLE_LEFT
    elif curve and curve.last_gain[0] > 0 and 2 * curve.sizes[-1] > len(result.data):
        verdict = Verdict.STILL_RISING
    elif np.median(group_counts) < _FEW_GROUPS:
        verdict = Verdict.FEW_IMAGES
    elif curve and curve.last_gain[1] < _SMALL_GAIN:
        verdict = Verdict.LEVELLED_OFF
    else:
        verdict = Verdict.UNKNOWN

    accuracies = {row["class"]: row["accuracy"] for row in run.scores["classes"]}
    best = max(accuracies.values())
    starved = []
    for name, count in zip(run.class_names, group_counts, strict=True):
        is_rare = count < _FEW_GROUPS and 3 * count <= group_counts.max()
        if is_rare and (count < 5 or accuracies.get(name, 0) < best):
            starved.append(name)
    return Growth(verdict, curve, starved)
