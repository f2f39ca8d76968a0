"""scat-linear: its solvers against scikit-learn, and the honesty of its scores."""

import numpy as np
import pytest
import torch
from learners import ensemble_for, learner_for
from pictures import striped_set
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import LinearSVC

import ondelet
from ondelet.data.splits import Protocol
from ondelet.evaluation.calibration import calibrate
from ondelet.models.pooled_scattering import Block
from ondelet.training.linear import source_learner, svm


def test_leave_one_out_scores_equal_refitting_without_the_image_and_its_copies():
    images, labels = striped_set(5, noise=2)
    ensemble = ensemble_for(np.concatenate([images, images[:2]]), np.concatenate([labels, labels[:2]]))
    ridge = next(ridge for ridge in ensemble.ridges if len(ridge.candidate[0]) == 3)
    kernel, targets, weights = ensemble.kernel(ridge.candidate), ensemble.targets, ensemble.weights
    for image in (0, 7):
        known = np.repeat(ensemble.groups != ensemble.groups[image], 3)
        oracle = KernelRidge(3 * ridge.penalty, kernel="precomputed")
        oracle.fit(kernel[known][:, known], targets.repeat(3, 0)[known], weights.repeat(3)[known])
        np.testing.assert_allclose(
            ridge.held_out[image], oracle.predict(kernel[3 * image : 3 * image + 3, known]).mean(0), atol=1e-6
        )


def test_the_saved_weights_are_the_ensemble():
    ensemble, everything = ensemble_for(*striped_set(5, noise=2)), np.arange(15)
    store, weights = ensemble.store, ensemble.linear_weights()
    want = torch.from_numpy(ensemble.refit_and_score(everything, everything)).float()
    torch.testing.assert_close(weights.scores(store, everything), want, atol=1e-4, rtol=0)
    images = store.preprocessing.load(store.samples)
    torch.testing.assert_close(weights.classifier(store.source)(images), want, atol=1e-4, rtol=0)


@pytest.mark.parametrize("count", [20, 60], ids=["dual", "primal"])
def test_the_svm_is_near_the_optimum_as_it_runs_and_reaches_it_in_the_end(count, monkeypatch):
    monkeypatch.setattr(svm, "_PENALTIES", (1.0,))
    learner = learner_for(*striped_set(count, noise=4))
    store, data = learner.learners["scat-linear"].store, learner.data
    rows, blocks = np.arange(3 * count), [Block(32, 32, 2, "max")]
    as_it_runs = svm.fit_svm(store, blocks, rows, data, 3).scores(store, rows)
    monkeypatch.setattr(svm, "_ITERATIONS", 200)
    in_the_end = svm.fit_svm(store, blocks, rows, data, 3).scores(store, rows)
    monkeypatch.setattr(svm, "_ITERATIONS", 1)
    least_squares = svm.fit_svm(store, blocks, rows, data, 3).scores(store, rows)

    ((_, x),) = svm.DesignMatrix(store, blocks, rows, data.labels, 3).chunks(rows)
    want = LinearSVC(C=0.5, fit_intercept=False, tol=1e-8, dual=False).fit(x, data.labels).decision_function(x)
    np.testing.assert_allclose(in_the_end, want, atol=2e-3)
    assert np.linalg.norm(as_it_runs.numpy() - want) < 0.1 * np.linalg.norm(least_squares.numpy() - want)


def test_large_sets_go_through_disk_and_a_sketch(monkeypatch):
    monkeypatch.setattr(source_learner, "_SEARCH_IMAGES", 30)
    monkeypatch.setattr(svm, "LARGEST_SYSTEM", 64)
    monkeypatch.setattr("ondelet.spool.MEMORY_BYTES", 1)
    assert ondelet.train(striped_set(45, noise=1), per_class=30).scores["accuracy"] > 0.95


def test_folds_score_the_kind_of_model_that_is_saved(monkeypatch):
    sizes, fit_svm = [], source_learner.fit_svm
    monkeypatch.setattr(source_learner, "_SEARCH_IMAGES", 28)
    monkeypatch.setattr(source_learner, "fit_svm", lambda *given: sizes.append(len(given[2])) or fit_svm(*given))
    assert ondelet.train(striped_set(10)).scores["measured_on"] == Protocol.CROSS_VALIDATION
    assert sizes == [30, 24, 24, 24, 24, 24]


def test_nested_cross_validation_finds_nothing_in_noise_even_with_copies():
    images = np.random.default_rng(0).integers(0, 255, (30, 16, 16), np.uint8)
    run = ondelet.train((np.concatenate([images, images]), np.arange(60) % 2))
    assert run.scores["measured_on"] == "nested cross-validation" and run.scores["n"] == 60
    assert run.scores["accuracy"] < 0.75 and run.predict_proba(images[:, ::-1]).max(1).mean() < 0.8


def test_confidence_is_calibrated():
    scores = ondelet.train(striped_set(230, noise=4), per_class=30).scores
    assert 0.45 < scores["accuracy"] < 0.97 and scores["calibration_error"] < 0.1


def test_calibration_recovers_a_known_temperature_and_never_claims_certainty():
    logits = 2 * torch.randn(20_000, 4)
    assert calibrate(logits / 5, torch.multinomial(logits.softmax(1), 1)[:, 0]).inverse_temperature == pytest.approx(
        5, rel=0.05
    )
    perfect = torch.eye(2).repeat(9, 1)
    assert (perfect * calibrate(perfect, perfect.argmax(1)).inverse_temperature).softmax(1).max() == pytest.approx(
        19 / 20, abs=1e-3
    )


def test_a_single_image_and_a_thirty_to_one_imbalance(capsys):
    images, labels = striped_set(60)
    kept = np.r_[:60, 60:62, 120]
    run = ondelet.train((images[kept], labels[kept]))
    notices = capsys.readouterr().err
    assert "only one training image or group of slanted" in notices and "balanced accuracy" in notices
    assert run.predict(images[[70, 130]]) == ["down", "slanted"]
    assert run.scores["unscored_classes"] == ["slanted"] and run.scores["n"] == 62
    assert run.scores["accuracy_baseline"] == 60 / 62 and run.scores["balanced_accuracy"] == 1


@pytest.mark.parametrize(("scale", "dtype", "channels"), [(16, np.uint16, 1), (1e-6, np.float32, 5), (-3, np.int16, 3)])
def test_any_range_and_number_of_channels(scale, dtype, channels):
    images, labels = striped_set(10, size=(20, 30))
    images = (scale * np.stack([np.roll(images, c, 2) for c in range(channels)], -1).astype(float)).astype(dtype)
    run = ondelet.train((images, labels), per_class=5)
    assert run.scores["accuracy"] == 1 and run.preprocessing.channels == channels
    with pytest.raises(ondelet.InputError, match=r"channels|save it as"):
        run.predict(striped_set(1)[0])


def test_floats_to_255_among_bytes_are_ambiguous():
    images, labels = striped_set(3)
    with pytest.raises(ondelet.InputError, match=r"images\[8\].*one sample type"):
        ondelet.train(([*images[:8], images[8].astype(float)], labels))
