"""From raw scores to decisions and their scores, on numbers that the tests choose."""

from dataclasses import replace

import numpy as np
import pytest

from ondelet.data.splits import Protocol
from ondelet.evaluation.advice import describe_promise, describe_unusable
from ondelet.evaluation.thresholds import OperatingPoint, ThresholdTarget, fit_operating_point
from ondelet.runs.decision_rule import evaluate_scores, fit_decision_rule
from ondelet.runs.raw_scores import RawScores

CLASS_NAMES = ["good", "bad"]
POINT = OperatingPoint("good", catch=0.9, threshold=0.5)


def build_scores(labels, log_odds, **fields):
    """`log_odds` are those of the good class."""
    rows, logits = np.arange(len(labels)), np.stack([log_odds, np.zeros(len(labels))], 1).astype(np.float32)
    return replace(RawScores(np.array(labels), rows, rows, logits, None, {}), **fields)


def draw_scores(separation, fold_offsets=(0,) * 5):
    labels, folds = np.arange(400) % 2, np.arange(400) // 2 % 5
    log_odds = np.random.default_rng(1).normal(separation * (0.5 - labels)) + np.take(fold_offsets, folds)
    return build_scores(labels, 2 * log_odds, folds=folds)


def evaluate(scores, point=POINT):
    return evaluate_scores(scores, CLASS_NAMES, Protocol.CROSS_VALIDATION, point, scores)


def test_a_fold_plays_no_part_in_its_own_threshold_or_calibration():
    scores = draw_scores(1)
    in_fold = scores.folds == 2
    original = evaluate(scores)
    relabelled = evaluate(replace(scores, labels=np.where(in_fold, 1 - scores.labels, scores.labels)))
    assert np.array_equal(relabelled.probabilities[in_fold], original.probabilities[in_fold])
    assert np.array_equal(relabelled.predicted[in_fold], original.predicted[in_fold])
    assert not np.allclose(relabelled.probabilities[~in_fold], original.probabilities[~in_fold])


def test_the_calibration_noise_of_the_folds_models_does_not_move_a_decision():
    scores = draw_scores(2)
    gains = np.float32([0.2, 1, 3, 0.5, 1.5])[scores.folds, None]
    expected, actual = evaluate(scores), evaluate(replace(scores, logits=scores.logits * gains, gains=gains))
    assert np.array_equal(actual.decision_range, expected.decision_range)


def test_drift_between_folds_lowers_the_promise():
    steady, drifting = (
        evaluate(draw_scores(3, offsets)).summary()["detection"] for offsets in ([0] * 5, [0, -2, 0, -2, 0])
    )
    assert drifting["sensitivity"] > 0.85 and drifting["sensitivity_interval"][0] < 0.5
    assert steady["sensitivity_interval"][0] > drifting["sensitivity_interval"][0] + 0.3
    assert "as few as" in describe_promise(drifting)


def test_one_rare_erratic_class_cannot_cost_more_than_its_part_of_the_balanced_accuracy():
    labels, folds = (np.arange(400) < 25).astype(int), np.arange(400) % 5
    scores = build_scores(labels, np.where((labels == 1) & (folds > 0), -4, 4), folds=folds)
    summary = evaluate(scores, point=None).summary()
    assert summary["balanced_accuracy"] == pytest.approx(0.9) and summary["balanced_accuracy_interval"][0] > 0.5


@pytest.mark.parametrize(("rate", "count"), [(0.2, 10), (0.05, 40), (0.02, 200)])
def test_a_threshold_meets_its_target_on_new_images(rate, count):
    rng, is_normal = np.random.default_rng(0), np.arange(count + 500) < count
    catch, false_alarms = ThresholdTarget("good", 1 - rate), ThresholdTarget("good", max_false_alarm_rate=rate)
    # The `count` scores are uniform, so the fraction of new ones below a threshold is the threshold itself.
    trials = [np.concatenate([rng.random(count), rng.beta(2, 2, 500)]) for _ in range(1000)]
    miss_rates = [1 - fit_operating_point(catch, scores, ~is_normal).threshold for scores in trials]
    false_alarm_rates = [fit_operating_point(false_alarms, scores, is_normal).threshold for scores in trials]
    for error_rates in (miss_rates, false_alarm_rates):
        assert rate - 1.5 / count <= np.mean(error_rates) <= rate + 0.005


@pytest.mark.parametrize(("unfamiliar_count", "min_count", "max_count"), [(0, 14, 20), (10, 14, 20), (30, 30, 30)])
def test_unfamiliar_good_images_use_up_the_false_alarms(unfamiliar_count, min_count, max_count):
    scores = draw_scores(1)
    scores = replace(scores, folds=None, novelty=2 * np.float32(np.arange(400) < 2 * unfamiliar_count))
    rule = fit_decision_rule(scores, CLASS_NAMES, ThresholdTarget("good", max_false_alarm_rate=0.1))
    evaluation = evaluate(scores, rule.operating_point)
    assert evaluation.statuses[::2].count("review") == unfamiliar_count
    assert min_count <= 200 - evaluation.statuses[::2].count("pass") <= max_count
    assert "fail" in evaluation.statuses[1::2]


def test_a_member_of_a_blend_is_scored_by_the_same_rule_as_the_blend():
    scores = draw_scores(1)
    summary = evaluate(replace(scores, component_logits={"same": scores.logits, "other": -scores.logits})).summary()
    expected = summary | summary["detection"]
    assert summary["halves"]["same"] == {name: expected[name] for name in summary["halves"]["other"]}


@pytest.mark.parametrize(
    ("separation", "point", "message"),
    [
        (3, POINT, None),
        (1, POINT, "No usable threshold was found to catch 90%"),
        (1, OperatingPoint("good", max_false_alarm_rate=0.02, threshold=0.5), "to reject at most 2%"),
        (0, replace(POINT, catch=0.5), "No threshold is usable"),
    ],
)
def test_an_unusable_check_is_named(separation, point, message):
    detection = evaluate(draw_scores(separation), point).summary()["detection"]
    assert detection["usable"] is (message is None)
    assert describe_unusable(detection) is None if message is None else message in describe_unusable(detection)


def test_a_group_gets_its_images_vote_and_passes_only_if_all_of_them_do():
    subjects = np.repeat(np.arange(5), [3, 2, 3, 2, 2])
    labels = [0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 1]
    log_odds = [1, 1, -9, 1, 1, 1, 1, -1, 1, -2, 1, 1]
    per_group = evaluate(build_scores(labels, log_odds, groups=subjects, subjects=subjects)).summary()["per_group"]
    assert (per_group["n"], per_group["mixed"], per_group["accuracy"]) == (5, 1, 3 / 4)
    assert per_group["mean_image_accuracy"] == pytest.approx(np.mean([2 / 3, 1, 1 / 3, 1 / 2, 1 / 2]))
    assert (per_group["detection"]["sensitivity"], per_group["detection"]["specificity"]) == (2 / 3, 1 / 2)
    assert evaluate(build_scores(labels, log_odds)).summary()["per_group"] is None
