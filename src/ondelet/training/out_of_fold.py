"""Score training images as new ones: by a classifier and an out-of-distribution test that never saw their fold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ondelet.data.dataset import ALWAYS_TRAINING, Dataset
from ondelet.data.sampling import group_members
from ondelet.progress import progress
from ondelet.runs.raw_scores import RawScores
from ondelet.training.familiarity import FamiliarityLearner
from ondelet.training.linear.learner import LinearFit, LinearLearner
from ondelet.training.trained import Trained

_BLEND = ""  # no member has this label


class OutOfFold(NamedTuple):
    data: Dataset
    scores: RawScores


def cross_validate(
    learner: LinearLearner, final_fit: LinearFit, familiarity: FamiliarityLearner, seed: int
) -> OutOfFold | None:
    """Repeat the whole fit for each fold, on cached features. None if no image can be held out."""
    all_rows, all_folds = np.arange(len(learner.data)), learner.data.assign_outer_folds(seed)
    rows = np.flatnonzero(all_folds != ALWAYS_TRAINING)
    if not len(rows):
        return None
    fold_rows = [rows[members] for members in group_members(all_folds[rows])]
    fold_logits, fold_sizes, fold_novelty = [], [], []
    with progress("Scoring by nested cross-validation", len(fold_rows)) as advance:
        for held_out_rows in fold_rows:
            training_rows = np.setdiff1d(all_rows, held_out_rows)
            fit = learner.fit(training_rows, final_size=len(all_rows))
            fold_logits.append(_compute_logits(learner, fit, learner.scores_by_source(fit, held_out_rows)))
            fold_sizes.append(_measure_logit_sizes(learner, fit))
            fold_novelty.append(familiarity.compute_novelty(training_rows, held_out_rows))
            advance(1)

    # An optional source that some fit dropped has no score of its own.
    final_sizes = _measure_logit_sizes(learner, final_fit)
    names = [name for name in final_sizes if all(name in sizes for sizes in fold_sizes)]
    order = torch.from_numpy(np.argsort(np.concatenate(fold_rows)))
    logits = {name: torch.cat([each[name] for each in fold_logits])[order] for name in names}
    gains = np.array([[sizes[name] / final_sizes[name] for name in names] for sizes in fold_sizes], np.float32)
    data, folds = learner.data.take(rows), all_folds[rows]
    scores = RawScores.from_dataset(data, logits.pop(_BLEND), torch.cat(fold_novelty)[order], logits)
    return OutOfFold(data, replace(scores, folds=folds, gains=gains[np.unique(folds, return_inverse=True)[1]]))


def score_validation_set(trained: Trained, data: Dataset, familiarity: FamiliarityLearner) -> OutOfFold:
    """For a model that is too slow to fit again: its validation set is the only fold."""
    assert trained.validation_logits is not None
    rows = trained.validation_rows
    novelty = familiarity.compute_novelty(np.setdiff1d(np.arange(len(data)), rows), rows)
    validation = data.take(rows)
    scores = RawScores.from_dataset(validation, trained.validation_logits, novelty, trained.validation_member_logits)
    return OutOfFold(validation, scores)


def _compute_logits(learner: LinearLearner, fit: LinearFit, source_scores: dict[str, Tensor]) -> dict[str, Tensor]:
    """The blend's first, then each member's."""
    return {_BLEND: fit.blend(source_scores)} | learner.compute_member_logits(fit, source_scores)


def _measure_logit_sizes(learner: LinearLearner, fit: LinearFit) -> dict[str, float]:
    """The mean standard deviation across classes, on the fit's own held-out training images."""
    logits = _compute_logits(learner, fit, fit.held_out_source_scores)
    return {name: float(values.std(1).mean().nan_to_num(1).clamp(min=1e-12)) for name, values in logits.items()}
