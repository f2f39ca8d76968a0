"""Read splits and folds from the names of directories."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ondelet.data.readers.keywords import is_container_name, is_fold_name, parse_split, search_split
from ondelet.data.readers.listing import Directory, get_directory
from ondelet.data.readers.manifest import DatasetManifest
from ondelet.data.readers.options import DataOptions
from ondelet.data.samples import TRAIN, natural_order
from ondelet.errors import InputError, listing


class Partition(NamedTuple):
    split: str  # empty outside the split directories, and where there are none
    fold: str
    names: Directory  # with "" for the split's and the fold's directory, so that indices remain levels


def find_partitions(
    directories: Collection[Directory], class_level: int | None, options: DataOptions
) -> dict[Directory, Partition]:
    class_index = (class_level or 0) - 1
    split_index, splits = _find_split_level(directories, class_index)
    fold_names = {name for names in directories for i, name in enumerate(names) if i != class_index}
    fold_names = set() if "fold" in options.columns else set(filter(is_fold_name, fold_names))
    partitions = {}
    for directory in directories:
        names, split, fold = list(directory), "", ""
        for index, name in enumerate(directory):
            if index == split_index and name in splits:
                names[index], split = "", splits[name]
            if index != class_index and name in fold_names and len(fold_names) > 1:
                names[index], fold = "", name
                _check_fold_is_not_split(directory, index, split_index)
        partitions[directory] = Partition(split, fold, tuple(names))
    return partitions


def assign_partitions(manifest: DatasetManifest, root: Path, options: DataOptions, others: Iterable[Path] = ()) -> None:
    """Complete samples that a table or a pattern labelled. `others` are further images, which show the layout."""
    directories = [get_directory(Path(sample.name), root) for sample in manifest.samples]
    distinct = {*directories, *(get_directory(image, root) for image in others)}
    # A level whose names are all labels holds classes, even if they are called "train" or "fold1".
    labels = {sample.label for sample in manifest.samples}
    levels = enumerate(get_levels(distinct), 1)
    class_level = next((level for level, names in levels if len(names) > 1 and names <= labels), None)
    partitions = find_partitions(distinct, class_level, options)
    has_train = any(partition.split == TRAIN for partition in partitions.values())  # else a lone test is all the data
    for index, (sample, directory) in enumerate(zip(manifest.samples, directories, strict=True)):
        split, fold, _ = partitions[directory]
        split = sample.split or (split if has_train else "") or TRAIN
        manifest.samples[index] = replace(sample, split=split, fold=sample.fold or fold)
    manifest.folds_from += describe_folds(partitions[directory].fold for directory in directories)


def get_levels(paths: Collection[Directory]) -> list[set[str]]:
    """The distinct names at each depth."""
    return [{path[level] for path in paths if len(path) > level} for level in range(max(map(len, paths), default=0))]


def describe_folds(folds: Iterable[str]) -> list[str]:
    names = natural_order(set(folds) - {""})
    return [f"the directories {listing(names, 3)}"] if names else []


def _find_split_level(directories: Collection[Directory], class_index: int) -> tuple[int, dict[str, str]]:
    """The index of the split directories, or -1, and the split of each name. A class may be called "train" too."""
    for index in range(max(map(len, directories), default=0)):
        children: dict[str, set[Directory]] = defaultdict(set)
        for directory in directories:
            if len(directory) > index:
                children[directory[index]].add(directory[index + 1 :])
        splits = {name: split for name in children if (split := search_split(name))}
        if not splits or index == class_index:
            continue
        if TRAIN not in splits.values():  # as in images/ beside validation/, or the folds beside test/
            splits = {name: TRAIN for name in children if is_container_name(name) or is_fold_name(name)} | splits
        has_several = len(set(splits.values())) > 1
        has_one_parent = len({directory[:index] for directory in directories if len(directory) > index}) == 1
        if len(splits) == len(children):
            if has_several or (has_one_parent and any(map(parse_split, splits))):
                return index, splits
        elif has_one_parent and (has_several or TRAIN in map(parse_split, splits)):
            # Beside other directories, a train split is recognized by the classes in it.
            classes = {child for name in splits if splits[name] == TRAIN for child in children[name] if child}
            others = [name for name in children if len(children[name]) > 1 and not children[name] & classes]
            if len(classes) > 1 and others and not has_several:
                raise InputError(
                    f"{listing(list(splits))} could be a class like {listing(natural_order(others))} (--class-level "
                    f"{index + 1}), or the train split (--include {next(iter(splits))}). Pass one."
                )
            if len(classes) > 1:
                return index, splits
    return -1, {}


def _check_fold_is_not_split(directory: Directory, fold_index: int, split_index: int) -> None:
    if fold_index < split_index < len(directory):
        raise InputError(
            f"Each fold, such as {directory[fold_index]}, has splits of its own. Pass one fold as DATA to use its "
            "splits, or pass the held-out directory as --include (such as --include val) to cross-validate on all."
        )
