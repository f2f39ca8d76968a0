"""From raw scores to an `Evaluation`: the one path for cross-validation, a test split and `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ondelet.data.samples import Indices, Sample
from ondelet.data.sampling import group_members
from ondelet.data.splits import Protocol
from ondelet.evaluation.calibration import calibrate
from ondelet.evaluation.drift import estimate_max_shift
from ondelet.evaluation.metrics import Evaluation
from ondelet.evaluation.thresholds import OperatingPoint, ThresholdTarget, fit_operating_point
from ondelet.runs.inference import Outputs, decide
from ondelet.runs.raw_scores import HeldOutScores, RawScores

_MIN_LOGIT_SCALE = 0.1


@dataclass(frozen=True)
class DecisionRule:
    """What is fitted on out-of-fold scores, after the model."""

    class_names: list[str]
    logit_scale: float = 1.0
    operating_point: OperatingPoint | None = None

    def apply(self, scores: RawScores) -> Outputs:
        logits = torch.from_numpy(scores.logits) * self.logit_scale
        novelty = logits.new_zeros(scores.n) if scores.novelty is None else torch.from_numpy(scores.novelty)
        return decide(logits, novelty, self.class_names, self.operating_point)


def fit_decision_rule(
    out_of_fold: RawScores | None, class_names: list[str], target: ThresholdTarget | None, gain: float = 1.0
) -> DecisionRule:
    """The rule for a model whose logits are `gain` times as large as the saved model's."""
    if out_of_fold is None:
        return DecisionRule(class_names)
    rule = DecisionRule(class_names, _fit_logit_scale(out_of_fold))
    if target is None:
        return rule
    # Each model's calibration is noisy, so a threshold transfers between models only on a common scale.
    rescaled = replace(out_of_fold, logits=out_of_fold.logits / out_of_fold.logit_gains * gain)
    probabilities, _, unfamiliar = rule.apply(rescaled)
    normal = class_names.index(target.normal)
    pass_scores = probabilities[:, normal].masked_fill(unfamiliar, 0).numpy()
    return replace(rule, operating_point=fit_operating_point(target, pass_scores, out_of_fold.labels == normal))


def _fit_logit_scale(out_of_fold: RawScores) -> float:
    """Among many candidates some fit noise, which only outer folds reveal. So they may lower the confidence.

    Without `folds` the scores are those of the validation set that the model was calibrated on already.
    """
    if out_of_fold.folds is None:
        return 1.0
    calibration = calibrate(torch.from_numpy(out_of_fold.logits), torch.from_numpy(out_of_fold.labels))
    return min(1.0, max(calibration.inverse_temperature, _MIN_LOGIT_SCALE))


def evaluate_scores(
    scores: RawScores,
    class_names: list[str],
    protocol: Protocol,
    point: OperatingPoint | None = None,
    out_of_fold: RawScores | None = None,
    samples: Sequence[Sample] = (),
) -> Evaluation:
    """What `predict` gives for these images, by a rule that none of them helped to fit.

    Args:
        scores: of the saved model, which decides by `point`; or with `folds`, of one model a fold.
        class_names: in the order of the logits.
        protocol: which images these are.
        point: the run's operating point. Its target also applies to each fold, and to each member of a blend.
        out_of_fold: of the training images. A member that has no such scores gets no threshold, and is not reported.
        samples: the images, where they are at hand.
    """
    rules = _fit_fold_rules(scores, DecisionRule(class_names, operating_point=point))
    outputs = _apply_by_fold(scores, rules)
    component_decisions = {}
    for name in scores.component_logits if len(scores.component_logits) > 1 else ():
        rule = DecisionRule(class_names)
        if point is not None:
            if out_of_fold is None or name not in out_of_fold.component_logits:
                continue
            rule = fit_decision_rule(out_of_fold.select_component(name), class_names, point)
        component_decisions[name] = _decide(scores.select_component(name), rule).decision.numpy()
    return Evaluation(
        class_names,
        samples,
        scores.labels,
        outputs.probabilities.numpy(),
        protocol,
        groups=scores.groups,
        unfamiliar=None if scores.novelty is None else outputs.unfamiliar.numpy(),
        decision=outputs.decision.numpy(),
        operating_point=point,
        halves=component_decisions,
        subjects=scores.subjects,
        folds=scores.folds,
        drifted_decisions=_decide_under_drift(scores, rules, outputs),
    )


def evaluate_held_out(
    held_out: HeldOutScores, class_names: list[str], protocol: Protocol, point: OperatingPoint | None, left_out: int
) -> Evaluation | None:
    """The evaluation that `train` and `set_threshold` report, without its samples. None if no image can be scored."""
    scores = held_out.out_of_fold if protocol is Protocol.CROSS_VALIDATION else held_out.test
    if scores is None:
        return None
    evaluation, retakes = (
        evaluate_scores(part, class_names, protocol, point, held_out.out_of_fold) for part in (scores, held_out.retakes)
    )
    return replace(evaluation, retakes=retakes, left_out=left_out)


def _decide(scores: RawScores, rule: DecisionRule) -> Outputs:
    return _apply_by_fold(scores, _fit_fold_rules(scores, rule))


def _fit_fold_rules(scores: RawScores, rule: DecisionRule) -> list[DecisionRule]:
    """Under cross-validation `rule` has seen every fold, so each fold gets one that is fitted on the other folds."""
    if scores.folds is None:
        return [rule]
    rules = []
    for rows in group_members(scores.folds):
        other_folds, gain = scores.take(np.setdiff1d(np.arange(scores.n), rows)), float(scores.logit_gains[rows[0], 0])
        rules.append(fit_decision_rule(other_folds, rule.class_names, rule.operating_point, gain))
    return rules


def _apply_by_fold(scores: RawScores, rules: list[DecisionRule]) -> Outputs:
    if scores.folds is None:
        return rules[0].apply(scores)
    fold_rows = group_members(scores.folds)
    parts = [rule.apply(scores.take(rows)) for rule, rows in zip(rules, fold_rows, strict=True)]
    original_order = torch.from_numpy(np.argsort(np.concatenate(fold_rows)))
    return Outputs(*(torch.cat(values)[original_order] for values in zip(*parts, strict=True)))


def _decide_under_drift(scores: RawScores, rules: list[DecisionRule], outputs: Outputs) -> Indices | None:
    """(images, 2): the decisions if the good class's log-odds drifted down, or up, as far as the folds suggest."""
    point = rules[0].operating_point
    if point is None or scores.folds is None:
        return None
    rows = np.flatnonzero(~outputs.unfamiliar.numpy())  # an unfamiliar image's logits do not decide its status
    is_normal = np.array([name == point.normal for name in rules[0].class_names])
    logits = (scores.logits / scores.logit_gains)[rows].astype(float)
    log_odds = logits[:, is_normal.argmax()] - np.logaddexp.reduce(logits[:, ~is_normal], 1)
    max_shift = estimate_max_shift(log_odds, scores.labels[rows], scores.groups[rows], scores.folds[rows])
    offsets = max_shift * scores.logit_gains * is_normal
    drifted = (replace(scores, logits=scores.logits + sign * offsets) for sign in (-1, 1))
    return np.stack([_apply_by_fold(each, rules).decision.numpy() for each in drifted], 1)
