"""The readers of arrays: in an .npz file, or in memory."""

import math
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from ondelet import spool
from ondelet.data.decoding import guess_channel_axis, pillow_pixels
from ondelet.data.readers.keywords import parse_split
from ondelet.data.samples import TRAIN, Sample, class_name
from ondelet.errors import InputError, listing

MAX_ARRAY_BYTES = 64 * 2**30
MAX_IMAGES = 20_000_000


def read_npz(path: Path, needs_labels: bool = True) -> list[Sample]:
    """Keras's names (x_train, y_train), MedMNIST's (train_images, train_labels), or plain x and y."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_archive(archive, path, needs_labels)
    except (ValueError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"Cannot use {path}: {str(error).rstrip('.')}.") from None


def read_array(images: Any, channel_count: int) -> list[Sample]:
    """One image or a stack. Three axes are one image if the last has at most 4 entries, or an end has the run's."""
    array = np.asarray(images)
    if array.ndim == 2 or (array.ndim == 3 and (array.shape[2] <= 4 or array.shape[2] == channel_count)):
        return [Sample(np.atleast_3d(array), "images[0]")]
    if array.ndim == 3 and channel_count > 1 and len(array) in {channel_count, max(channel_count, 4)}:
        raise InputError(
            f"images has the shape {array.shape}, which could be one image with {len(array)} channels or {len(array)} "
            "grey images. Pass [images] for one image, or list(images) for several."
        )
    return from_arrays(array)


def read_image(image: Any, name: str) -> Sample:
    if isinstance(image, Image.Image):
        return Sample(np.atleast_3d(pillow_pixels(image)), name)
    pixels = np.asarray(image)
    is_ambiguous = pixels.ndim == 3 and not guess_channel_axis(pixels.shape)[1]
    return Sample(channels_last(pixels[None], name, -1 if is_ambiguous else None)[0], name)


def from_arrays(
    images: ArrayLike | Sequence[ArrayLike],
    labels: ArrayLike | None = None,
    class_names: NDArray[Any] | None = None,
    name: str = "images",
    split: str = TRAIN,
    channel_axis: int | None = None,
) -> list[Sample]:
    stack = channels_last(np.asarray(images), name, channel_axis)
    texts = [""] * len(stack) if labels is None else format_labels(labels, class_names)
    if len(texts) != len(stack):
        raise InputError(f"{name} has {len(stack):,} images but {len(texts):,} labels.")
    return [Sample(stack[index], f"{name}[{index}]", text, split) for index, text in enumerate(texts)]


def channels_last(stack: NDArray[Any], name: str, channel_axis: int | None = None) -> NDArray[Any]:
    """From (N, H, W), (N, H, W, C) or (N, C, H, W)."""
    if stack.ndim not in (3, 4):
        raise InputError(f"{name} has the shape {stack.shape}, not (N, height, width) or (N, height, width, channels).")
    if stack.ndim == 3:
        return stack[..., None]
    if channel_axis is None:
        axis, is_certain = guess_channel_axis(stack.shape[1:])
        if not is_certain:
            raise InputError(
                f"{name} has the shape {stack.shape}, where it is ambiguous whether the channels come first or last. "
                "Save it in an .npz with channel_axis=1 or channel_axis=-1, or pass a list of H×W×C arrays."
            )
        channel_axis = axis + 1
    return np.moveaxis(stack, channel_axis, -1)


def format_labels(labels: ArrayLike, class_names: NDArray[Any] | None = None) -> list[str]:
    values = np.asarray(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and values.dtype.kind in "biuf" and (values.sum(1) == 1).all() and (values.max(1) == 1).all():
        values = values.argmax(1)
    if values.ndim != 1:
        raise InputError(f"Labels of shape {values.shape} are not one class an image.")
    if values.dtype.kind == "f":
        if invalid := np.flatnonzero(~np.isfinite(values) | (values != values.round())).tolist():
            raise InputError(f"labels must be finite integers; labels[{invalid[0]}]={values[invalid[0]]}.")
        values = values.astype(np.int64)
    if class_names is not None and values.dtype.kind in "biu" and len(values):
        if values.min() < 0 or values.max() >= len(class_names):
            raise InputError(
                f"Labels run from {values.min()} to {values.max()}, but there are {len(class_names)} class_names."
            )
        values = class_names[values.astype(np.int64)]
    return [class_name(value.decode() if isinstance(value, bytes) else str(value)) for value in values.tolist()]


def _read_archive(archive: zipfile.ZipFile, path: Path, needs_labels: bool) -> list[Sample]:
    members = {Path(name).stem.lower(): name for name in archive.namelist() if name.endswith(".npy")}
    class_names = _load_array(archive, members["class_names"]).ravel() if "class_names" in members else None
    channel_axis = int(_load_array(archive, members["channel_axis"]).item()) if "channel_axis" in members else None
    if channel_axis not in (None, 1, 3, -1):
        raise InputError(f"channel_axis is {channel_axis}, not 1 or -1")
    samples = []
    for key, member in members.items():
        match = re.fullmatch(r"(?:([a-z]+)_)?(?:x|images)|(?:x|images)_([a-z]+)", key)
        if not match or not (split := parse_split(match[1] or match[2] or TRAIN)):
            continue
        label_keys = (re.sub("x|images", word, key) for word in ("y", "labels"))
        label_member = next((members[name] for name in label_keys if name in members), None)
        if label_member is None and needs_labels:
            raise InputError(f"{key} has no labels beside it")
        labels = _load_array(archive, label_member) if label_member else None
        samples += from_arrays(_load_array(archive, member), labels, class_names, f"{path}:{key}", split, channel_axis)
    if not samples:
        raise InputError(
            f"expected images in x_train and labels in y_train (or train_images and train_labels), "
            f"but it has {listing(list(members)) or 'no arrays'}"
        )
    return samples


def _load_array(archive: zipfile.ZipFile, member: str) -> NDArray[Any]:
    with archive.open(member) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        order: Literal["C", "F"] = "F" if is_fortran else "C"
        size = math.prod(shape) * dtype.itemsize
        if dtype.hasobject:
            raise InputError(f"{member} holds Python objects, and loading those could run code; save numbers or text")
        if size > MAX_ARRAY_BYTES or max(shape, default=0) > MAX_IMAGES:
            raise InputError(f"{member} of shape {shape} is over the limit of 64 GiB and {MAX_IMAGES:,} images")
        if size + file.tell() != archive.getinfo(member).file_size:
            raise InputError(f"{member} is damaged: its size does not fit its shape {shape}")
        if size <= spool.MEMORY_BYTES // 2:
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)
        if size > shutil.disk_usage(tempfile.gettempdir()).free:
            raise InputError(
                f"{member} needs {size / 2**30:.1f} GiB in {tempfile.gettempdir()}; set TMPDIR to a larger disk"
            )
        return spool.Spool().map_stream(file, shape, dtype, order)
