"""Scores with one decision a group, as papers report them per patient and a production line per part."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ondelet.data.samples import Indices
from ondelet.evaluation.detection import summarize_rates
from ondelet.evaluation.intervals import Floats, Mask

if TYPE_CHECKING:
    from ondelet.evaluation.metrics import Evaluation


def summarize_groups(evaluation: "Evaluation") -> dict[str, Any] | None:
    """The field `per_group` of the scores; None if every image is alone in its group."""
    _, first_rows, subjects = np.unique(evaluation.subject_indices, return_index=True, return_inverse=True)
    if len(first_rows) == evaluation.n:
        return None
    sizes = np.bincount(subjects)
    probability_sums = np.zeros((len(sizes), len(evaluation.class_names)))
    np.add.at(probability_sums, subjects, evaluation.probabilities)
    votes = np.stack([_count_votes(decisions, subjects, probability_sums) for decisions in evaluation.decision_range])
    by_group = replace(evaluation.take(first_rows), decision=votes[0], drifted_decisions=votes[1:].T)
    has_one_label = _reduce_all(evaluation.labels == by_group.labels[subjects], subjects)
    return {
        "n": len(sizes),
        "mixed": int(np.sum(~has_one_label)),
        **by_group.take(np.flatnonzero(has_one_label)).summarize_accuracy(),
        "mean_image_accuracy": float(np.mean(np.bincount(subjects, evaluation.correct) / sizes)),
        "detection": _summarize_group_detection(evaluation, by_group, subjects),
    }


def _summarize_group_detection(
    by_image: "Evaluation", by_group: "Evaluation", subjects: Indices
) -> dict[str, Any] | None:
    """A group is good if all its images are, and passes if all its images do."""
    if by_image.operating_point is None:
        return None
    normal = by_image.class_names.index(by_image.operating_point.normal)
    is_good = _reduce_all(by_image.labels == normal, subjects)
    passes = np.stack([_reduce_all(decisions == normal, subjects) for decisions in by_image.decision_range])
    return {"defects": int(np.sum(~is_good)), "good": int(np.sum(is_good))} | summarize_rates(by_group, passes, is_good)


def _count_votes(decisions: Indices, subjects: Indices, probability_sums: Floats) -> Indices:
    """Each group's most frequent decision. The summed probabilities break a tie."""
    counts = np.zeros(probability_sums.shape, np.int64)
    np.add.at(counts, (subjects, decisions), 1)
    is_most_frequent = counts == counts.max(1, keepdims=True)
    return np.asarray(np.where(is_most_frequent, probability_sums, -1).argmax(1))


def _reduce_all(condition: Mask, subjects: Indices) -> Mask:
    return np.equal(np.bincount(subjects, ~condition), 0)
