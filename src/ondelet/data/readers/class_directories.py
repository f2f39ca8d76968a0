"""The reader of [SPLIT/][FOLD/]CLASS/[GROUP/]image, under any wrapper directories."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

from ondelet.data.readers.keywords import is_batch_name, is_container_name, search_split
from ondelet.data.readers.listing import Directory, Listing, get_directory, get_relative_name
from ondelet.data.readers.manifest import DatasetManifest
from ondelet.data.readers.options import ReadRequest
from ondelet.data.readers.partitions import Partition, describe_folds, find_partitions, get_levels
from ondelet.data.samples import TRAIN, Sample, class_name, natural_order
from ondelet.errors import InputError, listing

_UNLABELLED_NAMES = {"unknown", "unlabeled", "unlabelled"}


def read_class_directories(files: Listing, request: ReadRequest) -> DatasetManifest:
    """The manifest has no samples if no level of directories holds classes."""
    root, images = files.root, files.images
    directories = [tuple(map(class_name, get_directory(image, root))) for image in images]
    partitions = find_partitions(set(directories), request.options.class_level, request.options)
    has_splits = any(partition.split for partition in partitions.values())
    classes = _find_classes(root, {d: p for d, p in partitions.items() if p.split or not has_splits}, request)
    groups = {} if "group" in request.options.columns else _find_groups(classes, request.is_known_group)

    manifest = DatasetManifest(labels_from=["directory names"])
    for image, directory in zip(images, directories, strict=True):
        split, fold, _ = partitions[directory]
        if directory in classes or (classes and not request.needs_labels and not has_splits):
            label, _ = classes.get(directory, ("", ()))
            group = groups.get(directory, "")
            manifest.samples.append(Sample(image, str(image), label, split or TRAIN, group, fold))
        else:
            kind = "train, val or test" if has_splits and not split else "class"
            manifest.exclude(f"in no {kind} directory", [get_relative_name(image, root)])
    if group_names := natural_order(set(groups.values()) - {""}):
        manifest.groups_from.append(f"the directories inside the classes ({listing(group_names, 2)})")
    if empty := [get_relative_name(directory, root) for directory in files.empty_directories]:
        manifest.warnings.append(f"no images in {listing(empty)}.")
    manifest.folds_from = describe_folds(sample.fold for sample in manifest.samples)
    return manifest


def _find_classes(
    root: Path, partitions: dict[Directory, Partition], request: ReadRequest
) -> dict[Directory, tuple[str, Directory]]:
    """The class of each directory that has one, and the names below the class. Splits may differ in depth."""
    root_name = class_name(root.resolve().name)  # level 0
    paths_by_split: dict[str, dict[Directory, Directory]] = defaultdict(dict)
    for directory, partition in partitions.items():
        paths_by_split[partition.split][directory] = (root_name, *partition.names)

    classes, known_classes = {}, set(request.known_classes)
    for split in sorted(paths_by_split, key=lambda split: (split != TRAIN, split)):
        paths = paths_by_split[split]
        level = request.options.class_level or _find_class_level(root, paths.values(), known_classes)
        for directory, path in paths.items():
            if level is not None and len(path) > level:
                classes[directory] = path[level], tuple(filter(None, path[level + 1 :]))
                known_classes.add(path[level])
    return classes


def _find_class_level(root: Path, paths: Collection[Directory], known_classes: set[str]) -> int | None:
    """The first level of known classes; else the first with several names; else the last whose name may be a class."""
    levels = get_levels(paths)
    known_levels = [level for level, names in enumerate(levels) if names & known_classes]
    if known_levels == [0]:  # DATA itself is a class directory
        return 0
    for level in known_levels:
        if level and levels[level] <= known_classes:
            return level
    for level, names in enumerate(levels):
        if len(names) > 1:
            _check_levels_are_nested(root, paths, level)
            return level
    for level, (name,) in reversed(list(enumerate(levels))[1:]):
        if not name:  # what is above a split is a wrapper
            break
        if not (is_container_name(name) or search_split(name) or name.lower() in _UNLABELLED_NAMES):
            return level
    return None


def _check_levels_are_nested(root: Path, paths: Collection[Directory], level: int) -> None:
    """In day/good, day/bad, night/good and night/bad, either level could be the classes."""
    pairs, child_level = set(), 0
    for path in paths:
        index = next((index for index in range(level + 1, len(path)) if path[index]), None)
        # Numbered names that recur in the classes are groups.
        if index and (is_batch_name(path[level]) or not any(map(str.isdigit, path[index]))):
            pairs.add((path[level], path[index]))
            child_level = max(child_level, index)
    parent_counts = Counter(child for _, child in pairs)
    recurring = natural_order(child for child, count in parent_counts.items() if count > 1)
    if len(recurring) > 1 and 2 * len(recurring) > len(parent_counts):
        parents = natural_order({parent for parent, _ in pairs})
        raise InputError(
            f"In {root} the classes could be the directories {listing(parents)} (--class-level {level}), or the "
            f"directories {listing(recurring)} that recur inside them (--class-level {child_level}). Pass one."
        )


def _find_groups(
    classes: dict[Directory, tuple[str, Directory]], is_known_group: Callable[[str], bool]
) -> dict[Directory, str]:
    """In each class, the first level with a known group, or else with several names. One name is one group."""
    paths_by_class: dict[str, dict[Directory, Directory]] = defaultdict(dict)
    for directory, (label, path) in classes.items():
        paths_by_class[label][directory] = path

    groups, lone_groups = dict[Directory, str](), dict[Directory, str]()
    for label, paths in paths_by_class.items():
        levels = get_levels(paths.values())
        known = [level for level, names in enumerate(levels) if any(map(is_known_group, names))]
        min_depth = min(map(len, paths.values()))
        branching = [level for level, names in enumerate(levels) if len(names) > 1 or level >= min_depth]
        if candidates := known or branching:
            groups |= {directory: "".join(path[candidates[0] :][:1]) for directory, path in paths.items()}
        else:
            names = [name for (name,) in levels if name != label and not is_container_name(name)]
            lone_groups |= dict.fromkeys(paths, names[0] if names else "")
    # The only directory of a class is a group if other classes have groups, and otherwise a wrapper.
    return groups | lone_groups if groups else {}
