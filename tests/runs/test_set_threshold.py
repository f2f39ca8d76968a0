"""Moving a saved run's threshold gives what training with that target would have given."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import striped_set, write_folder

import ondelet
from ondelet import InputError
from ondelet.features.sources import scattering
from ondelet.models.pooled_scattering import Block
from ondelet.runs.run import edit_run

SAVED_RUNS = Path(__file__).parents[1] / "training/saved_runs"
ANGLES = {"=good": 0.0, "bad": np.pi / 2}


@pytest.fixture(autouse=True)
def one_candidate(monkeypatch):
    monkeypatch.setattr(scattering, "_list_candidates", lambda _: [((Block(24, 24, 2, "mean-ratio"),),)])


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("splits", [[""], ["train", "test"]], ids=["cross-validation", "test split"])
def test_it_equals_training_again_and_needs_no_images(splits, tmp_path):
    for seed, split in enumerate(splits):
        write_folder(tmp_path / "data" / split, 20, seed, ANGLES, noise=4)
    original = ondelet.train(tmp_path / "data", tmp_path / "moved", normal="=good")
    expected = ondelet.train(tmp_path / "data", tmp_path / "expected", normal="=good", max_false_alarm_rate=0.1)
    shutil.rmtree(tmp_path / "data")
    with edit_run(tmp_path / "moved") as run:
        run.set_threshold(max_false_alarm_rate=0.1)

    actual = ondelet.load(tmp_path / "moved")
    assert actual.operating_point == expected.operating_point
    assert actual.scores == expected.scores
    assert actual.scores["detection"]["specificity"] > original.scores["detection"]["specificity"]
    assert actual.attachments == expected.attachments
    assert actual.set_threshold(catch=0.95).scores == original.scores


def test_the_test_split_plays_no_part_in_the_threshold(tmp_path):
    write_folder(tmp_path / "train", 10, 0, ANGLES, noise=4)
    thresholds = set()
    for seed in (1, 2):
        write_folder(tmp_path / "test", 5, seed, ANGLES, noise=2 * seed)
        thresholds.add(ondelet.train(tmp_path, normal="=good").set_threshold(catch=0.8).operating_point.threshold)
    assert len(thresholds) == 1


def test_a_blend_and_its_members_all_follow_the_target(tmp_path, monkeypatch):
    monkeypatch.setattr("ondelet.training.blending.share_by_log_loss", lambda *_: 0.5)
    flags = {"epochs": 2, "options": {"width": 0.1}, "augment": "none", "device": "cpu"}
    ondelet.train(striped_set(40, angles=ANGLES, noise=4), normal="=good", catch=0.9, **flags).save(tmp_path)
    run, new_images = ondelet.load(tmp_path), striped_set(40, 1, ANGLES, noise=4)
    strict = run.evaluate(new_images).summary()
    lenient = run.set_threshold(catch=0.2).evaluate(new_images).summary()
    assert strict["detection"]["sensitivity"] > lenient["detection"]["sensitivity"]
    assert list(run.scores["halves"]) == ["scat-cnn", "scat-linear"]
    for name, metrics in strict["halves"].items():
        assert metrics["sensitivity"] > lenient["halves"][name]["sensitivity"]


def test_a_refusal_changes_no_file(tmp_path):
    ondelet.train(striped_set(6, angles=ANGLES), tmp_path, normal="=good")
    header, *rows = csv.reader(io.StringIO((tmp_path / "predictions.csv").read_text()))
    with (tmp_path / "predictions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *reversed(rows)])
    files = read_files(tmp_path)
    cases = [
        ({}, "either --catch or"),
        ({"catch": 0.9, "max_false_alarm_rate": 0.1}, "either --catch or"),
        ({"max_false_alarm_rate": 5}, "between 0 and 1"),
        ({"catch": float("nan")}, "between 0 and 1"),
        ({"catch": 0.9}, "predictions.csv was edited"),
    ]
    for arguments, message in cases:
        with pytest.raises(InputError, match=message), edit_run(tmp_path) as run:
            run.set_threshold(**arguments)
        assert read_files(tmp_path) == files


@pytest.mark.parametrize(("name", "message"), [("1/scat-linear", "without --normal"), ("2/inspector", "older format")])
def test_older_runs_are_refused_even_when_saved_again(name, message, tmp_path):
    ondelet.load(SAVED_RUNS / name).save(tmp_path)
    for directory in (SAVED_RUNS / name, tmp_path):
        with pytest.raises(InputError, match=f"{message}.*train again"):
            ondelet.load(directory).set_threshold(catch=0.9)
