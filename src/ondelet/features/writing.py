"""Write the scattering coefficients of a data set to an .npz file, a batch at a time."""

import os
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ondelet.data.preprocessing import Preprocessing
from ondelet.data.readers import Data, DataOptions, discover_dataset
from ondelet.data.samples import ImageInfo, Sample, natural_order
from ondelet.data.scanning import scan_images
from ondelet.features.npz import StreamedArray, write_npz
from ondelet.files import check_new_file, replacing
from ondelet.progress import notice, progress
from ondelet.scattering.layers import LogScattering
from ondelet.scattering.module import Scattering2D
from ondelet.scattering.paths import Path as ScatteringPath
from ondelet.threads import map_in_threads
from ondelet.torch_defaults import with_torch_defaults

_BATCH_VALUES, _BATCH_IMAGES = 2**23, 256


@with_torch_defaults
@torch.no_grad()
def write_features(
    data: Data,
    out: str | os.PathLike[str],
    layer: Scattering2D,
    *,
    size: tuple[int, int] | None = None,
    log: bool = False,
    overwrite: bool = False,
    skip_unreadable: bool = False,
    **data_options: Any,
) -> tuple[int, ...]:
    """Write the scattering coefficients of DATA to an .npz file, with its file names, labels and paths.

    Args:
        data: as for `train`, but labels are optional.
        out: the file to write. [Export and features](export.md#features) lists its arrays.
        layer: the transform to apply.
        size: (height, width) to resize to. By default images keep their size, or take the most usual one.
        log: take the logarithm of orders 1 and 2.
        overwrite: replace `out` if it exists.
        skip_unreadable: leave out images that cannot be read, instead of stopping.
        **data_options: the fields of `DataOptions`.

    Returns:
        The shape of the array `features`: (images, channels, paths, height, width), or without the last two if the
            layer takes a global average.

    Raises:
        InputError: if `out` exists, DATA cannot be read, or the images are too small for the layer.
    """
    check_new_file(Path(out), overwrite)
    manifest = discover_dataset(data, DataOptions(**data_options), needs_labels=False, skip_missing=skip_unreadable)
    manifest.show()
    samples, info = scan_images(manifest.samples, skip_unreadable, shapes_only=True)
    preprocessing = replace(Preprocessing.choose(info, 1, 1, 1), size=size or _usual_size(info), types=())
    samples = [samples[i] for i in preprocessing.check(samples, info, skip_unreadable)]
    layer.transform.check_size(*preprocessing.size)
    paths, *sides = layer.transform.output_shape(*preprocessing.size)
    shape = (len(samples), preprocessing.channels, paths, *(() if layer.transform.global_average else sides))
    network = torch.nn.Sequential(layer, LogScattering(layer)) if log else layer
    count = _batch_size(max(prod(shape[1:]), preprocessing.channels * prod(preprocessing.size)))
    pieces = [samples[start : start + count] for start in range(0, len(samples), count)]
    batches = (network(images).numpy() for images in map_in_threads(preprocessing.load, pieces, ahead=1))
    with replacing(Path(out)) as draft, progress("Scattering", len(samples)) as advance:
        write_npz(draft, StreamedArray("features", shape, batches), _tables(samples, layer), advance)
    return shape


def _usual_size(info: ImageInfo) -> tuple[int, int]:
    sizes, counts = np.unique(info.shapes[:, :2], axis=0, return_counts=True)
    height, width = sizes[counts.argmax()].tolist()
    if 2 * counts.max() < counts.sum():
        height, width = np.median(info.shapes[:, :2], 0).astype(int).tolist()
    if len(sizes) > 1:
        notice(f"the images differ in size, so all are resized to {height}×{width}; --size chooses another.")
    return height, width


def _batch_size(values_an_image: int) -> int:
    """A power of two, which fills the kernels' vectors."""
    most = min(max(_BATCH_VALUES // values_an_image, 1), _BATCH_IMAGES)
    return 1 << most.bit_length() - 1


def _tables(samples: list[Sample], layer: Scattering2D) -> dict[str, NDArray[Any]]:
    return {
        "files": np.array([sample.name for sample in samples]),
        "labels": np.array([sample.label for sample in samples]),
        "splits": np.array([sample.split for sample in samples]),
        "class_names": np.array(natural_order({sample.label for sample in samples})),
        "paths": np.array([_path_row(path) for path in layer.paths]),
    }


def _path_row(path: ScatteringPath) -> list[int]:
    """order, j1, theta1, j2, theta2, with −1 for a wavelet that the path does not have."""
    row = [path.order]
    for j, theta in zip(path.j, path.theta, strict=True):
        row += [j, theta]
    return row + [-1] * (5 - len(row))
