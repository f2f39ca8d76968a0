"""A dry run refuses what training refuses, with the same message, and writes nothing."""

import numpy as np
import pytest
from pictures import striped_set

import ondelet
from ondelet import InputError

IMAGES, LABELS = striped_set(4, size=(16, 16))
DATA = IMAGES, LABELS
CASES = {
    "mixed sample types": (([*IMAGES[:-1], IMAGES[-1].astype(float)], LABELS), {}, "no white level"),
    "mixed channel counts": (([*IMAGES[:-1], np.dstack([IMAGES[-1]] * 5)], LABELS), {}, "channels"),
    "a normal class of one image": ((IMAGES[3:], LABELS[3:]), {"normal": "across"}, "across"),
    "an unknown backbone": (DATA, {"backbone": "dinov9"}, "dinov9"),
    "an unknown option": (DATA, {"model": "plain-cnn", "options": {"depht": 2}}, "depht"),
    "an unknown device": (DATA, {"device": "tpu"}, "tpu"),
    "an output path under a file": (DATA, {"out": "notes.txt/run"}, "is a file"),
    "an output directory with other files": (DATA, {"out": "."}, "other files"),
}


@pytest.mark.parametrize(("data", "options", "pattern"), CASES.values(), ids=CASES)
def test_a_dry_run_raises_the_error_of_training(tmp_path, monkeypatch, data, options, pattern):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").touch()
    messages = []
    for dry_run in (True, False):
        with pytest.raises(InputError, match=pattern) as error:
            ondelet.train(data, dry_run=dry_run, **options)
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_a_dry_run_creates_no_output_directory(tmp_path):
    assert ondelet.train(DATA, tmp_path / "runs" / "new", dry_run=True).trained_on == len(IMAGES)
    assert not list(tmp_path.iterdir())
