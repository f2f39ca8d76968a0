"""Scores against scikit-learn, and intervals against simulation."""

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score, top_k_accuracy_score

from ondelet import Evaluation
from ondelet.evaluation.intervals import compute_proportion_interval, wilson_interval


def test_metrics_match_scikit_learn_and_a_published_interval():
    rng = np.random.default_rng(0)
    labels, probabilities = rng.choice(4, 200, p=[0.7, 0.1, 0.1, 0.1]), rng.dirichlet(np.ones(4), 200)
    evaluation = Evaluation(list("abcd"), [], labels, probabilities, "")
    assert evaluation.balanced_accuracy == pytest.approx(balanced_accuracy_score(labels, probabilities.argmax(1)))
    assert evaluation.top_accuracy(2) == pytest.approx(top_k_accuracy_score(labels, probabilities, k=2))
    tied = Evaluation(list("abcd"), [], labels, probabilities.round(1), "")
    assert tied.estimate_class_auc(1)[0] == pytest.approx(roc_auc_score(labels == 1, tied.probabilities[:, 1]))
    assert wilson_interval(81 / 263, 263) == pytest.approx([0.2553, 0.3662], abs=1e-4)  # Newcombe 1998


def test_lone_images_get_wilsons_interval():
    hits = np.arange(263) < 81
    assert compute_proportion_interval(hits, np.arange(263)) == pytest.approx(wilson_interval(81 / 263, 263))


SIZES = {"pairs": [2] * 60, "exposures": [6] * 30, "patients": [40] * 8, "a few large": [80, 60, 50] + [2] * 25}


@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
@pytest.mark.parametrize("correlation", [0.01, 0.3, 0.9])
@pytest.mark.parametrize("accuracy", [0.6, 0.93])
def test_intervals_cover_the_truth_whatever_the_groups(sizes, correlation, accuracy):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    concentration = 1 / correlation - 1
    by_group = rng.beta(accuracy * concentration, (1 - accuracy) * concentration, (400, len(sizes)))
    hits = rng.random((400, len(groups))) < by_group[:, groups]
    low, high = np.transpose([compute_proportion_interval(trial, groups) for trial in hits])
    assert np.mean((low <= accuracy) & (accuracy <= high)) >= 0.925  # 95%, less two standard errors


def test_many_groups_that_vary_little_give_a_narrow_interval():
    groups, hits = np.arange(4000) // 20, np.random.default_rng(0).random(4000) < 0.8
    assert np.ptp(compute_proportion_interval(hits, groups)) < 0.4 * np.ptp(wilson_interval(0.8, 200))
