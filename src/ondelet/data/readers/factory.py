"""Choose the reader of each DATA by its type, and combine their manifests."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ondelet.data.readers.arrays import format_labels, read_array, read_image, read_npz
from ondelet.data.readers.keywords import is_fold_name, search_split
from ondelet.data.readers.labels import normalize_labels
from ondelet.data.readers.listing import list_directory
from ondelet.data.readers.manifest import DatasetManifest
from ondelet.data.readers.named import NAMED_SETS, read_named
from ondelet.data.readers.options import DataOptions, ReadRequest
from ondelet.data.readers.outputs import is_run_directory
from ondelet.data.readers.partitions import describe_folds
from ondelet.data.readers.pattern import apply_pattern
from ondelet.data.readers.selection import read_directory, read_table
from ondelet.data.readers.sheets import TABLE_EXTENSIONS
from ondelet.data.samples import TRAIN, Sample
from ondelet.errors import InputError, listing

Source = str | os.PathLike[str] | tuple[Any, Any]
Data = Source | Sequence[Source]


def discover_dataset(
    data: Data,
    options: DataOptions | None = None,
    *,
    needs_labels: bool = True,
    skip_missing: bool = False,
    known_classes: Iterable[str] = (),
    is_known_group: Callable[[str], bool] = ReadRequest.is_known_group,
) -> DatasetManifest:
    """Read one or several of: a directory, a table, an .npz, a named set, and (images, labels) in memory.

    `known_classes` and `is_known_group` describe a run's training data. They identify the levels of directories in a
    test set that is too small to show them.
    """
    options, sources = options or DataOptions(), _list_sources(data)
    request = ReadRequest(options, needs_labels, skip_missing, frozenset(known_classes), is_known_group)
    renamed_classes = {old for old, new in options.renamed_classes.items() if new in request.known_classes}
    classes, groups = {*request.known_classes, *renamed_classes}, set[str]()
    manifest = DatasetManifest()
    names = [Path(source).stem if _is_path(source) else "" for source in sources]
    for source, name, images_directory in zip(sources, names, _pair_images_directories(sources, options), strict=True):
        source_request = replace(
            request,
            known_classes=frozenset(classes),
            is_known_group=lambda group: group in groups or is_known_group(group),
            images_directory=images_directory,
        )
        part = _read_source(source, source_request)
        _assign_source_partition(part, name, names, options)
        manifest.extend(part)
        classes.update(sample.label for sample in part.samples if sample.label)
        groups.update(sample.group for sample in part.samples if sample.group)
    normalize_labels(manifest, request)
    manifest.samples = _remove_duplicates(manifest.samples)
    _check_manifest(manifest, options)
    return manifest


def discover_images(images: Any, skip_missing: bool = False, channel_count: int = 1) -> DatasetManifest:
    """Read unlabelled images: an array, or any mix of files, directories, arrays and PIL images.

    `channel_count` is the run's. It distinguishes one image with several channels from a stack of grey images.
    """
    if _is_path(images) or isinstance(images, Image.Image):
        images = [images]
    if hasattr(images, "__array__") and np.asarray(images).dtype.kind in "biuf":
        return DatasetManifest(read_array(images, channel_count))
    if not isinstance(images, Iterable):
        raise InputError(f"Expected paths or arrays of images, not {type(images).__name__}.")
    options = DataOptions(group_column="none", split_column="none", fold_column="none")
    request, manifest = ReadRequest(options, needs_labels=False, skip_missing=skip_missing), DatasetManifest()
    for index, entry in enumerate(images):
        if not _is_path(entry):
            manifest.samples.append(entry if isinstance(entry, Sample) else read_image(entry, f"images[{index}]"))
        elif (path := _validate_path(entry)).is_dir():
            files = list_directory(path, options, mask_remedy="pass them as files to classify them")
            manifest.extend(files.create_manifest())
            manifest.samples += [Sample(image, str(image)) for image in files.images]
        elif _is_table(path) or path.suffix.lower() == ".npz":
            manifest.extend(_read_source(path, request))
        else:
            manifest.samples.append(Sample(path, str(entry)))
    return manifest


def describe_sources(data: Data) -> str:
    """Their names without parent directories, so that a run can be shared."""
    return listing([Path(source).resolve().name if _is_path(source) else "memory" for source in _list_sources(data)])


def _read_source(source: Any, request: ReadRequest) -> DatasetManifest:
    if isinstance(source, tuple) and len(source) == 2:
        images, labels = discover_images(source[0], request.skip_missing), format_labels(source[1])
        if len(images.samples) != len(labels):
            raise InputError(f"There are {len(images.samples):,} images but {len(labels):,} labels.")
        samples = [Sample(image.item, image.name, label) for image, label in zip(images.samples, labels, strict=True)]
        manifest = DatasetManifest(samples, ["the labels given"], left_out=images.left_out)
    elif not _is_path(source):
        raise InputError(f"Expected a path or (images, labels), not {type(source).__name__}.")
    elif str(source) in NAMED_SETS and not Path(source).exists():
        manifest = read_named(str(source), request)
    elif (path := _validate_path(source)).is_dir():
        return read_directory(path, request)
    elif _is_table(path):
        return read_table(path, request)
    elif path.suffix.lower() == ".npz":
        manifest = DatasetManifest(read_npz(path, request.needs_labels), [f"the arrays in {path.name}"])
    elif request.needs_labels:
        raise InputError(f"{path} is not a directory, an .npz or a table (.csv, .tsv, .jsonl, .xlsx).")
    else:
        manifest = DatasetManifest([Sample(path, str(source))])
    for role in request.options.patterns:  # these sources have no root directory
        apply_pattern(manifest, role, Path(), request.options)
    return manifest


def _pair_images_directories(sources: list[Any], options: DataOptions) -> list[Path | None]:
    """One --images serves every table; several are paired with the tables in order."""
    specified = [options.images] if isinstance(options.images, str | os.PathLike) else options.images or []
    directories = [Path(directory) for directory in specified]
    if not directories:
        return [None] * len(sources)
    for directory in directories:
        if not directory.is_dir():
            raise InputError(f"--images {directory} is not a directory.")
    indices = [index for index, source in enumerate(sources) if _is_table(source)]
    if not indices or len(directories) == len(sources) > 1:  # a directory may hold the tables
        indices = list(range(len(sources)))
    if len(directories) not in (1, len(indices)):
        raise InputError(f"--images is given {len(directories)} times; pass one, or one per table ({len(indices)}).")
    paired = dict(zip(indices, directories * len(indices), strict=False))
    return [paired.get(index) for index in range(len(sources))]


def _assign_source_partition(manifest: DatasetManifest, name: str, names: list[str], options: DataOptions) -> None:
    """As in `train train.csv test.csv`, or `train fold1 fold2 fold3`."""
    has_folds = "fold" not in options.columns and sum(map(is_fold_name, names)) > 1
    if any(sample.split != TRAIN or sample.fold for sample in manifest.samples):
        return
    if has_folds and is_fold_name(name):
        manifest.samples = [replace(sample, fold=name) for sample in manifest.samples]
        manifest.folds_from = describe_folds(filter(is_fold_name, names))
    elif (split := search_split(name)) and (has_folds or TRAIN in map(search_split, names)):
        manifest.samples = [replace(sample, split=split) for sample in manifest.samples]


def _remove_duplicates(samples: list[Sample]) -> list[Sample]:
    """A table of boxes has a row per box, and one DATA may contain another."""
    unique: dict[object, Sample] = {}
    for index, sample in enumerate(samples):
        key = (sample.name, sample.label, sample.split, sample.fold) if isinstance(sample.item, Path) else index
        unique.setdefault(key, sample)
    return list(unique.values())


def _check_manifest(manifest: DatasetManifest, options: DataOptions) -> None:
    if not manifest.samples:
        raise InputError("There are no images.")
    flags = [f"--{role}-column" for role, name in options.columns.items() if name] + ["--images"] * bool(options.images)
    if flags and not manifest.tables:
        raise InputError(f"{flags[0]} is given, but DATA has no table that names its images.")
    without_fold = [sample.name for sample in manifest.samples if sample.split == TRAIN and not sample.fold]
    if manifest.folds_from and without_fold:
        raise InputError(
            f"The folds come from {listing(manifest.folds_from)}, but {len(without_fold):,} training images are in "
            f"none: {listing(without_fold, 3)}. Give each a fold, --exclude them, or pass --fold-column none."
        )


def _list_sources(data: Data) -> list[Any]:
    is_pair = isinstance(data, tuple) and len(data) == 2 and not all(map(_is_path, data))
    return list(data) if isinstance(data, list | tuple) and not is_pair else [data]


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_table(source: Any) -> bool:
    return _is_path(source) and Path(source).suffix.lower() in TABLE_EXTENSIONS and not Path(source).is_dir()


def _validate_path(source: str | os.PathLike[str]) -> Path:
    path = Path(source)
    if not os.fspath(source) or not path.exists():
        raise InputError(f"{os.fspath(source) or 'An empty path'} does not exist.")
    directory = path.parent if _is_table(path) else path
    if directory.is_dir() and is_run_directory([entry.name for entry in directory.iterdir()]):
        raise InputError(f"{directory} holds a saved run, which is not data. Pass the images or their own table.")
    return path
