"""A resumed network keeps the split that its checkpoint was trained on."""

import pytest
from pictures import striped_set

import ondelet
from ondelet.training.network import trainer
from ondelet.training.network.fitting import NetworkSettings
from ondelet.training.network.step import TrainingStep

DATA = striped_set(10, size=(16, 16))
OPTIONS = {"model": "plain-cnn", "epochs": 20, "augment": "none", "options": {"width": 0.1}, "device": "cpu"}


def write_checkpoint(directory, monkeypatch, *, is_legacy, **options):
    step = TrainingStep.__call__
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(trainer, "CHECKPOINT_SECONDS", -1)
        patch.setattr(NetworkSettings, "resumes_legacy_split", lambda _: is_legacy)
        patch.setattr(TrainingStep, "__call__", lambda self, x, y: 1 / 0 if self.calls == 2 else step(self, x, y))
        ondelet.train(DATA, directory, **OPTIONS, **options)


def test_a_checkpoint_without_a_recorded_split_resumes_with_the_random_one(tmp_path, monkeypatch):
    write_checkpoint(tmp_path, monkeypatch, is_legacy=True, shuffle=True)
    run = ondelet.train(DATA, tmp_path, resume=True, **OPTIONS)
    assert run.training["split"]["scheme"] == "random"


def test_resuming_under_another_scheme_is_refused(tmp_path, monkeypatch):
    write_checkpoint(tmp_path, monkeypatch, is_legacy=False, shuffle=True)
    with pytest.raises(ondelet.InputError, match="split changed"):
        ondelet.train(DATA, tmp_path, resume=True, **OPTIONS)
