"""The `features` file, read back by NumPy and checked by zipfile."""

import errno
import os
import zipfile

import numpy as np
import pytest
import torch

import ondelet
from ondelet.features import writing


@pytest.fixture
def images(monkeypatch):
    monkeypatch.setattr(writing, "_BATCH_IMAGES", 4)
    return np.random.default_rng(0).integers(0, 256, (19, 12, 16, 3), np.uint8)


def test_batches_arrive_in_order_under_a_true_checksum(images, tmp_path):
    layer = ondelet.Scattering2D(2, L=2)
    ondelet.write_features((images, np.arange(19) % 3), tmp_path / "f.npz", layer)
    with zipfile.ZipFile(tmp_path / "f.npz") as archive:
        assert archive.testzip() is None
    with np.load(tmp_path / "f.npz") as stored:
        assert list(stored) == ["features", "files", "labels", "splits", "class_names", "paths"]
        whole = layer(torch.from_numpy(images).permute(0, 3, 1, 2) / 255)
        np.testing.assert_allclose(stored["features"], whole, atol=1e-6)


def test_a_full_disk_is_reported_and_leaves_the_old_file(images, tmp_path, monkeypatch):
    def fill_up(descriptor):
        if os.fstat(descriptor).st_size > 10_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_up)
    (tmp_path / "f.npz").write_text("old")
    with pytest.raises(OSError, match=r"No space.*f\.npz"):
        ondelet.write_features((images, [0] * 19), tmp_path / "f.npz", ondelet.Scattering2D(2, L=2), overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
