"""Saved runs: used, damaged, replaced and exported."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import tifffile
import torch
from pictures import striped_set, write_folder
from PIL import Image

import ondelet
from ondelet import InputError
from ondelet.features.sources import scattering
from ondelet.models.pooled_scattering import Block
from ondelet.runs import folder as run_folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    write_folder(root / "data", 10, noise=2)
    return root / "data", root / "run", ondelet.train(root / "data", root / "run", per_class=4)


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained[1], tmp_path / "run")


def test_evaluate_leaves_out_training_images_and_predict_agrees(trained, capsys):
    data, folder, fresh = trained
    run = ondelet.load(folder)
    evaluation = run.evaluate(data)
    assert (evaluation.n, evaluation.left_out) == (18, 12) and "12 images are left out" in capsys.readouterr().err
    assert evaluation.accuracy == fresh.scores["accuracy"]
    for sample, probabilities in zip(evaluation.samples, evaluation.probabilities, strict=True):
        assert np.array_equal(run.predict_proba([sample.name])[0], probabilities)
    with Image.open(sample.name) as image:
        assert run.predict(image) == run.predict([np.asarray(image)]) == run.predict(sample.name)


def test_classes_are_matched_by_name(trained, tmp_path):
    paths = write_folder(tmp_path, 12, seed=5, angles={"down": np.pi / 2}, noise=2)
    assert trained[2].evaluate(tmp_path).accuracy == trained[2].predict(paths).count("down") / 12 > 0.5
    write_folder(tmp_path, 1, angles={"wavy": 1})
    scores = trained[2].evaluate(tmp_path).summary()
    assert scores["n"] == 12 and [(row["class"], row["n"]) for row in scores["unknown_classes"]] == [("wavy", 1)]
    assert trained[2].evaluate(tmp_path, include="wavy").summary()["accuracy"] is None


def test_test_images_play_no_part_in_the_model(tmp_path):
    write_folder(tmp_path / "train", 4)
    states = []
    for seed in (1, 2):
        write_folder(tmp_path / "test", 2 * seed, seed, size=(30 * seed, 50))
        states.append(ondelet.train(tmp_path).model.state_dict())
    torch.testing.assert_close(*states, atol=0, rtol=0)


def test_a_group_is_never_scored_by_a_run_that_trained_on_it(tmp_path):
    paths = write_folder(tmp_path, 8)
    rows = [f"{path},{path.parent.name},part{index // 4}" for index, path in enumerate(paths)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,group", *rows]))
    run = ondelet.train(tmp_path / "labels.csv", per_class=2)
    assert run.scores["n"] == run.evaluate(tmp_path / "labels.csv").n == 12


def test_nothing_is_replaced_unasked(trained, copy):
    (copy / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        ondelet.train(trained[0], copy)
    with pytest.raises(InputError, match="other files"):
        ondelet.train(trained[0], trained[0], overwrite=True)
    with run_folder.claim(copy, overwrite=True), pytest.raises(InputError, match="Another process"):
        trained[2].save(copy, overwrite=True)
    ondelet.train(trained[0], copy, per_class=2, overwrite=True)
    assert ondelet.load(copy).training["images"] == 6
    assert len(list(copy.glob("*.safetensors"))) == 1 and (copy / "notes.txt").exists()


def test_damaged_and_newer_runs_say_so(copy):
    manifest, (weights,) = json.loads((copy / "run.json").read_text()), copy.glob("*.safetensors")
    for text, words in [("{", "damaged"), ("{}", "lacks"), (json.dumps(manifest | {"format_version": 4}), "newer")]:
        (copy / "run.json").write_text(text)
        with pytest.raises(InputError, match=words):
            ondelet.load(copy)
    (copy / "run.json").write_text(json.dumps(manifest))
    weights.write_bytes(weights.read_bytes()[:-1] + b"x")
    with pytest.raises(InputError, match="checksum"):
        ondelet.load(copy)


@pytest.mark.parametrize("value", [None, float("nan")])
def test_a_null_or_nan_field_is_named(copy, value):
    text = (copy / "run.json").read_text()
    manifest = json.loads(text)
    places = [
        (None, key)
        for key in manifest
        if key not in ("ondelet_version", "scores", "retake_side", "familiarity", "locator", "decision", "held_out")
    ]
    places += [("preprocessing", key) for key in ("channels", "size", "types", "value_range")]
    places += [("models", key) for key in manifest["models"][0]] + [("scores", "accuracy")]
    for part, key in places:
        manifest = json.loads(text)
        fields = manifest if part is None else manifest[part][0] if part == "models" else manifest[part]
        fields[key] = value
        (copy / "run.json").write_text(json.dumps(manifest))
        with pytest.raises(InputError, match=f"damaged.*{key}"):
            ondelet.load(copy)


def test_floats_on_another_scale_are_refused():
    images, labels = striped_set(3)
    for trained_scale, other_scale in ((1 / 255, 1.0), (1.0, 1 / 255)):
        run = ondelet.train((images * trained_scale, labels))
        assert run.predict(images * trained_scale * 1.5) == list(labels)
        with pytest.raises(InputError, match="save it as they were saved"):
            run.predict(images * other_scale)


def test_new_images_under_an_old_groups_name_can_be_kept(tmp_path, capsys):
    for seed, folder in enumerate((tmp_path / "old", tmp_path / "new")):
        paths = write_folder(folder, 4, seed)
        rows = [f"{path},{path.parent.name},{index % (2 + 2 * seed)}" for index, path in enumerate(paths)]
        (folder / "labels.csv").write_text("\n".join(["path,label,group", *rows]))
    run = ondelet.train(tmp_path / "old")
    assert run.evaluate(tmp_path / "new").n == 6 and "pass --ignore-groups" in capsys.readouterr().err
    assert run.evaluate(tmp_path / "new", ignore_groups=True).n == 12


def test_exports_give_the_runs_decisions_and_need_no_ondelet(tmp_path, monkeypatch):
    monkeypatch.setattr(scattering, "_list_candidates", lambda _: [((Block(24, 24, 2, "mean-ratio"),),)])  # to be quick
    run = ondelet.train(striped_set(30, noise=2), per_class=20, normal="across")
    images = np.concatenate([striped_set(3, seed=3, noise=2)[0], np.zeros((1, 24, 24), np.uint8)])
    inputs, want, predictions = (
        (images[:, None] / 255).astype(np.float32),
        run.predict_proba(images),
        list(run.classify(images)),
    )
    decisions = [run.class_names.index(each.label) for each in predictions]
    for name in ("m.onnx", "m.pt2"):
        ondelet.export(run, tmp_path / name)
    probabilities, decision, unfamiliar = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        None, {"images": inputs}
    )
    np.testing.assert_allclose(probabilities, want, atol=1e-4)
    assert decision.tolist() == decisions and unfamiliar.tolist() == [each.unfamiliar for each in predictions]
    assert unfamiliar[-1] and not unfamiliar.all()
    np.savez(tmp_path / "case.npz", inputs=inputs, want=want, decisions=decisions)
    check = (
        "import sys, torch, numpy; sys.modules['ondelet'] = None; case = numpy.load('case.npz');"
        "got = torch.export.load('m.pt2').module()(torch.from_numpy(case['inputs']));"
        "assert numpy.allclose(got[0], case['want'], atol=1e-4) and numpy.array_equal(got[1], case['decisions'])"
    )
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path, check=True)
    with pytest.raises(InputError, match="already exists"):
        ondelet.export(run, tmp_path / "m.onnx")


def test_features_file(trained, tmp_path):
    layer = ondelet.Scattering2D(2, L=2)
    ondelet.write_features(trained[0], tmp_path / "f.npz", layer)
    with np.load(tmp_path / "f.npz") as stored, Image.open(stored["files"][13]) as image:
        assert stored["features"].shape == (30, 1, 9, 6, 6) and stored["labels"][13] == "down"
        assert np.array_equal(stored["features"][13, 0], layer(torch.tensor(np.asarray(image)) / 255))
        assert stored["paths"][[0, 4, 6]].tolist() == [[0, -1, -1, -1, -1], [1, 1, 1, -1, -1], [2, 0, 0, 1, 1]]


def test_images_that_do_not_fit_are_all_named_and_skipped_only_when_asked(trained, tmp_path, capsys):
    image = striped_set(1)[0][0]
    forms = {"fine": image, "floats": image.astype(np.float32), "signed": image.astype(np.int16) - 100}
    for name, pixels in forms.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels)
    with pytest.raises(InputError, match=r"(?s)2 of 3.*floats\.tif.*signed\.tif.*--skip-unreadable"):
        trained[2].predict(tmp_path)
    assert [name for name, *_ in trained[2].predictions(tmp_path, True)] == [str(tmp_path / "fine.tif")]
    assert "signed.tif" in capsys.readouterr().err
    ondelet.write_features(tmp_path, tmp_path / "f.npz", ondelet.Scattering2D(2))
    fine, floats, signed = np.load(tmp_path / "f.npz")["features"][:, 0, 1:]
    np.testing.assert_allclose([floats, signed], [255 * fine] * 2, atol=1e-3)
