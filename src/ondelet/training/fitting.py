"""Fit a model to the training images, and score it on images that played no part in the fit."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import torch

from ondelet.data.dataset import Dataset
from ondelet.data.groups import count_groups_by_class
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.splits import DatasetSplit, Protocol
from ondelet.errors import InputError, listing
from ondelet.evaluation.metrics import Evaluation
from ondelet.evaluation.thresholds import ThresholdTarget
from ondelet.features.locator import FlawLocator
from ondelet.features.source import FeatureRequest
from ondelet.runs.decision_rule import evaluate_held_out, evaluate_scores, fit_decision_rule
from ondelet.runs.raw_scores import HeldOutScores, RawScores
from ondelet.runs.run import Run
from ondelet.training.blending import train_network
from ondelet.training.familiarity import FamiliarityLearner
from ondelet.training.linear.learner import LinearFit, LinearLearner
from ondelet.training.network.distributed import Workers
from ondelet.training.network.fitting import NetworkSettings, validation_split
from ondelet.training.out_of_fold import OutOfFold, cross_validate, score_validation_set
from ondelet.training.trained import Trained

_MAX_NESTED_IMAGES = 2000  # for a threshold alone; with more, the validation set's selection bias is negligible


@dataclass(frozen=True)
class TrainingResult:
    run: Run
    data: Dataset  # that it trained on
    evaluation: Evaluation | None  # None if there were too few images to measure a score
    validation: Evaluation  # of training images, each by a model that had not seen it
    linear: LinearFit | None


def train_linear(learner: LinearLearner) -> tuple[Trained, LinearFit]:
    fit = learner.fit(np.arange(len(learner.data)))
    member_logits = learner.compute_member_logits(fit, fit.held_out_source_scores)
    validation = fit.held_out_rows, fit.held_out_logits, member_logits
    return Trained(learner.members(fit), learner.preprocessing, {}, *validation), fit


def check_split(
    split: DatasetSplit, preprocessing: Preprocessing, network: NetworkSettings | None, target: ThresholdTarget | None
) -> None:
    """Refuse, before any training, a split on which `fit_and_score` would fail."""
    data, names = split.train, split.class_names
    if len(np.unique(data.groups)) < 2:
        raise InputError(
            "All the training images are retakes of one, or in one group, so nothing can be validated. "
            "If they show different things, pass --ignore-retakes or --ignore-groups."
        )
    for part in (data, split.test, split.retakes):
        preprocessing.check(part.samples, part.info)
    if target is None:
        return
    has_several = count_groups_by_class(data.labels, data.groups, len(names)) > 1
    if not has_several[names.index(target.normal)] or has_several.sum() < 2:
        raise InputError(
            f"A threshold is set on held-out images, which takes two groups of {target.normal!r} and of another class; "
            f"there is only one of {listing([names[label] for label in np.flatnonzero(~has_several)])}."
        )
    if network is not None:
        _require_both_kinds(data.take(validation_split(data, network.seed)[0]), names, target)


def fit_and_score(
    split: DatasetSplit,
    request: FeatureRequest,
    network: NetworkSettings | None,
    workers: Workers,
    seed: int,
    target: ThresholdTarget | None = None,
) -> TrainingResult:
    data, class_names = split.train, split.class_names
    with closing(LinearLearner(data, len(class_names), request)) as learner:
        linear = None
        if network:
            trained = train_network(learner, network, workers, (len(split.test) + len(split.retakes)) // workers.size)
        else:
            trained, linear = train_linear(learner)
        familiarity = FamiliarityLearner(data, trained.preprocessing)
        out_of_fold = None
        # A linear fit's own held-out scores helped to choose it, so a threshold on them would miss its target.
        needs_folds = target is not None and len(data) <= _MAX_NESTED_IMAGES
        if linear is not None and (split.protocol is Protocol.CROSS_VALIDATION or needs_folds):
            out_of_fold = cross_validate(learner, linear, familiarity, seed)
        elif target is not None:
            out_of_fold = score_validation_set(trained, data, familiarity)

    if target is not None:
        _require_both_kinds(out_of_fold.data if out_of_fold else None, class_names, target)
    out_of_fold_scores = out_of_fold.scores if out_of_fold else None
    rule = fit_decision_rule(out_of_fold_scores, class_names, target)
    trained = trained.scale_logits(rule.logit_scale)
    run = trained.to_run(data, class_names, familiarity.fit(np.arange(len(data))))
    run.training["seed"], run.device = seed, "auto" if workers.device.type == "cuda" else "cpu"
    run.operating_point = rule.operating_point

    test, retakes = _score_test_images(run, trained, split, workers, workers.device if network else torch.device("cpu"))
    held_out = HeldOutScores(out_of_fold_scores, test, retakes)
    evaluation = _evaluate(run, held_out, split, out_of_fold)
    run.scores = None if evaluation is None else evaluation.summary()
    if target is not None:
        run.held_out = held_out
        run.locator = FlawLocator.fit(data, run.preprocessing, len(class_names), class_names.index(target.normal))
    return TrainingResult(run, data, evaluation, _evaluate_validation_set(trained, data, class_names), linear)


def _require_both_kinds(held_out: Dataset | None, class_names: list[str], target: ThresholdTarget) -> None:
    is_normal = np.equal([] if held_out is None else held_out.labels, class_names.index(target.normal))
    if is_normal.all() or not is_normal.any():
        kind = "defect" if is_normal.any() else f"image of {target.normal!r}"
        raise InputError(
            f"No {kind} can be held out of the training images, so no threshold can be set; add more, in other groups."
        )


def _score_test_images(
    run: Run, trained: Trained, split: DatasetSplit, workers: Workers, device: torch.device
) -> tuple[RawScores, RawScores]:
    """(the test images, the retakes). Dropped members are scored too, in the same pass."""
    with_dropped = replace(run, model=trained.ensemble(with_dropped=True).to(device))
    scores = with_dropped.compute_scores(split.test.joined(split.retakes), workers.map_rows)
    with_dropped.model.cpu()
    test_rows, retake_rows = np.split(np.arange(scores.n), [len(split.test)])
    return scores.take(test_rows), scores.take(retake_rows)


def _evaluate(
    run: Run, held_out: HeldOutScores, split: DatasetSplit, out_of_fold: OutOfFold | None
) -> Evaluation | None:
    left_out = len(split.retakes) + split.in_training_groups
    evaluation = evaluate_held_out(held_out, run.class_names, split.protocol, run.operating_point, left_out)
    if evaluation is None or evaluation.retakes is None:
        return None
    scored = out_of_fold.data if out_of_fold and split.protocol is Protocol.CROSS_VALIDATION else split.test
    retakes = replace(evaluation.retakes, samples=split.retakes.samples)
    return replace(evaluation, samples=scored.samples, retakes=retakes)


def _evaluate_validation_set(trained: Trained, data: Dataset, class_names: list[str]) -> Evaluation:
    """Only to find mislabelled training images: no score is reported from it."""
    assert trained.validation_logits is not None
    validation = data.take(trained.validation_rows)
    scores = RawScores.from_dataset(validation, trained.validation_logits, None, {})
    return evaluate_scores(scores, class_names, Protocol.TRAINING_IMAGES, samples=validation.samples)
