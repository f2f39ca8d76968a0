"""Runs saved in each released format load and predict as they did. Never regenerate these files."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import ondelet
from ondelet.features.source import source_types

SAVED = Path(__file__).with_name("saved_runs")
RUNS = sorted(manifest.parent for manifest in SAVED.glob("*/*/run.json"))


def test_every_model_has_a_saved_run():
    names = {model["name"] for run in RUNS for model in json.loads((run / "run.json").read_text())["models"]}
    assert names == set(ondelet.list_models()) | set(source_types())


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_predicts_the_same_also_when_saved_again(folder, tmp_path):
    run = ondelet.load(folder)
    run.save(tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["format_version"] == 3
    with np.load(folder.parent / "expected.npz") as expected:
        np.testing.assert_allclose(run.predict_proba(expected["images"]), expected[folder.name], atol=1e-4)
        assert list(ondelet.load(tmp_path).classify(expected["images"])) == list(run.classify(expected["images"]))


def test_format_2_keeps_its_decisions_maps_and_memory_of_retakes():
    run = ondelet.load(SAVED / "2" / "inspector")
    with np.load(SAVED / "2" / "expected.npz") as expected:
        explanations = list(run.explain(expected["images"]))
        assert [each.prediction.label for each in explanations] == expected["labels"].tolist()
        assert [each.prediction.unfamiliar for each in explanations] == expected["unfamiliar"].tolist()
        assert [each.prediction.status == "pass" for each in explanations] == (expected["labels"] == "good").tolist()
        assert list(explanations[1].peak.values()) == expected["peak"].tolist()
        assert run.evaluate(([np.rot90(expected["images"][0]), expected["images"][1]], ["good", "scratched"])).n == 1


def test_format_3_keeps_its_statuses_and_out_of_fold_scores():
    run = ondelet.load(SAVED / "3" / "inspector")
    with np.load(SAVED / "3" / "expected.npz") as expected:
        assert [each.status for each in run.classify(expected["images"])] == expected["statuses"].tolist()
        threshold = run.set_threshold(catch=0.9).operating_point.threshold
        assert threshold == pytest.approx(expected["threshold_to_catch_90"], abs=1e-4)


@pytest.mark.parametrize(("name", "suffix"), [("blend", "onnx"), ("scat-wrn19-8", "pt2"), ("multipath", "onnx")])
def test_networks_export(name, suffix, tmp_path):
    state = torch.get_rng_state()
    run = ondelet.load(SAVED / "1" / name)
    assert torch.equal(torch.get_rng_state(), state)
    assert ondelet.export(run, tmp_path / f"model.{suffix}") < 1e-4
