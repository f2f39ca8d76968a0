"""The trainer: budgets, interruptions, several processes and recipes."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import scipy.io
import torch
from pictures import striped_set, write_folder
from safetensors.torch import load_file

import ondelet
from ondelet import InputError
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import Sample
from ondelet.recipes import running
from ondelet.recipes.running import Changes, reproduce
from ondelet.recipes.svm import DescriptorStore, svm_scores
from ondelet.training import blending
from ondelet.training.linear import source_learner
from ondelet.training.linear.learner import LinearLearner
from ondelet.training.network import fitting, loader, trainer
from ondelet.training.network.distributed import Workers
from ondelet.training.network.schedule import Schedule
from ondelet.training.network.step import TrainingStep

SMALL = {"options": {"width": 0.1}, "augment": "no-flips", "per_class": 10, "device": "cpu"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    file, (images, labels) = tmp_path_factory.mktemp("data") / "stripes.npz", striped_set(17, size=(16, 16))
    np.savez(file, x=images, y=labels)
    return file


def test_learns_logs_and_streams_the_same_batches(data, tmp_path, monkeypatch):
    run = ondelet.train(data, tmp_path / "run", model="scat-cnn", epochs=100, tensorboard=True, **SMALL)
    rows = [json.loads(line) for line in (tmp_path / "run" / "metrics.jsonl").read_text().splitlines()]
    assert run.scores["accuracy"] > 0.9 and rows[-1]["loss"] < rows[0]["loss"]
    assert list((tmp_path / "run" / "tensorboard").iterdir())
    assert ondelet.load(tmp_path / "run").evaluate(data).accuracy == run.scores["accuracy"]
    monkeypatch.setattr(loader, "_RESIDENT_BYTES", 0)
    streamed = ondelet.train(data, model="scat-cnn", epochs=100, **SMALL)
    torch.testing.assert_close(streamed.model.state_dict(), run.model.state_dict(), atol=0, rtol=0)


def test_a_time_budget_runs_the_whole_schedule_and_weighs_both_models(data, tmp_path, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(trainer, "time", type("Clock", (), {"monotonic": staticmethod(lambda: next(ticks))}))
    run = ondelet.train(data, tmp_path / "run", minutes=1, **SMALL | {"augment": "auto"})
    history = run.training["history"]
    assert 45 < history[-1]["seconds"] < 64 and history[-1]["rate"] < 0.1 * max(row["rate"] for row in history)
    assert set(run.training["validation"]) == {"scat-cnn", "scat-linear"}
    assert not run.training["schedule"]["augmentation"]["quarter_turns"]  # they would swap two classes
    assert ondelet.load(tmp_path / "run").evaluate(data).accuracy == run.scores["accuracy"] > 0.9


@pytest.mark.parametrize("search_images", [500, 12])
def test_a_blend_fits_the_linear_model_once_and_validates_it_on_unseen_images(monkeypatch, search_images):
    fits, seen = [], {}
    fit, share = LinearLearner.fit, blending.share_by_log_loss

    def recorded_share(linear, network, labels, *prior):
        seen["accuracy"] = (linear.argmax(1) == labels).float().mean()
        return share(linear, network, labels, *prior)

    monkeypatch.setattr(source_learner, "_SEARCH_IMAGES", search_images)
    monkeypatch.setattr(LinearLearner, "fit", lambda self, rows: fits.append(rows) or fit(self, rows))
    monkeypatch.setattr(blending, "share_by_log_loss", recorded_share)
    noise = np.random.default_rng(0).integers(0, 256, (120, 16, 16), np.uint8)
    ondelet.train((noise, np.arange(120) % 4), epochs=1, **SMALL | {"per_class": 25})
    assert [len(rows) for rows in fits] == [100 if search_images == 500 else 80]
    assert seen["accuracy"] < 0.6  # it would know by heart the noise that it had seen


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(data, tmp_path, monkeypatch):
    step = TrainingStep.__call__
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(
        TrainingStep, "__call__", lambda self, x, y: step(self, x * torch.nan if self.calls == 3 else x, y)
    )
    with pytest.raises(InputError, match=r"NaN.*checkpoint is kept"):
        ondelet.train(data, tmp_path, model="plain-cnn", epochs=20, **SMALL)
    assert all(value.isfinite().all() for value in load_file(tmp_path / "checkpoint.safetensors").values())
    with pytest.raises(InputError, match="--resume"):
        ondelet.load(tmp_path)
    with pytest.raises(InputError, match="schedule changed"):
        ondelet.train(data, tmp_path, model="plain-cnn", epochs=21, resume=True, **SMALL)


def test_a_run_that_began_before_a_new_default_resumes_without_it(data, tmp_path, monkeypatch):
    step = TrainingStep.__call__
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(trainer, "CHECKPOINT_SECONDS", -1)
        patch.setattr(fitting, "default_options", lambda *_: {})
        patch.setattr(TrainingStep, "__call__", lambda self, x, y: 1 / 0 if self.calls == 2 else step(self, x, y))
        ondelet.train(data, tmp_path, model="scat-cnn", epochs=20, **SMALL)
    run = ondelet.train(data, tmp_path, model="scat-cnn", epochs=20, resume=True, **SMALL)
    assert "finer" not in run.model.members[0].options


def command(data, out, *before):
    program = "from ondelet.training.network import trainer; trainer.CHECKPOINT_SECONDS = -1"
    program += "; from ondelet.cli import main; main()"
    flags = "--model scat-wrn --epochs 100 --per-class 10 --option width=0.01 --augment mirror"
    flags += " --device cpu --resume --json"
    return [*before, sys.executable, "-c", program, "train", data, "--out", out, *flags.split()]


def test_resuming_after_any_signal_gives_the_weights_of_an_unbroken_run(data, tmp_path):
    subprocess.run(command(data, tmp_path / "whole"), check=True, capture_output=True)
    log = tmp_path / "broken" / "metrics.jsonl"
    for stop, lines in [(signal.SIGINT, 5), (signal.SIGTERM, 20), (signal.SIGKILL, 36)]:  # the last is after validation
        process = subprocess.Popen(
            command(data, log.parent),
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while process.poll() is None and not (log.exists() and log.read_text().count("\n") >= lines):
            time.sleep(0.002)
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate()[1] and process.returncode != 0
    subprocess.run(command(data, log.parent), check=True, capture_output=True)
    whole, broken = (ondelet.load(tmp_path / name).model.state_dict() for name in ("whole", "broken"))
    torch.testing.assert_close(broken, whole, atol=0, rtol=0)
    assert not (log.parent / "checkpoint.safetensors").exists()


def test_two_processes_train_one_model_and_count_each_test_image_once(data, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} --no-python"
    done = subprocess.run(
        command(data, tmp_path / "run", sys.executable, *torchrun.split()), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    scores = json.loads(done.stdout)
    assert scores["n"] == 21 and scores["accuracy"] == ondelet.load(tmp_path / "run").evaluate(data).accuracy > 0.6


def test_recipes_hold_the_papers_schedules():
    def rates(name, *epochs):
        schedule = running.RECIPES[name].schedule
        return [schedule.rate * schedule.rate_factor(epoch / schedule.epochs) for epoch in epochs]

    assert rates("cifar10-1000", 599, 600, 1200, 1999) == pytest.approx([0.1, 0.02, 0.004, 0.0008])
    assert rates("imagenet-sle", 29, 30, 50, 70, 80) == pytest.approx([0.1, 0.01, 1e-3, 1e-4, 1e-5])
    assert rates("stl10-folds", 1499, 4000) == pytest.approx([0.1, 0.1 * 0.2**4])
    assert rates("multipath-mnist", 0, 15) == pytest.approx([0.01, 0.001])


@pytest.mark.parametrize(
    ("changes", "width", "epochs"),
    [
        (Changes(width=0.25), 0.25, 200),
        (Changes(epochs=30), None, 30),
        (Changes(scale=0.1), 0.1, 20),
        (Changes(scale=0.1, width=0.5), 0.5, 20),
        (Changes(scale=0.1, epochs=30), 0.1, 30),
    ],
)
def test_width_and_epochs_are_separate_choices(changes, width, epochs):
    recipe = changes.apply(running.RECIPES["cifar10-wrn"])
    assert (recipe.options.get("width"), recipe.schedule.epochs) == (width, epochs)


def test_an_svm_recipe_takes_only_its_own_option():
    assert Changes(options={"J": 3}).apply(running.RECIPES["caltech101-scattering"]).options == {"J": 3}
    for name, changes in (("scattering", Changes(width=0.5)), ("f1", Changes(options={"J": 3}))):
        with pytest.raises(InputError, match="trains no network"):
            changes.apply(running.RECIPES[f"caltech101-{name}"])


def test_a_tiny_imagenet_recipe_names_its_departure_and_its_time(tmp_path):
    write_folder(tmp_path / "data", 4)
    changes = Changes(str(tmp_path / "data"), width=0.02, epochs=1, per_class=2, size=32)
    result = reproduce("tiny-imagenet-resnet18", changes, out=tmp_path / "run", device="cpu")
    assert "Tiny ImageNet" in result["changes"]["adapted"]
    assert result["seconds"] == [ondelet.load(tmp_path / "run" / "0").training["history"][-1]["seconds"]]


def test_an_imagenet_recipe_gives_an_encoder_for_the_svm_recipes(tmp_path):
    write_folder(tmp_path / "data", 8, size=(40, 48), angles={f"c{k}": k * np.pi / 7 for k in range(7)})
    small = Changes(str(tmp_path / "data"), size=32, per_class=4)
    result = reproduce("imagenet-sle", replace(small, scale=0.02, epochs=40), out=tmp_path / "sle", device="cpu")
    evaluation = ondelet.load(tmp_path / "sle" / "0").evaluate(small.data)
    ranks = np.argsort(-evaluation.probabilities, 1) == evaluation.labels[:, None]
    for metric, top in (("accuracy", 1), ("top-5 accuracy", 5)):
        assert result["figures"][metric]["mean"] == pytest.approx(100 * ranks[:, :top].any(1).mean())
    assert not result["as_in_paper"] and result["figures"]["accuracy"]["mean"] > 25
    for name, encoder in (("caltech101-scattering", None), ("caltech101-f1", tmp_path / "sle" / "0")):
        figure = reproduce(name, replace(small, repeats=3), encoder=encoder)["figures"]["balanced accuracy"]
        assert len(figure["values"]) == 3 and figure["mean"] > 70 and figure["standard_error"] is not None


def test_the_svm_learns_nothing_from_test_images():
    images, labels = striped_set(6, noise=3)
    other_test_images = np.concatenate([images[:15], images[15:] // 8])
    train, test = np.r_[:4, 6:10, 12:14], np.r_[4, 10, 14]
    scores = []
    for stack in (images, other_test_images):
        samples = [Sample(image, "") for image in stack]
        store = DescriptorStore(ondelet.Scattering2D(2), Preprocessing(1, (24, 24), (), (0, 1)), samples)
        scores.append(svm_scores(store, train, np.unique(labels, return_inverse=True)[1][train], test))
    assert np.array_equal(*scores)


def test_a_failed_graph_capture_falls_back_to_plain_steps(monkeypatch, capsys):
    def fail(*_, **__):
        raise RuntimeError("operation not permitted when stream is capturing")

    for name, stand_in in {"CUDAGraph": object, "current_stream": object, "stream": nullcontext, "graph": fail}.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    step = TrainingStep(torch.nn.Linear(2, 2), Schedule(1), torch.ones(2), Workers(torch.device("cpu")))
    step.may_capture = True
    losses = [float(step(torch.eye(2), torch.arange(2))[0]) for _ in range(8)]
    assert losses == sorted(set(losses), reverse=True) and capsys.readouterr().err.count("without a CUDA graph") == 1


def test_stl10_and_svhn_load_from_their_own_formats(tmp_path, monkeypatch):
    from torchvision import datasets

    monkeypatch.setenv("ONDELET_DATA_DIR", str(tmp_path))
    for kind in (datasets.STL10, datasets.SVHN):
        monkeypatch.setattr(kind, "download", lambda self: None)
        monkeypatch.setattr(kind, "_check_integrity", lambda self: True)
    (stl := tmp_path / "stl10_binary").mkdir()
    (stl / "class_names.txt").write_text("across\ndown\nslanted\n")
    (stl / "fold_indices.txt").write_text("0 4 8 9\n1 2 5 10\n")
    for seed, split in enumerate(("train", "test")):
        images, labels = striped_set(4, seed, size=(96, 96))[0][:, None].repeat(3, 1), np.repeat([1, 2, 3], 4)
        images.swapaxes(2, 3).tofile(stl / f"{split}_X.bin")
        labels.astype(np.uint8).tofile(stl / f"{split}_y.bin")
        scipy.io.savemat(
            tmp_path / f"{split}_32x32.mat", {"X": images[..., :32, :32].transpose(2, 3, 1, 0), "y": labels[:, None]}
        )
    small = Changes(scale=0.02, epochs=2, repeats=2, size=32)
    for name, images in (("stl10-folds", 4), ("stl10-all", 12), ("multipath-svhn", 12)):
        assert reproduce(name, small, out=tmp_path / name, device="cpu")["n"] == 12
        assert ondelet.load(tmp_path / name / "1").training["images"] == images
