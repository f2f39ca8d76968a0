"""Each printed interval contains the truth about 95% of the time. benchmarks/interval_coverage.py trains on images."""

from collections import defaultdict

import numpy as np
import pytest

from ondelet.data.splits import Protocol
from ondelet.evaluation.intervals import compute_proportion_interval, estimate_auc
from ondelet.evaluation.thresholds import ThresholdTarget
from ondelet.runs.decision_rule import evaluate_scores, fit_decision_rule
from ondelet.runs.raw_scores import RawScores

CLASS_NAMES, FEATURE_COUNT, TRIAL_COUNT = ["good", "bad"], 20, 100
MIN_COVERAGE = 0.9  # 95%, less 2.3 standard errors of TRIAL_COUNT trials


def draw_features(rng, group_count, group_size, separation, offsets=0.0):
    """(features, labels, groups). Half of the variance is shared within a group."""
    groups = np.repeat(np.arange(group_count), group_size)
    labels = groups % 2
    noise = rng.normal(size=(group_count, FEATURE_COUNT))[groups] + rng.normal(size=(len(groups), FEATURE_COUNT))
    features = noise / np.sqrt(2)
    features[:, 0] += separation * (labels - 0.5) + offsets
    return features, labels, groups


def compute_logits(training_features, training_labels, features):
    """Of the nearest-mean classifier."""
    means = np.stack([training_features[training_labels == label].mean(0) for label in (0, 1)])
    return (features @ means.T - (means**2).sum(1) / 2).astype(np.float32)


def list_estimates(scores):
    """{name: (estimate, interval)}"""
    sections = {"": scores, "detection ": scores["detection"], "per group ": scores["per_group"] or {}}
    sections |= {f"{row['class']} ": row | {"accuracy_interval": row["interval"]} for row in scores["classes"]}
    return {
        prefix + name: (fields[name], fields[f"{name}_interval"])
        for prefix, fields in sections.items()
        for name in fields
        if f"{name}_interval" in fields
    }


def simulate_trial(rng, group_size, separation, drift):
    """(the cross-validated scores, the saved model's scores on many new images of one more stretch)"""
    group_count, target = 120 // group_size, ThresholdTarget("good", catch=0.9)
    folds = np.arange(120) // 24
    features, labels, groups = draw_features(rng, group_count, group_size, separation, rng.normal(0, drift, 5)[folds])
    logits = np.concatenate(
        [compute_logits(features[folds != fold], labels[folds != fold], features[folds == fold]) for fold in range(5)]
    )
    out_of_fold = RawScores(labels, groups, groups, logits, None, {}, folds)
    rule = fit_decision_rule(out_of_fold, CLASS_NAMES, target)
    new_features, new_labels, new_groups = draw_features(rng, 1500, group_size, separation, rng.normal(0, drift))
    new_logits = rule.logit_scale * compute_logits(features, labels, new_features)
    population = RawScores(new_labels, new_groups, new_groups, new_logits, None, {})
    return [
        evaluate_scores(scores, CLASS_NAMES, Protocol.NEW_IMAGES, rule.operating_point).summary()
        for scores in (out_of_fold, population)
    ]


def measure_coverage(group_size, separation, drift=0):
    """({name: coverage}, the intervals' median width)"""
    rng, covered, widths = np.random.default_rng(0), defaultdict(list), []
    for _ in range(TRIAL_COUNT):
        estimates, truths = map(list_estimates, simulate_trial(rng, group_size, separation, drift))
        for name, (_, (low, high)) in estimates.items():
            covered[name].append(low <= truths[name][0] <= high)
            widths.append(high - low)
    return {name: np.mean(outcomes) for name, outcomes in covered.items()}, np.median(widths)


@pytest.mark.parametrize(("group_size", "separation"), [(1, 0), (2, 2.5)], ids=["random labels", "groups"])
def test_cross_validated_intervals_contain_the_saved_models_scores(group_size, separation):
    coverage, width = measure_coverage(group_size, separation)
    assert len(coverage) >= 11 and min(coverage.values()) >= MIN_COVERAGE, coverage
    assert width < 0.3


def test_caught_and_passed_allow_for_scores_that_drift_between_stretches():
    coverage, _ = measure_coverage(1, 2.5, drift=0.6)
    assert min(coverage["detection sensitivity"], coverage["detection specificity"]) >= MIN_COVERAGE


def test_balanced_accuracy_allows_for_a_rare_difficult_class():
    rng, sizes, rates = np.random.default_rng(0), [100, 100, 100, 100, 10], np.array([0.99, 0.99, 0.99, 0.99, 0.5])
    labels = np.repeat(np.arange(5), sizes)
    groups, weights = np.arange(len(labels)), 1 / np.bincount(labels)[labels]
    trials = rng.random((400, len(labels))) < rates[labels]
    low, high = np.transpose([compute_proportion_interval(hits, groups, weights) for hits in trials])
    assert 0.925 <= np.mean((low <= rates.mean()) & (rates.mean() <= high)) <= 0.995


@pytest.mark.parametrize(("positive_count", "invisible_fraction"), [(10, 0.1), (40, 0.3), (100, 1.0)])
def test_the_auc_interval_allows_for_defects_that_cannot_be_seen(positive_count, invisible_fraction):
    rng, is_positive = np.random.default_rng(0), np.arange(200 + positive_count) >= 200
    is_visible = is_positive & (rng.random((400, len(is_positive))) >= invisible_fraction)
    trials = rng.random(is_visible.shape) + is_visible
    low, high = np.transpose([estimate_auc(scores, is_positive, np.arange(len(scores)))[1] for scores in trials])
    truth = 1 - invisible_fraction / 2
    assert 0.925 <= np.mean((low <= truth) & (truth <= high)) <= 0.995
