"""The scores of a pass/fail check: the normal class against all the others together."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from ondelet.evaluation.advice import is_near_chance
from ondelet.evaluation.intervals import Mask
from ondelet.evaluation.thresholds import count_required_images

if TYPE_CHECKING:
    from ondelet.evaluation.metrics import Evaluation

MIN_USABLE_RATE = 0.5  # of the defects caught, and of the good images passed


def summarize_detection(evaluation: "Evaluation") -> dict[str, Any] | None:
    """The field `detection` of the scores. An image that does not pass counts as caught, or as a false alarm."""
    point = evaluation.operating_point
    if point is None:
        return None
    normal = evaluation.class_names.index(point.normal)
    is_good, passes = evaluation.labels == normal, evaluation.decision_range == normal
    auc, auc_interval = evaluation.estimate_class_auc(normal)
    fields = asdict(point) | {
        "defects": int(np.sum(~is_good)),
        "good": int(np.sum(is_good)),
        "independent_defects": len(np.unique(evaluation.group_indices[~is_good])),
        "independent_good": len(np.unique(evaluation.group_indices[is_good])),
        "defects_needed": point.catch and count_required_images(1 - point.catch),
        "good_needed": point.max_false_alarm_rate and count_required_images(point.max_false_alarm_rate),
        **summarize_rates(evaluation, passes, is_good),
        "precision": evaluation.compute_rate(~is_good, ~passes[0]),
        "auc": auc,
        "auc_interval": auc_interval,
    }
    return fields | {"usable": _is_usable(fields)}


def summarize_rates(evaluation: "Evaluation", passes: Mask, is_good: Mask) -> dict[str, Any]:
    """`passes` has a row for each row of `decision_range`."""
    return {
        "sensitivity": evaluation.compute_rate(~passes[0], ~is_good),
        "sensitivity_interval": evaluation.interval(~passes, ~is_good),
        "specificity": evaluation.compute_rate(passes[0], is_good),
        "specificity_interval": evaluation.interval(passes, is_good),
    }


def _is_usable(fields: dict[str, Any]) -> bool | None:
    """None if the images are all good or all defective, and the one rate that they give is acceptable."""
    if any(fields[name] is not None and fields[name] < MIN_USABLE_RATE for name in ("sensitivity", "specificity")):
        return False
    return None if fields["auc"] is None else not is_near_chance(fields)
