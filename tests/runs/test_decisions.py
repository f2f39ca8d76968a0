"""From a label to a decision: unfamiliar images, the operating point, and the flaw's place."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from pictures import scratched_set, striped_set, surface
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import ondelet
from ondelet import InputError

NETWORK = {"model": "plain-cnn", "epochs": 40, "options": {"width": 0.1}, "augment": "none", "device": "cpu"}


def strangers():
    rng = np.random.default_rng(0)
    blanks = [np.full((24, 24), level, np.uint8) for level in (0, 128, 255)]
    return [*blanks, rng.integers(0, 256, (24, 24), np.uint8), surface(rng, (24, 24), 3)]


@pytest.mark.parametrize("flags", [{}, NETWORK], ids=["linear", "network"])
def test_an_unfamiliar_image_gets_no_confident_label(flags, tmp_path):
    ondelet.train(striped_set(25), tmp_path, per_class=20, **flags)
    run = ondelet.load(tmp_path)
    for prediction in run.classify(strangers()):
        assert prediction.unfamiliar and prediction.confidence <= (1 / 3 + 1) / 2
        assert sum(prediction.probabilities.values()) == pytest.approx(1)
    images, labels = striped_set(100, seed=1)
    own = run.evaluate((images, labels))
    logits = run.model(torch.tensor(images)[:, None] / 255)
    assert own.unfamiliar.mean() <= 0.03 and np.array_equal(own.predicted, logits.argmax(1))


def test_a_run_of_format_1_cannot_tell():
    run = ondelet.load(Path(__file__).parents[1] / "training/saved_runs/1/scat-linear")
    assert {prediction.unfamiliar for prediction in run.classify(strangers())} == {None}


def test_cross_validation_flags_what_a_run_without_the_fold_would(tmp_path):
    images, labels = striped_set(15)
    images[2] = 0
    run = ondelet.train((images, labels), tmp_path, normal="across")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "predictions.csv").read_text())))
    in_fold = np.array([row["fold"] == rows[2]["fold"] for row in rows])
    expected = ondelet.train((images[~in_fold], labels[~in_fold])).classify(images[in_fold])
    assert [row["unfamiliar"] == "true" for row in np.array(rows)[in_fold]] == [each.unfamiliar for each in expected]
    assert rows[2]["status"] == "review" and run.scores["unfamiliar"] >= 1
    assert run.scores["detection"]["specificity"] == np.mean([row["status"] == "pass" for row in rows[:15]])


@pytest.fixture(scope="module")
def inspector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspector")
    ondelet.train(striped_set(140, noise=3.5), folder, per_class=40, normal="across", catch=0.9)
    return folder


def test_the_operating_point_is_kept_applied_and_reported(inspector):
    run = ondelet.load(inspector)
    images, labels = striped_set(100, seed=1, noise=3.5)
    predictions = list(run.classify([*images, *strangers()]))
    for each in predictions:
        others = {name: value for name, value in each.probabilities.items() if name != "across"}
        passes = each.probabilities["across"] > run.operating_point.threshold and not each.unfamiliar
        assert each.label == ("across" if passes else max(others, key=others.get))
        assert each.confidence == each.probabilities[each.label]
        assert each.status == ("pass" if passes else "review" if each.unfamiliar else "fail")

    detection = run.evaluate((images, labels)).summary()["detection"]
    is_defect, rejected = labels != "across", [each.label != "across" for each in predictions[:300]]
    assert 0.83 < detection["sensitivity"] == pytest.approx(recall_score(is_defect, rejected))
    assert detection["precision"] == pytest.approx(precision_score(is_defect, rejected))
    scores = [-each.probabilities["across"] for each in predictions[:300]]
    assert detection["auc"] == pytest.approx(roc_auc_score(is_defect, scores))


def test_the_run_holds_every_held_out_prediction_and_says_what_it_cannot_promise(inspector, tmp_path):
    run = ondelet.load(inspector)
    rows = list(csv.DictReader(io.StringIO((inspector / "predictions.csv").read_text())))
    assert len(rows) == 300 and np.mean([row["label"] == row["predicted"] for row in rows]) == run.scores["accuracy"]
    page = (inspector / "report.html").read_text("utf-8")
    assert "missed defects against false alarms" in page and "(seed 0)" in page and "too few defects" not in page
    assert page.index("of defects caught") < page.index("of good parts passed") < page.index("What was it trained on")
    run.evaluate(striped_set(5, seed=1), report=tmp_path / "outside.html")
    assert "too few defects to promise 90%" in (tmp_path / "outside.html").read_text("utf-8")
    with pytest.raises(InputError, match="already exists"):
        run.evaluate(striped_set(5, seed=1), report=tmp_path / "outside.html")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"catch": 0.9}, "--catch needs --normal"),
        ({"max_false_alarm_rate": 0.1}, "--max-false-alarm-rate needs --normal"),
        ({"normal": "ok"}, "not one of"),
        ({"normal": "down", "catch": 98}, "0.98"),
        ({"normal": "down", "catch": 0.9, "max_false_alarm_rate": 0.1}, "either"),
        ({"model": "scat-linear", "minutes": 5}, "cannot use --minutes"),
        ({"tensorboard": True, "augment": "all"}, "cannot use --augment, --tensorboard"),
        ({"epochs": 1, "tensorboard": True}, "tensorboard=True needs `out`"),
    ],
)
def test_contradictory_and_ineffective_arguments_are_refused(flags, words):
    with pytest.raises(InputError, match=words):
        ondelet.train(striped_set(3), **flags)


def test_the_peak_is_at_the_flaw_in_the_users_own_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr("ondelet.training.linear.learner.WORKING_SIDE", 48)
    images, labels, places = scratched_set(8, (128, 160))
    ondelet.train((images, labels), per_class=5, normal="good").save(tmp_path)
    coloured = np.stack([images[-1], images[-1], images[-1] // 2], -1).repeat(2, 0).repeat(2, 1)
    run = ondelet.load(tmp_path)
    *plain, enlarged = run.explain_samples(run._open([*images[8:], coloured], False), np.ones(9, int))
    peaks = np.array([[each.peak["y"], each.peak["x"]] for each in [*plain, enlarged]])
    assert np.linalg.norm(peaks[:-1] - places, axis=1).max() < 9 and np.linalg.norm(peaks[-1] - 2 * places[-1]) < 18
    overlay = np.asarray(enlarged.overlay())
    assert overlay.shape == coloured.shape and enlarged.evidence[tuple(peaks[-1])] == 1
    assert np.array_equal(overlay[enlarged.evidence == 0], coloured[enlarged.evidence == 0])
