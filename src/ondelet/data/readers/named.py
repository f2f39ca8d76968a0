"""The papers' data sets by name, downloaded by torchvision into ONDELET_DATA_DIR or the user's cache."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import platformdirs

from ondelet.data.readers.arrays import from_arrays
from ondelet.data.readers.manifest import DatasetManifest
from ondelet.data.readers.options import ReadRequest
from ondelet.data.readers.selection import read_directory
from ondelet.data.samples import TEST, TRAIN, Indices
from ondelet.errors import InputError

_IN_MEMORY = {
    "mnist": "MNIST",
    "fashion-mnist": "FashionMNIST",
    "cifar10": "CIFAR10",
    "cifar100": "CIFAR100",
    "svhn": "SVHN",
    "stl10": "STL10",
}
NAMED_SETS = (*_IN_MEMORY, "caltech101", "imagenet")


def data_root() -> Path:
    return Path(os.environ.get("ONDELET_DATA_DIR") or platformdirs.user_cache_path("ondelet") / "data")


def read_named(name: str, request: ReadRequest) -> DatasetManifest:
    from torchvision import datasets

    root = data_root()
    try:
        with redirect_stdout(sys.stderr):
            if name == "caltech101":
                datasets.Caltech101(root, download=True)  # which hides the background class, so read its directory
                return read_directory(root / "caltech101" / "101_ObjectCategories", request)
            if name == "imagenet":
                for split in ("train", "val"):
                    datasets.ImageNet(root / "imagenet", split)  # unpacks the archives, which need an account
                return read_directory(root / "imagenet", request)
            samples = []
            for split in (TRAIN, TEST):
                which = {"split": split} if name in ("svhn", "stl10") else {"train": split == TRAIN}
                part = getattr(datasets, _IN_MEMORY[name])(root, download=True, **which)
                labels = part.labels if "split" in which else part.targets
                names = None if name in ("mnist", "svhn") else np.array(part.classes)
                samples += from_arrays(part.data, labels, names, f"{name}:{split}", split)
            return DatasetManifest(samples, [name])
    except (RuntimeError, OSError) as error:
        raise InputError(f"Cannot get {name} into {root}: {error}") from None


def stl10_folds() -> Indices:
    """(10, 1000): the training images in each of STL-10's folds."""
    return np.loadtxt(data_root() / "stl10_binary" / "fold_indices.txt", np.int64, ndmin=2)
