"""The command line, as a user meets it."""

import csv
import dataclasses
import io
import json
import os
import subprocess
import sys
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pictures import write_folder
from PIL import Image

from ondelet import DataOptions, cli

CLASSES = {"=1+1": 0, "<b>x": np.pi / 2, "ñ, [red]$a^$": np.pi / 4}


@pytest.fixture
def ondelet(monkeypatch, capsys):
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ondelet", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capsys.readouterr()
        return stop.value.code, out, err

    return run


def test_help_does_not_load_the_heavy_libraries():
    check = "import sys, atexit; atexit.register(lambda: print({'torch', 'numpy'} & set(sys.modules)))"
    check += "; import ondelet.__main__"
    done = subprocess.run([sys.executable, "-c", check, "--help"], capture_output=True, text=True, check=True)
    assert "predict" in done.stdout and done.stdout.endswith("set()\n")


def test_demo_and_info(ondelet):
    code, out, _ = ondelet("demo", "--json")
    assert code == 0 and json.loads(out)["n"] == 1000 and json.loads(out)["accuracy"] > 0.8
    assert "numba" in ondelet("info")[1]
    assert "at epochs 600, 1200, 1600" in ondelet("reproduce", "--list")[1]


def test_from_a_folder_to_predictions(ondelet, tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    paths = write_folder(data, 6, angles=CLASSES)
    code, out, err = ondelet("train", data, "--out", run, "--per-class", 3)
    assert code == 0 and "balanced accuracy" in out and "95% interval" in out and "Reading images" in err
    scores = json.loads(ondelet("evaluate", run, data, "--json")[1])
    assert (scores["accuracy"], scores["balanced_accuracy"], scores["n"], scores["left_out"]) == (1, 1, 9, 9)
    rows = list(csv.DictReader(io.StringIO(ondelet("predict", run, *paths[::6])[1])))
    assert [(row["path"], row["label"]) for row in rows] == list(
        zip(map(str, paths[::6]), ["'=1+1", *list(CLASSES)[1:]], strict=True)
    )
    (exact,) = json.loads(ondelet("predict", run, paths[0], "--json")[1])
    assert exact == {
        "path": str(paths[0]),
        "label": "=1+1",
        "confidence": float(rows[0]["confidence"]),
        "unfamiliar": False,
    }
    assert list(rows[0])[-1] == "unfamiliar"
    assert "J=" in ondelet("info", run)[1]
    assert (
        "(18, 1, 17)"
        in ondelet("features", data, "--out", tmp_path / "f.npz", "-J", 2, "--max-order", 1, "--global-average")[1]
    )


def test_a_dry_run_says_what_was_understood_and_writes_nothing(ondelet, tmp_path):
    paths = write_folder(tmp_path, 4)
    rows = [f"{path.stem};{path.parent.name};P{index // 2};x" for index, path in enumerate(paths)]
    (tmp_path / "sheet.csv").write_text("\n".join(["Nr;Befund;Teil;Kamera", *rows]))
    before = sorted(tmp_path.rglob("*"))
    flags = ["--dry-run", "--label-column", "befund", "--group-column", "Teil", "--exclude", "11.*"]
    code, out, _ = ondelet("train", tmp_path / "sheet.csv", *flags)
    assert code == 0 and sorted(tmp_path.rglob("*")) == before
    for words in ("'Befund'", "slanted (3 images)", "6, from the column 'Teil'", "1 by --exclude", "Kamera"):
        assert words in out
    assert json.loads(ondelet("train", tmp_path / "sheet.csv", *flags, "--json")[1])["unused_columns"] == ["Kamera"]


def test_maps_probabilities_and_a_stream_of_paths(ondelet, tmp_path, monkeypatch):
    paths, run = write_folder(tmp_path / "data", 6), tmp_path / "run"
    out = ondelet("train", tmp_path / "data", "--out", run, "--normal", "down")[1]
    assert out.index("defects caught") < out.index("good parts passed") < out.index("accuracy")
    assert "too few defects to promise 95%" in out and "unusable" not in out
    out = ondelet("set-threshold", run, "--max-false-alarm-rate", 0.1)[1]
    assert "too few good images to promise 90%" in out and "write them again" in out
    assert json.loads(ondelet("info", run, "--json")[1])["max_false_alarm_rate"] == 0.1
    rows = json.loads(ondelet("predict", run, paths[0], paths[0], "--maps", tmp_path / "maps", "--json")[1])
    assert [Path(row["map"]).name for row in rows] == ["0.png", "0-2.png"] and set(rows[0]["peak"]) == {"x", "y"}
    assert Image.open(rows[0]["map"]).size == (24, 24)

    (tmp_path / "empty.png").touch()
    lines = [paths[0], tmp_path / "empty.png", "", "missing.png", paths[6]]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("".join(f"{line}\r\n" for line in lines).encode())))
    code, out, _ = ondelet("predict", run, "-", "--probabilities")
    first, empty, missing, last = csv.DictReader(io.StringIO(out))
    assert code == 0 and (first["label"], last["label"]) == ("across", "down") and last["p(down)"] == last["confidence"]
    assert "it is empty" in empty["error"] and "does not exist" in missing["error"] and not first["error"]
    assert list(first)[-1] == "status" and [row["status"] for row in (first, empty, last)] == ["fail", "review", "pass"]
    assert rows[0]["status"] == "fail"


def test_an_unusable_check_is_the_first_thing_said(ondelet, tmp_path):
    write_folder(tmp_path / "data", 10, angles={"good": 0, "bad": 0})
    out = ondelet("train", tmp_path / "data", "--out", tmp_path / "run", "--normal", "good")[1]
    assert out.startswith("This check is unusable") and "No threshold is usable" in out
    page = (tmp_path / "run" / "report.html").read_text("utf-8")
    assert page.index("This check is unusable") < page.index("<h2>")


def test_a_stream_answers_each_path_with_one_row_before_it_reads_the_next(ondelet, tmp_path, monkeypatch, capsys):
    image = write_folder(tmp_path / "data", 3)[0].rename(tmp_path / f"{'字' * 83}.png")
    ondelet("train", tmp_path / "data", "--out", tmp_path / "run")
    rows = []

    def lines():
        for line in (f"\ufeff{image}", tmp_path / "data", image, "x" * 300):
            yield f"{line}\n".encode()
            rows.append(json.loads(capsys.readouterr().out))

    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=lines()))
    assert ondelet("predict", tmp_path / "run", "-", "--json", "--maps", tmp_path / "maps")[0] == 0
    first, folder, again, too_long = rows
    assert first["label"] == again["label"] == "across" and "not a file" in folder["error"] and too_long["error"]
    assert {first["map"], again["map"]} == set(map(str, (tmp_path / "maps").iterdir())) and first != again


def test_evaluate_warns_of_images_taken_in_another_way(ondelet, tmp_path):
    write_folder(tmp_path / "data", 8)
    write_folder(tmp_path / "other", 8, seed=1, angles={"across": 1.5, "down": 0, "wavy": 2}, noise=0.32)
    ondelet("train", tmp_path / "data", "--out", tmp_path / "run")
    code, out, _ = ondelet("evaluate", tmp_path / "run", tmp_path / "other", "--report", tmp_path / "page.html")
    assert code == 0 and "but 0% are right" in out and "Unknown class wavy" in out and "Unfamiliar:" in out
    assert "does not know the class" in (tmp_path / "page.html").read_text("utf-8")


def test_every_data_option_is_a_flag(ondelet):
    for command in ("train", "evaluate", "features"):
        text = ondelet(command, "--help")[1]
        assert all(f"--{field.name.replace('_', '-')}" in text for field in dataclasses.fields(DataOptions))


def test_one_image_a_class_has_no_score_and_a_number_is_no_formula(ondelet, tmp_path):
    paths = write_folder(tmp_path / "data", 1, angles={"-1": 0, "+1": 1.5})
    code, out, _ = ondelet("train", tmp_path / "data", "--out", tmp_path / "run")
    assert code == 0 and "No score can be measured" in out and "%" not in out
    assert "No score can be measured" in (tmp_path / "run" / "report.html").read_text("utf-8")
    rows = csv.DictReader(io.StringIO(ondelet("predict", tmp_path / "run", *paths)[1]))
    assert [row["label"] for row in rows] == ["-1", "+1"]


def test_redirected_output_is_utf8_whatever_the_code_page(tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-m", "ondelet", "reconstruct", "x", "--size", "裂纹"]
    assert "裂纹" in subprocess.run(command, env=environment, capture_output=True).stderr.decode("utf-8")


def test_analyze_reconstruct_and_export(ondelet, tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    paths = write_folder(data, 6)
    ondelet("train", data, "--out", run, "--per-class", 3)
    analysis = json.loads(ondelet("analyze", run, data, "--out", tmp_path / "a.png", "--json")[1])
    assert analysis["accuracies"][0]["accuracy"] == 1 and len(analysis["accuracies"]) == 11
    flags = ["-J", "2", "--max-order", "2", "--steps", "150", "--json"]
    (row,) = json.loads(ondelet("reconstruct", paths[0], "--out", tmp_path / "r.png", *flags)[1])
    assert row["J"] == 2 and row["psnr"] > 10
    for name in ("a.png", "r.png"):
        with Image.open(tmp_path / name) as figure:
            assert np.asarray(figure).std() > 10

    code, out, _ = ondelet(
        "export", Path(__file__).parents[1] / "training/saved_runs/1/plain-cnn", "--out", tmp_path / "m.pt2"
    )
    assert code == 0 and "(N, 3, H, W)" in out
    assert torch.export.load(tmp_path / "m.pt2").module()(torch.rand(4, 3, 16, 20)).shape == (4, 3)


def test_reproduce_resumes_only_the_same_experiment(ondelet, tmp_path):
    write_folder(tmp_path / "data", 6)
    command = ["reproduce", "multipath-1x1", "--data", tmp_path / "data", "--out", tmp_path / "runs", "--resume"]
    flags = {"--per-class": 3, "--repeats": 1, "--epochs": 30, "--device": "cpu"}

    def reproduce(changed_flags=None):
        return ondelet(*command, "--json", *chain(*(flags | (changed_flags or {})).items()))

    first = reproduce()
    manifest = tmp_path / "runs" / "0" / "run.json"
    written = manifest.stat().st_mtime_ns
    assert first[0] == 0 and reproduce()[:2] == first[:2] and manifest.stat().st_mtime_ns == written
    changes = {"--epochs 600": "schedule", "--seed 1": "seed", "--per-class 4": "data", "--option paths=2": "model"}
    for as_format_1 in (False, True):
        if as_format_1:
            fields = json.loads(manifest.read_text())
            del fields["training"]["settings"]
            manifest.write_text(json.dumps(fields))
            assert reproduce()[:2] == first[:2]
        for flag, setting in changes.items():
            code = reproduce(dict([flag.split()]))[0]
            assert "Cannot resume" in code and setting in code


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train missing --out run", "missing does not exist"),
        ("train empty --out run", "has no images"),
        ("train good/down --out run", "no class directories"),
        ("train one --out run", "only one, 'a'"),
        ("train broken --out run", "bad.png: it is empty"),
        ("train good --out run --per-class 0", "--per-class"),
        ("train good --out run --model vgg", "no model 'vgg'"),
        ("train good --out run --model scat-cnn --option wide=2", "no option wide"),
        ("train good --out run --model scat-cnn --option width=big", "width"),
        ("train good --out run --colour", "No such option"),
        ("train good --out good/down/2.png/run", "is a file"),
        ("evaluate good good", "not a run"),
        ("set-threshold good --catch 0.9", "not a run"),
        ("set-threshold run --catch 0.9", "does not exist"),
        ("predict run good", "does not exist"),
        ("features good --out run -J 5", "lower J"),
        ("reproduce cifar", "--list"),
        ("reproduce caltech101-f2", "--encoder"),
    ],
)
def test_mistakes_get_one_message_and_leave_nothing(ondelet, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    write_folder(tmp_path / "one", 2, angles={"a": 0})
    for name in ("good", "broken"):
        write_folder(tmp_path / name, 2)
    (tmp_path / "broken" / "down" / "bad.png").touch()
    before = sorted(tmp_path.iterdir())
    code, out, err = ondelet(*arguments.split())
    assert code and words in f"{code}{err}" and not out and sorted(tmp_path.iterdir()) == before
